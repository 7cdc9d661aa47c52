// Package schedule decides who runs next. It does no I/O, starts no goroutine
// and reads no clock: the time is an argument, and must have no monotonic reading.
//
// Each object has a queue of WorkItems for each branch, and only a queue's head
// runs. A queue stands in the lane of its head's flow and account. A lane that
// may start a run joins a line, in which namespaces, flows and accounts take
// turns at what all runs share.
package schedule

import (
	"math/rand/v2"
	"slices"
	"time"

	"github.com/sluice/sluice/pipeline"
)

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
	cfg        Config
	lanes      *laneSet
	partitions map[*Partition]struct{}
	// active holds the runs that are in the caller's hands.
	active       map[*Run]struct{}
	deletions    deletions
	packsChanged time.Time
}

// New returns a Scheduler with no partitions.
func New(cfg Config, now time.Time) *Scheduler {
	return &Scheduler{
		cfg: cfg, lanes: newLaneSet(cfg),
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
			s.lanes.account(item, -1)
		}
	}
	p.ordered, p.unordered, p.closed = nil, nil, true
	s.lanes.withdraw(func(q *queue) bool { return q.partition == p }, now)
	s.lanes.sweep(now)
}

// Add queues newly claimed WorkItems behind their objects' earlier ones.
func (s *Scheduler) Add(p *Partition, items []*pipeline.WorkItem, now time.Time) {
	var touched []*lane
	for _, item := range items {
		l := s.lanes.account(item, +1)
		s.lanes.shares.cacheEnvelope(l, item)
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
		s.lanes.review(l, now)
	}
	if now.After(s.lanes.nextSweep) {
		s.lanes.sweep(now)
	}
}

// Next returns a run to start, or nil.
func (s *Scheduler) Next(now time.Time) *Run {
	r := s.lanes.next(now)
	if r != nil {
		s.active[r] = struct{}{}
	}
	return r
}

// NextAlarm returns when Next must be called even if nothing else happens, or the zero time.
func (s *Scheduler) NextAlarm() time.Time {
	return soonest(s.lanes.laneAlarms.next(), s.lanes.flowAlarms.next())
}

// assign puts a queue in its lane, if its head is new there or has just been tried.
func (s *Scheduler) assign(q *queue, now time.Time) {
	q.lane = s.lanes.of(q.items[0])
	if q.overtakes(s.cfg.Routes) {
		q.status = behind
		return
	}
	q.lane.add(q, now)
}
