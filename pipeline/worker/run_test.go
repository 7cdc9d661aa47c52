package worker

import (
	"encoding/json"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sluice/sluice/pipeline"
)

func deletion(id string) pipeline.QueueEnvelope {
	e := event(id)
	e.Deletion = true
	return e
}

// reading gives the flow a record, which is absent while version is 0.
func reading(r *rig) (version, reads *atomic.Int32) {
	version, reads = new(atomic.Int32), new(atomic.Int32)
	r.specs["sync"] = pipeline.FlowSpec{ReadAhead: 100}
	r.read = func(*pipeline.QueueEnvelope) (json.RawMessage, error) {
		reads.Add(1)
		if version.Load() == 0 {
			return nil, pipeline.ErrRecordAbsent
		}
		return fmt.Append(nil, version.Load()), nil
	}
	return version, reads
}

func TestAChangeDuringARunGetsALaterRun(t *testing.T) {
	inRig(t, func(r *rig) {
		version, _ := reading(r)
		r.route(pipeline.Target{Flow: "sync", Coalesce: time.Second})
		r.answer(func(*pipeline.Invocation) error { time.Sleep(time.Minute); return nil })
		version.Store(1)
		r.send("a1")
		r.pass(2 * time.Second)
		version.Store(2)
		r.send("a2")
		r.pass(time.Hour)
		r.want("runs and records", []any{r.ended(), r.ended()[0].record, r.ended()[1].record}, "[[a1 a2] 1 2]")
	})
}

func TestEachRunAndEachRetryReadsItsOwnRecord(t *testing.T) {
	inRig(t, func(r *rig) {
		version, _ := reading(r)
		version.Store(1)
		r.answer(func(*pipeline.Invocation) error {
			time.Sleep(time.Second)
			next := version.Add(1)
			if next == 2 {
				return errFailed
			}
			return nil
		})
		r.send("a1", "a2", "a3") // all are waiting before the first is read
		r.pass(time.Minute)
		var records []string
		for _, try := range r.ended() {
			records = append(records, try.record)
		}
		r.want("tries and records", []any{r.ended(), records}, "[[a1 a1 a2 a3] [1 2 3 4]]")
	})
}

func TestCoalescingHidesNoEvent(t *testing.T) {
	inRig(t, func(r *rig) {
		r.setRoutes(map[string][]pipeline.Route{
			"changed": {{Target: pipeline.Target{Flow: "sync", Coalesce: time.Second}}},
			"plain":   {{Target: pipeline.Target{Flow: "sync"}}},
		})
		plain := event("a5")
		plain.EventKind = "plain"
		r.sendEvents(event("a1"), event("a2"), deletion("a3"), event("a4"), plain, event("a6"))
		r.pass(time.Second)
		r.want("runs", r.ended(), "[a1+a2+a3 a4 a5 a6]")
		r.want("the note that leads to the run", r.memory.notes[0].Sequences, "[1 2 3]")
	})
}

func TestASteadyStreamCannotPostponeARun(t *testing.T) {
	inRig(t, func(r *rig) {
		r.route(pipeline.Target{Flow: "sync", Coalesce: 2 * time.Second})
		began := time.Now()
		for i := range 30 {
			r.send(fmt.Sprint("a", i))
			r.pass(100 * time.Millisecond)
		}
		first := r.ended()[0]
		r.want(
			"start, and first and last event",
			[]any{first.at.Sub(began), first.ids[0], first.ids[len(first.ids)-1]},
			"[2s a0 a19]",
		)
	})
}

func TestAGroupKeepsItsKeyThroughACrashAndAReplay(t *testing.T) {
	inRig(t, func(r *rig) {
		r.route(pipeline.Target{Flow: "sync", Coalesce: time.Second, Retry: pipeline.RetryPolicy{Attempts: 1}})
		r.setFlow(hanging("sync"))
		r.send("a1", "a2")
		r.pass(time.Second)
		r.send("a3")
		r.kill()
		r.answer(failing("a2"))
		r.start()
		r.pass(time.Second)
		r.want("dead", r.memory.dead(), "[a2:out-of-tries:1]")
		r.sendEvents(r.memory.letters[0].Replay(), event("a4"))
		r.pass(time.Second)
		tries := r.ended()
		r.want("tries", tries, "[a1+a2 a1+a2 a3 a1+a2 a4]")
		r.want("keys", tries[1].key+tries[3].key, tries[0].key+tries[0].key)
		r.want("the first arrival's sequence", r.memory.letters[1].Sequence, "2")
	})
}

func TestAbsentRecordIsWaitedForAndThenDead(t *testing.T) {
	inRig(t, func(r *rig) {
		version, _ := reading(r)
		r.send("a1")
		r.pass(2*time.Minute - time.Second)
		r.want("tries and dead", []any{r.ended(), r.memory.dead()}, "[[] []]")
		r.pass(time.Minute)
		r.want("dead", r.memory.dead(), "[a1:record-absent:0]")

		r.send("b1")
		r.pass(time.Second)
		version.Store(1)
		r.pass(time.Second)
		r.want("tries", r.ended(), "[b1]")
	})
}

