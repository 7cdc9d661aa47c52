package control

import (
	"context"
	"errors"
	"sync"
)

// maxTasks bounds what a flood of requests can take up. Further ones wait.
const maxTasks = 128

var errStopped = errors.New("its dispatcher was stopped")

// tasks are goroutines that end together.
type tasks struct {
	ctx     context.Context //nolint:containedctx // it outlives each call
	stop    context.CancelCauseFunc
	slots   chan struct{}
	running sync.WaitGroup

	mu sync.Mutex // orders start and close
}

func newTasks() *tasks {
	t := &tasks{slots: make(chan struct{}, maxTasks)}
	t.ctx, t.stop = context.WithCancelCause(context.Background())
	return t
}

// start does nothing once t is closed.
func (t *tasks) start(task func(context.Context)) {
	t.slots <- struct{}{}
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.ctx.Err() != nil {
		<-t.slots
		return
	}
	t.running.Go(func() {
		defer func() { <-t.slots }()
		task(t.ctx)
	})
}

func (t *tasks) close() {
	t.mu.Lock()
	t.stop(errStopped)
	t.mu.Unlock()
	t.running.Wait()
}
