package pipeline

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"
)

const (
	// freshFor is how long a prepared run may stand in line before its route
	// and record are looked up again.
	freshFor = 30 * time.Second
	// absentFor is how long a required record may be absent.
	absentFor = 2 * time.Minute

	// After a partition's holder died, each try is stored as a strike before it
	// begins, for carefulFor. An event with aloneAt strikes runs apart from the
	// other suspects, which clears the innocent, and at deadAt it is dead.
	carefulFor      = 30 * time.Second
	aloneAt, deadAt = 2, 4
)

var (
	errAbsentWait   = &WaitError{Reason: "the record is absent", AtMost: absentFor}
	errKilledWorker = fmt.Errorf("the process that ran it died %d times in a row", deadAt)
)

// A movedError says that the current pack sends a WorkItem to another flow.
type movedError struct{ flow string }

func (e *movedError) Error() string { return "moved to flow " + e.flow }

// A run is one try of a queue's head, with the WorkItems that coalesce with it.
type run struct {
	// These are guarded by the Worker's mutex.
	queue                   *queue
	lane                    *lane
	member                  member // that has its task
	size                    int64
	active, inReads, inRuns bool
	discarded               bool

	// These belong to whichever stage has the run.
	items      []*WorkItem
	taken      int              // of items; fewer than all if the pack has split the group
	envelopes  []*QueueEnvelope // by item; nil if it must be loaded
	state      State
	spec       FlowSpec
	retry      RetryPolicy
	stage      Stage
	began      time.Time
	preparedAt time.Time
	events     []QueueEnvelope
	record     json.RawMessage

	// Most runs have one event, and so need no further allocation.
	oneItem     [1]*WorkItem
	oneEnvelope [1]*QueueEnvelope
	oneEvent    [1]QueueEnvelope
}

func (r *run) prepared(at time.Time) bool {
	return !r.preparedAt.IsZero() && at.Sub(r.preparedAt) < freshFor
}

// early reports whether r began before its backoff had ended.
func (r *run) early() bool { return r.state.WaitingSince.IsZero() && r.began.Before(r.state.Due) }

// readAhead prepares r outside the flow's concurrency, so that many runs can
// wait for one batch of records.
func (w *Worker) readAhead(r *run) {
	if err := w.prepare(r); err != nil {
		w.settle(r, err)
		return
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.crew.free(r.member)
	w.runs.enter(&r.lane.runs, r)
	w.pump(time.Now())
}

// invoke runs r's flow and settles it.
func (w *Worker) invoke(r *run) {
	var err error
	if !r.prepared(time.Now()) {
		err = w.prepare(r)
	}
	if err == nil {
		err = w.runFlow(r)
	}
	w.settle(r, err)
}

// prepare loads r's events, routes them by the current pack and reads their record.
func (w *Worker) prepare(r *run) error {
	ctx := r.queue.partition.open
	r.began, r.preparedAt, r.record = time.Now(), time.Time{}, nil
	if err := w.gather(ctx, r); err != nil {
		return err
	}
	if r.state.Strikes >= deadAt {
		r.stage = StageFlow
		return errKilledWorker
	}
	// A deleted object has no record to wait for.
	if newest := &r.events[len(r.events)-1]; r.spec.ReadAhead > 0 && !newest.Deletion {
		r.stage = StageRead
		var err error
		if r.record, err = w.cfg.Records.Read(ctx, newest); errors.Is(err, ErrRecordAbsent) {
			if !r.spec.RecordOptional {
				return errAbsentWait
			}
		} else if err != nil {
			return err
		}
	}
	r.preparedAt = time.Now()
	return nil
}

// gather fills r.events, and routes them.
func (w *Worker) gather(ctx context.Context, r *run) error {
	r.events, r.taken, r.stage = r.oneEvent[:0], len(r.items), StageDecode
	for i, item := range r.items {
		if r.envelopes[i] != nil {
			continue
		}
		data, err := r.queue.partition.service.Load(ctx, item)
		if errors.Is(err, ErrEventGone) {
			if r.taken = max(i, 1); i == 0 {
				return err
			}
			break
		} else if err != nil {
			return &WaitError{Reason: err.Error()}
		}
		r.envelopes[i] = envelopeOf(Event{Sequence: item.Sequence, Data: data})
	}

	head, branch := r.envelopes[0], r.items[0].Class.Value().Branch
	target, err := targetFor(w.cfg.Routes, head, branch)
	for i := 1; i < r.taken && r.state.Group == 0; i++ {
		if other, otherErr := targetFor(w.cfg.Routes, r.envelopes[i], branch); err != nil || otherErr != nil ||
			other.Flow != target.Flow || other.Coalesce == 0 || target.Coalesce == 0 {
			r.taken = i
		}
	}
	if head.Replay != nil {
		r.events = append(r.events, head.Replay.Coalesced...)
		if r.state.Flow == "" {
			r.state.Flow, r.state.Progress = head.Replay.Flow, head.Replay.Progress
		}
	}
	for _, e := range r.envelopes[:r.taken] {
		r.events = append(r.events, *e)
		r.events[len(r.events)-1].Replay = nil
	}

	if head.Fault != "" {
		return GiveUp(errors.New(head.Fault))
	}
	r.stage = StageRoute
	switch {
	case target != nil && target.Flow != r.lane.flow:
		return &movedError{target.Flow}
	case err != nil:
		return err
	case r.state.Flow != target.Flow:
		r.state.Flow, r.state.Progress = target.Flow, nil
	}
	r.retry, r.spec = target.Retry, w.cfg.Flows.Flow(head.Namespace, target.Flow)
	return nil
}

func (w *Worker) runFlow(r *run) error {
	p, head := r.queue.partition, r.items[0]
	r.stage = StageFlow
	if r.state.Strikes >= aloneAt {
		select {
		case w.suspects <- struct{}{}:
			defer func() { <-w.suspects }()
		case <-p.open.Done():
			return p.open.Err()
		}
	}

	// A group must be on disk before its key is first used, or a crash could
	// regroup its events under another.
	var ahead *State
	unsealed := r.state.Group == 0 && head.Class.Value().Coalesce > 0
	careful := r.state.Strikes > 0 || r.began.Before(p.carefulUntil)
	r.state.Group = r.taken
	if unsealed || careful {
		ahead = new(r.state)
		if careful {
			ahead.Strikes++
		}
	}
	if err := p.service.Renew(p.ctx, head, ahead); err != nil {
		p.lose(err)
		return p.open.Err()
	}

	progress, err := w.cfg.Invoker.Invoke(p.ctx, &Invocation{
		Namespace: r.lane.namespace, Flow: r.lane.flow, Events: r.events, Record: r.record,
		Attempt: r.state.Attempts + 1, Suspect: r.state.Strikes > 0, Progress: r.state.Progress,
	})
	if progress != nil {
		r.state.Progress = progress
	}
	return err
}
