package peer

import (
	"maps"
	"slices"
	"sync"

	"github.com/sluice/sluice/streams"
)

// Held is the partitions that a process answers for. The zero value has none.
type Held struct {
	mu         sync.Mutex
	partitions map[*streams.Partition]struct{}
}

// Add keeps a partition in h until remove is called.
func (h *Held) Add(partition *streams.Partition) (remove func()) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.partitions == nil {
		h.partitions = map[*streams.Partition]struct{}{}
	}
	h.partitions[partition] = struct{}{}
	return func() {
		h.mu.Lock()
		defer h.mu.Unlock()
		delete(h.partitions, partition)
	}
}

// Among returns the held partitions that have one of these numbers.
func (h *Held) Among(numbers []int) []*streams.Partition {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.DeleteFunc(slices.Collect(maps.Keys(h.partitions)), func(partition *streams.Partition) bool {
		return !slices.Contains(numbers, partition.Unit())
	})
}
