package partition

import (
	"cmp"
	"context"
	"fmt"
	"reflect"
	"time"

	"github.com/sluice/sluice/internal/share"
	"github.com/sluice/sluice/pipeline"
	"github.com/sluice/sluice/streams/internal/room"
)

// What a WorkItem takes in memory, here and in the Worker, and what its State
// adds. The Worker bounds step results by itself.
const itemMemory, stateMemory = 350, 200

// A backlog is what a partition's unfinished work takes, by owner.
type backlog struct {
	store, memory room.Tally
	// process is nil once the partition is closed.
	process *room.Memory
}

// count adds a WorkItem with a sign of +1, and takes it off with -1.
func (b *backlog) count(item *pipeline.WorkItem, state *pipeline.State, sign int64) {
	class := item.Class.Value()
	owner := share.Key{Namespace: class.Namespace, Flow: class.Flow, Account: class.Account}
	store, memory := int64(item.Size)+room.ItemOverhead, int64(itemMemory)
	if state != nil {
		owner.Flow = cmp.Or(state.Flow, class.Flow)
		store += int64(len(state.LastError) + len(state.Progress))
		memory += int64(len(state.LastError) + stateMemory)
	}
	b.store.Add(owner, sign*store)
	b.memory.Add(owner, sign*memory)
	if b.process != nil {
		b.process.Add(sign * memory)
	}
}

// release gives the memory back to the process.
func (b *backlog) release() {
	if b.process != nil {
		b.process.Add(-b.memory.Total())
		b.process = nil
	}
}

// Each report costs a flush. So a backlog below reportStep counts as none, and
// a change of less than that waits for reportEvery.
const reportStep, reportEvery = 128 << 10, 5 * time.Second

// A reporter tells the janitor of a partition's usage.
type reporter struct {
	last     room.Usage
	lastSize int64
	lastAt   time.Time
}

func (r *reporter) report(ctx context.Context, p *Partition, floor uint64, epoch string) error {
	p.mu.Lock()
	size := p.backlog.store.Total()
	same := floor == r.last.Floor && epoch == r.last.Epoch
	if same && max(size-r.lastSize, r.lastSize-size) < reportStep && time.Since(r.lastAt) < reportEvery {
		p.mu.Unlock()
		return nil
	}
	usage := room.Usage{Floor: floor, Epoch: epoch, Memory: p.parts.Memory.Resource(nil)}
	if size >= reportStep {
		usage.Store, usage.Memory.Held = p.backlog.store.List(), p.backlog.memory.List()
	}
	p.mu.Unlock()
	if !reflect.DeepEqual(usage, r.last) {
		if err := p.parts.State.Put(ctx, room.UsageKey(p.lease.Unit), usage); err != nil {
			return fmt.Errorf("report to the janitor: %w", err)
		}
	}
	r.last, r.lastSize, r.lastAt = usage, size, time.Now()
	return nil
}
