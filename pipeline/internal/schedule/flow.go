package schedule

import (
	"time"

	"github.com/gammazero/deque"

	"github.com/sluice/sluice/internal/share"
	"github.com/sluice/sluice/pipeline"
)

// firstGuessPart is the part of the room for step results that each of a flow's
// first tries is taken to need, until its runs have shown better.
const firstGuessPart = 128

// A flow is what the lanes of one flow have in common.
type flow struct {
	key   share.Key
	spec  pipeline.FlowSpec
	lanes int
	// active counts its runs that have started, in either stage.
	active int
	// lastFinish is when one of its events last came to an end.
	lastFinish time.Time
	// slots shares the flow's own concurrency among its accounts.
	slots *share.Ledger
	// resultGuess is how many bytes of step results a first try is expected to
	// leave if it fails. They are counted from its start.
	resultGuess int64

	// The breaker hears of one failure for each lane and round. A success ends
	// the round, and so does a failure at another destination.
	breaker     breaker
	round       int
	destination string
	trouble     string
	// parked holds the lanes that only the breaker keeps from a try of each kind.
	parked [2]deque.Deque[*lane]
	alarm
}

func newFlow(key share.Key, spec pipeline.FlowSpec, limits Limits) *flow {
	f := &flow{key: key, slots: share.NewLedger(0), resultGuess: limits.ResultBytes / firstGuessPart, round: 1}
	f.setSpec(spec)
	return f
}

func (f *flow) setSpec(spec pipeline.FlowSpec) {
	f.spec = spec
	f.slots.SetCapacity(int64(spec.Concurrency))
}

// slotKey puts the accounts at the top level of the flow's slots.
func slotKey(l *lane) share.Key { return share.Key{Namespace: l.key.Account} }

// hasSlot reports whether the flow's own concurrency allows any further run.
func (f *flow) hasSlot() bool { return f.spec.Concurrency == 0 || f.slots.Total() < f.slots.Capacity() }

// hasSlotFor is like hasSlot, for one lane. A flow with no accounts has nobody to leave room for.
func (f *flow) hasSlotFor(l *lane) bool {
	if f.spec.Concurrency == 0 || l.key.Account == "" {
		return f.hasSlot()
	}
	return f.slots.Admits(slotKey(l))
}

// failed notes a failure in one of the flow's lanes. destination is empty unless it is down.
func (f *flow) failed(l *lane, sign condition, destination string, now time.Time) {
	if f.breaker.condition == healthy && destination != f.destination {
		f.breaker.streak = 0
		f.round++
	}
	f.destination, f.trouble = destination, l.trouble
	f.breaker.failed(sign, l.failedInRound != f.round, now)
	l.failedInRound = f.round
}

func (f *flow) succeeded() {
	f.breaker.succeeded()
	f.round++
	f.resultGuess /= 2
}

// A parking is which of its flow's lists a lane is in.
type parking uint8

const (
	notParked parking = iota
	parkedForFirstTry
	parkedForRetry
)

func parkingFor(kind tryKind) parking { return parkedForFirstTry + parking(kind) }

// park has l wait for the breaker. While the destination is down, the account
// with the newest work is the best probe: the others may all be failing alone.
func (f *flow) park(l *lane, kind tryKind) {
	if l.parked == parkingFor(kind) {
		return
	}
	l.parked = parkingFor(kind)
	if kind == firstTry && f.breaker.condition == down {
		f.parked[kind].PushFront(l)
	} else {
		f.parked[kind].PushBack(l)
	}
}

// unpark returns the next lane that waits for a try of a kind, or nil. It passes
// over those that have since gone elsewhere.
func (f *flow) unpark(kind tryKind) *lane {
	for f.parked[kind].Len() > 0 {
		l := f.parked[kind].PopFront()
		if l.parked == parkingFor(kind) {
			l.parked = notParked
			return l
		}
	}
	return nil
}
