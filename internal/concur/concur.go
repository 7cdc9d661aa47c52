// Package concur has the two selects that the standard library leaves to its users.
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
