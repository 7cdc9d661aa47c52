package pipeline

import (
	"cmp"
	"errors"
	"math/rand/v2"
	"time"
)

const (
	// A wait of no stated length grows with the time already waited.
	minWait, maxWait, maxSharedWait = 250 * time.Millisecond, 10 * time.Minute, 5 * time.Second
	waitShare                       = 4

	// Runs that lost one runner time out together. Suspects of different Workers
	// would meet at it again, so their next tries are spread over this time.
	suspectSpread = 5 * time.Second
)

// settle decides what becomes of a run that ended with err.
func (w *Worker) settle(r *run, err error) {
	report := Report{
		Events: r.events, Namespace: r.lane.namespace, Flow: r.lane.flow,
		Stage: r.stage, Err: err, Attempt: r.state.Attempts + 1, Began: r.began,
	}
	w.mu.Lock()
	w.crew.free(r.member)
	report.Ended = time.Now()
	report.Outcome = w.conclude(r, err, report.Ended)
	w.feed(r.lane, report.Ended)
	w.pump(report.Ended)
	w.mu.Unlock()
	if report.Outcome != "" {
		w.cfg.Observe(&report)
	}
}

// conclude tells the service and the lane how r ended. It returns no outcome
// for a try that does not count as one.
func (w *Worker) conclude(r *run, err error, now time.Time) Outcome {
	w.end(r)
	if r.discarded {
		w.advance(r, now)
		return Discarded
	}
	r.items, r.envelopes = r.items[:r.taken], r.envelopes[:r.taken]
	p, l := r.queue.partition, r.lane
	if err == nil {
		l.health.resize(now.Sub(r.preparedAt), l.runs.busy, cmp.Or(r.spec.Concurrency, defaultWindow))
		if l.health.succeeded(r.state.Attempts == 0, r.early(), now) {
			l.endBackoffs()
		}
		l.heldSince, l.trouble = time.Time{}, ""
		return w.complete(r, Done, "", now)
	}

	moved, _ := errors.AsType[*movedError](err)
	wait, _ := errors.AsType[*WaitError](err)
	_, gaveUp := errors.AsType[*GiveUpError](err)
	// A shared wait clears no suspect: it may be for the runner that this event killed.
	cleared := !errors.Is(err, ErrRunnerLost) && !errors.Is(err, errKilledWorker) && (wait == nil || !wait.Shared)
	if cleared && r.stage == StageFlow && p.ctx.Err() == nil {
		r.state.Strikes = 0
	}
	switch {
	case p.ctx.Err() != nil, p.open.Err() != nil && errors.Is(err, p.open.Err()):
		// Cut short from outside. The next holder tries again.
		p.service.Retry(r.items[0], new(r.state))
		return ""
	case moved != nil:
		if r.queue.run = nil; p.objects != nil {
			to := w.lane(l.namespace, moved.flow, l.account)
			r.queue.lane = to
			to.makeReady(r.queue)
			w.feed(to, now)
		}
		return ""
	case errors.Is(err, ErrEventGone):
		return w.complete(r, Discarded, err.Error(), now)
	case isUnrouted(err):
		return w.complete(r, Unrouted, err.Error(), now)
	case errors.Is(err, errKilledWorker):
		return w.fail(r, ReasonKilledWorker, err, now)
	case errors.Is(err, ErrRunnerLost):
		pause := minWait
		if r.state.Strikes++; r.state.Strikes >= aloneAt {
			pause += rand.N(suspectSpread)
		}
		return w.wait(r, &WaitError{Reason: err.Error(), For: pause}, now)
	case gaveUp && r.stage == StageDecode:
		return w.fail(r, ReasonUnreadable, err, now)
	case gaveUp:
		r.state.Attempts++
		return w.fail(r, ReasonRefused, err, now)
	case wait != nil:
		return w.wait(r, wait, now)
	}
	return w.retry(r, err, now)
}

// advance moves r's queue on, if the Worker still has it.
func (w *Worker) advance(r *run, now time.Time) {
	if r.queue.partition.objects != nil {
		w.finish(r, now)
	}
}

func (w *Worker) complete(r *run, outcome Outcome, detail string, now time.Time) Outcome {
	var note *Note
	if outcome != Done || detail != "" || r.state.Attempts > 0 || len(r.items) > 1 {
		note = r.note(outcome, detail, now)
	}
	r.queue.partition.service.Complete(r.items, note)
	w.advance(r, now)
	return outcome
}

