package callout

import (
	"context"
	"maps"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sluice/sluice/throttle"
)

const (
	shortestHold = time.Second
	// probeEvery spaces the calls of a holder in trouble.
	probeEvery = time.Second
	// troubleMemory is how long a trouble outlives its last refusal.
	troubleMemory = time.Hour
)

// troubles knows which holders an API is refusing. Their holds grow, and when
// one ends a single call finds out if the trouble is over, not the whole backlog.
type troubles struct {
	count    atomic.Int64 // spares healthy calls the lock
	mu       sync.Mutex
	byHolder map[Holder]*trouble
}

type trouble struct {
	since, latest time.Time // the first and last refusal
	reason        string    // of the last
	probed        time.Time
	over          chan struct{}
}

// note records a refusal, and returns a hold in step with the trouble's age.
// So calls that are refused together count as one.
func (ts *troubles) note(who Holder, longest time.Duration, reason string) time.Duration {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	now := time.Now()
	t := ts.byHolder[who]
	if t == nil || t.forgotten(now) {
		if ts.byHolder == nil {
			ts.byHolder = map[Holder]*trouble{}
		}
		maps.DeleteFunc(ts.byHolder, func(_ Holder, t *trouble) bool { return t.forgotten(now) })
		t = &trouble{since: now, over: make(chan struct{})}
		ts.byHolder[who] = t
		ts.count.Store(int64(len(ts.byHolder)))
	}
	t.latest, t.reason = now, reason
	return min(max(now.Sub(t.since)/2, shortestHold), longest)
}

func (t *trouble) forgotten(now time.Time) bool { return now.Sub(t.latest) > troubleMemory }

// clear ends who's trouble, on the evidence of a call that began at started.
func (ts *troubles) clear(who Holder, started time.Time) {
	if ts.count.Load() == 0 {
		return
	}
	ts.mu.Lock()
	defer ts.mu.Unlock()
	if t := ts.byHolder[who]; t != nil && !started.Before(t.latest) {
		close(t.over)
		delete(ts.byHolder, who)
		ts.count.Add(-1)
	}
}

// takeTurn returns when who is in no trouble, or this call is the one to probe.
// If that takes longer than patience, it fails as a call that is held does.
func (ts *troubles) takeTurn(ctx context.Context, who Holder, patience time.Duration) error {
	if ts.count.Load() == 0 {
		return nil
	}
	for deadline := time.Now().Add(patience); ; {
		t, mayGo := ts.probe(who)
		if mayGo {
			return nil
		}
		next := t.probed.Add(probeEvery)
		if next.After(deadline) {
			return &throttle.BusyError{Wait: probeEvery, Held: true, Reason: t.reason}
		}
		select {
		case <-t.over:
		case <-time.After(time.Until(next)):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// probe says whether a call may go. If not, it returns a copy of who's trouble.
func (ts *troubles) probe(who Holder) (_ trouble, mayGo bool) {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	t := ts.byHolder[who]
	if t == nil {
		return trouble{}, true
	}
	if time.Since(t.probed) < probeEvery {
		return *t, false
	}
	t.probed = time.Now()
	return trouble{}, true
}
