package main

import (
	"fmt"
	"maps"
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/sluice/sluice/internal/rig/edits"
)

func at(second int) time.Time { return time.Unix(int64(second), 0) }

// ran is a run that began at a second, and was answered at once.
func ran(second, status int, versions ...int) run {
	return run{
		Object: "a", Versions: versions, key: fmt.Sprint(versions), runner: "flowrunner-1",
		began: at(second), ended: at(second), status: status,
	}
}

func with(r run, change func(*run)) run {
	change(&r)
	return r
}

func wantBroken(t *testing.T, breaches []breach, want ...promise) {
	t.Helper()
	broken := map[promise]bool{}
	for _, b := range breaches {
		broken[b.promise] = true
	}
	if got := slices.Sorted(maps.Keys(broken)); !slices.Equal(got, want) {
		t.Errorf("found %q, want %q", got, want)
	}
}

func TestJudge(t *testing.T) {
	crash := fault{kill, dispatch, "dispatch-1", at(2), at(3)}
	cleanStop := fault{terminate, dispatch, "dispatch-1", at(2), at(3)}
	lateCrash := fault{kill, dispatch, "dispatch-1", at(9), at(10)}
	frozen := fault{freeze, flowrunner, "flowrunner-1", at(0), at(12)}
	otherFrozen := fault{freeze, flowrunner, "flowrunner-2", at(0), at(12)}
	rewound := []run{ran(1, 200, 1), ran(2, 200, 2), ran(11, 200, 1), ran(12, 200, 2)}
	straggled := []run{ran(10, 200, 1), ran(11, 200, 2), ran(12, 200, 1)}
	long := with(ran(1, 200, 1), func(r *run) { r.ended = at(3) })
	underFirstKey := with(ran(2, 200, 2), func(r *run) { r.key = "[1]" })
	onOldRecord := with(ran(1, 200, 1, 2), func(r *run) { r.Record = 1 })
	endsOutOfOrder := []promise{endsOnNewest, inOrder}

	for name, c := range map[string]struct {
		runs  []run
		fault fault
		want  []promise
	}{
		"in order":     {runs: []run{ran(1, 503, 1), ran(2, 200, 1), ran(3, 200, 2), ran(4, 200, 2)}},
		"coalesced":    {runs: []run{ran(1, 200, 1, 2)}},
		"after a hang": {runs: []run{ran(1, 0, 1), ran(4, 200, 1), ran(5, 200, 2)}},

		"the last is missing": {
			runs: []run{ran(1, 200, 1), ran(2, 503, 2)}, want: []promise{endsOnNewest, nothingLost},
		},
		"the first is missing":     {runs: []run{ran(1, 200, 2)}, want: []promise{nothingLost, inOrder}},
		"a hang is taken for done": {runs: []run{ran(1, 0, 1), ran(4, 200, 2)}, want: []promise{nothingLost, inOrder}},
		"a retry is overtaken":     {runs: []run{ran(1, 503, 1), ran(2, 200, 2), ran(3, 200, 1)}, want: endsOutOfOrder},
		"coalesced backwards":      {runs: []run{ran(1, 200, 2, 1)}, want: endsOutOfOrder},
		"side by side":             {runs: []run{long, ran(2, 200, 2)}, want: []promise{oneAtATime}},
		"regrouped":                {runs: []run{ran(1, 503, 1), ran(2, 200, 1, 2)}, want: []promise{oneKey}},
		"one key for two events":   {runs: []run{ran(1, 200, 1), underFirstKey}, want: []promise{oneKey}},
		"an old record":            {runs: []run{onOldRecord}, want: []promise{freshRecord}},

		"rewound by a crash":           {runs: rewound, fault: crash},
		"rewound by a clean stop":      {runs: rewound, fault: cleanStop, want: []promise{inOrder}},
		"rewound from long before":     {runs: rewound, fault: lateCrash, want: []promise{inOrder}},
		"rewound and left":             {runs: rewound[:3], fault: crash, want: []promise{endsOnNewest}},
		"a straggler":                  {runs: straggled, fault: frozen},
		"a straggler that was running": {runs: straggled, fault: otherFrozen, want: endsOutOfOrder},
	} {
		t.Run(name, func(t *testing.T) {
			h := history{acknowledgedAt: []time.Time{at(0), at(0)}, runs: c.runs}
			wantBroken(t, judge(map[string]history{"a": h}, faults{c.fault}).breaches, c.want...)
		})
	}
}

