package janitor

import (
	"context"
	"errors"
	"sort"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/sluice/sluice/streams/internal/jet"
	"github.com/sluice/sluice/streams/internal/layout"
	"github.com/sluice/sluice/streams/internal/repeats"
)

// History is cut back to trimTo of its room once it passes trimAt. What lies
// above is for the events that arrive until the cut is made.
const trimAt, trimTo = 0.7, 0.6

// cut returns the first event that age and room allow to stay.
func (j *janitor) cut(ctx context.Context, shape layout.Layout, events *jetstream.StreamInfo) (cut uint64, err error) {
	state := events.State
	if state.Msgs == 0 {
		return 0, nil
	}
	// The slack makes it one purge now and then, not one each round.
	if time.Since(state.FirstTime) > shape.Retain+min(shape.Retain/10, time.Minute) {
		if cut, err = j.events.SequenceAt(ctx, events.State, time.Now().Add(-shape.Retain)); err != nil {
			return 0, err
		}
	}
	span := state.LastSeq + 1 - state.FirstSeq
	sizeFrom := func(sequence uint64) float64 {
		inline := float64(state.Bytes) * float64(state.LastSeq+1-sequence) / float64(span)
		return inline + float64(j.blobs.bytesFrom(layout.Events, sequence))
	}
	if room := float64(shape.EventsBytes()); sizeFrom(state.FirstSeq) > trimAt*room {
		fits := func(skip int) bool { return sizeFrom(state.FirstSeq+uint64(skip)) <= trimTo*room }
		skip := sort.Search(int(span), fits)
		cut = max(cut, state.FirstSeq+uint64(skip))
	}
	return cut, nil
}

// trim removes the events before a sequence, and the notes that are older
// than all that stay: a note is written after its event.
func (j *janitor) trim(ctx context.Context, events *jetstream.StreamInfo, before uint64) error {
	if events.State.Msgs == 0 || before <= events.State.FirstSeq {
		return nil
	}
	removable, err := repeats.Removable(ctx, j.client)
	if err != nil || removable <= events.State.FirstSeq {
		return err
	}
	before = min(before, removable)
	oldest := events.State.LastTime
	if m, err := j.events.Next(ctx, ">", before); err == nil {
		oldest = m.Stored
	} else if !errors.Is(err, jet.ErrGone) {
		return err
	}
	if err := j.events.Purge(ctx, "", before); err != nil {
		return err
	}
	notes, err := j.notes.Info(ctx)
	if err != nil || notes.State.Msgs == 0 {
		return err
	}
	if before, err = j.notes.SequenceAt(ctx, notes.State, oldest); err != nil {
		return err
	}
	return j.notes.Purge(ctx, "", before)
}
