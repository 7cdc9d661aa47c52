package pack

import (
	"maps"
	"regexp"
	"slices"

	"github.com/sluice/sluice/internal/pack/formula"
)

// A Flow is what is done with an event.
type Flow struct {
	Steps       []Step     `json:"steps,omitempty" doc:"What to do, in order. A retry resumes at the step that failed."`
	External    bool       `json:"external,omitempty" doc:"In place of steps: a NATS service on sluice.flow.<namespace>.<flow>, or a Go function, runs the flow."`
	Record      RecordNeed `json:"record,omitempty" doc:"required, optional or none. Defaults to required if a formula mentions record, and else to none."`
	Concurrency int        `json:"concurrency,omitempty" doc:"The most runs at a time from one dispatcher. By default the flow has a fair share."`
}

// A RecordNeed says whether a flow's object is read from the vendor first.
type RecordNeed string

// What a flow can need.
const (
	// RecordNone costs no call.
	RecordNone RecordNeed = "none"
	// RecordOptional runs the flow with a null record if it is absent.
	RecordOptional RecordNeed = "optional"
	// RecordRequired waits for an absent record, and then gives up.
	RecordRequired RecordNeed = "required"
)

// RecordNeed returns Record, or its default.
func (f Flow) RecordNeed() RecordNeed {
	switch {
	case f.Record != "":
		return f.Record
	case f.UsesFrom(0)["record"]:
		return RecordRequired
	default:
		return RecordNone
	}
}

// runNames are what every formula of a flow sees, and loopNames what each adds.
var (
	runNames  = []string{"payload", "payloads", "record", "event"}
	loopNames = []string{"item", "index"}
)

// Names lists what the formulas of step i see: outer for its each, and inner for the others.
func (f Flow) Names(i int) (outer, inner []string) {
	outer = slices.Clone(runNames)
	for _, earlier := range f.Steps[:i] {
		outer = append(outer, earlier.defines()...)
	}
	if f.Steps[i].Each == "" {
		return outer, outer
	}
	return outer, slices.Concat(outer, loopNames)
}

// UsesFrom returns the names that the formulas of step first, and of those after it, mention.
func (f Flow) UsesFrom(first int) map[string]bool {
	used := map[string]bool{}
	for i := first; i < len(f.Steps); i++ {
		_, names := f.Names(i)
		step := f.Steps[i]
		var compiled []interface{ Uses(name string) bool }
		if action, err := formula.CompileJSON(step.Action(), names...); err == nil {
			compiled = append(compiled, action)
		}
		for _, src := range []string{step.When, step.Each} {
			if condition, err := formula.Compile(src, names...); err == nil {
				compiled = append(compiled, condition)
			}
		}
		for _, formulas := range compiled {
			for _, name := range names {
				used[name] = used[name] || formulas.Uses(name)
			}
		}
	}
	return used
}

const maxSteps = 100

var flowNamePattern = regexp.MustCompile(`^[A-Za-z0-9_-]{1,64}$`)

func checkFlows(c checker, flows map[string]Flow) {
	for _, name := range slices.Sorted(maps.Keys(flows)) {
		if !flowNamePattern.MatchString(name) {
			c.at(name).failf("a flow's name is up to 64 letters, digits, - and _")
		}
		flows[name].check(c.at(name))
	}
}

func (f Flow) check(c checker) {
	switch {
	case f.External && len(f.Steps) > 0:
		c.at("steps").failf("an external flow has no steps")
	case !f.External && len(f.Steps) == 0:
		c.at("steps").failf("is required, unless the flow says external: true")
	case len(f.Steps) > maxSteps:
		c.at("steps").failf("a flow may have %d steps at most", maxSteps)
		return
	}
	if f.Concurrency < 0 {
		c.at("concurrency").failf("cannot be negative")
	}
	f.checkRecord(c.at("record"))
	for i, step := range f.Steps {
		outer, inner := f.Names(i)
		step.check(c.at("steps", i), outer, inner)
		step.checkNames(c.at("steps", i), f.Steps[:i], outer)
	}
}

func (f Flow) checkRecord(c checker) {
	switch need := f.RecordNeed(); {
	case need != RecordNone && need != RecordOptional && need != RecordRequired:
		c.failf("want required, optional or none, not %q", need)
	case need == RecordNone && f.UsesFrom(0)["record"]:
		c.failf("is none, but a formula mentions record")
	case need != RecordNone && len(c.pack.Reads) == 0:
		c.failf("the flow uses a record, but the pack has no reads")
	}
}
