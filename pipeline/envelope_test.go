package pipeline

import (
	"bytes"
	"encoding/json"
	"reflect"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/sluice/sluice/internal/leak"
)

func TestMain(m *testing.M) { leak.Check(m) }

func sampleEnvelope() QueueEnvelope {
	return QueueEnvelope{
		ID: "id", Namespace: "crm", EventKind: "contact.changed", ObjectKind: "contact", SourceID: "9007199254740993",
		ReceivedAt: time.Unix(1_800_000_000, 5).UTC(),
		Payload:    []byte("{ \"id\": 9007199254740993,\n \"price\": 19.10, \"v\": 7, \"name\": \"<b>&\\u00eb\" }"),
	}
}

func TestEnvelopeSurvivesTheRoundTrip(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		e := sampleEnvelope()
		for _, field := range []*string{&e.Account, &e.EventID, &e.EventKind, &e.ObjectKind, &e.SourceID, &e.Fault, &e.Trace} {
			*field = rapid.String().Draw(t, "field")
		}
		e.Deletion, e.Unmapped = rapid.Bool().Draw(t, "deletion"), rapid.Bool().Draw(t, "unmapped")
		data, err := EncodeQueueEnvelope(nil, &e)
		if err != nil || !json.Valid(data) {
			t.Fatalf("encoded %s, %v", data, err)
		}
		if got, err := DecodeQueueEnvelope(data); err != nil || !reflect.DeepEqual(got, e) {
			t.Fatalf("got %+v, %v; want %+v", got, err, e)
		}
	})
}

func TestDecodeQueueEnvelopeRefuses(t *testing.T) {
	for data, want := range map[string]string{
		`{"v":1,"id":"a"`: "not JSON",
		`{"v":2,"id":"a","namespace":"n","payload":1}`:                      "version 2",
		`{"id":"a","namespace":"n","payload":1}`:                            "no known format",
		`{"v":1,"id":"a","namespace":"n"}`:                                  "lacks",
		`{"v":1,"id":"a","namespace":"n","receivedAt":"today","payload":1}`: "today",
	} {
		if _, err := DecodeQueueEnvelope([]byte(data)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", data, err, want)
		}
	}
}

func TestDeadLetterReplaysItsWholeRun(t *testing.T) {
	older, newest := sampleEnvelope(), sampleEnvelope()
	older.ID = "older"
	data, err := EncodeDeadLetter(
		&DeadLetter{
			Flow:      "sync",
			Sequence:  7,
			Progress:  []byte(`{"n":1}`),
			Envelope:  newest,
			Coalesced: []QueueEnvelope{older},
		},
	)
	if err != nil {
		t.Fatal(err)
	}
	letter, err := DecodeDeadLetter(data)
	if err != nil {
		t.Fatal(err)
	}
	stored, _ := EncodeQueueEnvelope(nil, new(letter.Replay()))
	e, err := DecodeQueueEnvelope(stored)
	if err != nil || e.Replay.Of != 7 || !e.Replay.Alone || e.Replay.Coalesced[0].ID != "older" ||
		string(e.Replay.Progress) != `{"n":1}` {
		t.Errorf("got %s, %v", stored, err)
	}
	if bytes.Count(data, newest.Payload) != 2 || bytes.Count(stored, newest.Payload) != 2 {
		t.Errorf("a payload was rewritten:\n%s\n%s", data, stored)
	}
	if _, err := DecodeDeadLetter(
		[]byte(`{"v":2,"envelope":7}`),
	); err == nil ||
		!strings.Contains(err.Error(), "upgrade") {
		t.Errorf("a newer letter: %v", err)
	}
}

func TestDigestKeepsPositions(t *testing.T) {
	if DigestOf("a", "") == DigestOf("", "a") || DigestOf("ab", "c") == DigestOf("a", "bc") {
		t.Error("different lists have one digest")
	}
}

// Whatever is stored, there is an envelope for it that a dead letter can hold.
func FuzzEnvelope(f *testing.F) {
	sample, _ := EncodeQueueEnvelope(nil, new(sampleEnvelope()))
	for _, seed := range []string{string(sample), "", "\xff", `[1]`, `{"v":1,"id":"a","namespace":"a.>","payload":1,"replay":{"coalesced":[{}]}}`} {
		f.Add([]byte(seed))
	}
	for _, depth := range []int{9999, 10_000} { // at the edge of what encoding/json reads
		f.Add([]byte(strings.Repeat("[", depth) + strings.Repeat("]", depth)))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		e := Event{Sequence: 1, Data: data}.Envelope()
		letter, err := EncodeDeadLetter(&DeadLetter{Envelope: *e, Progress: data})
		if err == nil {
			_, err = DecodeDeadLetter(letter)
		}
		if err != nil || strings.ContainsAny(e.Namespace, ". *>") {
			t.Fatalf("namespace %q, %v", e.Namespace, err)
		}
	})
}
