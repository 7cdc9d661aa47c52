package worker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sluice/sluice/internal/pack/formula"
	"github.com/sluice/sluice/pipeline"
)

var errFailed = errors.New("the call failed")

func failing(ids ...string) func(*pipeline.Invocation) error {
	return func(inv *pipeline.Invocation) error {
		if len(ids) == 0 || slices.Contains(ids, inv.Event().ID) {
			return errFailed
		}
		return nil
	}
}

// hanging holds the runs of one flow until they are cancelled.
func hanging(flow string) func(context.Context, *pipeline.Invocation) (pipeline.Progress, error) {
	return func(ctx context.Context, inv *pipeline.Invocation) (pipeline.Progress, error) {
		if inv.Flow == flow {
			<-ctx.Done()
		}
		return nil, ctx.Err()
	}
}

func TestEachObjectRunsAloneAndInOrder(t *testing.T) {
	for seed := range uint64(20) {
		inRig(t, func(r *rig) {
			var mu sync.Mutex
			random := rand.New(rand.NewPCG(seed, 0))
			roll := func(n int) int { mu.Lock(); defer mu.Unlock(); return random.IntN(n) }
			var busy sync.Map
			r.route(
				pipeline.Target{
					Flow:     "sync",
					Coalesce: time.Duration(seed%2) * 30 * time.Millisecond,
					Retry:    pipeline.RetryPolicy{Backoff: 20 * time.Millisecond},
				},
			)
			r.answer(func(inv *pipeline.Invocation) error {
				if _, twice := busy.LoadOrStore(inv.Event().SourceID, true); twice {
					t.Errorf("seed %d: two runs of %s at once", seed, inv.Event().SourceID)
				}
				defer busy.Delete(inv.Event().SourceID)
				time.Sleep(time.Duration(roll(20)) * time.Millisecond)
				return []error{errFailed, &pipeline.WaitError{For: 50 * time.Millisecond}, &pipeline.WaitError{Shared: true}, nil, nil, nil, nil, nil}[roll(8)]
			})
			sent := map[string][]string{}
			for i := range 300 {
				object := string(rune('a' + roll(12)))
				sent[object] = append(sent[object], fmt.Sprint(object, i))
				r.send(fmt.Sprint(object, i))
				r.pass(time.Duration(roll(10)) * time.Millisecond)
				if roll(60) == 0 {
					r.handOver()
				}
			}
			r.pass(time.Hour)

			got, keys := map[string][]string{}, map[string]string{}
			for _, try := range r.ended() {
				for _, id := range try.ids {
					keys[id] = cmp.Or(keys[id], try.key)
					if keys[id] != try.key {
						t.Errorf("seed %d: %s ran under two keys", seed, id)
					}
					if try.err == nil {
						got[id[:1]] = append(got[id[:1]], id)
					}
				}
			}
			r.want(fmt.Sprint("seed ", seed), got, fmt.Sprint(sent))
			r.want("left over", []any{r.memory.unfinished(), r.worker.Workload().Lanes}, "[0 []]")
		})
	}
}

func TestAnObjectIsItsNamespaceAccountKindAndID(t *testing.T) {
	inRig(t, func(r *rig) {
		r.answer(failing("a1"))
		namespace, account, kind := event("a3"), event("a4"), event("a5")
		namespace.Namespace, account.Account, kind.ObjectKind = "shop", "acme", "deal"
		r.sendEvents(event("a1"), event("a2"), namespace, account, kind, event("b1"))
		var passed []string
		for _, try := range r.successes() {
			passed = append(passed, try.String())
		}
		r.want("events that passed a1", slices.Sorted(slices.Values(passed)), "[a3 a4 a5 b1]")
	})
}

func TestSpentBudgetWritesSyncStateAndLetsLaterEventsGoOn(t *testing.T) {
	inRig(t, func(r *rig) {
		r.route(pipeline.Target{Flow: "sync", Retry: pipeline.RetryPolicy{Attempts: 3}})
		r.answer(failing("a1"))
		r.send("a1", "a2")
		r.pass(time.Minute)
		r.want("tries", r.ended(), "[a1 a1 a1 a2]")
		r.want("dead", r.memory.dead(), "[a1:out-of-tries:3]")
		state := r.memory.syncStates[0]
		r.want(
			"sync state",
			[]any{state.Object.SourceID, state.Stage, state.LastError, state.Count},
			"[a flow the call failed 3]",
		)
	})
}

func TestDefaultBudgetIsThreeDays(t *testing.T) {
	inRig(t, func(r *rig) {
		r.answer(failing())
		r.send("a1")
		r.pass(71 * time.Hour)
		r.want("dead after 71 hours", r.memory.dead(), "[]")
		r.pass(2 * time.Hour)
		r.want("dead after 73 hours", len(r.memory.dead()), "1")
	})
}

