package state

import (
	"context"
	"slices"

	"github.com/sluice/sluice/pipeline"
	"github.com/sluice/sluice/streams/internal/jet"
)

const pausesKey = "pauses"

// Pauses is the list of what operators have paused.
type Pauses struct{ bucket *Bucket }

// Pauses returns the bucket's list of pauses.
func (b *Bucket) Pauses() Pauses { return Pauses{b} }

// List returns the pauses in force. It asks the leader, since a stale answer
// would lift a pause for a moment.
func (p Pauses) List(ctx context.Context) (pauses []pipeline.Pause, err error) {
	_, err = p.bucket.GetLatest(ctx, pausesKey, &pauses)
	return pauses, err
}

// Set adds or lifts a pause, and reports whether that changed anything.
func (p Pauses) Set(ctx context.Context, pause pipeline.Pause, paused bool) (changed bool, err error) {
	for {
		var pauses []pipeline.Pause
		revision, err := p.bucket.Get(ctx, pausesKey, &pauses)
		if err != nil {
			return false, err
		}
		changed = slices.Contains(pauses, pause) != paused
		pauses = slices.DeleteFunc(pauses, func(other pipeline.Pause) bool { return other == pause })
		if paused {
			pauses = append(pauses, pause)
		}
		// It swaps even with no change, which proves that the read was current.
		if err := p.bucket.Swap(ctx, pausesKey, pauses, revision); !jet.IsConflict(err) {
			return changed, err
		}
	}
}
