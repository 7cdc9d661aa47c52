// Package api defines what operators can ask of Sluice: named operations, each
// with a typed request and reply. It knows no transport.
//
// Services put their answers in a [Table], adapters such as the one for NATS
// serve that, and clients use [Operation.Call]. A request may name its version
// in "v". A reply is a JSON object with "ok", and with "error" if that is false.
package api

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/sluice/sluice/pipeline"
)

// Timeout bounds the work for one request.
const Timeout = 30 * time.Second

const requestVersion = 1

// A Request is checked before its operation sees it.
type Request interface{ check() error }

// An Operation is the name of something that an operator can ask for, with the
// types of its request and its reply.
type Operation[In Request, Out any] Info

// Info describes an operation to people.
type Info struct {
	Name, Description string
	// Example is a request that is harmless to try.
	Example string
}

// An Asker takes a request to the operation of that name, and brings back the
// reply. Both are JSON. A [Table] is one, and so is a client of a remote Table.
type Asker interface {
	Ask(ctx context.Context, operation string, request []byte) ([]byte, error)
}

// Call asks for op.
func (op Operation[In, Out]) Call(ctx context.Context, asker Asker, request In) (*Out, error) {
	data, err := json.Marshal(request)
	if err != nil {
		return nil, err
	}
	data, err = asker.Ask(ctx, op.Name, data)
	if err != nil {
		return nil, err
	}
	var reply Out
	if err := json.Unmarshal(data, &reply); err != nil {
		return nil, fmt.Errorf("read the reply to %s: %w", op.Name, err)
	}
	return &reply, nil
}

// Handle has table answer op by calling answer.
func (op Operation[In, Out]) Handle(table *Table, answer func(context.Context, In) (*Out, error)) {
	table.entries = append(table.entries, entry{Info(op), func(ctx context.Context, data []byte) (any, error) {
		var request In
		if err := decodeRequest(data, &request); err != nil {
			return nil, BadRequest("%v", err)
		}
		if err := request.check(); err != nil {
			return nil, BadRequest("%v", err)
		}
		return answer(ctx, request)
	}})
}

// A Table holds the operations that a process answers. The zero value is empty.
// Once it is filled, it is safe for concurrent use.
type Table struct{ entries []entry }

type entry struct {
	info   Info
	answer func(ctx context.Context, request []byte) (any, error)
}

// Operations returns what t answers.
func (t *Table) Operations() []Info {
	infos := make([]Info, len(t.entries))
	for i, e := range t.entries {
		infos[i] = e.info
	}
	return infos
}

// Ask implements [Asker]. An empty request stands for {}.
func (t *Table) Ask(ctx context.Context, operation string, request []byte) ([]byte, error) {
	i := slices.IndexFunc(t.entries, func(e entry) bool { return e.info.Name == operation })
	if i < 0 {
		return nil, NotFound("there is no operation %.80q", operation)
	}
	ctx, cancel := context.WithTimeout(ctx, Timeout)
	defer cancel()
	reply, err := t.entries[i].answer(ctx, request)
	if err != nil {
		return nil, err
	}
	return encodeReply(reply)
}

// decodeRequest refuses an unknown field, since a misspelt filter would select
// everything. A request without "v" has version 1.
func decodeRequest(data []byte, request any) error {
	var fields map[string]json.RawMessage
	if err := json.Unmarshal(data, &fields); err != nil && len(bytes.TrimSpace(data)) > 0 {
		return errors.New("the request must be one JSON object")
	}
	if v, given := fields["v"]; given {
		version, _ := strconv.Atoi(string(v)) // 0 is no known version
		if err := pipeline.CheckVersion("the request", version, requestVersion); err != nil {
			return err
		}
		delete(fields, "v")
	}
	data, _ = json.Marshal(fields) // they were decoded a moment ago
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.DisallowUnknownFields()
	err := decoder.Decode(request)
	if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		field := mismatch.Field[strings.LastIndex(mismatch.Field, ".")+1:]
		return fmt.Errorf("%s cannot take this %s", field, mismatch.Value)
	}
	if err != nil {
		return errors.New(strings.TrimPrefix(err.Error(), "json: "))
	}
	return nil
}

// encodeReply makes "ok" the first member of a reply, which is a struct with
// at least one member of its own.
func encodeReply(reply any) ([]byte, error) {
	var members bytes.Buffer
	encoder := json.NewEncoder(&members)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(reply); err != nil {
		return nil, err
	}
	outcome, canFail := reply.(interface{ failed() bool })
	ok := !canFail || !outcome.failed()
	return fmt.Appendf(nil, `{"ok":%t,%s`, ok, bytes.TrimSpace(members.Bytes()[1:])), nil
}
