package pause

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/sluice/sluice/internal/ops/peer"
	"github.com/sluice/sluice/pipeline"
)

// A Follower keeps one dispatcher to the pauses that are in force.
type Follower struct {
	Read  func(context.Context) ([]pipeline.Pause, error)
	Apply func([]pipeline.Pause)

	// Readings are numbered as they begin, so that none overtakes a later one.
	begun atomic.Uint64

	mu      sync.Mutex
	latest  uint64
	applied []pipeline.Pause
}

// Register has responder take the [Service]'s prompts.
func (f *Follower) Register(responder *peer.Responder) {
	askPauses.Handle(responder, func(ctx context.Context, _ peer.Nothing) (peer.Nothing, error) {
		return peer.Nothing{}, f.Refresh(ctx)
	})
}

// Refresh reads the pauses, and applies them if they have changed.
func (f *Follower) Refresh(ctx context.Context) error {
	reading := f.begun.Add(1)
	pauses, err := f.Read(ctx)
	if err != nil {
		return err
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if reading > f.latest && !slices.Equal(pauses, f.applied) {
		f.applied = pauses
		f.Apply(pauses)
	}
	f.latest = max(f.latest, reading)
	return nil
}