func TestDeletionEndsTheWaitForARecord(t *testing.T) {
	inRig(t, func(r *rig) {
		reading(r)
		r.send("a1", "a2")
		r.pass(time.Minute)
		r.sendEvents(deletion("a3"))
		r.want("tries, outcomes, dead", []any{r.ended(), r.memory.outcomes(), r.memory.dead()}, "[[a3] [done done] []]")
	})
}

func TestOptionalRecordMayBeAbsent(t *testing.T) {
	inRig(t, func(r *rig) {
		reading(r)
		r.specs["sync"] = pipeline.FlowSpec{ReadAhead: 100, RecordOptional: true}
		r.send("a1")
		r.want("tries", r.ended(), "[a1]")
	})
}

func TestFailedReadIsRetriedAndNeverSwallowed(t *testing.T) {
	inRig(t, func(r *rig) {
		r.specs["sync"] = pipeline.FlowSpec{ReadAhead: 100, RecordOptional: true}
		r.read = func(*pipeline.QueueEnvelope) (json.RawMessage, error) { return nil, errFailed }
		r.route(pipeline.Target{Flow: "sync", Retry: pipeline.RetryPolicy{Attempts: 2}})
		r.send("a1")
		r.pass(time.Minute)
		r.want(
			"tries, dead, stage",
			[]any{r.ended(), r.memory.dead(), r.memory.letters[0].Stage},
			"[[] [a1:out-of-tries:2] read]",
		)
	})
}

func TestShortHoldKeepsTheRecordsThatWereRead(t *testing.T) {
	inRig(t, func(r *rig) {
		version, reads := reading(r)
		version.Store(1)
		until := time.Now().Add(5 * time.Second)
		r.answer(func(*pipeline.Invocation) error {
			if time.Now().Before(until) {
				return &pipeline.WaitError{Reason: "quota", For: time.Second, Shared: true}
			}
			return nil
		})
		r.sendEvents(distinct("a", 150, nil)...)
		r.pass(6 * time.Second)
		r.want("successes and reads", []any{len(r.successes()), reads.Load()}, "[150 150]")
	})
}

func TestTheVendorHasTheLastWordOnADeletion(t *testing.T) {
	for name, c := range map[string]struct {
		goneAfter time.Duration
		want      string
	}{
		"it is gone":           {0, "[true ]"},
		"its read lags":        {2 * time.Second, "[true ]"},
		"it has been restored": {time.Hour, "[false {}]"},
	} {
		t.Run(name, func(t *testing.T) {
			inRig(t, func(r *rig) {
				r.specs["sync"] = pipeline.FlowSpec{ReadAhead: 100}
				gone := time.Now().Add(c.goneAfter)
				r.read = func(*pipeline.QueueEnvelope) (json.RawMessage, error) {
					if time.Now().Before(gone) {
						return []byte("{}"), nil
					}
					return nil, pipeline.ErrRecordDeleted
				}
				var saw []any
				r.answer(func(inv *pipeline.Invocation) error {
					saw = []any{inv.Event().Deletion, string(inv.Record)}
					return pipeline.GiveUp(errFailed)
				})
				r.sendEvents(deletion("a1"))
				r.pass(10 * time.Second)
				r.want("deletion and record", saw, c.want)
				r.want("the letter's event is a deletion", r.memory.letters[0].Envelope.Deletion, "true")
			})
		})
	}
}

func TestAnEventThatComesAfterItsObjectsDeletionIsDone(t *testing.T) {
	inRig(t, func(r *rig) {
		reading(r)
		r.sendEvents(deletion("a1"), event("a2"))
		r.pass(15 * time.Second)
		r.want("tries and outcomes", []any{r.ended(), r.memory.outcomes()}, "[[a1] [done]]")

		r.deletedInHistory = true
		r.handOver()
		r.send("a3")
		r.pass(3 * time.Minute)
		r.want("outcomes and dead, in a new process", []any{r.memory.outcomes(), r.memory.dead()}, "[[done done] []]")
	})
}

func TestTheWaitForARecordStartsAnewOnceItWasFound(t *testing.T) {
	inRig(t, func(r *rig) {
		version, _ := reading(r)
		r.answer(func(*pipeline.Invocation) error { return &pipeline.WaitError{For: 10 * time.Minute} })
		r.send("a1")
		r.pass(100 * time.Second)
		version.Store(1)
		r.pass(time.Minute)
		version.Store(0)
		r.pass(11 * time.Minute)
		r.want("dead", r.memory.dead(), "[]")
	})
}

func TestTimeInWhichNothingRanCountsTowardNoLimit(t *testing.T) {
	inRig(t, func(r *rig) {
		r.answer(failing())
		r.send("a1")
		r.pass(70 * time.Hour)
		r.kill()
		r.pass(9 * 24 * time.Hour)
		r.start()
		r.pass(time.Hour)
		r.want("dead after 71 hours of running", r.memory.dead(), "[]")
		r.pass(2 * time.Hour)
		r.want("dead after 73", len(r.memory.dead()), "1")
	})
}
