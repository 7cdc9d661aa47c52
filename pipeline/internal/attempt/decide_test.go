package attempt

import (
	"cmp"
	"errors"
	"fmt"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/sluice/sluice/pipeline"
)

const day = 24 * time.Hour

var (
	now       = time.Date(2030, 1, 31, 9, 0, 0, 0, time.UTC)
	errFailed = errors.New("500")
	errHeld   = &pipeline.WaitError{Reason: "401", For: time.Hour, AtMost: 3 * day}
)

// after returns the state of a WorkItem whose wait of a kind and length has just ended.
func after(kind pipeline.WaitKind, length time.Duration, clocks pipeline.Clocks) pipeline.State {
	return pipeline.State{
		Wait:   pipeline.Wait{Kind: kind, Since: now.Add(-length), Due: now, Limit: clocks.LimitedTo},
		Clocks: clocks,
	}
}

// summary gives a verdict as its outcome, reason, attempts and the length of its wait.
func summary(v Verdict) string {
	switch v.Action {
	case Move:
		return "move"
	case Leave:
		return "leave"
	case Fail:
		return fmt.Sprintf("dead: %s, attempts %d", v.Reason, v.State.Attempts)
	case Finish:
		return string(v.Outcome)
	}
	kind := map[pipeline.WaitKind]string{
		pipeline.WaitBackoff: "backoff", pipeline.WaitPlanned: "planned", pipeline.WaitHeld: "held",
		pipeline.WaitRecord: "record", pipeline.WaitFlow: "flow", pipeline.WaitPack: "pack",
	}[v.State.Wait.Kind]
	if !v.HoldUntil.IsZero() {
		return fmt.Sprintf("%s: lane for %v, attempts %d", kind, v.HoldUntil.Sub(now), v.State.Attempts)
	}
	return fmt.Sprintf("%s: %v, attempts %d", kind, v.State.Wait.Due.Sub(now), v.State.Attempts)
}

