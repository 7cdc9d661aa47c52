// Package replay runs dead letters and retained events again, and discards dead letters.
package replay

import (
	"context"
	"slices"
	"sync"

	"github.com/sluice/sluice/internal/intake"
	"github.com/sluice/sluice/internal/ops/api"
	"github.com/sluice/sluice/internal/ops/job"
	"github.com/sluice/sluice/internal/pack"
	"github.com/sluice/sluice/pipeline"
	"github.com/sluice/sluice/streams"
)

// A Service answers replay, dlq.replay and dlq.discard.
type Service struct {
	Store   *streams.Store
	Letters *streams.Letters
	Select  func(context.Context, api.LetterFilter, func(streams.LetterInfo) error) error
	Jobs    *job.Service
	Packs   interface {
		intake.Intakes
		Refresh(ctx context.Context) error
	}
	// Pack returns the installed pack, or an error that says why there is none.
	Pack   func(ctx context.Context, namespace string) (*pack.Pack, error)
	Routed func(e *pipeline.QueueEnvelope, branch string) bool

	busy busyLetters
}

// Register adds s's operations to table.
func (s *Service) Register(table *api.Table) {
	api.OpReplayLetters.Handle(table, s.replayLetters)
	api.OpDiscard.Handle(table, s.discardLetters)
	api.OpReplay.Handle(table, s.replay)
}

// busyLetters are those that this dispatcher's jobs are at work on, so that no
// two count the same one. The zero value is ready.
type busyLetters struct {
	mu        sync.Mutex
	sequences map[uint64]struct{}
}

// take returns the letters that were free, and a function that frees them again.
func (b *busyLetters) take(infos []streams.LetterInfo) (taken []streams.LetterInfo, free func()) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if len(b.sequences) == 0 {
		b.sequences = make(map[uint64]struct{}, len(infos))
	}
	taken = slices.DeleteFunc(infos, func(info streams.LetterInfo) bool {
		_, busy := b.sequences[info.Sequence]
		b.sequences[info.Sequence] = struct{}{}
		return busy
	})
	return taken, func() {
		b.mu.Lock()
		defer b.mu.Unlock()
		for _, info := range taken {
			delete(b.sequences, info.Sequence)
		}
	}
}

// letterJob runs work on the letters that r selects and no other job has.
func (s *Service) letterJob(operation string, r api.DiscardRequest, work func(context.Context, *job.Job, []streams.LetterInfo) error) (*api.Job, error) {
	return s.Jobs.Start(operation, r.DryRun, func(ctx context.Context, j *job.Job) error {
		var infos []streams.LetterInfo
		if err := s.Select(ctx, r.LetterFilter, func(info streams.LetterInfo) error { infos = append(infos, info); return nil }); err != nil {
			return err
		}
		if len(infos) == 0 && r.Namespace != "" {
			// A mistyped namespace must not pass for one that has no letters.
			if _, err := s.Pack(ctx, r.Namespace); err != nil {
				return err
			}
		}
		if selected := len(infos); !r.DryRun {
			var free func()
			infos, free = s.busy.take(infos)
			defer free()
			j.Update(func(state *api.Job) { state.Skipped = selected - len(infos) })
		}
		return work(ctx, j, infos)
	})
}

func (s *Service) discardLetters(_ context.Context, r api.DiscardRequest) (*api.Job, error) {
	return s.letterJob(api.OpDiscard.Name, r, func(ctx context.Context, j *job.Job, infos []streams.LetterInfo) error {
		j.Step("discarding", 0, len(infos))
		for batch := range slices.Chunk(infos, batchSize) {
			if !r.DryRun {
				if err := s.Letters.Close(ctx, batch, pipeline.Discarded); err != nil {
					return err
				}
			}
			j.Update(func(state *api.Job) { state.Discarded += len(batch); state.Progress += len(batch) })
		}
		return nil
	})
}
