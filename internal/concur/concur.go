// Package concur has the few selects that the standard library leaves to its users.
package concur

import (
	"context"
	"time"
)

// Sleep waits for d, and reports false if ctx ended first.
func Sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}

// Offer sends value, unless the channel is full.
func Offer[T any](to chan<- T, value T) {
	select {
	case to <- value:
	default:
	}
}

// Closed reports whether signal has been closed. A nil one never is.
func Closed(signal <-chan struct{}) bool {
	select {
	case <-signal:
		return true
	default:
		return false
	}
}

// CancelAfter returns a context that ends, with cause, once signal has been
// closed for grace. Call release when done with it.
func CancelAfter(
	ctx context.Context, signal <-chan struct{}, grace time.Duration, cause error,
) (_ context.Context, release func()) {
	ctx, cancel := context.WithCancelCause(ctx)
	go func() {
		select {
		case <-signal:
			if Sleep(ctx, grace) {
				cancel(cause)
			}
		case <-ctx.Done():
		}
	}()
	return ctx, func() { cancel(nil) }
}