func TestDecide(t *testing.T) {
	const route, read = pipeline.StageRoute, pipeline.StageRead
	var unused pipeline.Clocks
	failing := pipeline.Clocks{Failing: 3*day - time.Minute}
	limited := pipeline.Clocks{Limited: 3*day - time.Minute, LimitedTo: 3 * day}
	for name, c := range map[string]struct {
		stage pipeline.Stage // the flow, by default
		state pipeline.State
		retry pipeline.RetryPolicy
		err   error
		facts Facts
		want  string
	}{
		"success":                        {want: "done"},
		"an interruption spends nothing": {err: ErrInterrupted, want: "leave"},
		"a move spends nothing":          {stage: route, err: errMoved, want: "move"},
		"an event that was removed": {
			stage: pipeline.StageDecode, err: pipeline.ErrEventGone, want: "discarded",
		},
		"an unreadable event": {
			stage: pipeline.StageDecode, err: pipeline.GiveUp(errFailed), want: "dead: unreadable, attempts 0",
		},
		"a store that cannot be read": {
			stage: pipeline.StageDecode, err: storeError{errFailed}, want: "held: 250ms, attempts 0",
		},
		"giving up": {
			err: fmt.Errorf("step: %w", pipeline.GiveUp(errFailed)), want: "dead: refused, attempts 1",
		},
		"a flow cannot say unrouted": {
			err: pipeline.ErrRouteNotDeclared, want: "backoff: 1s, attempts 1",
		},
		"a failure backs off": {
			err: errFailed, state: pipeline.State{Attempts: 3}, want: "backoff: 8s, attempts 4",
		},
		"the last attempt": {
			err: errFailed, state: pipeline.State{Attempts: 1}, retry: pipeline.RetryPolicy{Attempts: 2},
			want: "dead: out-of-tries, attempts 2",
		},
		"three days of failing": {
			err: errFailed, state: after(pipeline.WaitBackoff, time.Hour, failing), want: "dead: out-of-tries, attempts 1",
		},
		"downtime is not failing": {
			err: errFailed, state: after(pipeline.WaitBackoff, 9*day, failing), facts: Facts{Opened: now},
			want: "backoff: 1s, attempts 1",
		},
		"another wait is not failing": {
			err: errFailed, state: after(pipeline.WaitPlanned, 9*day, failing), want: "backoff: 1s, attempts 1",
		},
		"a resume starts the clocks anew": {
			err: errFailed, state: after(pipeline.WaitBackoff, day, failing), facts: Facts{Resumed: now},
			want: "backoff: 1s, attempts 1",
		},
		"an early try spends nothing": {
			err: errFailed, retry: pipeline.RetryPolicy{Attempts: 2}, want: "backoff: 1h0m0s, attempts 1",
			state: pipeline.State{Attempts: 1, Wait: pipeline.Wait{Kind: pipeline.WaitBackoff, Since: now, Due: now.Add(time.Hour)}},
		},

		"a wait that was asked for": {
			err: &pipeline.WaitError{For: time.Minute, Planned: true}, want: "planned: 1m0s, attempts 0",
		},
		"a wait of no length grows": {
			err: &pipeline.WaitError{}, state: after(pipeline.WaitHeld, time.Minute, unused), want: "held: 15s, attempts 0",
		},
		"a shared wait holds the lane": {
			err: &pipeline.WaitError{Shared: true}, state: after(pipeline.WaitHeld, day, unused),
			want: "held: lane for 5s, attempts 0",
		},
		"a database that is down": {
			err: &pipeline.DownError{Err: &pipeline.WaitError{}}, want: "held: 250ms, attempts 0",
		},
		"three days of holds": {
			err: errHeld, state: after(pipeline.WaitHeld, time.Hour, limited), want: "dead: waited-too-long, attempts 0",
		},
		"downtime is not a hold": {
			err: errHeld, state: after(pipeline.WaitHeld, 9*day, limited), facts: Facts{Opened: now},
			want: "held: 1h0m0s, attempts 0",
		},
		"another limit has its own clock": {
			err: &pipeline.WaitError{For: time.Second, AtMost: time.Hour}, state: after(pipeline.WaitHeld, time.Hour, limited),
			want: "held: 1s, attempts 0",
		},
		"an untried event has been held too": {
			err: &pipeline.WaitError{Shared: true, AtMost: day}, facts: Facts{HeldSince: now.Add(-day), HeldLimit: day},
			want: "dead: waited-too-long, attempts 0",
		},
		"a lost flowrunner": {err: pipeline.ErrRunnerLost, want: "held: 250ms, attempts 0"},
		"an event that is fatal": {
			err: errKilledWorker, want: "dead: killed-its-worker, attempts 0",
		},

		"no route": {stage: route, err: pipeline.ErrRouteNotDeclared, want: "unrouted"},
		"a pack is unreadable": {
			stage: route, err: pipeline.ErrPackUnreadable, state: after(pipeline.WaitPack, 9*day, unused),
			want: "pack: 10m0s, attempts 0",
		},
		"a flow is lost": {
			stage: route, err: pipeline.ErrFlowLost, facts: Facts{PacksChanged: now}, want: "flow: 1m0s, attempts 0",
		},
		"a pack is removed": {
			stage: route, err: pipeline.ErrPackMissing, facts: Facts{PacksChanged: now}, want: "flow: 1m0s, attempts 0",
		},
		"a flow was lost before": {
			stage: route, err: pipeline.ErrFlowLost, want: "flow: 250ms, attempts 0",
		},
		"a flow stays lost": {
			stage: route, err: pipeline.ErrFlowLost, state: after(pipeline.WaitFlow, time.Minute, unused), facts: Facts{PacksChanged: now},
			want: "dead: lost-its-flow, attempts 0",
		},

		"a read fails": {stage: read, err: errFailed, want: "backoff: 1s, attempts 1"},
		"a record is absent": {
			stage: read, err: pipeline.ErrRecordAbsent, want: "record: 250ms, attempts 0",
		},
		"the last wait for it": {
			stage: read, err: pipeline.ErrRecordAbsent, state: after(pipeline.WaitRecord, 110*time.Second, unused),
			want: "record: 10s, attempts 0",
		},
		"a hold is not absence": {
			stage: read, err: pipeline.ErrRecordAbsent, state: after(pipeline.WaitHeld, day, unused),
			want: "record: 250ms, attempts 0",
		},
		"it stays absent": {
			stage: read, err: errAbsentTooLong, want: "dead: record-absent, attempts 0",
		},
		"the vendor says deleted": {stage: read, err: pipeline.ErrRecordDeleted, want: "done"},
		"a deletion follows": {
			stage: read, err: pipeline.ErrRecordAbsent, facts: Facts{Deletion: 8}, want: "done",
		},
		"it may be a restore": {
			stage: read, err: pipeline.ErrRecordAbsent, facts: Facts{Deletion: 6}, want: "record: 250ms, attempts 0",
		},
		"it was not a restore": {
			stage: read, err: pipeline.ErrRecordAbsent, state: after(pipeline.WaitRecord, restoreLag, unused), facts: Facts{Deletion: 6},
			want: "done",
		},
		"a deletion may lag": {
			stage: read, err: errNotYetDeleted, want: "record: 250ms, attempts 0",
		},
	} {
		t.Run(name, func(t *testing.T) {
			try := &Try{
				Items: []*pipeline.WorkItem{{Sequence: 7}}, Taken: 1,
				Began: now, Stage: cmp.Or(c.stage, pipeline.StageFlow), State: c.state, Retry: c.retry,
			}
			c.facts.Now = now
			if got := summary(Decide(try, c.err, c.facts)); got != c.want {
				t.Errorf("got %s, want %s", got, c.want)
			}
		})
	}
}

func TestOnlyATryThatItsFlowAnswersClearsASuspect(t *testing.T) {
	for err, want := range map[error]int{
		errFailed: 0, errHeld: 0, &pipeline.WaitError{Shared: true}: 2, ErrInterrupted: 2, pipeline.ErrRunnerLost: 3,
	} {
		try := &Try{Stage: pipeline.StageFlow, State: pipeline.State{Strikes: 2}}
		if got := Decide(try, err, Facts{Now: now}).State.Strikes; got != want {
			t.Errorf("%v leaves %d strikes, want %d", err, got, want)
		}
	}
}

func TestBackoffIsJitteredWithinItsBounds(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		first := time.Duration(rapid.Int64Range(1, int64(time.Hour)).Draw(t, "backoff"))
		policy := pipeline.RetryPolicy{
			Backoff:    first,
			MaxBackoff: first * time.Duration(rapid.IntRange(1, 1000).Draw(t, "times")),
		}
		attempts := rapid.IntRange(1, 500).Draw(t, "attempts")
		ceiling := min(policy.MaxBackoff, first<<min(attempts-1, 10))
		got := backoff(policy, attempts, rapid.Float64Range(0, 0.999).Draw(t, "jitter"))
		if got > ceiling || got < ceiling/2 {
			t.Fatalf("got %v, want the upper half of %v", got, ceiling)
		}
	})
}
