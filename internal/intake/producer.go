package intake

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/tidwall/gjson"

	"github.com/sluice/sluice/internal/intake/mapping"
	"github.com/sluice/sluice/pipeline"
)

// traceparentSize is that of a W3C traceparent.
const traceparentSize = 55

// A Message is what a producer published.
type Message struct {
	Namespace string
	// EventKind is empty if Body is vendor-shaped, and set if it is a QueueEnvelope.
	EventKind string
	// ID is the producer's id for the message, if it gave one.
	ID string
	// Origin is unique to the stored message, so that mapping it twice gives
	// the same event ids.
	Origin     string
	Trace      string
	Body       []byte
	ReceivedAt time.Time
}

// MapMessage returns a producer's message as events. The message is accepted
// already, so one that is unusable becomes an event that is dead at once. After
// an error, such as [pipeline.ErrPackUnreadable], it must be mapped again later.
func (in *Ingest) MapMessage(ctx context.Context, m Message) ([]pipeline.QueueEnvelope, error) {
	events, err := m.events(in.Intakes)
	if errors.Is(err, pipeline.ErrPackMissing) { // it may have been installed a moment ago
		if err := in.Intakes.Refresh(ctx); err != nil {
			return nil, err
		}
		events, err = m.events(in.Intakes)
	}
	if errors.Is(err, pipeline.ErrPackUnreadable) {
		return nil, err
	}
	if err != nil {
		e := pipeline.Unreadable(m.mint(0).String(), m.Namespace, m.Body, err, m.ReceivedAt)
		if bytes.Equal(e.Payload, m.Body) && len(m.EventKind) <= mapping.MaxIDBytes {
			e.Raw, e.EventKind = true, m.EventKind
		}
		return []pipeline.QueueEnvelope{e}, nil
	}
	return events, nil
}

func (m *Message) events(intakes Intakes) (_ []pipeline.QueueEnvelope, err error) {
	// The message is stored, so it would end each process that took the inbox over.
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("panic: %v", cause)
		}
	}()
	intake, err := intakes.Intake(m.Namespace)
	if errors.Is(err, pipeline.ErrPackMissing) {
		return nil, fmt.Errorf("%w for namespace %.100q", pipeline.ErrPackMissing, m.Namespace)
	}
	if err != nil {
		return nil, err
	}
	parse := intake.parser.Parse
	if m.EventKind != "" {
		parse = m.parseEnvelope
	}
	mapped, err := parse(mapping.Request{Body: m.Body})
	if err != nil {
		return nil, err
	}
	if len(m.Trace) != traceparentSize {
		m.Trace = ""
	}
	return intake.envelopes(mapped, arrival{m.Trace, m.ReceivedAt, m.mint})
}

func (m *Message) mint(index int) pipeline.Digest {
	if m.ID != "" {
		return pipeline.DigestOf(m.Namespace, m.ID, strconv.Itoa(index))
	}
	return pipeline.DigestOf(m.Origin, strconv.Itoa(index))
}

// parseEnvelope reads the fields of a QueueEnvelope that are a producer's to set.
func (m *Message) parseEnvelope(req mapping.Request) ([]mapping.Event, error) {
	text, err := (&mapping.View{Request: req}).JSON()
	if err != nil {
		return nil, err
	}
	e, version := mapping.Event{EventKind: m.EventKind}, pipeline.EnvelopeVersion
	gjson.Parse(text).ForEach(func(key, value gjson.Result) bool {
		switch key.Str {
		case "v":
			version = int(value.Num)
		case "account":
			e.Account = mapping.Text(value)
		case "eventId":
			e.EventID = mapping.Text(value)
		case "objectKind":
			e.ObjectKind = mapping.Text(value)
		case "sourceId":
			e.SourceID = mapping.Text(value)
		case "deletion":
			e.Deletion = value.Type == gjson.True
		case "payload":
			e.Payload = []byte(value.Raw)
		}
		return true
	})
	switch {
	case version != pipeline.EnvelopeVersion:
		return nil, pipeline.CheckVersion("the envelope", version, pipeline.EnvelopeVersion)
	case e.Payload == nil:
		return nil, errors.New(`a message with an event kind in its subject must be an envelope with a "payload"`)
	case max(len(e.EventKind), len(e.Account), len(e.EventID), len(e.ObjectKind), len(e.SourceID)) > mapping.MaxIDBytes:
		return nil, fmt.Errorf("the envelope has a kind or an id of more than %d bytes", mapping.MaxIDBytes)
	}
	return []mapping.Event{e}, nil
}
