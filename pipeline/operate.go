package pipeline

import (
	"cmp"
	"slices"
	"time"
)

// A Pause stops runs from starting. An empty Flow or Account stands for all.
type Pause struct {
	Namespace string `json:"namespace"`
	Flow      string `json:"flow,omitempty"`
	Account   string `json:"account,omitempty"`
}

func (k laneKey) pausedBy(pauses []Pause) bool {
	return slices.ContainsFunc(pauses, func(p Pause) bool {
		return p.Namespace == k.namespace && cmp.Or(p.Flow, k.flow) == k.flow && cmp.Or(p.Account, k.account) == k.account
	})
}

// SetPauses replaces the pauses in force. Runs in flight go on to their end.
// Where a pause is lifted, the limits on how long work may wait or fail start anew.
func (w *Worker) SetPauses(pauses []Pause) {
	w.mu.Lock()
	defer w.mu.Unlock()
	now := time.Now()
	w.pauses = pauses
	for _, l := range w.lanes {
		paused := l.pausedBy(pauses)
		if l.paused && !paused {
			l.resumed, l.heldSince = now, time.Time{}
		}
		l.paused = paused
		w.feed(l, now)
	}
	w.pump(now)
}

// A LaneStatus is the unfinished work of one flow and account.
type LaneStatus struct {
	Namespace string `json:"namespace"`
	Flow      string `json:"flow"`
	Account   string `json:"account,omitempty"`
	// Backlog counts the unfinished WorkItems, Running among them.
	Backlog int       `json:"backlog"`
	Running int       `json:"running"`
	Oldest  time.Time `json:"oldest"`
	Paused  bool      `json:"paused,omitempty"`
	Held    bool      `json:"held,omitempty"`
	Failing bool      `json:"failing,omitempty"`
	// Trouble is the latest error or reason to wait, unless a success followed it.
	Trouble string `json:"trouble,omitempty"`
	// StalledSince is when the lane last finished anything or was given work,
	// if it has work that ought to be moving. It is zero if all of its work is
	// paused or in a wait that is no fault: a coalescing window, a wait that the
	// flow asked for, or the wait for an absent record.
	StalledSince time.Time `json:"stalledSince,omitzero"`
	// Retrying counts the objects whose last try failed, and Orphaned those
	// whose flow an edit of the pack has taken away.
	Retrying int `json:"retrying,omitempty"`
	Orphaned int `json:"orphaned,omitempty"`
}

// Lanes returns the status of each flow and account that has unfinished work.
func (w *Worker) Lanes() []LaneStatus {
	w.mu.Lock()
	defer w.mu.Unlock()
	now := time.Now()
	var lanes []LaneStatus
	for _, l := range w.lanes {
		if l.items == 0 {
			continue
		}
		oldest := now.Unix()
		for second := range l.received {
			oldest = min(oldest, second)
		}
		status := LaneStatus{
			Namespace: l.namespace, Flow: l.flow, Account: l.account,
			Backlog: l.items, Running: l.runs.busy, Oldest: time.Unix(oldest, 0),
			Paused: l.paused, Held: now.Before(l.heldUntil), Failing: l.health.failing(), Trouble: l.trouble,
		}
		if status.Trouble == "" && len(l.sleepers) > 0 {
			status.Trouble = l.sleepers[0].head.currentState().LastError
		}
		lanes = append(lanes, status)
	}
	return lanes
}

// An ItemStatus is one unfinished WorkItem.
type ItemStatus struct {
	Sequence uint64 `json:"sequence"`
	Flow     string `json:"flow"`
	Branch   string `json:"branch,omitempty"`
	Running  bool   `json:"running,omitempty"`
	Attempts int    `json:"attempts,omitempty"`
	// LastError is also the reason to wait.
	LastError string    `json:"lastError,omitempty"`
	Due       time.Time `json:"due,omitzero"`
}

// Unfinished returns an object's WorkItems, if the Worker has its partition.
func (w *Worker) Unfinished(object Digest) []ItemStatus {
	w.mu.Lock()
	defer w.mu.Unlock()
	var items []ItemStatus
	for p := range w.partitions {
		for q := p.objects[object]; q != nil; q = q.nextOfObject {
			for item := q.head; item != nil; item = item.next {
				class, state := item.Class.Value(), item.currentState()
				items = append(items, ItemStatus{
					Sequence: item.Sequence, Flow: class.Flow, Branch: class.Branch,
					Running:  item == q.head && q.run != nil && q.run.inRuns,
					Attempts: state.Attempts, LastError: state.LastError, Due: state.Due,
				})
			}
		}
	}
	return items
}

// Discard ends the unfinished WorkItems of the objects that match, and returns
// their number. A run in flight goes on to its end, and leaves nothing behind.
func (w *Worker) Discard(match func(namespace, account string, object Digest) bool) int {
	w.mu.Lock()
	defer w.mu.Unlock()
	discarded := 0
	for p := range w.partitions {
		for q := range p.queues {
			if class := q.head.Class.Value(); match(class.Namespace, class.Account, q.head.Object) {
				discarded += w.discard(q)
			}
		}
	}
	for _, l := range w.lanes {
		l.remove(func(q *queue) bool { return q.head == nil })
	}
	return discarded
}

func (w *Worker) discard(q *queue) int {
	var items []*WorkItem
	for item := q.head; item != nil; item = item.next {
		items = append(items, item)
	}
	q.partition.service.Complete(items, nil)
	inFlight := 0
	if q.run != nil && q.run.active {
		// Its WorkItems hold their place until it ends, so that no later
		// event of the object runs beside it.
		q.run.discarded, inFlight = true, len(q.run.items)
		q.tail = items[inFlight-1]
		q.tail.next = nil
	} else {
		q.dequeue(len(items))
	}
	for _, item := range items[inFlight:] {
		w.forget(item)
	}
	return len(items)
}

// Routed reports whether the current packs would take e to a flow.
func (w *Worker) Routed(e *QueueEnvelope, branch string) bool {
	_, err := targetFor(w.cfg.Routes, e, branch)
	return e.Fault == "" && !isUnrouted(err)
}
