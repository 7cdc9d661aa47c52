// Package partition holds one partition's unfinished work for the Worker, and
// stores what becomes of it.
package partition

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"sync"

	"github.com/sluice/sluice/pipeline"
	"github.com/sluice/sluice/streams/internal/events"
	"github.com/sluice/sluice/streams/internal/history"
	"github.com/sluice/sluice/streams/internal/jet"
	"github.com/sluice/sluice/streams/internal/journal"
	"github.com/sluice/sluice/streams/internal/layout"
	"github.com/sluice/sluice/streams/internal/lease"
	"github.com/sluice/sluice/streams/internal/letters"
	"github.com/sluice/sluice/streams/internal/room"
	"github.com/sluice/sluice/streams/internal/state"
)

// A Partition is the [pipeline.WorkItemService] of one partition.
//
// A claim is an event from the partition's [events.Feed], and lasts for its consumer's
// AckWait. Several times a second a checkpoint stores the outcomes, parks the
// WorkItems that are still unfinished and acknowledges the deliveries. From
// then on the holder's lease, which is as long, covers them. So waiting work
// never fills the consumer, and a slow run is never delivered again.
type Partition struct {
	parts        Parts
	events, kept jet.Stream
	lease        *lease.Lease
	interrupted  bool

	// These belong to Claim.
	restored []*pipeline.WorkItem
	feed     *events.Feed

	// ctx ends when the partition is lost or closed.
	ctx     context.Context //nolint:containedctx // it outlives each call
	close   context.CancelCauseFunc
	hurry   chan struct{}
	release chan struct{}
	stopped chan struct{}

	mu      sync.Mutex
	cursor  uint64
	live    map[*pipeline.WorkItem]entry
	backlog map[string]int64 // bytes by namespace
	pending pending
}

// An entry is the store's side of an unfinished WorkItem.
type entry struct {
	state *pipeline.State
	kept  uint64
	// parked says that the journal has it, and changed that it is due in the
	// next checkpoint.
	parked, changed bool
}

// pending is what the next checkpoint must store.
type pending struct {
	changed     []*pipeline.WorkItem
	finished    []finishedItem
	notes       history.Notebook
	letters     []letters.Failure
	letterBytes int
	index       []history.IndexEntry // of the events that were claimed
	delivered   *jet.Delivery        // the latest, to be acknowledged
	stored      chan struct{}        // closed when it is all on disk; nil if nobody waits
}

type finishedItem struct {
	id journal.ItemID
	entry
}

// Parts is what a partition works with.
type Parts struct {
	Client  *jet.Client
	State   *state.Bucket
	Gate    *room.Gate
	History *history.History
	Letters *letters.Queue
	Log     *slog.Logger
}

// Open takes over the partition that held is for, and fences its
// former holder. The caller must Close it.
func Open(ctx context.Context, parts Parts, held *lease.Lease) (*Partition, error) {
	p := &Partition{
		parts: parts, events: parts.Client.Stream(layout.Events), kept: parts.Client.Stream(layout.Kept),
		lease: held, backlog: map[string]int64{},
		hurry: make(chan struct{}, 1), release: make(chan struct{}), stopped: make(chan struct{}),
	}
	k := &keeper{p: p, journal: journal.Of(parts.Client, held.Unit)}
	// Copies that are older than the fence and that the journal does not name
	// are nobody's.
	copies, err := p.kept.Info(ctx)
	if err != nil {
		return nil, err
	}
	if copies.State.Msgs > 0 {
		k.orphansBefore = copies.State.LastSeq + 1
	}
	recovered, err := k.journal.Read(ctx)
	if err != nil {
		return nil, err
	}
	p.cursor, p.interrupted = recovered.Cursor, recovered.Interrupted
	k.index = parts.History.IndexWriter(held.Unit, p.cursor)
	p.live = make(map[*pipeline.WorkItem]entry)
	for _, r := range recovered.InOrder() {
		p.add(r.Item, entry{state: r.State, kept: r.Kept})
		p.restored = append(p.restored, r.Item)
	}
	if err := k.checkpoint(ctx, &journal.Checkpoint{Snapshot: true}); err != nil {
		return nil, err
	}

	p.feed = events.NewFeed(parts.Client, held, p.cursor)
	p.ctx, p.close = context.WithCancelCause(ctx)
	go func() {
		defer close(p.stopped)
		p.close(k.run(p.ctx))
	}()
	return p, nil
}

func (p *Partition) subject(prefix string) string { return layout.Subject(prefix, p.lease.Unit) }

// Close stops the partition's work and stores nothing more.
func (p *Partition) Close() {
	p.close(nil)
	<-p.stopped
	p.feed.Stop()
}

// Interrupted implements [pipeline.WorkItemService].
func (p *Partition) Interrupted() bool { return p.interrupted }

// Claim implements [pipeline.WorkItemService].
func (p *Partition) Claim(ctx context.Context, plan pipeline.Planner) ([]*pipeline.WorkItem, error) {
	if restored := p.restored; restored != nil {
		p.restored = nil
		return restored, nil
	}
	events, delivered, err := p.feed.Next(ctx, p.ctx)
	if err != nil {
		return nil, err
	}
	items, err := plan(ctx, events)
	if err != nil {
		return nil, err
	}

	p.mu.Lock()
	defer p.mu.Unlock()
	p.cursor, p.pending.delivered = events[len(events)-1].Sequence, cmp.Or(delivered, p.pending.delivered)
	for _, item := range items {
		p.add(item, entry{changed: true})
	}
	p.pending.changed = append(p.pending.changed, items...)
	for i := range events {
		p.pending.index = append(p.pending.index, history.EntryOf(&events[i]))
	}
	return items, nil
}

func (p *Partition) add(item *pipeline.WorkItem, e entry) {
	p.live[item] = e
	p.backlog[item.Class.Value().Namespace] += e.size(item)
}

// size is what item counts for in its namespace's share.
func (e entry) size(item *pipeline.WorkItem) int64 {
	size := int64(item.Size) + room.ItemOverhead
	if e.state != nil {
		size += int64(len(e.state.LastError) + len(e.state.Progress))
	}
	return size
}

// Load implements [pipeline.WorkItemService].
func (p *Partition) Load(ctx context.Context, item *pipeline.WorkItem) ([]byte, error) {
	kept := p.keptAt(item)
	stream, sequence := p.events, item.Sequence
	if kept != 0 {
		stream, sequence = p.kept, kept
	}
	data, err := stream.Load(ctx, sequence)
	switch {
	case err != nil && p.keptAt(item) != kept:
		return p.Load(ctx, item) // it moved meanwhile
	case errors.Is(err, jet.ErrGone):
		return nil, pipeline.ErrEventGone
	case errors.Is(err, jet.ErrBlobLost):
		return events.StandIn(item.Class.Value().Namespace, err)
	}
	return data, err
}

func (p *Partition) keptAt(item *pipeline.WorkItem) uint64 {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.live[item].kept
}

// Release implements [pipeline.WorkItemService].
func (p *Partition) Release(context.Context) error {
	close(p.release)
	<-p.stopped
	if err := context.Cause(p.ctx); !errors.Is(err, errReleased) {
		return err
	}
	return nil
}
