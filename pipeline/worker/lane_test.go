package worker

import (
	"context"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sluice/sluice/pipeline"
)

func TestAnOutageKillsNothingAndRetriesAreSpread(t *testing.T) {
	inRig(t, func(r *rig) {
		r.answer(failing())
		r.sendEvents(distinct("a", 1000, nil)...)
		r.pass(5 * time.Second)
		times := map[time.Time]bool{}
		for _, state := range r.memory.live {
			if state != nil {
				times[state.Wait.Due] = true
			}
		}
		if tried := len(r.ended()); len(times) < tried/2 {
			t.Errorf("%d tries come back at %d times", tried, len(times))
		}
		r.answer(func(*pipeline.Invocation) error { return nil })
		r.pass(5 * time.Second)
		r.want("successes and dead", []any{len(r.successes()), r.memory.dead()}, "[1000 []]")
	})
}

func TestFailingDestinationIsProbedGentlyAndDrainsSoonAfterRecovery(t *testing.T) {
	for _, backlog := range []int{3, 100, 10_000} {
		inRig(t, func(r *rig) {
			r.answer(failing())
			r.sendEvents(distinct("a", backlog, nil)...)
			r.pass(6 * time.Hour)
			before := len(r.ended())
			r.pass(10 * time.Minute)
			if probes := len(r.ended()) - before; probes > 125 {
				t.Errorf("backlog %d: %d tries in ten minutes", backlog, probes)
			}
			r.answer(func(*pipeline.Invocation) error { return nil })
			r.pass(30 * time.Second)
			r.want("unfinished and dead", []any{r.memory.unfinished(), r.memory.dead()}, "[0 []]")
		})
	}
}

func TestEarlyTriesSpendNoAttempts(t *testing.T) {
	inRig(t, func(r *rig) {
		r.route(pipeline.Target{Flow: "sync", Retry: pipeline.RetryPolicy{Attempts: 2, Backoff: 2 * time.Hour}})
		r.answer(failing())
		r.send("a1")
		r.pass(59 * time.Minute)
		r.want("dead within the backoff", r.memory.dead(), "[]")
		r.pass(62 * time.Minute)
		r.want("dead after it", r.memory.dead(), "[a1:out-of-tries:2]")
	})
}

func TestARunOfBadEventsDoesNotHoldUpGoodOnes(t *testing.T) {
	inRig(t, func(r *rig) {
		r.answer(func(inv *pipeline.Invocation) error {
			if inv.Event().ID == "good1" {
				return nil
			}
			return errFailed
		})
		r.sendEvents(distinct("bad", 5000, nil)...)
		r.pass(time.Hour)
		r.send("good1")
		r.pass(5 * time.Second)
		r.want("successes", r.successes(), "[good1]")
	})
}

func TestAHangingFlowLeavesRoomForOthers(t *testing.T) {
	inRig(t, func(r *rig) {
		r.specs["stuck"] = pipeline.FlowSpec{Concurrency: 100_000}
		r.setRoutes(
			map[string][]pipeline.Route{
				"changed": {{Target: pipeline.Target{Flow: "stuck"}}},
				"other":   {{Target: pipeline.Target{Flow: "healthy"}}},
			},
		)
		r.setFlow(hanging("stuck"))
		// So many accounts would take every slot, if flows had no shares.
		r.sendEvents(distinct("a", 20_000, func(e *pipeline.QueueEnvelope) { e.Account = e.ID[:min(len(e.ID), 4)] })...)
		r.sendEvents(distinct("b", 500, func(e *pipeline.QueueEnvelope) { e.EventKind = "other" })...)
		r.want("successes", len(r.successes()), "500")
	})
}

func TestAccountsTakeTurnsWithinAFlowsCap(t *testing.T) {
	inRig(t, func(r *rig) {
		r.specs["sync"] = pipeline.FlowSpec{Concurrency: 2}
		var running atomic.Int32
		r.answer(func(*pipeline.Invocation) error {
			now := running.Add(1)
			if now > 2 {
				t.Error("past the cap")
			}
			defer running.Add(-1)
			time.Sleep(time.Second)
			return nil
		})
		r.sendEvents(distinct("a", 1000, func(e *pipeline.QueueEnvelope) { e.Account = "big" })...)
		r.send("small1")
		r.pass(3 * time.Second)
		small := slices.ContainsFunc(r.ended(), func(t try) bool { return t.ids[0] == "small1" })
		r.want("runs, and the small account's among them", []any{len(r.ended()), small}, "[6 true]")
		r.answer(func(*pipeline.Invocation) error { return nil })
		r.pass(time.Second)
	})
}

func TestSlowDestinationGetsAWideWindow(t *testing.T) {
	inRig(t, func(r *rig) {
		r.answer(func(*pipeline.Invocation) error { time.Sleep(200 * time.Millisecond); return nil })
		r.sendEvents(distinct("a", 10_000, nil)...)
		r.pass(5 * time.Second)
		r.want("unfinished", r.memory.unfinished(), "0")
	})
}

