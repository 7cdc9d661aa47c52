package history

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/sluice/sluice/internal/ops/api"
	"github.com/sluice/sluice/pipeline"
	"github.com/sluice/sluice/streams"
)

// A runID names an event's way through one flow.
type runID struct {
	sequence uint64
	branch   string
}

// fates is what is known of some objects' events, beyond the events themselves.
type fates struct {
	layout     streams.Layout
	cursors    map[int]uint64 // by partition
	runs       map[uint64]map[string]api.Run
	unfinished []streams.Unfinished
	syncStates []*pipeline.SyncState
}

// fatesOf also finds the sync states of one object, if it is not nil. It asks
// the dispatchers first: the notes of what they no longer have are stored by then.
func (s *Service) fatesOf(ctx context.Context, objects []pipeline.Digest, since time.Time, one *pipeline.Object) (*fates, error) {
	standings, err := askInspect.Gather(ctx, s.Peers, objects)
	if err != nil {
		return nil, err
	}
	f := &fates{layout: s.Store.Layout(), cursors: map[int]uint64{}, runs: map[uint64]map[string]api.Run{}}
	search := streams.NoteSearch{Partitions: f.layout.PartitionsOf(objects...), Since: since, Objects: objects}
	if one != nil {
		search.Since, search.Mentions = time.Time{}, []string{one.SourceID}
	}
	notes, syncStates, err := s.Store.History().Notes(ctx, search,
		func(note *pipeline.Note) bool { return slices.Contains(objects, note.Object) },
		func(state *pipeline.SyncState) bool { return one != nil && state.Object == *one })
	if err != nil {
		return nil, err
	}
	f.syncStates = syncStates
	for _, standing := range slices.Concat(standings.Answers...) {
		f.cursors[standing.Partition], f.unfinished = standing.Cursor, append(f.unfinished, standing.Items...)
	}
	for id, note := range lastNotes(notes) {
		f.set(id, endedRun(id, note))
	}
	for _, item := range f.unfinished {
		f.set(runID{item.Sequence, item.Branch}, unfinishedRun(item))
	}
	return f, nil
}

func (f *fates) set(id runID, run api.Run) {
	if f.runs[id.sequence] == nil {
		f.runs[id.sequence] = map[string]api.Run{}
	}
	f.runs[id.sequence][id.branch] = run
}

// lastNotes returns the note that counts for each run. What an operator did
// with a dead letter goes for all the events that shared it.
func lastNotes(notes []*pipeline.Note) map[runID]*pipeline.Note {
	last := map[runID]*pipeline.Note{}
	for _, note := range notes {
		for _, sequence := range note.Sequences {
			id := runID{sequence, note.Branch}
			if dead := last[id]; dead != nil && dead.Outcome == pipeline.Dead && (note.Outcome == pipeline.Replayed || note.Outcome == pipeline.Discarded) {
				dead.Outcome, dead.Detail, dead.At = note.Outcome, note.Detail, note.At
			} else {
				last[id] = note
			}
		}
	}
	return last
}

func endedRun(id runID, note *pipeline.Note) api.Run {
	run := api.Run{Flow: note.Flow, Outcome: note.Outcome, Detail: pipeline.Brief(note.Detail), Attempts: note.Attempts, At: note.At}
	if newest := slices.Max(note.Sequences); newest != id.sequence {
		run.CoveredBy = newest
	}
	return run
}

func unfinishedRun(item streams.Unfinished) api.Run {
	run := api.Run{Flow: item.Flow, Outcome: api.Queued, Detail: pipeline.Brief(item.LastError), Attempts: item.Attempts, Due: item.Due}
	switch {
	case item.Running:
		run.Outcome, run.Due = api.Running, time.Time{}
	case item.Attempts > 0:
		run.Outcome = pipeline.Retrying
	case item.LastError != "":
		run.Outcome = pipeline.Waiting
	}
	return run
}

// tell returns e with its runs.
func (f *fates) tell(e found) api.Event {
	runs := f.runs[e.Sequence]
	if _, known := runs[e.branch]; !known {
		run := api.Run{Flow: e.branch, Outcome: pipeline.Done}
		if cursor, answered := f.cursors[f.layout.PartitionOf(e.key)]; !answered {
			run.Outcome = api.Unknown
		} else if e.Sequence > cursor {
			run.Outcome = api.Queued
		}
		e.Runs = append(e.Runs, run)
	}
	for _, branch := range slices.Sorted(maps.Keys(runs)) {
		e.Runs = append(e.Runs, runs[branch])
	}
	return e.Event
}

// keptBefore returns a WorkItem for each unfinished event that is older than
// the history, in order.
func (f *fates) keptBefore(sequence uint64) []streams.Unfinished {
	kept := slices.DeleteFunc(slices.Clone(f.unfinished), func(item streams.Unfinished) bool { return item.Kept == 0 || item.Sequence >= sequence })
	slices.SortFunc(kept, func(a, b streams.Unfinished) int { return cmp.Compare(a.Sequence, b.Sequence) })
	return slices.CompactFunc(kept, func(a, b streams.Unfinished) bool { return a.Sequence == b.Sequence })
}

func (f *fates) lastSyncStates() []pipeline.SyncState {
	last := map[string]*pipeline.SyncState{}
	for _, state := range f.syncStates {
		last[state.Flow] = state
	}
	states := []pipeline.SyncState{}
	for _, flow := range slices.Sorted(maps.Keys(last)) {
		states = append(states, *last[flow])
	}
	return states
}