func TestUnusableEventsAreDeadAtOnceWithNoSyncState(t *testing.T) {
	inRig(t, func(r *rig) {
		noObject := event("b1")
		noObject.SourceID = ""
		r.memory.store([]byte("not JSON"))
		r.sendEvents(noObject, event("c1"))
		r.want("tries", r.ended(), "[c1]")
		r.want("sync states", r.memory.syncStates, "[]")
		var payloads []string
		for _, letter := range r.memory.letters {
			r.want("reason", letter.Reason, "unreadable")
			payloads = append(payloads, string(letter.Envelope.Payload))
		}
		r.want("payloads", slices.Sorted(slices.Values(payloads)), `["not JSON" {"id":"b1"}]`)
	})
}

func TestGiveUpIsDeadAtOnce(t *testing.T) {
	inRig(t, func(r *rig) {
		r.answer(func(*pipeline.Invocation) error { return fmt.Errorf("step: %w", pipeline.GiveUp(errFailed)) })
		r.send("a1")
		r.want("dead", r.memory.dead(), "[a1:refused:1]")
	})
}

func TestRetryResumesWithItsProgressAndCountAfterHandover(t *testing.T) {
	inRig(t, func(r *rig) {
		r.route(pipeline.Target{Flow: "sync", Retry: pipeline.RetryPolicy{Attempts: 2, Backoff: 10 * time.Second}})
		r.setFlow(func(context.Context, *pipeline.Invocation) (pipeline.Progress, error) {
			return []byte(`"step 1"`), errFailed
		})
		r.send("a1")
		r.handOver()
		r.want("tries before the backoff ends", r.ended(), "[a1]")
		r.pass(11 * time.Second)
		r.want("progress", r.ended()[1].progress, `"step 1"`)
		r.want("dead", r.memory.dead(), "[a1:out-of-tries:2]")
	})
}

func TestFiltersFallThroughAndBranchesStandAlone(t *testing.T) {
	inRig(t, func(r *rig) {
		is := func(id string) *formula.Formula {
			f, err := formula.Compile(fmt.Sprintf("payload.id == %q", id), "payload")
			if err != nil {
				t.Fatal(err)
			}
			return f
		}
		r.setRoutes(map[string][]pipeline.Route{"*": {
			{Target: pipeline.Target{Flow: "special", When: is("b1")}},
			{
				Target: pipeline.Target{Flow: "main"},
				Also: []pipeline.Target{
					{Flow: "audit", Retry: pipeline.RetryPolicy{Attempts: 2}},
					{Flow: "rare", When: is("a2")},
				},
			},
		}})
		r.answer(func(inv *pipeline.Invocation) error {
			if inv.Flow == "audit" && inv.Event().ID == "a1" {
				return errFailed
			}
			return nil
		})
		byFlow := func() map[string][]try {
			tries := map[string][]try{}
			for _, try := range r.ended() {
				tries[try.flow] = append(tries[try.flow], try)
			}
			return tries
		}
		r.send("a1", "a2", "b1")
		r.want("at once", byFlow(), "map[audit:[a1] main:[a1 a2] rare:[a2] special:[b1]]")
		r.pass(time.Minute)
		r.answer(func(*pipeline.Invocation) error { return nil })
		r.sendEvents(r.memory.letters[0].Replay())
		r.want("after a replay", byFlow(), "map[audit:[a1 a1 a2 a1] main:[a1 a2] rare:[a2] special:[b1]]")
	})
}

func TestUnorderedEventsRunSideBySide(t *testing.T) {
	inRig(t, func(r *rig) {
		r.route(pipeline.Target{Flow: "sync", Unordered: true})
		r.answer(func(*pipeline.Invocation) error { time.Sleep(time.Second); return nil })
		r.send("a1", "a2", "a3")
		r.pass(time.Second)
		r.want("runs after one's time", len(r.ended()), "3")
	})
}

func TestLostLeaseStartsNothing(t *testing.T) {
	inRig(t, func(r *rig) {
		r.memory.failure = pipeline.ErrLeaseLost
		r.send("a1")
		err := <-r.done
		r.done <- err
		r.want("error, tries, unfinished", []any{err, r.ended(), r.memory.unfinished()}, "[lease lost [] 1]")
	})
}

