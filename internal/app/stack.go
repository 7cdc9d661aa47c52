package app

import (
	"context"
	"slices"
	"sync"
)

// A stack holds what a process has started, to close it in the reverse order.
type stack struct{ closers []func() }

func (s *stack) onClose(closer func()) { s.closers = append(s.closers, closer) }

// background runs work until its turn comes to be closed, which waits for it.
func (s *stack) background(work func(context.Context)) {
	ctx, cancel := context.WithCancel(context.Background())
	var done sync.WaitGroup
	done.Go(func() { work(ctx) })
	s.onClose(func() {
		cancel()
		done.Wait()
	})
}

// closeDownTo closes all but the first n things that were started.
func (s *stack) closeDownTo(n int) {
	for _, closer := range slices.Backward(s.closers[n:]) {
		closer()
	}
	s.closers = s.closers[:n]
}
