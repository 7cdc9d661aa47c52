package batchread

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/sluice/sluice/internal/outbound/callout"
	"github.com/sluice/sluice/pipeline"
)

// join gives each waiter the record with its id.
func (r *read) join(b batch, reply *callout.Reply) {
	records, err := r.records(reply)
	if err != nil {
		b.fail(err)
		return
	}
	byID := make(map[string]string, len(records))
	for _, record := range records {
		for _, id := range mergedIDs(r.MergedIDs.In(record.Raw)) {
			byID[id] = record.Raw
		}
	}
	// A record under its own id wins over one that merely lists it.
	for _, record := range records {
		id := b[0].id
		if !r.RecordID.IsZero() {
			id = idText(r.RecordID.In(record.Raw))
		}
		byID[id] = record.Raw
	}
	if _, nameless := byID[""]; nameless && len(byID) == 1 && reply.Status != http.StatusMultiStatus {
		b.fail(fmt.Errorf("no record in the reply has an id at %s", r.RecordID))
		return
	}
	for _, a := range b {
		if record, ok := byID[a.id]; ok {
			a.reply(answer{record: json.RawMessage(record)})
		} else {
			a.reply(answer{err: pipeline.ErrRecordAbsent})
		}
	}
}

// records returns the records in reply. A reply of another shape is a failed
// read, and never a sign that there are none.
func (r *read) records(reply *callout.Reply) (records []gjson.Result, err error) {
	if reply.Status == http.StatusNoContent {
		return nil, nil
	}
	if !json.Valid(reply.Body) {
		return nil, errors.New("the reply to a read is not JSON")
	}
	found := gjson.Parse(string(bytes.TrimSpace(reply.Body)))
	if !r.Records.IsZero() {
		found = r.Records.In(found.Raw)
	}
	single := r.BatchSize() == 1
	switch {
	case single && found.Exists() && found.Type == gjson.Null:
		return nil, nil
	case found.Type != gjson.JSON:
		return nil, fmt.Errorf("the reply to a read has no records at %s", cmp.Or(r.Records.String(), "its root"))
	case single && (r.RecordID.IsZero() || found.IsObject() && r.RecordID.In(found.Raw).Exists()):
		return []gjson.Result{found}, nil
	}
	for _, record := range found.ForEach {
		if record.Type != gjson.Null {
			records = append(records, record)
		}
	}
	return records, nil
}

// idText keeps the digits of a numeric id.
func idText(id gjson.Result) string {
	if id.Type == gjson.Number {
		return id.Raw
	}
	return id.Str
}

func mergedIDs(listed gjson.Result) (ids []string) {
	for _, item := range listed.Array() {
		ids = append(ids, strings.FieldsFunc(idText(item), func(r rune) bool { return r == ';' || r == ',' || r == ' ' })...)
	}
	return ids
}
