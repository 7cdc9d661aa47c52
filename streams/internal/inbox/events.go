package inbox

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/sluice/sluice/internal/concur"
	"github.com/sluice/sluice/streams/internal/jet"
	"github.com/sluice/sluice/streams/internal/layout"
	"github.com/sluice/sluice/streams/internal/repeats"
)

const (
	// fencedTries is how often a write gives way to another writer's.
	fencedTries = 3
	// clockEvery is how often the time by which ids expire is read anew.
	clockEvery = time.Minute
)

var (
	errOutOfStep = errors.New("the events were not stored where the index of repeats expects them")
	// errRepeat is for an event whose id the server still knows, after a flood has
	// pushed it out of the index.
	errRepeat = errors.New("the server has the event already")
)

// An eventWriter stores events exactly once, and keeps the index in step.
//
// A write names the last event that the index knows, and the server refuses it
// if there is a later one: a replay, a former reader's, or its own whose answer
// was lost. The index then catches up, and what it still lacks is written again.
type eventWriter struct {
	reader   *reader
	stream   jet.Stream
	index    *repeats.Index
	subjects []string // by partition
	// now is the inbox's clock, as it was read at clockRead.
	now, clockRead time.Time
}

// openEventWriter rebuilds the index, which the caller must close.
func openEventWriter(ctx context.Context, r *reader) (*eventWriter, error) {
	in := r.inbox
	w := &eventWriter{reader: r, stream: in.client.Stream(layout.Events)}
	for partition := range in.layout.Partitions {
		w.subjects = append(w.subjects, layout.Subject(layout.EventPrefix, partition))
	}
	err := w.readClock(ctx)
	if err == nil {
		w.index, err = repeats.Open(ctx, in.client, in.layout.RepeatsBytes(), w.now)
	}
	return w, err
}

// readClock takes the arrival of the inbox's oldest message for the present. So
// no id expires while its message, or a repeat that came in time, is still there.
func (w *eventWriter) readClock(ctx context.Context) error {
	inbox, err := w.reader.inbox.stream.Info(ctx)
	if err != nil {
		return err
	}
	w.now, w.clockRead = inbox.TimeStamp, time.Now()
	if inbox.State.Msgs > 0 {
		w.now = inbox.State.FirstTime
	}
	return nil
}

func (w *eventWriter) maintain(ctx context.Context) error {
	if err := w.reader.lease.Check(); err != nil {
		return err
	}
	if time.Since(w.clockRead) > clockEvery {
		if err := w.readClock(ctx); err != nil {
			return err
		}
	}
	return w.index.Maintain(ctx, w.now, w.reader.inbox.gate.Cut())
}

// store keeps trying for as long as the server only refuses the write, as it
// does while the stream is full.
func (w *eventWriter) store(ctx context.Context, events []framedEvent) error {
	for overtaken := 0; len(events) > 0; {
		if err := w.reader.lease.Check(); err != nil {
			return err
		}
		before := w.index.Through()
		writeErr := w.write(ctx, events, overtaken < fencedTries)
		if writeErr == nil {
			break
		}
		if err := w.index.CatchUp(ctx, w.now); err != nil {
			return err
		}
		events = slices.DeleteFunc(events, func(e framedEvent) bool { return w.index.Has(e.id) })
		if w.index.Through() > before {
			overtaken++
			continue
		}
		overtaken = 0
		w.reader.status.Report(writeErr)
		if err := w.maintain(ctx); err != nil { // the janitor may be waiting for it, to make room
			return err
		}
		concur.Sleep(ctx, jet.RetryPause)
	}
	return w.maintain(ctx)
}

// write stores events in order, up to the first failure.
func (w *eventWriter) write(ctx context.Context, events []framedEvent, fenced bool) error {
	messages, all := make([]*nats.Msg, len(events)), make([]nats.Msg, len(events))
	for i, e := range events {
		all[i] = nats.Msg{Subject: w.subjects[w.reader.inbox.layout.PartitionOf(e.object)], Data: e.envelope}
		messages[i] = &all[i]
	}
	for run := range w.stream.Batches(messages) {
		var err error
		if fenced && len(run[0].Data) <= jet.MaxInline {
			err = w.stream.PublishAfter(ctx, w.index.Through(), run)
		} else {
			err = w.publishUnfenced(ctx, run, events)
		}
		switch {
		case err == nil:
			for _, e := range events[:len(run)] {
				w.index.Add(e.namespace, e.id, len(e.envelope))
			}
		case !errors.Is(err, errRepeat):
			return err
		}
		events = events[len(run):]
	}
	return nil
}

// publishUnfenced is for a write that a busy replay would overtake for ever, such
// as a blob's. The server's duplicate window stands in for the fence.
func (w *eventWriter) publishUnfenced(ctx context.Context, run []*nats.Msg, events []framedEvent) error {
	for i, m := range run {
		m.Header = repeats.Header(events[i].namespace, events[i].id)
	}
	last, err := w.stream.PublishWhole(ctx, run)
	switch {
	case err != nil:
		return err
	case len(run) == 1 && last <= w.index.Through():
		return errRepeat
	case last != w.index.Through()+uint64(len(run)):
		return errOutOfStep
	}
	return nil
}
