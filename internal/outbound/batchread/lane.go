package batchread

import (
	"context"
	"encoding/json"
	"slices"
	"sync"
	"time"

	"github.com/sluice/sluice/internal/concur"
)

const (
	// patience is how long a reader may wait for quota.
	patience = 30 * time.Second
	// A batch that is not full lingers for more ids, in step with the size of
	// the one before. So a calm read is hardly delayed, and a flood fills calls.
	lingerPerID   = 4 * time.Millisecond
	longestLinger = 200 * time.Millisecond
)

// A waiter is one call of [Client.Read].
type waiter struct {
	id      string
	payload []byte
	since   time.Time
	gone    <-chan struct{}
	answer  chan answer
}

type answer struct {
	record json.RawMessage
	merged bool // the record is that of another object, into which this one was merged
	err    error
}

func (w *waiter) left() bool {
	select {
	case <-w.gone:
		return true
	default:
		return false
	}
}

// A laneKey is what the ids of one call must have in common.
type laneKey struct {
	read       *read
	objectKind string
	account    string
}

// A lane turns a queue of waiters into batches.
type lane struct {
	laneKey
	ctx    context.Context //nolint:containedctx // It belongs to all the readers, so that one who leaves harms no other.
	cancel context.CancelFunc
	filled chan struct{} // hints that a batch is full

	mu       *sync.Mutex
	readers  int
	queue    []*waiter
	serving  bool
	previous int // the size of the last batch
}

func newLane(ctx context.Context, key laneKey, mu *sync.Mutex) *lane {
	l := &lane{laneKey: key, mu: mu, filled: make(chan struct{}, 1), previous: 1}
	l.ctx, l.cancel = context.WithCancel(context.WithoutCancel(ctx))
	return l
}

// enqueue needs l.mu held.
func (l *lane) enqueue(w *waiter) {
	l.queue = append(l.queue, w)
	if !l.serving {
		l.serving = true
		go l.serve()
	} else if len(l.queue) == l.read.BatchSize() {
		concur.Offer(l.filled, struct{}{})
	}
}

// serve starts calls until the queue is empty. It takes its quota first and
// fills the batch after, so batches grow when quota is scarce.
func (l *lane) serve() {
	for {
		oldest, linger, ok := l.next()
		if !ok {
			return
		}
		if linger > 0 {
			select {
			case <-time.After(linger):
			case <-l.filled:
			case <-l.ctx.Done():
			}
			continue
		}
		permit, err := l.read.endpoint.Admit(l.ctx, l.account, patience-time.Since(oldest))
		if err != nil {
			for b := l.take(); len(b) > 0; b = l.take() {
				b.fail(err)
			}
		} else if b := l.take(); len(b) > 0 {
			go l.fetch(permit, b)
		}
	}
}

// next says since when the head of the queue has waited, and how much longer
// it should. With an empty queue it ends the serving.
func (l *lane) next() (oldest time.Time, linger time.Duration, ok bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for len(l.queue) > 0 && l.queue[0].left() {
		l.queue = l.queue[1:]
	}
	if len(l.queue) == 0 {
		l.serving = false
		return oldest, 0, false
	}
	if oldest = l.queue[0].since; len(l.queue) < l.read.BatchSize() {
		linger = min(time.Duration(l.previous)*lingerPerID, longestLinger) - time.Since(oldest)
	}
	return oldest, linger, true
}

// take removes one call's worth of waiters from the queue.
func (l *lane) take() (b batch) {
	l.mu.Lock()
	defer l.mu.Unlock()
	places := map[string]int{}
	taken := 0
	for _, w := range l.queue {
		if place, asked := places[w.id]; asked {
			b[place].waiters = append(b[place].waiters, w)
		} else if len(b) == l.read.BatchSize() {
			break
		} else if !w.left() {
			places[w.id] = len(b)
			b = append(b, ask{w.id, []*waiter{w}})
		}
		taken++
	}
	l.queue, l.previous = slices.Delete(l.queue, 0, taken), max(len(b), 1)
	return b
}
