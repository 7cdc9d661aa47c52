package pipeline

import (
	"time"

	"github.com/sluice/sluice/internal/pack/formula"
)

// Lookup makes an envelope a [formula.Scope] with the names payload and event.
func (e *QueueEnvelope) Lookup(name string) formula.Value {
	switch name {
	case "payload":
		return formula.JSON(e.Payload)
	case "event":
		return formula.Map((*eventFields)(e))
	}
	return formula.Value{}
}

// eventFields is what formulas see as event. A field that is not set is null.
type eventFields QueueEnvelope

func (*eventFields) Names() []string {
	return []string{
		"id",
		"namespace",
		"account",
		"eventId",
		"eventKind",
		"objectKind",
		"sourceId",
		"receivedAt",
		"deletion",
	}
}

func (e *eventFields) Lookup(name string) formula.Value {
	var text string
	switch name {
	case "id":
		text = e.ID
	case "namespace":
		text = e.Namespace
	case "account":
		text = e.Account
	case "eventId":
		text = e.EventID
	case "eventKind":
		text = e.EventKind
	case "objectKind":
		text = e.ObjectKind
	case "sourceId":
		text = e.SourceID
	case "receivedAt":
		text = e.ReceivedAt.UTC().Format(time.RFC3339Nano)
	case "deletion":
		return formula.Bool(e.Deletion)
	}
	if text == "" {
		return formula.Value{}
	}
	return formula.String(text)
}
