// Package room is what the partitions, the janitor and the intake tell each
// other about the store's space.
package room

import (
	"strconv"
)

// ItemOverhead is what a WorkItem or a dead letter counts for, beyond its bytes.
const ItemOverhead = 512

// Usage is a partition's report to the janitor.
type Usage struct {
	// Floor says that the partition needs no event before this sequence. That
	// stays true whoever holds it next.
	Floor   uint64           `json:"floor"`
	Backlog map[string]int64 `json:"backlog"`
}

// UsageKey is where a partition's [Usage] is in the shared state.
func UsageKey(partition int) string { return "usage." + strconv.Itoa(partition) }