func TestEventThatKillsItsWorkerDiesAlone(t *testing.T) {
	inRig(t, func(r *rig) {
		var poisoned atomic.Bool
		r.setFlow(func(ctx context.Context, inv *pipeline.Invocation) (pipeline.Progress, error) {
			poisoned.Store(poisoned.Load() || inv.Event().ID == "poison1")
			select {
			case <-ctx.Done():
			case <-time.After(time.Second):
			}
			return nil, ctx.Err()
		})
		r.send("a1", "poison1", "poison2", "b1")
		for range 20 {
			if !poisoned.Swap(false) {
				r.pass(time.Second)
				continue
			}
			r.kill()
			r.start()
		}
		r.want("dead", r.memory.dead(), "[poison1:killed-its-worker:0]")
		r.want("successes", len(r.successes()), "3")
	})
}

func TestEventThatKillsFlowrunnersSpendsNoAttemptAndDies(t *testing.T) {
	inRig(t, func(r *rig) {
		r.route(pipeline.Target{Flow: "sync", Retry: pipeline.RetryPolicy{Attempts: 1}})
		r.answer(func(*pipeline.Invocation) error { return pipeline.ErrRunnerLost })
		r.send("a1")
		r.pass(time.Minute)
		r.want("tries and dead", []any{len(r.ended()), r.memory.dead()}, "[4 [a1:killed-its-worker:0]]")
	})
}

func TestPauseHoldsOnlyWhatItNames(t *testing.T) {
	inRig(t, func(r *rig) {
		r.worker.SetPauses(
			[]pipeline.Pause{{Namespace: "crm", Account: "acme"}, {Namespace: "crm", Flow: "other"}, {Namespace: "shop"}},
		)
		paused := event("a1")
		paused.Account = "acme"
		r.sendEvents(paused, event("b1"))
		r.pass(time.Hour)
		r.want("tries", r.ended(), "[b1]")
		lane := r.worker.Workload().Lanes[0]
		r.want("status", []any{lane.Account, lane.Backlog, lane.Paused, time.Since(lane.Oldest)}, "[acme 1 true 1h0m0s]")
		r.worker.SetPauses(nil)
		r.pass(0)
		r.want("tries", r.ended(), "[b1 a1]")
	})
}

func TestDiscardEndsAnObjectsWork(t *testing.T) {
	inRig(t, func(r *rig) {
		r.answer(func(inv *pipeline.Invocation) error {
			time.Sleep(time.Second)
			return failing("a1", "b1")(inv)
		})
		r.send("a1", "a2")
		r.pass(time.Second) // a1 is in backoff
		r.send("b1", "b2", "c1")
		spared := new(event("c1")).Key()
		r.want("running", len(r.worker.Running()), "2")
		r.want("discarded", r.worker.Discard(func(_, _ string, object pipeline.Digest) bool { return object != spared }), "4")
		r.send("b3")
		r.pass(time.Hour)
		r.want("successes", r.successes(), "[c1 b3]")
		r.want("left over", []any{len(r.ended()), r.memory.unfinished(), r.worker.Workload().Lanes}, "[4 0 []]")
	})
}

func TestEventRemovedFromTheStoreDoesNotBlockItsObject(t *testing.T) {
	inRig(t, func(r *rig) {
		r.answer(failing("a1"))
		r.send("a1", "a2")
		r.memory.mu.Lock()
		r.memory.events[0] = nil
		r.memory.mu.Unlock()
		r.pass(time.Second)
		r.want("outcomes and successes", []any{r.memory.outcomes(), r.successes()}, "[[discarded] [a2]]")
	})
}

func TestAStoreThatFailsCutsOffNoRun(t *testing.T) {
	inRig(t, func(r *rig) {
		r.setFlow(func(ctx context.Context, _ *pipeline.Invocation) (pipeline.Progress, error) {
			time.Sleep(time.Second)
			return nil, ctx.Err()
		})
		r.send("a1")
		r.memory.failure = errFailed
		r.send("b1")
		err := <-r.done
		r.done <- err
		r.want("error and successes", []any{err, r.successes()}, "[the call failed [a1]]")
	})
}

func TestHandoverLetsEachRunEndItsStepHoweverLong(t *testing.T) {
	inRig(t, func(r *rig) {
		r.setFlow(func(ctx context.Context, inv *pipeline.Invocation) (pipeline.Progress, error) {
			if inv.Event().ID == "b1" && inv.Progress == nil {
				<-inv.Stop
				return []byte(`"half"`), &pipeline.WaitError{Reason: "stopping", For: time.Millisecond}
			}
			time.Sleep(5 * time.Minute)
			return nil, ctx.Err()
		})
		r.send("a1", "b1")
		r.handOver()
		r.pass(6 * time.Minute)
		r.want("tries, and the last one's progress", []any{r.ended(), r.ended()[2].progress}, `[[b1 a1 b1] "half"]`)
		r.want("notes, of which a spent attempt would leave one", r.memory.outcomes(), "[]")
	})
}
