package throttle

import (
	"context"
	"errors"
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

// NewShared returns a Throttler whose quotas and holds are shared with all
// others on kv, a bucket that serves nothing else. While kv cannot be reached,
// calls that have limits wait. Call Close when done.
//
// Only the bucket's TTL removes the keys that are no longer used. It must be
// longer than any hold, and than any window plus the longest wait for a call,
// or calls that still count are forgotten.
func NewShared(ctx context.Context, limits LimitProvider, kv jetstream.KeyValue) (*Throttler, error) {
	t := New(limits)
	life, cancel := context.WithCancel(context.WithoutCancel(ctx))
	done := make(chan struct{})
	t.store = &store{kv: kv, clock: newServerClock(kv), stop: func() { cancel(); <-done }}

	detach := context.AfterFunc(ctx, cancel) // ctx bounds only the start.
	watcher, err := t.loadHolds(life)
	detached := detach()
	if !detached && err == nil { // The watch has ended with ctx.
		stopWatcher(watcher)
		err = ctx.Err()
	}
	if err != nil {
		cancel()
		return nil, err
	}
	go func() {
		defer close(done)
		t.followHolds(life, watcher)
	}()
	return t, nil
}

// Close stops following other replicas' holds. A local Throttler needs none.
func (t *Throttler) Close() {
	if t.store != nil {
		t.store.stop()
	}
}

// claim gets a ticket from the shared store, trying for as long as r allows.
func (t *Throttler) claim(ctx context.Context, key bucketKey, b *bucket, r request) (at time.Time, ok bool, err error) {
	const pause = 250 * time.Millisecond
	unreachable := &BusyError{Wait: time.Second, Reason: "the shared quota store cannot be reached"}
	giveUp := time.NewTimer(max(time.Until(r.latest), storeTimeout))
	defer giveUp.Stop()
	select {
	case b.claiming <- struct{}{}:
		defer func() { <-b.claiming }()
	case <-giveUp.C:
		return at, false, unreachable
	case <-ctx.Done():
		return at, false, ctx.Err()
	}
	for {
		at, ok, err = t.claimBlock(ctx, key, b, r)
		if err == nil || errors.Is(err, errUnreadable) {
			return at, ok, err
		}
		select {
		case <-time.After(pause):
		case <-giveUp.C:
			return at, false, unreachable
		case <-ctx.Done():
			return at, false, ctx.Err()
		}
	}
}

// claimBlock takes a spare ticket, and books a block of them if there is none.
func (t *Throttler) claimBlock(
	ctx context.Context, key bucketKey, b *bucket, r request,
) (at time.Time, ok bool, err error) {
	for {
		now := time.Now()
		t.mu.Lock()
		r.earliest = later(now, t.holdOn(key.holder).until)
		at, ok = b.takeSpare(r)
		if ok {
			t.mu.Unlock()
			return at, true, nil
		}
		limits, n := b.limits, b.nextBlock(now, r.cost)
		r.earliest = later(r.earliest, now.Add(b.lead))
		t.mu.Unlock()

		tickets, next, err := t.store.book(ctx, key, limits, r, n)
		if err != nil || len(tickets) == 0 {
			return next, false, err
		}
		t.mu.Lock()
		b.addSpare(tickets[1:]...)
		b.lead = max(time.Since(now)-b.grace(), 0)
		fresh := time.Since(tickets[0].at) <= b.grace()
		t.mu.Unlock()
		if fresh {
			return tickets[0].at, true, nil
		}
	}
}