func (r *run) note(outcome Outcome, detail string, now time.Time) *Note {
	head := r.items[0]
	note := &Note{
		Object: head.Object, Namespace: r.lane.namespace, Flow: r.lane.flow, Branch: head.Class.Value().Branch,
		Outcome: outcome, Detail: detail, Attempts: r.state.Attempts, At: now,
	}
	if len(r.events) > 0 {
		note.EventKind = r.events[len(r.events)-1].EventKind
	}
	for _, item := range r.items {
		note.Sequences = append(note.Sequences, item.Sequence)
	}
	return note
}

func (w *Worker) fail(r *run, reason Reason, err error, now time.Time) Outcome {
	service, last := r.queue.partition.service, len(r.events)-1
	letter := &DeadLetter{
		Namespace: r.lane.namespace, Flow: r.lane.flow, Branch: r.items[0].Class.Value().Branch,
		Reason: reason, Stage: r.stage, LastError: errorText(err), Attempts: r.state.Attempts, FailedAt: now,
		Sequence: r.items[len(r.items)-1].Sequence, ReadsRecord: r.spec.ReadAhead > 0 && !r.events[last].Deletion,
		Progress: r.state.Progress, Envelope: r.events[last], Coalesced: r.events[:last],
	}
	if replay := r.envelopes[0].Replay; replay != nil {
		letter.Sequence = replay.Of
	}
	if reason != ReasonUnreadable {
		service.WriteSyncState(&SyncState{
			Object: letter.Envelope.Object(), Flow: letter.Flow, Stage: r.stage,
			LastError: letter.LastError, Count: letter.Attempts, At: now,
		})
	}
	service.Fail(r.items, letter)
	w.advance(r, now)
	return Dead
}

// retry spends an attempt. A try that was made early, to see whether the
// destination is back, spends none and leaves the schedule as it was.
func (w *Worker) retry(r *run, err error, now time.Time) Outcome {
	s := &r.state
	r.lane.health.failed(s.Attempts == 0, now)
	early := r.early()
	s.LastError, s.WaitingSince = errorText(err), time.Time{}
	if !early {
		if s.Attempts++; s.Attempts == 1 || s.FailingSince.Before(r.lane.resumed) {
			s.FailingSince = now
		}
		if r.retry.spent(s.Attempts, now.Sub(s.FailingSince)) {
			return w.fail(r, ReasonAttempts, err, now)
		}
		s.Due = now.Add(r.retry.delay(s.Attempts)).Round(0) // by the wall clock, as it is stored
	}
	if r.keep() {
		r.queue.run = nil
		r.lane.schedule(r.queue, now)
	}
	return Retrying
}

// wait puts r off without spending an attempt.
func (w *Worker) wait(r *run, wait *WaitError, now time.Time) Outcome {
	s, l := &r.state, r.lane
	if wait == errAbsentWait && r.queue.deletedAt > r.items[len(r.items)-1].Sequence {
		return w.complete(r, Done, "the object was deleted before its record could be read", now)
	}
	// Each limit has its own clock, which a wait with no limit does not restart.
	if s.WaitingSince.IsZero() || s.WaitingSince.Before(l.resumed) || wait.AtMost > 0 && s.WaitLimit != wait.AtMost {
		s.WaitingSince, s.WaitLimit = now, wait.AtMost
	}
	waited, longest := now.Sub(s.WaitingSince), maxWait
	if wait.Shared {
		if l.heldSince.IsZero() || l.heldLimit != wait.AtMost {
			l.heldSince, l.heldLimit = now, wait.AtMost
		}
		// The events behind this one have been waiting too, untried.
		waited = max(waited, min(now.Sub(l.heldSince), now.Sub(time.UnixMilli(r.items[0].Received))))
		longest = maxSharedWait
	}
	switch {
	case wait.AtMost == 0 || waited < wait.AtMost:
	case wait == errAbsentWait:
		return w.fail(r, ReasonAbsent, ErrRecordAbsent, now)
	default:
		return w.fail(r, ReasonWaited, wait, now)
	}

	due := now.Add(cmp.Or(wait.For, min(max(waited/waitShare, minWait), longest)))
	s.LastError, s.Due = errorText(wait), due
	if wait.Shared {
		s.Due = time.Time{}
		if due.After(l.heldUntil) {
			l.heldUntil = due
		}
	}
	switch {
	case !r.keep():
	case wait.Shared:
		l.putBack(r, now)
	default:
		r.queue.run = nil
		l.schedule(r.queue, now)
	}
	return Waiting
}

// keep stores r's state as its head's, and reports whether the Worker still
// has the queue.
func (r *run) keep() bool {
	p, head := r.queue.partition, r.items[0]
	head.state = new(r.state)
	p.service.Retry(head, head.state)
	r.lane.trouble = r.state.LastError
	return p.objects != nil
}
