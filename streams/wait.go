package streams

import (
	"context"
	"time"
)

// retryPause separates tries of an exchange with the server.
const retryPause = 100 * time.Millisecond

// sleep waits for d, and reports false if ctx ended first.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}

// offer sends value, unless the channel is full.
func offer[T any](to chan<- T, value T) {
	select {
	case to <- value:
	default:
	}
}

// notify signals a channel of capacity 1, unless it is signalled already.
func notify(signal chan<- struct{}) { offer(signal, struct{}{}) }
