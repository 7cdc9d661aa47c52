package worker

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/sluice/sluice/pipeline"
	"github.com/sluice/sluice/pipeline/internal/schedule"
)

// carefulFor is how long, after a partition's holder died, each try is stored
// before it begins. If the process dies again, the next holder can then tell
// which events were running.
const carefulFor = 30 * time.Second

var errYielded = errors.New("partition yielded")

// A partition is the Worker's side of one WorkItemService.
type partition struct {
	service      pipeline.WorkItemService
	carefulUntil time.Time
	jobs         sync.WaitGroup

	// Flows are cancelled with held, when the lease is gone. Claims and reads,
	// which are cheap to repeat, end with open, when nothing more is to start.
	held, open  context.Context //nolint:containedctx // runs start from timers and from other runs
	drop, close context.CancelCauseFunc
}

// Work runs one partition. When yield closes, it starts nothing more, lets its
// runs end their steps and releases the partition. When ctx ends or the lease is
// lost, it cancels its runs.
func (w *Worker) Work(ctx context.Context, service pipeline.WorkItemService, yield <-chan struct{}) error {
	p := &partition{service: service}
	p.held, p.drop = context.WithCancelCause(ctx)
	defer p.drop(nil)
	p.open, p.close = context.WithCancelCause(p.held)
	go func() {
		select {
		case <-yield:
			p.close(errYielded)
		case <-p.open.Done():
		}
	}()
	if service.Interrupted() {
		p.carefulUntil = time.Now().Add(carefulFor)
	}

	var queues *schedule.Partition
	w.update(func(now time.Time) {
		queues = w.scheduler.Open(now)
		w.partitions[queues] = p
	})
	for p.open.Err() == nil {
		items, err := service.Claim(p.open, w.runner.Plan)
		if err != nil {
			p.lose(err)
			break
		}
		w.update(func(now time.Time) { w.scheduler.Add(queues, items, now) })
	}
	w.update(func(now time.Time) {
		w.scheduler.Close(queues, now)
		delete(w.partitions, queues)
	})

	p.jobs.Wait()
	if err := context.Cause(p.open); !errors.Is(err, errYielded) {
		return err
	}
	return service.Release(ctx)
}

// lose gives the partition up after its service has failed. While the lease
// holds, runs may end by themselves: one that was cut off could still be at work
// in its destination when it is repeated.
func (p *partition) lose(err error) {
	p.close(err)
	if errors.Is(err, pipeline.ErrLeaseLost) {
		p.drop(err)
	}
}

// interrupted reports whether a try's error comes from the partition's end, and
// so says nothing of the try.
func (p *partition) interrupted(err error) bool {
	return err != nil && (p.held.Err() != nil || p.open.Err() != nil && errors.Is(err, p.open.Err()))
}
