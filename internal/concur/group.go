package concur

import (
	"context"
	"sync"
)

// A Group is a bounded number of goroutines that end together.
type Group struct {
	ctx     context.Context //nolint:containedctx // it outlives each call
	stop    context.CancelFunc
	slots   chan struct{}
	running sync.WaitGroup

	mu sync.Mutex // orders Go and Close
}

// NewGroup returns a Group that runs up to limit goroutines at a time.
func NewGroup(limit int) *Group {
	g := &Group{slots: make(chan struct{}, limit)}
	g.ctx, g.stop = context.WithCancel(context.Background())
	return g
}

// Go waits for a free slot, and starts run. It does nothing once g is closed.
func (g *Group) Go(run func(context.Context)) {
	g.slots <- struct{}{}
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.ctx.Err() != nil {
		<-g.slots
		return
	}
	g.running.Go(func() {
		defer func() { <-g.slots }()
		run(g.ctx)
	})
}

// Close cancels the goroutines' context, and waits for them.
func (g *Group) Close() {
	g.mu.Lock()
	g.stop()
	g.mu.Unlock()
	g.running.Wait()
}
