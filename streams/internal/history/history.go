// Package history finds stored events and the notes on how they ended, stores
// events again for a replay, and erases them.
package history

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/sluice/sluice/pipeline"
	"github.com/sluice/sluice/streams/internal/jet"
	"github.com/sluice/sluice/streams/internal/layout"
)

// A History is the events and their notes. It is safe for concurrent use.
type History struct {
	client              *jet.Client
	events, kept, notes jet.Stream
	layout              layout.Layout
}

// New returns the history of a store.
func New(client *jet.Client, shape layout.Layout) *History {
	return &History{
		events: client.Stream(layout.Events), kept: client.Stream(layout.Kept), notes: client.Stream(layout.Notes),
		client: client, layout: shape,
	}
}

// A StoredEvent is an event of the history.
type StoredEvent struct {
	Sequence uint64
	// Stored is by the server's clock.
	Stored time.Time
	// Origin and Job are those of the [Resubmission], if the event is a replay.
	Origin pipeline.Digest
	Job    string
	pipeline.QueueEnvelope
}

// Arrival returns the sequence of the event's first arrival.
func (e *StoredEvent) Arrival() uint64 {
	if e.Replay != nil {
		return e.Replay.Of
	}
	return e.Sequence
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
	return decodeEvent(m, body)
}

func decodeEvent(m jet.Message, body []byte) (*StoredEvent, error) {
	envelope, err := pipeline.DecodeQueueEnvelope(body)
	if err != nil {
		return nil, fmt.Errorf("event %d: %w", m.Sequence, err)
	}
	e := &StoredEvent{Sequence: m.Sequence, Stored: m.Stored, QueueEnvelope: envelope}
	if e.Replay != nil {
		_ = e.Origin.UnmarshalText([]byte(m.Header.Get(jetstream.MsgIDHeader))) // a stranger's has none
		e.Job = m.Header.Get(jobHeader)
	}
	return e, nil
}

// Events returns some events. One that is gone is nil.
func (h *History) Events(ctx context.Context, sequences []uint64) ([]*StoredEvent, error) {
	events := make([]*StoredEvent, len(sequences))
	return events, jet.Overlap(len(sequences), func(i int) (err error) {
		events[i], err = h.Event(ctx, sequences[i])
		if errors.Is(err, jet.ErrGone) {
			return nil
		}
		return err
	})
}

// Bounds returns the sequences of the oldest event that has not been trimmed,
// and of the newest.
func (h *History) Bounds(ctx context.Context) (oldest, newest uint64, err error) {
	info, err := h.events.Info(ctx)
	if err != nil {
		return 0, 0, err
	}
	return info.State.FirstSeq, info.State.LastSeq, nil
}

// notesAfter returns the part of the notes stream that can tell of events from a
// sequence on. Whatever is noted of an event is written after it, or at most
// ahead of it by a given time.
func (h *History) notesAfter(
	ctx context.Context, subjects []string, sequence uint64, ahead time.Duration,
) (jet.Span, error) {
	first, err := h.events.Next(ctx, ">", max(sequence, 1))
	if errors.Is(err, jet.ErrGone) {
		return jet.Span{From: 1}, nil
	}
	if err != nil {
		return jet.Span{}, err
	}
	const clockSkew = time.Minute // between the servers of a cluster
	return h.notes.SpanSince(ctx, subjects, first.Stored.Add(-ahead-clockSkew))
}
