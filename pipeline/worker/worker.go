// Package worker works off WorkItems. It joins the scheduler, which says who runs
// next, to the tries, which do the I/O, and to the partitions' stores.
//
// It is part of the engine, and may change in any release.
package worker

import (
	"cmp"
	"context"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/sluice/sluice/pipeline"
	"github.com/sluice/sluice/pipeline/internal/attempt"
	"github.com/sluice/sluice/pipeline/internal/schedule"
)

// The parts of the process's memory, and of the store, that a Worker uses for each purpose.
const (
	runBytesPart, cachePart, resultsPart = 8, 8, 8
	resultsStorePart                     = 16
)

// Config is what a [Worker] works with.
type Config struct {
	Routes  pipeline.RouteResolver
	Flows   pipeline.FlowCatalog
	Records pipeline.BatchReadClient
	Invoker pipeline.FlowInvoker
	// Refresh brings Routes up to date. It is called before an event is found to be unrouted.
	Refresh func(context.Context) error
	// Carry returns what counts of one flow's progress in another, to which an
	// edit of the pack has sent its work.
	Carry func(namespace, from, to string, progress pipeline.Progress) pipeline.Progress
	// WasDeleted reports whether the history has a deletion of an object.
	WasDeleted func(context.Context, pipeline.Digest) (bool, error)
	// Observe is told of every try. It must not block.
	Observe func(*pipeline.Report)

	// Concurrency defaults to [pipeline.DefaultConcurrency].
	Concurrency int
	// MaxMemory is the process's bound and MaxStore the store's, in bytes.
	MaxMemory, MaxStore int64
}

// A Worker runs the WorkItems of any number of partitions. It is safe for concurrent use.
type Worker struct {
	runner  attempt.Runner
	observe func(*pipeline.Report)
	// idle takes a job if a goroutine waits for one. idlers has a token for each that does.
	idle   chan job
	idlers chan struct{}

	// mu is never held across a call to a store, a vendor or a flow.
	mu         sync.Mutex
	scheduler  *schedule.Scheduler
	partitions map[*schedule.Partition]*partition
	timer      *time.Timer
	timerAt    time.Time
}

// New returns a Worker with no partitions.
func New(cfg Config) *Worker {
	limits := schedule.Limits{
		Runs:     cmp.Or(cfg.Concurrency, pipeline.DefaultConcurrency),
		RunBytes: cfg.MaxMemory / runBytesPart, CacheBytes: cfg.MaxMemory / cachePart,
		ResultBytes: min(cfg.MaxMemory/resultsPart, cfg.MaxStore/resultsStorePart),
	}
	random := rand.New(rand.NewPCG(rand.Uint64(), rand.Uint64()))
	return &Worker{
		runner: attempt.Runner{
			Routes: cfg.Routes, Flows: cfg.Flows, Records: cfg.Records, Invoker: cfg.Invoker,
			Refresh: cfg.Refresh, Carry: cfg.Carry, WasDeleted: cfg.WasDeleted,
		},
		observe: cfg.Observe,
		idle:    make(chan job),
		idlers:  make(chan struct{}, maxIdlers),
		scheduler: schedule.New(
			schedule.Config{Routes: cfg.Routes, Flows: cfg.Flows, Limits: limits, Random: random},
			wallClock(),
		),
		partitions: map[*schedule.Partition]*partition{},
	}
}

// wallClock is the scheduler's time. Its alarms and stored waits are by the wall
// clock, and a monotonic reading could disagree with them on what is due.
func wallClock() time.Time { return time.Now().Round(0) }

// update changes the schedule, and starts the runs that this allows.
func (w *Worker) update(change func(now time.Time)) {
	if first, ok := w.updateAndTake(change); ok {
		w.start(first)
	}
}

// updateAndTake is like update, but leaves the first of the runs to its caller.
func (w *Worker) updateAndTake(change func(now time.Time)) (first job, ok bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	now := wallClock()
	change(now)
	for r := w.scheduler.Next(now); r != nil; r = w.scheduler.Next(now) {
		next := job{run: r, step: r.Step, partition: w.partitions[r.Partition]}
		next.partition.jobs.Add(1)
		if ok {
			w.start(next)
		} else {
			first, ok = next, true
		}
	}
	w.setTimer(w.scheduler.NextAlarm(), now)
	return first, ok
}

// setTimer sees to it that the schedule is looked at by a time. The zero time is never.
func (w *Worker) setTimer(at, now time.Time) {
	if at.Equal(w.timerAt) {
		return
	}
	w.timerAt = at
	switch {
	case at.IsZero():
		w.timer.Stop()
	case w.timer == nil:
		w.timer = time.AfterFunc(at.Sub(now), w.ring)
	default:
		w.timer.Reset(at.Sub(now))
	}
}

// ring forgets the timer's time, since the wall clock may have been set back and
// the same alarm still be to come.
func (w *Worker) ring() {
	w.update(func(time.Time) { w.timerAt = time.Time{} })
}
