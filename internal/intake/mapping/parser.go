package mapping

import (
	"fmt"
	"strconv"

	"github.com/sluice/sluice/internal/pack"
)

// Limits on one body.
const (
	// MaxItems bounds the events that a body makes.
	MaxItems = 10_000
	// MaxDepth bounds the nesting of a body's objects and arrays.
	MaxDepth = 200
	// MaxIDBytes bounds an event's kind, id, account, object kind and source id.
	MaxIDBytes = 1024
	// maxCopiedBytes bounds the payloads that are repeated because an item
	// touches several objects.
	maxCopiedBytes = 32 << 20
)

// An Event is what one item says about one object.
type Event struct {
	EventKind string
	// EventID is empty if the vendor gave none. Events that come from one item
	// have different ones, and so do items that take theirs from the request or a parent.
	EventID    string
	Account    string
	ObjectKind string
	SourceID   string
	// Deletion says that the object is gone.
	Deletion bool
	// Unmapped says that no rule matched, so the event has no object.
	Unmapped bool
	// Fault says why the item is unusable, if it is.
	Fault string
	// Payload is the item, as valid JSON. It may share memory with the request's
	// body, which no other field does.
	Payload []byte
}

// An EnvelopeParser maps bodies to events. It is safe for concurrent use.
type EnvelopeParser struct {
	formField                   string
	hops                        []hop
	eventKind, eventID, account selector
	rules                       []rule
}

// NewEnvelopeParser compiles an envelope. With a nil one, every item is unmapped.
func NewEnvelopeParser(envelope *pack.Envelope) (*EnvelopeParser, error) {
	if envelope == nil {
		envelope = &pack.Envelope{}
	}
	var c compiler
	p := &EnvelopeParser{
		formField: envelope.FormField,
		eventKind: c.selector(envelope.EventKind, asKind),
		eventID:   c.eventID(envelope),
		account:   c.selector(envelope.Account, asID),
	}
	for _, path := range envelope.Items {
		p.hops = addHops(p.hops, path.Hops)
	}
	for _, r := range envelope.Rules {
		p.rules = append(p.rules, c.rule(r))
	}
	if c.err != nil {
		return nil, fmt.Errorf("compile envelope: %w", c.err)
	}
	return p, nil
}

// Parse returns the events of a request in the body's order. An item that
// cannot be mapped is an event that says so; an error means that the body is
// unreadable or past a limit.
func (p *EnvelopeParser) Parse(req Request) (events []Event, err error) {
	it := &item{view: View{Request: req, formField: p.formField}}
	body, err := it.view.JSON()
	if err != nil {
		return nil, err
	}
	copied, shared := 0, sharedIDs{}
	splitBody(body, p.hops, func(json string, parent *node) bool {
		if parent != shared.parent {
			it.moveTo("{}", parent)
			shared.parent, shared.id = parent, p.eventID(it)
		}
		it.moveTo(json, parent)
		before := len(events)
		event := Event{EventKind: p.eventKind(it), EventID: shared.tellApart(p.eventID(it)), Account: p.account(it)}
		events = p.appendEvents(events, it, event)
		copied += (len(events) - before - 1) * len(json)
		if copied > maxCopiedBytes {
			err = fmt.Errorf("the items touch so many objects that their copies pass the limit of %d MiB",
				maxCopiedBytes>>20)
		} else if len(events) > MaxItems {
			err = fmt.Errorf("the body holds more than the limit of %d events", MaxItems)
		}
		return err == nil
	})
	if err != nil {
		return nil, err
	}
	return events, nil
}

// sharedIDs numbers the items whose event id owes nothing to themselves, as one
// from a header or a parent does. Otherwise all but the first would be dropped
// as its repeats.
type sharedIDs struct {
	parent *node
	id     string // what an empty item of parent gets
	uses   map[string]int
}

func (s *sharedIDs) tellApart(id string) string {
	if id == "" || id != s.id {
		return id
	}
	if s.uses == nil {
		s.uses = map[string]int{}
	}
	s.uses[id]++
	if s.uses[id] == 1 {
		return id
	}
	return id + "#" + strconv.Itoa(s.uses[id])
}

// Remap applies the rules alone to a stored item, which is valid JSON. The
// request is gone by then, so its headers, query and parents are absent.
func (p *EnvelopeParser) Remap(eventKind string, payload []byte) []Event {
	var it item
	it.moveTo(asString(payload), nil)
	return p.appendEvents(nil, &it, Event{EventKind: eventKind})
}

// appendEvents appends at least one event for the current item.
func (p *EnvelopeParser) appendEvents(events []Event, it *item, event Event) []Event {
	event.Payload = asBytes(it.json)
	for i := range p.rules {
		if r := &p.rules[i]; r.matches(it, event.EventKind) {
			return r.appendEvents(events, it, event)
		}
	}
	event.Unmapped = true
	return append(events, finish(event, it.err))
}
