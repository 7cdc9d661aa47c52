package inbox

import (
	"github.com/sluice/sluice/pipeline"
	"github.com/sluice/sluice/streams/internal/jet"
	"github.com/sluice/sluice/streams/internal/repeats"
)

// A batch is the events for one write, with no repeat among them.
type batch struct {
	events []framedEvent
	ids    map[pipeline.Digest]struct{}
	// These count the repeats too.
	limit, taken, size int
	// closed says that it takes no more, whatever its size.
	closed bool
}

func newBatch(limit int) *batch { return &batch{limit: limit, ids: map[pipeline.Digest]struct{}{}} }

func (b *batch) full() bool {
	return b.closed || b.taken >= b.limit || b.size >= jet.MaxBatchBytes
}

// add reports false for a repeat, and leaves it out.
func (b *batch) add(e framedEvent, stored *repeats.Index) bool {
	b.taken++
	b.size += len(e.envelope)
	if _, inBatch := b.ids[e.id]; inBatch || stored.Has(e.id) {
		return false
	}
	b.ids[e.id] = struct{}{}
	b.events = append(b.events, e)
	return true
}
