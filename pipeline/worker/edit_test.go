package worker

import (
	"context"
	"testing"
	"time"

	"github.com/sluice/sluice/pipeline"
)

// fanOut routes every kind to a flow, and to further ones under also.
func (r *rig) fanOut(flow string, also ...string) {
	route := pipeline.Route{Target: pipeline.Target{Flow: flow}}
	for _, name := range also {
		route.Also = append(route.Also, pipeline.Target{Flow: name})
	}
	r.setRoutes(map[string][]pipeline.Route{"*": {route}})
}

func (r *rig) successesByFlow() map[string][]try {
	byFlow := map[string][]try{}
	for _, try := range r.successes() {
		byFlow[try.flow] = append(byFlow[try.flow], try)
	}
	return byFlow
}

func succeeding(*pipeline.Invocation) error { return nil }

func TestARenamedFlowKeepsItsProgressAndItsKeysAlsoThroughADeadLetter(t *testing.T) {
	inRig(t, func(r *rig) {
		r.setFlow(func(context.Context, *pipeline.Invocation) (pipeline.Progress, error) { return []byte(`1`), errFailed })
		r.send("a1")
		r.fanOut("second")
		r.answer(func(*pipeline.Invocation) error { return pipeline.GiveUp(errFailed) })
		r.pass(time.Second)
		r.fanOut("third")
		r.answer(succeeding)
		r.sendEvents(r.memory.letters[0].Replay())
		tries := r.ended()
		r.want(
			"flows and progress",
			[]string{tries[1].flow, tries[1].progress, tries[2].flow, tries[2].progress},
			"[second 1 third 1]",
		)
		r.want("keys", tries[1].key+tries[2].key, tries[0].key+tries[0].key)
	})
}

func TestAFlowThatMovesWithinItsRouteGetsItsEventsOnceAndInOrder(t *testing.T) {
	for name, c := range map[string]struct {
		before, after []string
		want          string
	}{
		"promoted": {[]string{"a", "b"}, []string{"b"}, "map[a:[x1] b:[x1 x2]]"},
		"demoted":  {[]string{"b"}, []string{"a", "b"}, "map[a:[x2] b:[x1 x2]]"},
		"swapped":  {[]string{"a", "b"}, []string{"b", "a"}, "map[a:[x1 x2] b:[x1 x2]]"},
		"renamed":  {[]string{"a", "b"}, []string{"a", "c"}, "map[a:[x1 x2] c:[x1 x2]]"},
	} {
		t.Run(name, func(t *testing.T) {
			inRig(t, func(r *rig) {
				r.fanOut(c.before[0], c.before[1:]...)
				r.answer(func(inv *pipeline.Invocation) error {
					if inv.Flow == "b" {
						return errFailed
					}
					return nil
				})
				r.send("x1")
				r.pass(time.Hour)
				r.fanOut(c.after[0], c.after[1:]...)
				r.answer(succeeding)
				r.send("x2")
				r.pass(time.Minute)
				r.want("successes", r.successesByFlow(), c.want)
			})
		})
	}
}

func TestWorkWaitsForAFlowThatIsAwayForAMoment(t *testing.T) {
	inRig(t, func(r *rig) {
		r.answer(failing())
		r.send("a1", "a2")
		r.setRoutes(nil)
		r.pass(50 * time.Second)
		r.want("orphaned", r.worker.Workload().Lanes[0].Orphaned, "1")
		r.answer(succeeding)
		r.fanOut("sync")
		r.pass(0)
		r.want("successes and dead", []any{r.successes(), r.memory.dead()}, "[[a1 a2] []]")
	})
}

func TestWorkThatLosesItsFlowIsKeptForAnOperator(t *testing.T) {
	inRig(t, func(r *rig) {
		r.setFlow(func(context.Context, *pipeline.Invocation) (pipeline.Progress, error) { return []byte(`1`), errFailed })
		r.send("a1", "a2", "a3")
		r.answer(succeeding)
		r.fanOut("left", "right")
		r.pass(62 * time.Second)
		r.want("dead", r.memory.dead(), "[a1:lost-its-flow:1 a2:lost-its-flow:0 a3:lost-its-flow:0]")
		r.sendEvents(r.memory.letters[0].ReplayTo("right"))
		tries := r.ended()
		r.want("successes, progress", []any{r.successesByFlow(), tries[1].progress}, "[map[right:[a1]] 1]")
		r.want("key", tries[1].key, tries[0].key)
	})
}

func TestWorkWaitsForAnUnreadablePackAndThenReachesEachFlowInOrder(t *testing.T) {
	inRig(t, func(r *rig) {
		r.edit(func() { r.packFault = pipeline.ErrPackUnreadable })
		r.send("a1", "a2")
		r.pass(30 * 24 * time.Hour)
		r.handOver()
		r.answer(func(*pipeline.Invocation) error { time.Sleep(time.Second); return nil })
		r.fanOut("main", "audit")
		r.send("a3")
		r.pass(time.Minute)
		r.want("successes", r.successesByFlow(), "map[audit:[a1 a2 a3] main:[a1 a2 a3]]")
	})
}

func TestANewProcessTriesAtOnceTheWorkThatWaitedForItsPack(t *testing.T) {
	inRig(t, func(r *rig) {
		r.edit(func() { r.packFault = pipeline.ErrPackUnreadable })
		r.send("a1")
		r.pass(time.Hour)
		r.kill()
		r.packFault = nil
		r.start()
		r.want("successes", r.successes(), "[a1]")
	})
}

func TestAHotObjectsStuckFlowIsNotSearchedForEachEventAfterAnEdit(t *testing.T) {
	inRig(t, func(r *rig) {
		hot := func(e *pipeline.QueueEnvelope) { e.SourceID = "hot" }
		r.fanOut("main", "stuck")
		r.setFlow(hanging("stuck"))
		r.sendEvents(distinct("a", 3000, hot)...)
		r.fanOut("main", "stuck", "new")
		r.resolved = 0
		r.sendEvents(distinct("b", 1000, hot)...)
		if len(r.successes()) != 5000 || r.resolved > 1000*300 {
			t.Errorf("%d successes took %d looks at the routes", len(r.successes()), r.resolved)
		}
	})
}

func TestAnObjectsManyEventsWaitForALostFlowTogether(t *testing.T) {
	inRig(t, func(r *rig) {
		r.answer(failing())
		r.sendEvents(distinct("a", 1000, func(e *pipeline.QueueEnvelope) { e.SourceID = "hot" })...)
		r.setRoutes(nil)
		r.pass(61 * time.Second)
		r.want("dead", len(r.memory.dead()), "1000")
	})
}