func TestAHeldAccountWaitsWithoutSpendingAttempts(t *testing.T) {
	inRig(t, func(r *rig) {
		r.route(pipeline.Target{Flow: "sync", Retry: pipeline.RetryPolicy{Attempts: 1}})
		until := time.Now().Add(6 * time.Hour)
		r.answer(func(inv *pipeline.Invocation) error {
			if inv.Event().Account == "held" && time.Now().Before(until) {
				return &pipeline.WaitError{Reason: "429", For: time.Hour, Shared: true, AtMost: 72 * time.Hour}
			}
			return nil
		})
		r.sendEvents(distinct("a", 5000, func(e *pipeline.QueueEnvelope) { e.Account = "held" })...)
		r.send("b1")
		r.want("successes", r.successes(), "[b1]")
		r.pass(6 * time.Hour)
		r.want("successes and dead", []any{len(r.successes()), r.memory.dead()}, "[5001 []]")
	})
}

func TestAHoldEndsInDeadLettersAtItsLimit(t *testing.T) {
	for _, shared := range []bool{false, true} {
		inRig(t, func(r *rig) {
			r.answer(func(*pipeline.Invocation) error {
				return &pipeline.WaitError{Reason: "403", For: time.Hour, Shared: shared, AtMost: 72 * time.Hour}
			})
			r.sendEvents(distinct("a", 200, nil)...)
			r.pass(71 * time.Hour)
			r.want("dead after 71 hours", r.memory.dead(), "[]")
			r.pass(2 * time.Hour)
			r.want("dead after 73", len(r.memory.dead()), "200")
		})
	}
}

func TestAPauseDoesNotCountTowardTheThreeDays(t *testing.T) {
	for name, err := range map[string]error{
		"a held account": &pipeline.WaitError{Reason: "429", For: time.Hour, Shared: true, AtMost: 72 * time.Hour},
		"a held object":  &pipeline.WaitError{Reason: "403", For: time.Hour, AtMost: 72 * time.Hour},
		"failures":       errFailed,
	} {
		t.Run(name, func(t *testing.T) {
			inRig(t, func(r *rig) {
				r.answer(func(*pipeline.Invocation) error { return err })
				r.send("a1", "b1")
				r.worker.SetPauses([]pipeline.Pause{{Namespace: "crm"}})
				r.pass(96 * time.Hour)
				r.worker.SetPauses(nil)
				r.pass(71 * time.Hour)
				r.want("dead 71 hours after the pause", r.memory.dead(), "[]")
				r.worker.SetPauses(nil) // lifts nothing
				r.pass(2 * time.Hour)
				r.want("dead after 73", len(r.memory.dead()), "2")
			})
		})
	}
}

func TestAHangingAccountLeavesSomeOfItsFlowsCap(t *testing.T) {
	inRig(t, func(r *rig) {
		r.specs["sync"] = pipeline.FlowSpec{Concurrency: 10}
		r.setFlow(func(ctx context.Context, inv *pipeline.Invocation) (pipeline.Progress, error) {
			if inv.Event().Account == "stuck" {
				<-ctx.Done()
			}
			return nil, ctx.Err()
		})
		r.sendEvents(distinct("a", 100, func(e *pipeline.QueueEnvelope) { e.Account = "stuck" })...)
		r.sendEvents(distinct("b", 100, func(e *pipeline.QueueEnvelope) { e.Account = "fine" })...)
		r.want("successes", len(r.successes()), "100")
	})
}

func TestRetriesDoNotStarveFirstTries(t *testing.T) {
	inRig(t, func(r *rig) {
		r.specs["sync"] = pipeline.FlowSpec{Concurrency: 1}
		r.route(
			pipeline.Target{
				Flow:  "sync",
				Retry: pipeline.RetryPolicy{Attempts: 100, Backoff: time.Millisecond, MaxBackoff: time.Millisecond},
			},
		)
		r.answer(func(inv *pipeline.Invocation) error {
			time.Sleep(time.Second)
			if inv.Event().ID == "good1" {
				return nil
			}
			return errFailed
		})
		r.sendEvents(distinct("bad", 15, nil)...)
		r.pass(time.Minute)
		r.send("good1")
		r.pass(4 * time.Second)
		r.want("successes", r.successes(), "[good1]")
	})
}

func TestAWorkloadCountsOnlyThePartitionsWhoseWorkItShows(t *testing.T) {
	inRig(t, func(r *rig) {
		end := make(chan struct{})
		r.setFlow(func(context.Context, *pipeline.Invocation) (progress pipeline.Progress, _ error) {
			<-end
			return progress, nil
		})
		r.send("a")
		r.want("partitions", r.worker.Workload().Partitions, "1")
		// The partition stays held until the run ends.
		close(r.yield)
		r.pass(time.Second)
		r.want("partitions while closing", r.worker.Workload().Partitions, "0")
		close(end)
		r.want("release", <-r.done, "<nil>")
		r.cancel()
		r.memory = r.memory.successor(false)
		r.start()
		r.want("partitions of the next holder", r.worker.Workload().Partitions, "1")
	})
}
