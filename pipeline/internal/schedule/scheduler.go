// Package schedule decides who runs next. It does no I/O, starts no goroutine
// and reads no clock: the time is an argument, and must have no monotonic reading.
//
// Each object has a queue of WorkItems for each branch, and only a queue's head
// runs. A queue stands in the lane of its head's flow and account. A lane that
// may start a run joins a line, in which namespaces, flows and accounts take
// turns at what all runs share.
package schedule

import (
	"cmp"
	"maps"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/sluice/sluice/internal/share"
	"github.com/sluice/sluice/pipeline"
)

// sweepEvery is how long an idle lane may keep what it has learnt.
const sweepEvery = time.Minute

// Config is what a [Scheduler] works with. Routes and Flows must answer from memory.
type Config struct {
	Routes pipeline.RouteResolver
	Flows  pipeline.FlowCatalog
	Limits Limits
	Random *rand.Rand
}

// A Scheduler orders the WorkItems of any number of partitions. Its user must
// keep calls apart, and call [Scheduler.Next] after each until it returns nil.
type Scheduler struct {
	cfg    Config
	shares shares

	lanes map[share.Key]*lane
	flows map[share.Key]*flow
	// The lanes that wait for their turn to read a record, and to invoke a flow.
	readLine, invokeLine share.Turns
	suspects             suspects
	laneAlarms           alarms[*lane]
	flowAlarms           alarms[*flow]

	partitions   map[*Partition]struct{}
	active       map[*Run]struct{}
	deletions    deletions
	pauses       []pipeline.Pause
	packsChanged time.Time
	nextSweep    time.Time
}

// New returns a Scheduler with no partitions.
func New(cfg Config, now time.Time) *Scheduler {
	return &Scheduler{
		cfg: cfg, shares: newShares(cfg.Limits), suspects: newSuspects(),
		lanes: map[share.Key]*lane{}, flows: map[share.Key]*flow{},
		partitions: map[*Partition]struct{}{}, active: map[*Run]struct{}{}, packsChanged: now,
	}
}

// Open returns a new, empty partition.
func (s *Scheduler) Open(now time.Time) *Partition {
	p := &Partition{
		opened:  now,
		ordered: map[pipeline.Digest][]*queue{}, unordered: map[*queue]struct{}{}, cleared: map[crossing]uint64{},
	}
	s.partitions[p] = struct{}{}
	return p
}

// Close forgets p's WorkItems. Its runs that have started must still be settled.
func (s *Scheduler) Close(p *Partition, now time.Time) {
	delete(s.partitions, p)
	for q := range p.queues {
		for _, item := range q.items {
			s.account(item, -1)
		}
	}
	p.ordered, p.unordered, p.closed = nil, nil, true
	s.withdraw(func(q *queue) bool { return q.partition == p }, now)
	s.sweep(now)
}

// Add queues newly claimed WorkItems behind their objects' earlier ones.
func (s *Scheduler) Add(p *Partition, items []*pipeline.WorkItem, now time.Time) {
	var touched []*lane
	for _, item := range items {
		l := s.account(item, +1)
		s.shares.cacheEnvelope(l, item)
		if item.Class.Value().Deletion {
			s.deletions.add(item.Object, item.Sequence)
			for _, q := range p.ordered[item.Object] {
				if q.status == asleep && q.waitKind() == pipeline.WaitRecord {
					q.lane.wake(q)
					touched = append(touched, q.lane)
				}
			}
		}
		q := p.enqueue(item)
		if q.items[0] == item {
			s.assign(q, now)
			l.inherit(q)
			touched = append(touched, l)
		}
	}
	for _, l := range slices.Compact(touched) {
		s.review(l, now)
	}
	if now.After(s.nextSweep) {
		s.sweep(now)
	}
}

// lane returns the lane of item's flow and account, which it makes if need be.
func (s *Scheduler) lane(item *pipeline.WorkItem) *lane {
	class := item.Class.Value()
	key := share.Key{Namespace: class.Namespace, Flow: item.Binding().Flow, Account: class.Account}
	if l := s.lanes[key]; l != nil {
		return l
	}
	flowKey := share.Key{Namespace: key.Namespace, Flow: key.Flow}
	f := s.flows[flowKey]
	if f == nil {
		f = newFlow(flowKey, s.cfg.Flows.Flow(key.Namespace, key.Flow))
		s.flows[flowKey] = f
	}
	l := newLane(key, f)
	l.paused = paused(key, s.pauses)
	f.lanes++
	s.lanes[key] = l
	return l
}

// account counts item in its lane, or with a sign of -1 takes it out again. Its
// State must not change in between.
func (s *Scheduler) account(item *pipeline.WorkItem, sign int) *lane {
	l := s.lane(item)
	l.backlog.count(item, sign)
	if item.State != nil {
		s.shares.results.Add(l.key, int64(sign*len(item.State.Progress)))
	}
	if sign < 0 {
		s.shares.takeEnvelope(l, item)
	}
	return l
}

// assign puts a queue in its lane, if its head is new there or has just been tried.
func (s *Scheduler) assign(q *queue, now time.Time) {
	q.lane = s.lane(q.items[0])
	if q.overtakes(s.cfg.Routes) {
		q.status = behind
		return
	}
	q.lane.add(q, now)
}

// withdraw takes the queues that match out of their lanes, unless they are running.
func (s *Scheduler) withdraw(match func(*queue) bool, now time.Time) {
	for _, l := range s.sortedLanes() {
		s.recall(l, match)
		l.remove(match)
		s.review(l, now)
	}
}

// sortedLanes gives the lanes a fixed order, so that a schedule can be repeated.
func (s *Scheduler) sortedLanes() []*lane {
	return slices.SortedFunc(maps.Values(s.lanes), func(a, b *lane) int {
		return cmp.Or(
			cmp.Compare(a.key.Namespace, b.key.Namespace),
			cmp.Compare(a.key.Flow, b.key.Flow),
			cmp.Compare(a.key.Account, b.key.Account))
	})
}

// sweep drops the lanes that have nothing to do.
func (s *Scheduler) sweep(now time.Time) {
	s.nextSweep = now.Add(sweepEvery)
	for key, l := range s.lanes {
		if l.backlog.items > 0 || l.active > 0 {
			continue
		}
		delete(s.lanes, key)
		s.laneAlarms.set(l, time.Time{})
		l.parked = notParked
		l.flow.lanes--
		if l.flow.lanes == 0 {
			delete(s.flows, l.flow.key)
			s.flowAlarms.set(l.flow, time.Time{})
		}
	}
}
