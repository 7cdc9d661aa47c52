package partition

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"math"
	"slices"

	"github.com/nats-io/nats.go"

	"github.com/sluice/sluice/pipeline"
	"github.com/sluice/sluice/streams/internal/events"
	"github.com/sluice/sluice/streams/internal/jet"
	"github.com/sluice/sluice/streams/internal/journal"
	"github.com/sluice/sluice/streams/internal/layout"
	"github.com/sluice/sluice/streams/internal/room"
)

// One round's work is bounded, so that checkpoints keep their pace.
const (
	maxCopies, maxCopyBytes = 2000, 16 << 20
	maxDeletes              = 100
)

// tend does the partition's part of the janitor's work. Only a failed
// checkpoint is an error: the rest is tried again in the next round.
func (k *keeper) tend(ctx context.Context) error {
	if cut := k.p.parts.Gate.Cut(); cut > k.floor {
		floor, copyErr := k.copyBefore(ctx, cut)
		if err := k.checkpoint(ctx, &journal.Checkpoint{}); err != nil {
			return err
		}
		if copyErr == nil {
			k.floor = max(k.floor, floor)
		} else if ctx.Err() == nil {
			k.p.parts.Log.Warn("cannot move waiting events out of old history", "partition", k.p.lease.Unit, "error", copyErr)
		}
	}
	if err := errors.Join(k.dropUnwanted(ctx), k.report(ctx)); err != nil {
		k.p.parts.Log.Debug("cannot tend a partition", "partition", k.p.lease.Unit, "error", err)
	}
	return nil
}

// copyBefore copies unfinished events out of the history that the janitor
// wants to cut, oldest first. It returns the floor that holds after the next
// checkpoint.
func (k *keeper) copyBefore(ctx context.Context, cut uint64) (floor uint64, err error) {
	var old []*pipeline.WorkItem
	k.p.mu.Lock()
	cursor := k.p.cursor
	for item, e := range k.p.live {
		if e.kept == 0 && item.Sequence < cut {
			old = append(old, item)
		}
	}
	k.p.mu.Unlock()
	slices.SortFunc(old, func(a, b *pipeline.WorkItem) int { return cmp.Compare(a.Sequence, b.Sequence) })

	floor = cut
	if cursor+1 < cut {
		if unclaimed, err := k.p.events.Next(ctx, k.p.subject(layout.EventPrefix), cursor+1); err == nil {
			floor = min(floor, unclaimed.Sequence)
		} else if !errors.Is(err, jet.ErrGone) {
			return 0, err
		}
	}
	var items []*pipeline.WorkItem
	var copies []*nats.Msg
	size := 0
	for _, item := range old {
		if len(copies) == maxCopies || size > maxCopyBytes {
			floor = min(floor, item.Sequence)
			break
		}
		data, err := k.p.events.Load(ctx, item.Sequence)
		if errors.Is(err, jet.ErrBlobLost) {
			data, err = events.StandIn(item.Class.Value().Namespace, err)
		}
		if errors.Is(err, jet.ErrGone) {
			continue
		} else if err != nil {
			return 0, err
		}
		items, copies, size = append(items, item), append(copies, &nats.Msg{Subject: k.p.subject(layout.KeptPrefix), Data: data}), size+len(data)
	}
	for batch := range k.p.kept.Batches(copies) {
		last, err := k.p.kept.PublishWhole(ctx, batch)
		if err != nil {
			return 0, err
		}
		k.moved(items[:len(batch)], last+1-uint64(len(batch)))
		items = items[len(batch):]
	}
	return floor, nil
}

// moved notes that items have copies at consecutive sequences from first.
func (k *keeper) moved(items []*pipeline.WorkItem, first uint64) {
	k.p.mu.Lock()
	defer k.p.mu.Unlock()
	for _, item := range items {
		if !k.p.change(item, func(e *entry) { e.kept = first }) {
			k.unwanted = append(k.unwanted, first)
		}
		first++
	}
}

// dropUnwanted removes the copies of finished events: those before the oldest
// one that is needed in one purge, and the others one by one.
func (k *keeper) dropUnwanted(ctx context.Context) error {
	if len(k.unwanted) == 0 && k.orphansBefore == 0 {
		return nil
	}
	slices.Sort(k.unwanted)
	known := k.orphansBefore
	if n := len(k.unwanted); n > 0 {
		known = max(known, k.unwanted[n-1]+1)
	}
	// Later copies than it knows of may be a successor's.
	before := min(known, k.oldestCopy())
	if err := k.p.kept.Purge(ctx, k.p.subject(layout.KeptPrefix), before); err != nil {
		return err
	}
	purged, _ := slices.BinarySearch(k.unwanted, before)
	k.unwanted, k.orphansBefore = k.unwanted[purged:], 0
	for range min(len(k.unwanted), maxDeletes) {
		last := len(k.unwanted) - 1 // the least likely to fall to a purge
		if err := k.p.kept.Remove(ctx, k.unwanted[last]); err != nil {
			return err
		}
		k.unwanted = k.unwanted[:last]
	}
	return nil
}

// oldestCopy returns the first copy that the stored journal may refer to.
func (k *keeper) oldestCopy() uint64 {
	k.p.mu.Lock()
	defer k.p.mu.Unlock()
	oldest := uint64(math.MaxUint64)
	for _, e := range k.p.live {
		oldest = min(oldest, cmp.Or(e.kept, oldest))
	}
	for _, f := range k.p.pending.finished {
		oldest = min(oldest, cmp.Or(f.kept, oldest))
	}
	return oldest
}

const backlogStep = 128 << 10

func (k *keeper) report(ctx context.Context) error {
	k.p.mu.Lock()
	now := room.Usage{Floor: k.floor, Backlog: maps.Clone(k.p.backlog)}
	k.p.mu.Unlock()
	// Rounding spares a flush for each of the small changes in a backlog that keeps up.
	for namespace, size := range now.Backlog {
		if now.Backlog[namespace] = size - size%backlogStep; size < backlogStep {
			delete(now.Backlog, namespace)
		}
	}
	if k.reported.Backlog != nil && now.Floor == k.reported.Floor && maps.Equal(now.Backlog, k.reported.Backlog) {
		return nil
	}
	err := k.p.parts.State.Put(ctx, room.UsageKey(k.p.lease.Unit), now)
	if err == nil {
		k.reported = now
	}
	return err
}
