package intake

import (
	"context"
	"testing"

	"github.com/sluice/sluice/internal/pack"
	"github.com/sluice/sluice/pipeline"
)

type oneIntake struct{ intake *Intake }

func (o oneIntake) Intake(string) (*Intake, error) { return o.intake, nil }
func (oneIntake) Refresh(context.Context) error    { return nil }

type panickingIntakes struct{ oneIntake }

func (panickingIntakes) Intake(string) (*Intake, error) { panic("a bug") }

func TestAMessageThatCausesAPanicIsDead(t *testing.T) {
	in := Ingest{Intakes: panickingIntakes{}}
	events, err := in.MapMessage(t.Context(), Message{Namespace: "crm", Origin: "1", Body: []byte("{}")})
	if err != nil || len(events) != 1 || events[0].Fault != "panic: a bug" {
		t.Errorf("got %+v, %v", events, err)
	}
}

// A producer's message is accepted already, so whatever it holds must become
// events that can be stored and read back.
func FuzzProducersMessage(f *testing.F) {
	f.Add("contact.changed", []byte(`{"v":1,"objectKind":"contact","sourceId":9007199254740993,
		"eventId":"a","deletion":true,"payload":19.10}`))
	f.Add("contact.changed", []byte("\ufeff{\"payload\":null}"))
	f.Add("contact.changed", []byte("\xff"))
	f.Add("", []byte(`[{"type":"contact.changed","id":1},7]`))
	p, err := pack.Parse("crm.yaml", []byte(`{namespace: crm, webhook: false,
		envelope: {eventKind: .type, rules: [{match: "*", objectKind: contact, sourceId: .id}]}}`))
	if err != nil {
		f.Fatal(err)
	}
	intake, err := NewIntake(p, nil)
	if err != nil {
		f.Fatal(err)
	}
	f.Fuzz(func(t *testing.T, kind string, body []byte) {
		in := Ingest{Intakes: oneIntake{intake}}
		events, err := in.MapMessage(t.Context(), Message{Namespace: "crm", EventKind: kind, Origin: "1", Body: body})
		if err != nil || kind != "" && len(events) != 1 {
			t.Fatalf("got %d events, %v", len(events), err)
		}
		for _, e := range events {
			data, err := pipeline.EncodeQueueEnvelope(nil, &e)
			if err != nil {
				t.Fatal(err)
			}
			if stored, err := pipeline.DecodeQueueEnvelope(data); err != nil || stored.Key() != e.Key() {
				t.Fatalf("%+v was stored as %s: %v", e, data, err)
			}
		}
	})
}
