package history

import (
	"context"

	"github.com/sluice/sluice/internal/ops/peer"
	"github.com/sluice/sluice/pipeline"
	"github.com/sluice/sluice/streams"
)

var askInspect = peer.Question[[]pipeline.Digest, []streams.Inspection]{Name: "inspect", Dispatchers: true}

// A Dispatcher tells the [Service] of the unfinished work that it holds.
type Dispatcher struct {
	Store *streams.Store
	Held  *peer.Held
	// Running returns the WorkItems whose flow is running now.
	Running func() []pipeline.ItemID
}

// Register has responder answer for d.
func (d *Dispatcher) Register(responder *peer.Responder) { askInspect.Handle(responder, d.inspect) }

func (d *Dispatcher) inspect(ctx context.Context, objects []pipeline.Digest) (all []streams.Inspection, _ error) {
	partitions := d.Held.Among(d.Store.Layout().PartitionsOf(objects...))
	running := map[runID]bool{}
	for _, item := range d.Running() {
		running[runID{item.Sequence, item.Branch}] = true
	}
	for _, partition := range partitions {
		inspection, err := partition.Inspect(ctx, objects)
		if err != nil {
			continue // it is changing hands, and its events show as unknown
		}
		for i, item := range inspection.Items {
			inspection.Items[i].Running = running[runID{item.Sequence, item.Branch}]
		}
		all = append(all, inspection)
	}
	return all, nil
}
