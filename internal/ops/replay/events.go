package replay

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/sluice/sluice/internal/ops/api"
	"github.com/sluice/sluice/internal/ops/job"
	"github.com/sluice/sluice/internal/share"
	"github.com/sluice/sluice/pipeline"
	"github.com/sluice/sluice/streams"
)

func (s *Service) replayEvents(ctx context.Context, r api.ReplayRequest, j *job.Run[cursor]) error {
	if j.Cursor.Flows != nil {
		r.Flows = j.Cursor.Flows
		// After a rename, the rest would match no flow and pass for done.
		err := s.checkFlows(ctx, r.Namespace, r.Flows...)
		if _, gone := errors.AsType[*api.Error](err); gone {
			return pipeline.GiveUp(fmt.Errorf("the pack was edited during the replay: %w", err))
		}
		if err != nil {
			return err
		}
	}
	from, err := s.selectEvents(ctx, r, j.Report.ID)
	if err != nil {
		return err
	}
	p, err := s.plan(ctx, from, j.Report.ID, j.Show)
	if err != nil {
		return err
	}
	// An unrouted event has run nowhere, so each of its flows is due to have it.
	if len(r.Flows) == 0 && !r.Unrouted {
		j.Report.MustChoose = len(p.flows) > 1
		if j.Report.MustChoose && !r.DryRun {
			j.Report.Flows = p.flows
			err := fmt.Errorf("several flows would run: %s; choose with --flow", listFlows(p.flows))
			return cmp.Or(j.Save(ctx), pipeline.GiveUp(err))
		}
		j.Cursor.Flows = slices.Collect(maps.Keys(p.flows))
	}
	bounds := api.Bounds{Period: r.Period, Through: r.Through}
	return s.carryOut(ctx, p, r.ReplayOptions, r.Action, bounds, j)
}

// retainedEvents is the source of a replay of the history.
type retainedEvents struct {
	store    *streams.Store
	packs    Packs
	request  api.ReplayRequest
	job      string
	selected streams.Range
	// unrouted has the notes of the events that are unrouted now, by sequence.
	unrouted map[uint64][]*pipeline.Note
}

func (s *Service) selectEvents(ctx context.Context, r api.ReplayRequest, job string) (*retainedEvents, error) {
	history := s.Store.History()
	selected, err := history.Find(ctx, streams.Search{
		Since: r.Since.Time(), Until: r.Until.Time(), Mentions: r.Mention(), Match: r.HoldsEvent,
	})
	if err != nil {
		return nil, err
	}
	book, err := history.Notes(ctx, streams.NoteSearch{
		Since: r.Since.Time(), Mentions: []string{string(pipeline.Unrouted), wasUnrouted},
		Note: func(note *pipeline.Note) bool { return note.Namespace == r.Namespace },
	})
	if err != nil {
		return nil, err
	}
	unrouted := stillUnrouted(book.Notes)
	from, through := uint64(0), cmp.Or(r.Through, math.MaxUint64)
	if r.Unrouted {
		from = math.MaxUint64
		for sequence := range unrouted {
			from = min(from, sequence)
		}
	}
	return &retainedEvents{s.Store, s.Packs, r, job, selected.Within(from, through), unrouted}, nil
}

// wasUnrouted is the detail of the note on an unrouted event's replay.
const wasUnrouted = "was " + string(pipeline.Unrouted)

// stillUnrouted returns the notes on runs that ended unrouted, unless a later note follows.
func stillUnrouted(notes []*pipeline.Note) map[uint64][]*pipeline.Note {
	unrouted := map[uint64][]*pipeline.Note{}
	for _, note := range notes {
		for _, sequence := range note.Sequences {
			sameRun := func(other *pipeline.Note) bool { return other.Branch == note.Branch }
			runs := slices.DeleteFunc(unrouted[sequence], sameRun)
			if note.Outcome == pipeline.Unrouted {
				runs = append(runs, note)
			}
			unrouted[sequence] = runs
			if len(runs) == 0 {
				delete(unrouted, sequence)
			}
		}
	}
	return unrouted
}

func (r *retainedEvents) each(ctx context.Context, visit func(*entry) error) error {
	return r.selected.Each(ctx, func(e *streams.StoredEvent) error {
		// A replay is not replayed in turn, since its first arrival stands for it.
		selected := e.Replay == nil
		if r.request.Unrouted {
			selected = r.unrouted[e.Sequence] != nil
		}
		if !selected {
			return nil
		}
		if found := r.entryOf(e); len(found.runs) > 0 || !found.partial {
			return visit(found)
		}
		return nil // it goes only to flows that were not chosen
	})
}

func (r *retainedEvents) load(ctx context.Context, sequences []uint64) ([]*entry, error) {
	events, err := r.store.History().Events(ctx, sequences)
	if err != nil {
		return nil, err
	}
	entries := make([]*entry, len(events))
	for i, e := range events {
		entries[i] = &entry{sequence: sequences[i]}
		if e != nil {
			entries[i] = r.entryOf(e)
		}
	}
	return entries, nil
}

func (r *retainedEvents) entryOf(e *streams.StoredEvent) *entry {
	found := &entry{sequence: e.Sequence, arrival: e.Arrival(), size: len(e.Payload)}
	replayed := e.QueueEnvelope
	if r.request.Unrouted {
		for _, note := range r.unrouted[e.Sequence] {
			replayed.Replay = new(*cmp.Or(e.Replay, &pipeline.Replay{Of: e.Sequence}))
			if note.Flow != "" { // it was routed once, and its other flows have had it
				replayed.Replay.Alone, replayed.Replay.Flow = true, note.Flow
			}
			origin := fmt.Sprint("unrouted/", e.Sequence, "@", e.Stored.UnixNano(), "/", note.Branch)
			found.runs = append(found.runs, runsOf(r.packs, origin, replayed)...)
		}
	} else {
		replayed.Replay = &pipeline.Replay{Of: e.Sequence}
		found.runs = runsOf(r.packs, fmt.Sprint(r.job, "/", e.Sequence), replayed)
	}
	if chosen := r.request.Flows; len(chosen) > 0 {
		all := len(found.runs)
		found.runs = slices.DeleteFunc(found.runs, func(run run) bool { return !slices.Contains(chosen, run.flow) })
		found.partial = len(found.runs) < all
	}
	return found
}

// admits holds a replay back while its share is full, as a vendor would be.
func (r *retainedEvents) admits(next run) bool {
	owner := share.Key{Namespace: next.Event.Namespace, Flow: next.flow, Account: next.Event.Account}
	return r.store.Gate().Admits(owner)
}

// close notes that unrouted events no longer are, once all their flows have had them.
func (r *retainedEvents) close(ctx context.Context, entries []*entry) error {
	var notes []*pipeline.Note
	for _, e := range entries {
		if e.partial {
			continue
		}
		for _, note := range r.unrouted[e.sequence] {
			replayed := *note
			replayed.Sequences, replayed.At = []uint64{e.sequence}, time.Now()
			replayed.Outcome, replayed.Detail = pipeline.Replayed, wasUnrouted
			notes = append(notes, &replayed)
		}
	}
	return r.store.History().AddNotes(ctx, notes)
}
