package pipeline

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"
)

const (
	// DefaultConcurrency is how many flow runs a Worker has in flight at most.
	DefaultConcurrency = 1024
	// readConcurrency bounds the runs that are waiting for their records.
	readConcurrency = 16384
	// handoverGrace is how long runs may go on once a partition is to be released.
	handoverGrace = 10 * time.Second
)

// WorkerConfig is what a [Worker] works with.
type WorkerConfig struct {
	Routes  RouteResolver
	Flows   FlowCatalog
	Records BatchReadClient
	Invoker FlowInvoker
	// Refresh, if set, brings Routes up to date. It is called before an event
	// is found to be unrouted.
	Refresh func(context.Context) error
	// Observe, if set, is told of every try. It must not block.
	Observe func(*Report)
	// Concurrency defaults to [DefaultConcurrency].
	Concurrency int
}

// A Worker runs the WorkItems of any number of partitions.
//
// Each object has a queue, of which only the head runs. A queue whose head is
// ready stands in the lane of its flow and account. The lane lets some of them
// through to the gates, which share the concurrency among all lanes.
type Worker struct {
	cfg WorkerConfig
	// suspects admits one run at a time of those that may kill their process.
	suspects chan struct{}

	mu          sync.Mutex
	partitions  map[*partition]struct{}
	flows       map[flowKey]*flowState
	lanes       map[laneKey]*lane
	reads, runs gate
	crew        crew
	pauses      []Pause
	cached      int64 // bytes of envelopes kept for WorkItems that are not running
	active      int64 // bytes of events in runs
	nextSweep   time.Time
}

// NewWorker returns a Worker with no partitions.
func NewWorker(cfg WorkerConfig) *Worker {
	if cfg.Refresh == nil {
		cfg.Refresh = func(context.Context) error { return nil }
	}
	if cfg.Observe == nil {
		cfg.Observe = func(*Report) {}
	}
	return &Worker{
		cfg:        cfg,
		suspects:   make(chan struct{}, 1),
		partitions: map[*partition]struct{}{},
		flows:      map[flowKey]*flowState{},
		lanes:      map[laneKey]*lane{},
		reads:      gate{capacity: readConcurrency},
		runs:       gate{capacity: cmp.Or(cfg.Concurrency, DefaultConcurrency)},
	}
}

// A partition is the Worker's side of one WorkItemService.
type partition struct {
	service WorkItemService
	// Runs end with ctx. Claims and reads, which are cheap to repeat, end
	// sooner, with open.
	ctx, open   context.Context //nolint:containedctx // runs start from timers and from other runs
	abort, shut context.CancelCauseFunc
	tasks       sync.WaitGroup // the crew's, on its runs
	// carefulUntil ends the time in which each try is stored before it begins,
	// so that a crash can be laid at the right door.
	carefulUntil time.Time

	objects map[Digest]*queue // guarded by the Worker's mutex; nil once detached
}

// Work runs one partition. When yield closes, it starts nothing more, lets its
// runs end and releases the partition. When ctx ends or the lease is lost, it
// cancels its runs and settles nothing.
func (w *Worker) Work(ctx context.Context, service WorkItemService, yield <-chan struct{}) error {
	p := &partition{service: service, objects: map[Digest]*queue{}}
	p.ctx, p.abort = context.WithCancelCause(ctx)
	defer p.abort(nil)
	p.open, p.shut = context.WithCancelCause(p.ctx)
	go func() {
		select {
		case <-yield:
			p.shut(errYielded)
		case <-p.open.Done():
		}
	}()
	if service.Interrupted() {
		p.carefulUntil = time.Now().Add(carefulFor)
	}

	w.attach(p)
	for p.open.Err() == nil {
		items, err := service.Claim(p.open, w.plan)
		if err != nil {
			p.lose(err)
		}
		w.admit(p, items)
	}
	w.detach(p)

	grace := time.AfterFunc(handoverGrace, func() { p.abort(nil) })
	defer grace.Stop()
	p.tasks.Wait()
	if err := context.Cause(p.open); !errors.Is(err, errYielded) {
		return err
	}
	return service.Release(ctx)
}

var errYielded = errors.New("partition yielded")

// lose gives the partition up after its service has failed. While the lease
// holds, runs may end by themselves: one that was cut off could still be at
// work in its destination when it is repeated.
func (p *partition) lose(err error) {
	if p.shut(err); errors.Is(err, ErrLeaseLost) {
		p.abort(err)
	}
}

func (w *Worker) attach(p *partition) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.partitions[p], w.crew.wanted = struct{}{}, true
}

// detach forgets p's WorkItems. Its runs that stand at a gate are dropped when
// their turn comes.
func (w *Worker) detach(p *partition) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for q := range p.queues {
		for item := q.head; item != nil; item = item.next {
			w.forget(item)
		}
	}
	p.objects = nil
	if delete(w.partitions, p); len(w.partitions) == 0 {
		w.crew.dismiss()
	}
	for _, l := range w.lanes {
		l.remove(func(q *queue) bool { return q.partition == p })
	}
	w.sweep()
}

// admit queues newly claimed WorkItems behind their objects' earlier ones.
func (w *Worker) admit(p *partition, items []*WorkItem) {
	w.mu.Lock()
	defer w.mu.Unlock()
	now := time.Now()
	touched := map[*lane]struct{}{}
	for _, item := range items {
		class := item.Class.Value()
		home := w.lane(class.Namespace, class.Flow, class.Account)
		home.count(item, +1)
		w.cache(home, item)
		if class.Deletion {
			for q := p.objects[item.Object]; q != nil; q = q.nextOfObject {
				q.deletedAt = item.Sequence
				if q.sleep == sleepAbsent {
					q.lane.wake(q)
					touched[q.lane] = struct{}{}
				}
			}
		}
		if q, isNew := p.enqueue(item); isNew {
			home.schedule(q, now)
			touched[home] = struct{}{}
		}
	}
	for l := range touched {
		w.feed(l, now)
	}
	w.pump(now)
	if now.After(w.nextSweep) {
		w.nextSweep = now.Add(time.Minute)
		w.sweep()
	}
}

// cacheBytes bounds the envelopes that are kept from claim to run. The rest
// are loaded again when their turn comes.
const cacheBytes = 128 << 20

// cache keeps item's envelope if its lane holds less than is left for others.
func (w *Worker) cache(home *lane, item *WorkItem) {
	if item.envelope == nil {
		return
	}
	if home.cached >= cacheBytes-w.cached || home.paused || home.health.failing() {
		item.envelope = nil
		return
	}
	home.cached += int64(item.Size)
	w.cached += int64(item.Size)
}

// uncache takes item's envelope from it, if it has one.
func (w *Worker) uncache(item *WorkItem) *QueueEnvelope {
	e := item.envelope
	if e != nil {
		item.envelope = nil
		w.home(item).cached -= int64(item.Size)
		w.cached -= int64(item.Size)
	}
	return e
}

// forget takes item out of the Worker's accounts.
func (w *Worker) forget(item *WorkItem) {
	w.uncache(item)
	w.home(item).count(item, -1)
}
