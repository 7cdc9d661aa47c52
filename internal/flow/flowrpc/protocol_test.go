package flowrpc

import (
	"encoding/json"
	"errors"
	"reflect"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/sluice/sluice/pipeline"
)

func TestARequestComesThroughUnchanged(t *testing.T) {
	documents := []string{`{ "id": 9007199254740993, "a": "<\u00e9\"]}" }`, `[19.10]`, `"text"`, `-1e3`, `null`, `true`}
	rapid.Check(t, func(t *rapid.T) {
		document := rapid.Map(rapid.SampledFrom(documents), func(s string) json.RawMessage { return []byte(s) })
		optional := rapid.OneOf(document, rapid.Just[json.RawMessage](nil))
		want := &pipeline.Invocation{
			Namespace: "crm", Flow: "sync", Attempt: rapid.IntRange(1, 1000).Draw(t, "attempt"),
			KeyFlow: rapid.SampledFrom([]string{"", "former"}).Draw(t, "keyFlow"),
			Record:  optional.Draw(t, "record"), Progress: optional.Draw(t, "progress"),
		}
		for range rapid.IntRange(1, 4).Draw(t, "events") {
			want.Events = append(want.Events, pipeline.QueueEnvelope{
				ID:         "id",
				Namespace:  "crm",
				SourceID:   rapid.String().Draw(t, "sourceId"),
				ReceivedAt: time.Unix(1800000000, 5).UTC(),
				Deletion:   rapid.Bool().Draw(t, "deletion"),
				Payload:    document.Draw(t, "payload"),
			})
		}
		now := time.UnixMilli(1800000000123)
		data, err := encodeRequest(want, now)
		if err != nil || !json.Valid(data) {
			t.Fatalf("%s, %v", data, err)
		}
		if got, sentAt, err := decodeRequest(data); err != nil || !sentAt.Equal(now) || !reflect.DeepEqual(got, want) {
			t.Fatalf("%s\n got %+v, %v\nwant %+v", data, got, err, want)
		}
	})
}

func TestADownDestinationComesThroughWithItsError(t *testing.T) {
	for _, cause := range []error{errors.New("no reply"), &pipeline.WaitError{Reason: "refused", Shared: true}} {
		want := &pipeline.DownError{Destination: "api.test:8443", Err: cause}
		if got := decodeReply(encodeReply(nil, want)).err(); !reflect.DeepEqual(got, error(want)) {
			t.Errorf("got %#v, want %#v", got, want)
		}
	}
}

func TestANewerRequestIsRefused(t *testing.T) {
	if _, _, err := decodeRequest([]byte(`{"v":2,"event":7}`)); !errors.Is(err, errRequestVersion) {
		t.Errorf("got %v", err)
	}
}

func FuzzMessages(f *testing.F) {
	f.Add([]byte(` {"v":1,"record":1,"coalesced":[],"event":{"v":1,"id":"a","namespace":"n","payload":{}}}`))
	f.Add([]byte(`{"outcome":"wait","seconds":1e30,"progress":[]}`))
	f.Add([]byte(`"outcome"`))
	f.Fuzz(func(t *testing.T, data []byte) {
		if inv, _, err := decodeRequest(
			data,
		); err == nil &&
			(!json.Valid(inv.Event().Payload) || inv.Record != nil && !json.Valid(inv.Record)) {
			t.Errorf("accepted %+v", inv)
		}
		if wait, ok := errors.AsType[*pipeline.WaitError](
			decodeReply(data).err(),
		); ok &&
			(wait.For < 0 || wait.For > maxWait) {
			t.Errorf("waits for %v", wait.For)
		}
	})
}
