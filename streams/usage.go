package streams

import (
	"context"
	"maps"
	"strconv"
)

const backlogStep = 128 << 10

// usage is a partition's report to the janitor.
type usage struct {
	// Floor says that the partition needs no event before this sequence. That
	// stays true whoever holds it next.
	Floor   uint64           `json:"floor"`
	Backlog map[string]int64 `json:"backlog"`
}

func usageKey(partition int) string { return "usage." + strconv.Itoa(partition) }

func (k *keeper) report(ctx context.Context) error {
	k.mu.Lock()
	now := usage{k.floor, maps.Clone(k.backlog)}
	k.mu.Unlock()
	// Rounding spares a flush for each of the small changes in a backlog that keeps up.
	for namespace, size := range now.Backlog {
		if now.Backlog[namespace] = size - size%backlogStep; size < backlogStep {
			delete(now.Backlog, namespace)
		}
	}
	if k.reported.Backlog != nil && now.Floor == k.reported.Floor && maps.Equal(now.Backlog, k.reported.Backlog) {
		return nil
	}
	err := k.store.putState(ctx, usageKey(k.lease.Unit), now)
	if err == nil {
		k.reported = now
	}
	return err
}
