// Package erase removes an object's or an account's data from the whole store.
package erase

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/sluice/sluice/internal/ops/api"
	"github.com/sluice/sluice/internal/ops/job"
	"github.com/sluice/sluice/internal/ops/letters"
	"github.com/sluice/sluice/internal/ops/peer"
	"github.com/sluice/sluice/internal/outbound/accounts"
	"github.com/sluice/sluice/pipeline"
	"github.com/sluice/sluice/streams"
)

// A Service answers erase.
type Service struct {
	Store   *streams.Store
	Peers   *peer.Gatherer
	Letters *letters.Service
	Jobs    *job.Service
}

// Register adds s's operation to table.
func (s *Service) Register(table *api.Table) { api.OpErase.Handle(table, s.erase) }

// discardWithin allows for a dispatcher that has a long backlog to claim first.
const discardWithin = 2 * time.Minute

// An eraser removes an object or an account from one store after another. It
// goes the way that data flows, so nothing slips back into one that is done.
type eraser struct {
	*Service
	api.EraseRequest
	job        *job.Job
	partitions []int
	// objects are those whose notes must go: a note names no account.
	objects map[pipeline.Digest]struct{}
}

func (s *Service) erase(_ context.Context, r api.EraseRequest) (*api.Job, error) {
	return s.Jobs.Start(api.OpErase.Name, r.DryRun, func(ctx context.Context, j *job.Job) error {
		e := &eraser{Service: s, EraseRequest: r, job: j, objects: map[pipeline.Digest]struct{}{}}
		if layout := s.Store.Layout(); r.Kind != "" {
			e.partitions, e.objects[r.Key()] = layout.PartitionsOf(r.Key()), struct{}{}
		} else {
			for partition := range layout.Partitions {
				e.partitions = append(e.partitions, partition)
			}
		}
		j.Update(func(state *api.Job) { state.Erased = &api.Erasure{} })
		steps := []struct {
			name string
			do   func(context.Context) error
		}{
			{"ending unfinished work", e.unfinished}, {"erasing events", e.events}, {"erasing dead letters", e.deadLetters},
			{"erasing notes", e.notes}, {"erasing credentials", e.credentials},
		}
		for i, step := range steps {
			j.Step(step.name, i, len(steps))
			if err := step.do(ctx); err != nil {
				return err
			}
		}
		j.Update(func(state *api.Job) { state.Progress = state.Total })
		return nil
	})
}

func (e *eraser) covers(o pipeline.Object) bool {
	return o == e.Object || e.Kind == "" && o.Namespace == e.Namespace && o.Account == e.Account
}

func (e *eraser) count(edit func(*api.Erasure)) {
	e.job.Update(func(state *api.Job) { edit(state.Erased) })
}

func (e *eraser) unfinished(ctx context.Context) error {
	if e.DryRun {
		return nil
	}
	if err := e.Store.Inbox().Empty(ctx, e.Namespace); err != nil {
		return err
	}
	reports, err := askDiscard.Gather(ctx, e.Peers, discardOrder{e.EraseRequest, e.partitions})
	covered := 0
	for _, report := range reports.Answers {
		covered += report.Partitions
		e.count(func(n *api.Erasure) { n.Unfinished += report.Discarded })
	}
	if err == nil && covered != len(e.partitions) {
		return errors.New("partitions are changing hands: try again in a few seconds")
	}
	return err
}

func (e *eraser) events(ctx context.Context) error {
	search := streams.Search{
		Partitions: e.partitions, Mentions: cmp.Or(e.SourceID, e.Account),
		Match: func(event *pipeline.QueueEnvelope) bool { return e.covers(event.Object()) },
	}
	return e.Store.History().EraseEvents(ctx, search, e.DryRun, func(event *streams.StoredEvent) {
		e.objects[event.Key()] = struct{}{}
		e.count(func(n *api.Erasure) { n.Events++ })
	})
}

func (e *eraser) deadLetters(ctx context.Context) error {
	var sequences []uint64
	err := e.Letters.Select(ctx, api.LetterFilter{}, func(info streams.LetterInfo) error {
		if e.covers(info.Object()) {
			sequences, e.objects[info.Key] = append(sequences, info.Sequence), struct{}{}
		}
		return nil
	})
	for _, sequence := range sequences {
		if !e.DryRun {
			if err := e.Store.DLQ().Erase(ctx, sequence); err != nil {
				return err
			}
		}
		e.count(func(n *api.Erasure) { n.Letters++ })
	}
	return err
}

func (e *eraser) notes(ctx context.Context) error {
	search := streams.NoteSearch{Partitions: e.partitions, Mentions: []string{e.Namespace}}
	erased, err := e.Store.History().EraseNotes(ctx, search, e.DryRun, func(note *pipeline.Note) bool {
		_, covered := e.objects[note.Object]
		return covered
	}, func(state *pipeline.SyncState) bool { return e.covers(state.Object) })
	e.count(func(n *api.Erasure) { n.Notes = erased })
	return err
}

func (e *eraser) credentials(ctx context.Context) error {
	if e.Kind != "" {
		return nil
	}
	store := accounts.New(e.Store.AccountsBucket(), accounts.Key{})
	all, err := store.List(ctx, e.Namespace)
	for _, account := range all {
		if account.Account != e.Account {
			continue
		}
		if !e.DryRun {
			if err := store.Remove(ctx, account.Holder); err != nil {
				return err
			}
		}
		e.count(func(n *api.Erasure) { n.Credentials++ })
	}
	return err
}
