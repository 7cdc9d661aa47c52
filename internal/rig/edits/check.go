package edits

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// A Rule is one thing that is checked.
type Rule string

// The rules, by what it means to break them.
const (
	Lost       Rule = "lost in an edit"
	OutOfOrder Rule = "out of order in an edit"
	Repeated   Rule = "finished step repeated"
	NewKey     Rule = "idempotency key changed"
)

// A Breach is a rule that was broken for one object in one flow.
type Breach struct {
	Rule   Rule
	Detail string
	// Calls are all of that object's in that flow.
	Calls Calls
}

// Calls are printed one to a line.
type Calls []Call

func (calls Calls) String() string {
	var text strings.Builder
	for _, c := range calls {
		fmt.Fprintf(&text, "\n    %s  version %d, %s of %s from %s, key %.6s, after %d replays, accepted: %t",
			c.At.Format("15:04:05.000"), c.Version, c.Step, c.Flow, c.Runner, c.key, c.replays, c.accepted)
	}
	return text.String()
}

// A Verdict is what a trial's history shows.
type Verdict struct {
	Breaches []Breach
	Events   int
	// Followed counts the runs that went on under a new flow name, and Replayed
	// those that ended only after a replay.
	Followed, Replayed int
}

// Crashes says what Sluice may have done because its processes were harmed.
type Crashes interface {
	// Forgot reports whether the earlier call may have been forgotten by the later one's time.
	Forgot(earlier, later Call) bool
	// Delayed reports whether a call may have arrived after its run had timed out.
	Delayed(Call) bool
}

// NoCrashes excuses nothing.
type NoCrashes struct{}

// Forgot reports false.
func (NoCrashes) Forgot(_, _ Call) bool { return false }

// Delayed reports false.
func (NoCrashes) Delayed(Call) bool { return false }

func (h history) judge(crashes Crashes) Verdict {
	type flowOfObject struct{ duty, id string }
	calls := map[flowOfObject][]Call{}
	for _, c := range h.calls {
		key := flowOfObject{dutyOf(c.Flow), c.Object}
		calls[key] = append(calls[key], c)
	}
	var v Verdict
	byID := func(a, b object) int { return cmp.Compare(a.id, b.id) }
	for _, o := range slices.SortedFunc(maps.Keys(h.acknowledged), byID) {
		v.Events += h.acknowledged[o]
		for _, duty := range duties[o.kind] {
			t := trail{name: duty + " of " + o.id, calls: calls[flowOfObject{duty, o.id}], verdict: &v}
			t.checkDelivery(h.acknowledged[o])
			t.checkSequence(crashes)
		}
	}
	return v
}

// A trail is one object's calls in one flow.
type trail struct {
	name    string
	calls   []Call
	verdict *Verdict
}

func (t trail) breach(rule Rule, format string, args ...any) {
	detail := t.name + ": " + fmt.Sprintf(format, args...)
	t.verdict.Breaches = append(t.verdict.Breaches, Breach{rule, detail, t.calls})
}

func (t trail) checkDelivery(acknowledged int) {
	for version := 1; version <= acknowledged; version++ {
		first, began := t.finished(version, firstStep)
		last, ended := t.finished(version, lastStep)
		if !began || !ended {
			t.breach(Lost, "version %d was acknowledged, and has not run to its end", version)
			continue
		}
		if first.Flow != last.Flow {
			t.verdict.Followed++
		}
		if last.replays > 0 {
			t.verdict.Replayed++
		}
	}
}

func (t trail) finished(version int, step string) (Call, bool) {
	for _, c := range t.calls {
		if c.Version == version && c.Step == step && c.accepted {
			return c, true
		}
	}
	return Call{}, false
}

// checkSequence holds each call against those before it. A replay is a new
// arrival, so the order starts anew with each.
func (t trail) checkSequence(crashes Crashes) {
	calls := slices.DeleteFunc(slices.Clone(t.calls), crashes.Delayed)
	for i, c := range calls {
		earlier := calls[:i]
		overtaker, overtaken := latest(earlier, func(e Call) bool {
			return e.replays == c.replays && e.Version > c.Version
		})
		if overtaken && !crashes.Forgot(overtaker, c) {
			t.breach(OutOfOrder, "version %d came after %d", c.Version, overtaker.Version)
		}
		previous, tried := latest(earlier, func(e Call) bool { return e.Version == c.Version && e.Step == c.Step })
		switch {
		case !tried || crashes.Forgot(previous, c):
		case previous.accepted:
			t.breach(Repeated, "step %s of version %d ran again", c.Step, c.Version)
		case previous.key != c.key:
			t.breach(NewKey, "step %s of version %d came under two keys", c.Step, c.Version)
		}
	}
}

func latest(calls []Call, fits func(Call) bool) (Call, bool) {
	for _, c := range slices.Backward(calls) {
		if fits(c) {
			return c, true
		}
	}
	return Call{}, false
}
