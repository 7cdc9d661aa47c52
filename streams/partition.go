package streams

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	"github.com/sluice/sluice/pipeline"
)

// itemOverhead is what a WorkItem counts for in its namespace's share, beyond
// its bytes. It makes the share bound memory as well as disk.
const itemOverhead = 512

// A Partition is the [pipeline.WorkItemService] of one partition.
//
// A claim is an event from the partition's [feed], and lasts for its consumer's
// AckWait. Several times a second a checkpoint stores the outcomes, parks the
// WorkItems that are still unfinished and acknowledges the deliveries. From
// then on the holder's [Lease], which is as long, covers them. So waiting work
// never fills the consumer, and a slow run is never delivered again.
type Partition struct {
	store       *Store
	lease       *Lease
	interrupted bool

	// These belong to Claim.
	restored []*pipeline.WorkItem
	feed     *feed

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
	notes       notebook
	letters     []failure
	letterBytes int
	index       []indexEntry  // of the events that were claimed
	delivered   *delivery     // the latest, to be acknowledged
	stored      chan struct{} // closed when it is all on disk; nil if nobody waits
}

type finishedItem struct {
	id itemID
	entry
}

type failure struct {
	id     itemID
	letter *pipeline.DeadLetter
}

// OpenPartition takes over the partition that lease is for, and fences its
// former holder. The caller must Close it.
func (s *Store) OpenPartition(ctx context.Context, lease *Lease) (*Partition, error) {
	p := &Partition{
		store: s, lease: lease, backlog: map[string]int64{},
		hurry: make(chan struct{}, 1), release: make(chan struct{}), stopped: make(chan struct{}),
	}
	k := &keeper{Partition: p, journal: journal{store: s, subject: p.subject(waitingPrefix)}}
	// Copies that are older than the fence and that the journal does not name
	// are nobody's.
	copies, err := s.streamInfo(ctx, keptStream)
	if err != nil {
		return nil, err
	}
	if copies.State.Msgs > 0 {
		k.orphansBefore = copies.State.LastSeq + 1
	}
	recovered, err := k.journal.read(ctx)
	if err != nil {
		return nil, err
	}
	p.cursor, p.interrupted = recovered.cursor, recovered.interrupted
	k.page.from = p.cursor + 1
	p.live = make(map[*pipeline.WorkItem]entry, len(recovered.items))
	for _, r := range recovered.inOrder() {
		p.add(r.item, r.entry)
		p.restored = append(p.restored, r.item)
	}
	if err := k.checkpoint(ctx, &checkpoint{Snapshot: true}); err != nil {
		return nil, err
	}

	p.feed = s.newFeed(lease, p.cursor)
	p.ctx, p.close = context.WithCancelCause(ctx)
	go func() {
		defer close(p.stopped)
		p.close(k.run(p.ctx))
	}()
	return p, nil
}

func (p *Partition) subject(prefix string) string { return partitionSubject(prefix, p.lease.Unit) }

// Close stops the partition's work and stores nothing more.
func (p *Partition) Close() {
	p.close(nil)
	<-p.stopped
	p.feed.stop()
}

// Interrupted implements [pipeline.WorkItemService].
func (p *Partition) Interrupted() bool { return p.interrupted }

// Claim implements [pipeline.WorkItemService].
func (p *Partition) Claim(ctx context.Context, plan pipeline.Planner) ([]*pipeline.WorkItem, error) {
	if restored := p.restored; restored != nil {
		p.restored = nil
		return restored, nil
	}
	events, delivered, err := p.feed.next(ctx, p.ctx)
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
	for _, e := range events {
		p.pending.index = append(p.pending.index, indexEntry{fingerprint(e.Object), e.Sequence, e.Arrival})
	}
	return items, nil
}

func (p *Partition) add(item *pipeline.WorkItem, e entry) {
	p.live[item] = e
	p.backlog[item.Class.Value().Namespace] += e.size(item)
}

// size is what item counts for in its namespace's share.
func (e entry) size(item *pipeline.WorkItem) int64 {
	size := int64(item.Size) + itemOverhead
	if e.state != nil {
		size += int64(len(e.state.LastError) + len(e.state.Progress))
	}
	return size
}

// Load implements [pipeline.WorkItemService].
func (p *Partition) Load(ctx context.Context, item *pipeline.WorkItem) ([]byte, error) {
	kept := p.keptAt(item)
	stream, sequence := eventsStream, item.Sequence
	if kept != 0 {
		stream, sequence = keptStream, kept
	}
	data, err := p.store.load(ctx, stream, sequence)
	switch {
	case err != nil && p.keptAt(item) != kept:
		return p.Load(ctx, item) // it moved meanwhile
	case errors.Is(err, ErrGone):
		return nil, pipeline.ErrEventGone
	case errors.Is(err, errBlobLost):
		return lostEvent(item.Class.Value().Namespace, err)
	}
	return data, err
}

// lostEvent stands in for one whose body cannot be had. It ends as a dead
// letter that says so, and holds up nothing.
func lostEvent(namespace string, cause error) ([]byte, error) {
	e := pipeline.Unreadable(pipeline.DigestOf(cause.Error()).String(), namespace, nil, cause, time.Now())
	return pipeline.EncodeQueueEnvelope(nil, &e)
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