func TestOnlyACrashExcusesARepeatedStep(t *testing.T) {
	earlier, later := edits.Call{Runner: "flowrunner-1", At: at(10)}, edits.Call{At: at(30)}
	for f, want := range map[fault]bool{
		{powerCut, natsServer, "nats-1", at(11), at(12)}:        true,
		{kill, flowrunner, "flowrunner-1", at(11), at(12)}:      true,
		{kill, flowrunner, "flowrunner-2", at(11), at(12)}:      false,
		{terminate, flowrunner, "flowrunner-1", at(11), at(12)}: false,
		{kill, ingest, "ingest-1", at(11), at(12)}:              false,
		{kill, dispatch, "dispatch-1", at(20), at(21)}:          false,
	} {
		if got := (faults{f}).Forgot(earlier, later); got != want {
			t.Errorf("%s of %s: got %t", f.harm, f.victim, got)
		}
	}
}

func TestGarbageMustLeaveLetters(t *testing.T) {
	wantBroken(t, judgeGarbage(3, 3))
	wantBroken(t, judgeGarbage(3, 2), garbageIsKept)
}

func TestGreenIsABreachOnlyWhileAFlowStandsStill(t *testing.T) {
	object := func(kind string, acknowledged int, runs ...run) history {
		return history{kind: kind, acknowledgedAt: []time.Time{at(acknowledged)}, runs: runs}
	}
	waiting, justDone := object("plain", 0, ran(19, http.StatusServiceUnavailable, 1)), ran(10, http.StatusOK, 1)
	broken := []promise{greenMeansMoving}
	for name, c := range map[string]struct {
		a, b  history
		green bool
		want  []promise
	}{
		"stuck and green":           {a: waiting, green: true, want: broken},
		"stuck and not green":       {a: waiting},
		"only another flow moves":   {a: waiting, b: object("read", 0, justDone), green: true, want: broken},
		"another object moves":      {a: waiting, b: object("coalesced", 0, justDone), green: true},
		"it moves only later":       {a: object("plain", 0, ran(25, 200, 1)), green: true, want: broken},
		"it has not waited as long": {a: object("plain", 6), green: true},
		"nothing waits":             {a: object("plain", 0, ran(1, 200, 1)), green: true},
	} {
		t.Run(name, func(t *testing.T) {
			readings := []reading{{asked: at(20), answered: at(21), green: c.green}}
			wantBroken(t, judgeStalls(readings, map[string]history{"a": c.a, "b": c.b}), c.want...)
		})
	}
}

func TestEachSourceMustNameTheStuckFlow(t *testing.T) {
	sources, named := []string{fromStatus, fromDoctor}, reading{source: fromStatus, blamesStuck: true}
	wantBroken(t, judgeBlame([]reading{named, {source: fromDoctor, blamesStuck: true}}, sources))
	for _, doctor := range []reading{{}, {source: fromDoctor}, {source: fromDoctor, blamesStuck: true, green: true}} {
		wantBroken(t, judgeBlame([]reading{named, doctor}, sources), greenMeansMoving)
	}
}

func TestEachSourceMustEndGreen(t *testing.T) {
	sources := []string{fromStatus}
	green, red := reading{source: fromStatus, asked: at(5), green: true}, reading{source: fromStatus, asked: at(5)}
	wantBroken(t, judgeRecovery([]reading{red, green}, sources, at(4)))
	wantBroken(t, judgeRecovery([]reading{green, red}, sources, at(4)), greenWhenWell)
	wantBroken(t, judgeRecovery([]reading{green}, sources, at(6)), greenWhenWell)
	wantBroken(t, judgeRecovery(nil, sources, at(4)), greenWhenWell)
}
