// Package history finds stored events and the notes on how they ended, stores
// events again for a replay, and erases them.
package history

import (
	"bytes"
	"context"
	"time"

	"github.com/tidwall/gjson"

	"github.com/sluice/sluice/pipeline"
	"github.com/sluice/sluice/streams/internal/jet"
	"github.com/sluice/sluice/streams/internal/layout"
)

// A History is the events and their notes. It is safe for concurrent use.
type History struct {
	events, kept, notes jet.Stream
	layout              layout.Layout
}

// New returns the history of a store.
func New(client *jet.Client, shape layout.Layout) *History {
	return &History{
		events: client.Stream(layout.Events), kept: client.Stream(layout.Kept), notes: client.Stream(layout.Notes),
		layout: shape,
	}
}

// A StoredEvent is an event of the history.
type StoredEvent struct {
	Sequence uint64
	// Stored is by the server's clock.
	Stored time.Time
	pipeline.QueueEnvelope
}

// Arrival returns the sequence of the event's first arrival.
func (e *StoredEvent) Arrival() uint64 {
	if e.Replay != nil {
		return e.Replay.Of
	}
	return e.Sequence
}

// A Search selects events. A field that is zero selects all.
type Search struct {
	// Object narrows it to one object, by the index.
	Object       pipeline.Digest
	Partitions   []int
	Since, Until time.Time
	// Mentions is the value of a field that every wanted event has. Events
	// without it are not decoded.
	Mentions string
	Match    func(*pipeline.QueueEnvelope) bool
}

func (s Search) wants(e *pipeline.QueueEnvelope) bool {
	return (s.Match == nil || s.Match(e)) && (s.Object == pipeline.Digest{} || e.Key() == s.Object)
}

// A Stretch is the part of the history that a [Search] covers. It is fixed
// when it is made.
type Stretch struct {
	history *History
	search  Search
	span    jet.Span
}

// Stretch finds the bounds of a search.
func (h *History) Stretch(ctx context.Context, search Search) (Stretch, error) {
	if search.Object != (pipeline.Digest{}) {
		search.Partitions = h.layout.PartitionsOf(search.Object)
	}
	sp, err := h.events.SpanSince(ctx, h.layout.Subjects(layout.EventPrefix, search.Partitions), search.Since)
	if err == nil && !search.Until.IsZero() {
		sp, err = sp.Before(ctx, search.Until)
	}
	return Stretch{h, search, sp}, err
}

// Bounds returns the first and the last sequence.
func (st Stretch) Bounds() (from, through uint64) { return st.span.From, st.span.Through }

// Within narrows st.
func (st Stretch) Within(from, through uint64) Stretch {
	st.span.From, st.span.Through = max(from, st.span.From), min(through, st.span.Through)
	return st
}

// Each visits the events that match, oldest first. What cannot be decoded is
// left out, since it is a dead letter.
func (st Stretch) Each(ctx context.Context, visit func(*StoredEvent) error) error {
	if st.search.Object != (pipeline.Digest{}) && st.span.Stream == st.history.events && st.worthIndex() {
		return st.eachOfObject(ctx, st.search.Object, visit)
	}
	return st.scan(ctx, visit)
}

func (st Stretch) scan(ctx context.Context, visit func(*StoredEvent) error) error {
	var mention []byte
	if st.search.Mentions != "" {
		mention = gjson.AppendJSONString([]byte(":"), st.search.Mentions)
	}
	return st.span.ScanBodies(ctx, func(d jet.Message, body []byte) error {
		if !bytes.Contains(body, mention) {
			return nil
		}
		e, err := pipeline.DecodeQueueEnvelope(body)
		if wanted := err == nil && st.search.wants(&e); !wanted {
			return nil
		}
		return visit(&StoredEvent{d.Sequence, d.Stored, e})
	})
}

// Event returns one event, or [jet.ErrGone].
func (h *History) Event(ctx context.Context, sequence uint64) (*StoredEvent, error) {
	return eventIn(ctx, h.events, sequence)
}

// KeptEvent returns the event of a WorkItem that has outlived the history.
func (h *History) KeptEvent(ctx context.Context, sequence, kept uint64) (*StoredEvent, error) {
	e, err := eventIn(ctx, h.kept, kept)
	if err == nil {
		e.Sequence = sequence
	}
	return e, err
}

func eventIn(ctx context.Context, stream jet.Stream, sequence uint64) (*StoredEvent, error) {
	m, err := stream.Get(ctx, sequence)
	if err != nil {
		return nil, err
	}
	body, err := stream.Body(ctx, m)
	if err != nil {
		return nil, err
	}
	e, err := pipeline.DecodeQueueEnvelope(body)
	return &StoredEvent{sequence, m.Stored, e}, err
}
