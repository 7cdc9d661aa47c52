package install

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/sluice/sluice/internal/pack"
)

func parse(t *testing.T, yaml string) *pack.Pack {
	t.Helper()
	p, err := pack.Parse("crm.yaml", []byte("namespace: crm\nwebhook: false\n"+yaml))
	if err != nil {
		t.Fatal(err)
	}
	return p
}

// routed returns a pack's routes, with one and the same step in each of its flows.
func routed(routes string, flows ...string) string {
	yaml := "routes: [" + routes + "]\nflows:\n"
	for _, flow := range flows {
		yaml += "  " + flow + ": {steps: [{name: say, log: hello}]}\n"
	}
	return yaml
}

func TestAnEditSaysWhatBecomesOfWaitingWork(t *testing.T) {
	const toA, fanOut = `{match: "deal.*", flow: a}`, `{match: "deal.*", flow: a, also: [{flow: b}]}`
	steps := func(list string) string { return "routes: [" + toA + "]\nflows: {a: {steps: [" + list + "]}}" }
	const lose, rename = "lose their flow", "go on in the flow "
	for name, c := range map[string]struct {
		before, after string
		want          []string
	}{
		"no edit":         {routed(fanOut, "a", "b"), routed(fanOut, "a", "b"), nil},
		"a wider pattern": {routed(toA, "a"), routed(`{match: "*", flow: a}`, "a"), nil},
		"another route":   {routed(toA, "a"), routed(`{match: "user.*", flow: b}, `+toA, "a", "b"), nil},
		"flow and also swap": {
			routed(fanOut, "a", "b"), routed(`{match: "deal.*", flow: b, also: [{flow: a}]}`, "a", "b"), nil,
		},
		"an idle flow goes": {
			routed(`{match: "deal.*", flow: idle}`, "idle"), routed(`{match: x, flow: a}`, "a"), nil,
		},
		"a narrow route stays ahead": {
			routed(`{match: deal.won, flow: b}, `+toA, "a", "b"),
			routed(`{match: deal.won, flow: b}, {match: "*", flow: a}`, "a", "b"), nil,
		},
		"a rename": {
			routed(toA, "a"), routed(`{match: "deal.*", flow: c}`, "c"),
			[]string{"crm.a has 3 waiting: they " + rename + "c"},
		},
		"a rename under also": {
			routed(fanOut, "a", "b"), routed(`{match: "deal.*", flow: a, also: [{flow: c}]}`, "a", "c"),
			[]string{"crm.b has 1 waiting: they " + rename + "c"},
		},
		"another flow": {
			routed(toA, "a"), routed(`{match: "deal.*", flow: c}`, "a", "c"),
			[]string{"crm.a has 3 waiting: they go on in the flow c, and keep"},
		},
		"another flow's step of the same name": {
			routed(toA, "a"), routed(`{match: "deal.*", flow: c}`, "a") + "  c: {steps: [{name: say, log: bye}]}",
			[]string{"crm.a has 3 waiting: they go on in the flow c, and run step say as new"},
		},
		"a rename and a wider pattern": {
			routed(toA, "a"), routed(`{match: "*", flow: c}`, "c"), []string{"crm.a has 3 waiting: they " + rename + "c"},
		},
		"two renames at once": {
			routed(fanOut, "a", "b"), routed(`{match: "deal.*", flow: c, also: [{flow: d}]}`, "c", "d"),
			[]string{"crm.a has 3 waiting: they " + lose, "crm.b has 1 waiting: they " + lose},
		},
		"a typo": {
			routed(toA, "a"), routed(`{match: "typo.*", flow: a}`, "a"),
			[]string{"crm.a has 3 waiting: they " + lose},
		},
		"a narrower pattern": {
			routed(toA, "a"), routed(`{match: "*.won", flow: a}`, "a"),
			[]string{"crm.a has 3 waiting: some may " + lose},
		},
		"a new filter under also": {
			routed(fanOut, "a", "b"),
			routed(`{match: "deal.*", flow: a, also: [{flow: b, when: payload.big}]}`, "a", "b"),
			[]string{"crm.b has 1 waiting: some may " + lose},
		},
		"a named step is mended": {
			steps("{name: s, log: x}"), steps("{name: s, log: y}"),
			[]string{"crm.a has 3 waiting: they take up the edited steps"},
		},
		"an unnamed step is mended": {
			steps("{log: w}, {log: x}"), steps("{log: w}, {log: y}"),
			[]string{"crm.a has 3 waiting: they run step 2 (log) as new"},
		},
	} {
		effects := Installed{"crm": {Pack: parse(t, c.before)}}.Effects([]*pack.Pack{parse(t, c.after)})
		got := Describe(t.Context(), effects, func(context.Context) (map[string]map[string]int, error) {
			return map[string]map[string]int{"crm": {"a": 3, "b": 1}}, nil
		})
		if !slices.EqualFunc(got, c.want, strings.HasPrefix) {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestWorkThatCannotBeCountedIsNotTakenForNone(t *testing.T) {
	effects := Installed{
		"crm": {Pack: parse(t, routed(`{match: x, flow: a}`, "a"))},
	}.Effects(
		[]*pack.Pack{parse(t, "")},
	)
	got := Describe(
		t.Context(),
		effects,
		func(context.Context) (map[string]map[string]int, error) { return nil, errors.New("away") },
	)
	if len(got) != 1 || !strings.HasPrefix(got[0], "crm.a may have waiting events") {
		t.Errorf("got %q", got)
	}
}

func TestWhereverAnEventGoesWasForetold(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	text := func(letters string) string {
		b := make([]byte, 1+random.IntN(3))
		for i := range b {
			b[i] = letters[random.IntN(len(letters))]
		}
		return string(b)
	}
	draw := func() []pack.Route {
		routes := make([]pack.Route, random.IntN(5))
		for i := range routes {
			flows := random.Perm(4)
			routes[i].Match, routes[i].Flow, routes[i].When = text(
				"xy*",
			), string(
				rune('a'+flows[0]),
			), []string{"", "", "p", "q"}[random.IntN(4)]
			for _, also := range flows[1 : 1+random.IntN(3)] {
				routes[i].Also = append(routes[i].Also, pack.Target{Flow: string(rune('a' + also))})
			}
		}
		return routes
	}
	checked := 0
	for range 3000 {
		before, after := draw(), draw()
		moves := movesOf(&pack.Pack{Routes: before}, &pack.Pack{Routes: after})
		for range 10 {
			kind, holds := text("xy"), map[string]bool{"": true, "p": random.IntN(2) == 0, "q": random.IntN(2) == 0}
			takes := func(r pack.Route) bool { return pack.Match(r.Match, kind) && holds[r.When] }
			from, to := slices.IndexFunc(before, takes), slices.IndexFunc(after, takes)
			if from < 0 {
				continue
			}
			for _, target := range targetsOf(before[from]) {
				goes := nowhere
				if to >= 0 {
					goes = successor(target.Flow, unfiltered(&pack.Pack{}, before[from]), unfiltered(&pack.Pack{}, after[to]))
				}
				checked++
				if !moves[target.Flow][goes] {
					t.Fatalf(
						"%s with %v goes from %s to %q, not %v\nbefore %+v\nafter %+v",
						kind,
						holds,
						target.Flow,
						goes,
						moves[target.Flow],
						before,
						after,
					)
				}
			}
		}
	}
	if checked < 5000 {
		t.Errorf("only %d events had a route", checked)
	}
}
