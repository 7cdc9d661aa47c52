package streams

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/sluice/sluice/pipeline"
)

const (
	// leaseFor is how long an owner may act after it began a renewal that
	// succeeded. It is also the consumers' AckWait.
	leaseFor = 7 * time.Second
	// evictAfter is when the others take over. The gap covers clock drift and
	// the time that a flowrunner takes to stop a run that nobody renews.
	evictAfter = 9 * time.Second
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

func newLease(ctx context.Context, unit int, until time.Time) (*Lease, context.Context) {
	l := &Lease{Unit: unit, yield: make(chan struct{})}
	ctx, l.cancel = context.WithCancelCause(ctx)
	l.until.Store(&until)
	l.expiry = time.AfterFunc(time.Until(until), l.revoke)
	return l, ctx
}

// Yield closes when the holder should finish up and return.
func (l *Lease) Yield() <-chan struct{} { return l.yield }

// check reads the clock, since a process that was frozen runs on for a moment
// before its timers fire.
func (l *Lease) check() error {
	if time.Until(*l.until.Load()) <= 0 {
		return pipeline.ErrLeaseLost
	}
	return nil
}

// extend does nothing for a lease that has run out: another may have held the
// unit since.
func (l *Lease) extend(until time.Time) {
	if l.check() == nil && l.expiry.Stop() {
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
