package main

import (
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"
)

func TestJudge(t *testing.T) {
	at := func(second int) time.Time { return time.Unix(int64(second), 0) }
	// ran is a run that began at a second, and was answered at once.
	ran := func(second, status int, versions ...int) run {
		return run{Object: "a", Versions: versions, key: fmt.Sprint(versions), runner: "flowrunner-1", began: at(second), ended: at(second), status: status}
	}
	with := func(r run, change func(*run)) run {
		change(&r)
		return r
	}
	crash := fault{kill, dispatch, "dispatch-1", at(2), at(3)}
	frozen := fault{freeze, flowrunner, "flowrunner-1", at(0), at(12)}
	rewound := []run{ran(1, 200, 1), ran(2, 200, 2), ran(11, 200, 1), ran(12, 200, 2)}
	straggled := []run{ran(10, 200, 1), ran(11, 200, 2), ran(12, 200, 1)}

	for name, c := range map[string]struct {
		runs  []run
		fault fault
		want  []promise
	}{
		"in order":                     {runs: []run{ran(1, 503, 1), ran(2, 200, 1), ran(3, 200, 2), ran(4, 200, 2)}},
		"coalesced":                    {runs: []run{ran(1, 200, 1, 2)}},
		"the last is missing":          {runs: []run{ran(1, 200, 1), ran(2, 503, 2)}, want: []promise{endsOnNewest, nothingLost}},
		"the first is missing":         {runs: []run{ran(1, 200, 2)}, want: []promise{nothingLost, inOrder}},
		"a retry is overtaken":         {runs: []run{ran(1, 503, 1), ran(2, 200, 2), ran(3, 200, 1)}, want: []promise{endsOnNewest, inOrder}},
		"coalesced backwards":          {runs: []run{ran(1, 200, 2, 1)}, want: []promise{endsOnNewest, inOrder}},
		"side by side":                 {runs: []run{with(ran(1, 200, 1), func(r *run) { r.ended = at(3) }), ran(2, 200, 2)}, want: []promise{oneAtATime}},
		"regrouped":                    {runs: []run{ran(1, 503, 1), ran(2, 200, 1, 2)}, want: []promise{oneKey}},
		"one key for two events":       {runs: []run{ran(1, 200, 1), with(ran(2, 200, 2), func(r *run) { r.key = "[1]" })}, want: []promise{oneKey}},
		"an old record":                {runs: []run{with(ran(1, 200, 1, 2), func(r *run) { r.Record = 1 })}, want: []promise{freshRecord}},
		"rewound by a crash":           {runs: rewound, fault: crash},
		"rewound by a clean stop":      {runs: rewound, fault: fault{terminate, dispatch, "dispatch-1", at(2), at(3)}, want: []promise{inOrder}},
		"rewound from long before":     {runs: rewound, fault: fault{kill, dispatch, "dispatch-1", at(9), at(10)}, want: []promise{inOrder}},
		"rewound and left":             {runs: rewound[:3], fault: crash, want: []promise{endsOnNewest}},
		"a straggler":                  {runs: straggled, fault: frozen},
		"a straggler that was running": {runs: straggled, fault: fault{freeze, flowrunner, "flowrunner-2", at(0), at(12)}, want: []promise{endsOnNewest, inOrder}},
	} {
		t.Run(name, func(t *testing.T) {
			v := judge(map[string]history{"a": {acknowledged: 2, runs: c.runs}}, []fault{c.fault})
			broken := map[promise]bool{}
			for _, b := range v.breaches {
				broken[b.promise] = true
			}
			if got := slices.Sorted(maps.Keys(broken)); !slices.Equal(got, c.want) {
				t.Errorf("found %q, want %q", got, c.want)
			}
		})
	}
}
