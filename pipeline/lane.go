package pipeline

import (
	"container/heap"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/gammazero/deque"
)

type (
	flowKey struct{ namespace, flow string }
	laneKey struct {
		flowKey
		account string
	}
)

// A flowState is what a flow's lanes have in common.
type flowState struct {
	reads, runs flowShare
	lanes       int
}

// A lane is the queues whose heads are bound for one flow and account. It is
// the unit in which trouble stays local: it can be paused, held or failing.
type lane struct {
	laneKey
	reads, runs laneShare
	health      health

	fresh, retries deque.Deque[*queue] // ready, by whether the head has failed before
	freshTurn      bool
	sleepers       sleepers
	inBackoff      int // of the sleepers
	active         int // queues that were let through and have not settled
	activeBytes    int64

	paused               bool
	resumed              time.Time // limits in time run from here at the earliest
	heldSince, heldUntil time.Time
	heldLimit            time.Duration
	trouble              string // the latest error or reason to wait
	timer                *time.Timer
	timerAt              time.Time

	// These count the WorkItems that were claimed for this lane.
	items    int
	cached   int64
	received map[int64]int // by Unix second
}

// lane returns a lane, which it makes if need be.
func (w *Worker) lane(namespace, flow, account string) *lane {
	key := laneKey{flowKey{namespace, flow}, account}
	if l := w.lanes[key]; l != nil {
		return l
	}
	f := w.flows[key.flowKey]
	if f == nil {
		f = &flowState{reads: flowShare{limit: readConcurrency}}
		w.flows[key.flowKey] = f
	}
	f.lanes++
	l := &lane{
		laneKey: key,
		reads:   laneShare{flow: &f.reads, limit: readConcurrency},
		runs:    laneShare{flow: &f.runs, hasPeers: account != ""},
		health:  health{window: startWindow},
		paused:  key.pausedBy(w.pauses), received: map[int64]int{},
	}
	w.lanes[key] = l
	return l
}

// home returns the lane that item was claimed for.
func (w *Worker) home(item *WorkItem) *lane {
	class := item.Class.Value()
	return w.lane(class.Namespace, class.Flow, class.Account)
}

// sweep drops the lanes that have nothing to do.
func (w *Worker) sweep() {
	for key, l := range w.lanes {
		if l.items+l.active+l.ready()+len(l.sleepers) > 0 {
			continue
		}
		l.disarm()
		delete(w.lanes, key)
		if w.flows[key.flowKey].lanes--; w.flows[key.flowKey].lanes == 0 {
			delete(w.flows, key.flowKey)
		}
	}
}

func (l *lane) count(item *WorkItem, delta int) {
	second := item.Received / 1000
	l.items += delta
	if l.received[second] += delta; l.received[second] == 0 {
		delete(l.received, second)
	}
}

func (l *lane) ready() int { return l.fresh.Len() + l.retries.Len() }

func (l *lane) blocked(now time.Time) bool { return l.paused || now.Before(l.heldUntil) }

// schedule takes in a queue whose head is new to the lane, or has just been tried.
func (l *lane) schedule(q *queue, now time.Time) {
	q.lane = l
	state, window := q.head.currentState(), q.head.Class.Value().Coalesce
	switch {
	case !state.Due.After(now):
		// Received is by another clock, so it may only shorten the window.
		due := time.UnixMilli(min(q.head.Received, now.UnixMilli())).Add(window)
		if window > 0 && q.head.state == nil && due.After(now) {
			l.sleepUntil(q, due, sleepWindow)
		} else {
			l.makeReady(q)
		}
	case state.WaitingSince.IsZero():
		if l.inBackoff++; l.inBackoff == 1 {
			l.health.lastRetry = now
		}
		l.sleepUntil(q, state.Due, sleepBackoff)
	case state.WaitLimit == absentFor:
		l.sleepUntil(q, state.Due, sleepAbsent)
	default:
		l.sleepUntil(q, state.Due, sleepWait)
	}
}

func (l *lane) sleepUntil(q *queue, due time.Time, kind sleepKind) {
	q.due, q.sleep = due.UnixNano(), kind
	heap.Push(&l.sleepers, q)
}

func (l *lane) wake(q *queue) {
	heap.Remove(&l.sleepers, int(q.place))
	if q.sleep == sleepBackoff {
		l.inBackoff--
	}
	q.sleep = awake
	l.makeReady(q)
}

func (l *lane) makeReady(q *queue) {
	switch {
	case q.head.state != nil && q.head.state.Attempts > 0:
		l.retries.PushBack(q)
	case l.health.failing():
		// If the failures are a run of bad events, the newest is the best probe.
		l.fresh.PushFront(q)
	default:
		l.fresh.PushBack(q)
	}
}

// wakeDue wakes the sleepers whose time has come, and now and then one whose
// time has not.
func (l *lane) wakeDue(now time.Time) {
	for len(l.sleepers) > 0 && l.sleepers[0].due <= now.UnixNano() {
		l.wake(l.sleepers[0])
	}
	if l.inBackoff == 0 || now.Sub(l.health.lastRetry) < earlyTryEvery {
		return
	}
	l.health.lastRetry = now
	for i := rand.IntN(len(l.sleepers)); l.retries.Len() == 0; i++ {
		if q := l.sleepers[i%len(l.sleepers)]; q.sleep == sleepBackoff {
			l.wake(q)
		}
	}
}

// endBackoffs wakes all that are in backoff.
func (l *lane) endBackoffs() {
	if l.inBackoff == 0 {
		return
	}
	for _, q := range slices.Clone(l.sleepers) {
		if q.sleep == sleepBackoff {
			l.wake(q)
		}
	}
}

// pop returns the next ready queue. Retries take turns with first tries, so
// that neither starves the other. A failing lane takes first tries first,
// which spreads the cost in attempts.
func (l *lane) pop() *queue {
	l.freshTurn = !l.freshTurn
	if l.retries.Len() == 0 || l.fresh.Len() > 0 && (l.freshTurn || l.health.failing()) {
		return l.fresh.PopFront()
	}
	return l.retries.PopFront()
}

// remove drops the ready and sleeping queues that match.
func (l *lane) remove(match func(*queue) bool) {
	for _, ready := range []*deque.Deque[*queue]{&l.fresh, &l.retries} {
		for range ready.Len() {
			if q := ready.PopFront(); !match(q) {
				ready.PushBack(q)
			}
		}
	}
	kept := slices.DeleteFunc(l.sleepers, match)
	l.sleepers, l.inBackoff = kept[:0], 0
	for _, q := range kept {
		if q.sleep == sleepBackoff {
			l.inBackoff++
		}
		heap.Push(&l.sleepers, q)
	}
}

// nextEvent returns when the lane must next be fed, or the zero time.
func (l *lane) nextEvent(now time.Time) (at time.Time) {
	consider := func(t time.Time) {
		if t.After(now) && (at.IsZero() || t.Before(at)) {
			at = t
		}
	}
	if len(l.sleepers) > 0 {
		consider(now.Add(time.Duration(l.sleepers[0].due - now.UnixNano())))
	}
	if l.inBackoff > 0 {
		consider(l.health.lastRetry.Add(earlyTryEvery))
	}
	if l.ready() > 0 {
		consider(l.heldUntil)
		consider(l.health.nextProbe)
	}
	return at
}

func (l *lane) disarm() {
	if l.timer != nil {
		l.timer.Stop()
	}
	l.timerAt = time.Time{}
}
