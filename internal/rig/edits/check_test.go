package edits

import (
	"maps"
	"slices"
	"testing"
)

// forgetful is a crash that forgot the calls of one version, and delayed those of one runner.
type forgetful struct {
	version int
	runner  string
}

func (f forgetful) Forgot(earlier, _ Call) bool { return earlier.Version >= f.version }
func (f forgetful) Delayed(c Call) bool         { return c.Runner == f.runner }

func TestJudge(t *testing.T) {
	step := func(flow string, version int, name string) []Call {
		return []Call{{Flow: flow, Step: name, Object: "a", Version: version, key: name, accepted: true}}
	}
	run := func(flow string, version int) []Call {
		return slices.Concat(step(flow, version, firstStep), step(flow, version, lastStep))
	}
	with := func(calls []Call, change func(*Call)) []Call {
		calls = slices.Clone(calls)
		for i := range calls {
			change(&calls[i])
		}
		return calls
	}
	one, two := run("copy-0", 1), run("copy-0", 2)
	began := step("copy-0", 1, firstStep)
	failed := with(step("copy-0", 1, lastStep), func(c *Call) { c.accepted = false })
	resumed := step("copy-1", 1, lastStep)
	rekeyed := with(resumed, func(c *Call) { c.key = "other" })
	replayed := with(one, func(c *Call) { c.replays = 1 })
	late := with(began, func(c *Call) { c.Runner = "frozen" })

	for _, c := range []struct {
		name    string
		calls   [][]Call
		crashes Crashes
		want    []Rule
	}{
		{"in order", [][]Call{one, two}, NoCrashes{}, nil},
		{"follows a rename", [][]Call{began, failed, resumed, two}, NoCrashes{}, nil},
		{"an event is missing", [][]Call{two}, NoCrashes{}, []Rule{Lost}},
		{"waiting work is dropped", [][]Call{began, failed, two}, NoCrashes{}, []Rule{Lost}},
		{"a step is skipped", [][]Call{resumed, two}, NoCrashes{}, []Rule{Lost}},
		{"waiting work is overtaken", [][]Call{began, failed, two, resumed}, NoCrashes{}, []Rule{OutOfOrder}},
		{"a rename starts over", [][]Call{began, failed, run("copy-1", 1), two}, NoCrashes{}, []Rule{Repeated}},
		{"a rename changes the key", [][]Call{began, failed, rekeyed, two}, NoCrashes{}, []Rule{NewKey}},
		{"a replay is a new arrival", [][]Call{two, replayed}, NoCrashes{}, nil},
		{"a replay starts over", [][]Call{began, two, replayed}, NoCrashes{}, []Rule{Repeated}},
		{"rewound by a crash", [][]Call{one, two, one, two}, forgetful{1, "frozen"}, nil},
		{"rewound too far", [][]Call{one, two, one, two}, forgetful{2, "frozen"}, []Rule{Repeated}},
		{"a straggler", [][]Call{one, two, late}, forgetful{3, "frozen"}, nil},
	} {
		t.Run(c.name, func(t *testing.T) {
			otherFlow := slices.Concat(run("greet-0", 1), run("greet-0", 2))
			h := history{map[object]int{{"user", "a"}: 2}, append(slices.Concat(c.calls...), otherFlow...)}
			broken := map[Rule]bool{}
			for _, b := range h.judge(c.crashes).Breaches {
				broken[b.Rule] = true
			}
			if got := slices.Sorted(maps.Keys(broken)); !slices.Equal(got, c.want) {
				t.Errorf("found %q, want %q", got, c.want)
			}
		})
	}
}
