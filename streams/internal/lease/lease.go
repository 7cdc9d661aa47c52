// Package lease shares out units of work, such as partitions, among the replicas
// of a role, so that each has one holder at a time.
package lease

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/sluice/sluice/pipeline"
)

const (
	// Term is how long an owner may act after it began a renewal that
	// succeeded. It is also the consumers' AckWait.
	Term = 7 * time.Second
	// EvictAfter is when the others take over. The gap covers clock drift and
	// the time that a flowrunner takes to stop a run that nobody renews.
	EvictAfter = 9 * time.Second
	renewEvery = time.Second
)

// A Lease is the sole right to serve one unit of a [Pool]. JetStream does not
// fence a holder that has lost it, so a holder checks it before it acts.
type Lease struct {
	// Unit is the partition's number.
	Unit int

	until    atomic.Pointer[time.Time]
	expiry   *time.Timer
	cancel   context.CancelCauseFunc
	yield    chan struct{}
	yielding bool
}

// New returns a lease that runs out at a time, and a context that ends then.
func New(ctx context.Context, unit int, until time.Time) (*Lease, context.Context) {
	l := &Lease{Unit: unit, yield: make(chan struct{})}
	ctx, l.cancel = context.WithCancelCause(ctx)
	l.until.Store(&until)
	l.expiry = time.AfterFunc(time.Until(until), l.revoke)
	return l, ctx
}

// Yield closes when the holder should finish up and return.
func (l *Lease) Yield() <-chan struct{} { return l.yield }

// Check returns [pipeline.ErrLeaseLost] once the lease has run out. It reads
// the clock, since a process that was frozen runs on for a moment before its timers fire.
func (l *Lease) Check() error {
	if time.Until(*l.until.Load()) <= 0 {
		return pipeline.ErrLeaseLost
	}
	return nil
}

// extend does nothing for a lease that has run out: another may have held the
// unit since.
func (l *Lease) extend(until time.Time) {
	if l.Check() == nil && l.expiry.Stop() {
		l.until.Store(&until)
		l.expiry.Reset(time.Until(until))
	}
}

func (l *Lease) askToYield() {
	if !l.yielding {
		l.yielding = true
		close(l.yield)
	}
}

func (l *Lease) revoke() {
	l.until.Store(&time.Time{})
	l.cancel(pipeline.ErrLeaseLost)
}
