package pipeline

import (
	"cmp"
	"time"
)

// activeBytes bounds the events in runs. A lane may hold as much as is left
// for the others, and always one run.
const activeBytes = 256 << 20

// feed lets as many of l's ready queues through to the gates as it may have in
// flight. Like all that follows, it needs the Worker's mutex.
func (w *Worker) feed(l *lane, now time.Time) {
	l.wakeDue(now)
	if l.ready() > 0 && !l.blocked(now) {
		spec := w.cfg.Flows.Flow(l.namespace, l.flow)
		l.runs.flow.limit = cmp.Or(spec.Concurrency, w.runs.capacity)
		l.runs.limit = min(l.health.window, l.runs.flow.limit)
		for l.ready() > 0 && w.hasRoom(l, spec, now) {
			if l.health.failing() {
				l.health.probed(now)
			}
			w.begin(l.pop(), spec, now)
		}
	}
	w.arm(l, now)
}

func (w *Worker) hasRoom(l *lane, spec FlowSpec, now time.Time) bool {
	switch {
	case l.active > 0 && l.activeBytes >= activeBytes-w.active:
		return false
	case l.health.failing():
		return l.active < maxProbes && !now.Before(l.health.nextProbe)
	}
	return l.active < l.runs.limit+spec.ReadAhead
}

// arm sees to it that l is fed when its next wait ends.
func (w *Worker) arm(l *lane, now time.Time) {
	at := l.nextEvent(now)
	if at.IsZero() || !l.timerAt.IsZero() && !at.Before(l.timerAt) {
		return
	}
	l.disarm()
	l.timerAt = at
	l.timer = time.AfterFunc(at.Sub(now), func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		now := time.Now()
		l.disarm()
		w.feed(l, now)
		w.pump(now)
	})
}

// begin makes a run of q's head, and puts it in line at the gate it needs.
func (w *Worker) begin(q *queue, spec FlowSpec, now time.Time) {
	l := q.lane
	if q.run == nil || !q.run.prepared(now) {
		q.run = &run{queue: q, state: q.head.currentState()}
		q.run.items = q.group(q.run.oneItem[:0])
		q.run.envelopes = q.run.oneEnvelope[:0]
		for _, item := range q.run.items {
			q.run.envelopes = append(q.run.envelopes, w.uncache(item))
			q.run.size += int64(item.Size)
		}
	}
	r := q.run
	r.lane, r.spec, r.active = l, spec, true
	if r.state.Attempts > 0 {
		l.health.lastRetry = now
	}
	l.active++
	l.activeBytes += r.size
	w.active += r.size
	if spec.ReadAhead > 0 && !r.prepared(now) {
		w.reads.enter(&l.reads, r)
	} else {
		w.runs.enter(&l.runs, r)
	}
}

// pump starts runs for as long as the gates have room.
func (w *Worker) pump(now time.Time) {
	for {
		if r := w.runs.next(); r != nil {
			// A record that is read and not yet used still takes up its slot.
			w.leaveReads(r)
			r.inRuns = true
			w.start(r, (*Worker).invoke, now)
		} else if r := w.reads.next(); r != nil {
			r.inReads = true
			w.start(r, (*Worker).readAhead, now)
		} else {
			return
		}
	}
}

// start runs a stage of r, unless it was overtaken by events while in line.
func (w *Worker) start(r *run, stage func(*Worker, *run), now time.Time) {
	p := r.queue.partition
	switch {
	case p.objects == nil || p.open.Err() != nil:
		w.end(r)
	case r.discarded:
		w.end(r)
		w.finish(r, now)
	case r.lane.blocked(now):
		w.end(r)
		r.lane.putBack(r, now)
	default:
		w.crew.do(task{stage, w, r})
		return
	}
	w.feed(r.lane, now)
}

// putBack returns a run to the front of its lane. It keeps a record that will
// still be fresh when the lane goes on, which spares the vendor a call.
func (l *lane) putBack(r *run, now time.Time) {
	if l.paused || r.record == nil || !r.prepared(now) || !r.prepared(l.heldUntil) {
		r.queue.run = nil
	}
	l.retries.PushFront(r.queue)
}

// end gives back all that r holds.
func (w *Worker) end(r *run) {
	w.leaveReads(r)
	if r.inRuns {
		w.runs.leave(&r.lane.runs)
	}
	r.inRuns, r.active = false, false
	r.lane.active--
	r.lane.activeBytes -= r.size
	w.active -= r.size
}

func (w *Worker) leaveReads(r *run) {
	if r.inReads {
		w.reads.leave(&r.lane.reads)
		r.inReads = false
	}
}

// finish takes r's WorkItems from their queue, and lets the next one go on.
func (w *Worker) finish(r *run, now time.Time) {
	q := r.queue
	for _, item := range r.items {
		w.forget(item)
	}
	q.run = nil
	if q.dequeue(len(r.items)); q.head != nil {
		next := w.home(q.head)
		if next.schedule(q, now); next != r.lane {
			w.feed(next, now)
		}
	}
}
