package schedule

import (
	"cmp"
	"time"

	"github.com/sluice/sluice/pipeline"
)

const (
	// tripAfter is how many failures in a row, each of another object or account,
	// show that the destination is at fault.
	tripAfter = 16
	// Probes are further apart the longer the trouble has lasted, and few are in flight.
	probeGapPart             = 16
	minProbeGap, maxProbeGap = 20 * time.Millisecond, 5 * time.Second
	maxProbes                = 4
	// steadyGap spaces first tries at a destination that is refusing.
	steadyGap = 5 * time.Millisecond
)

// A condition is how a destination has been doing.
type condition uint8

const (
	healthy condition = iota
	// A destination that is refusing answers, but with errors. The objects may be
	// to blame, so those that have not been tried go on at a steady pace.
	refusing
	// One that is down fails whatever it is asked. It gets nothing but probes.
	down
)

// A tryKind is what a try risks.
type tryKind uint8

const (
	firstTry tryKind = iota
	// A resumption has finished steps, and has never failed.
	resumption
	retry
	numKinds
)

// allKinds are in the order that a failing lane prefers, which spreads the cost in attempts.
var allKinds = [numKinds]tryKind{firstTry, resumption, retry}

func kindOf(state pipeline.State) tryKind {
	switch {
	case state.Attempts > 0:
		return retry
	case state.Progress != nil:
		return resumption
	}
	return firstTry
}

// A breaker slows the tries of a lane, or of a whole flow, while they keep failing.
type breaker struct {
	condition condition
	streak    int
	since     time.Time

	nextProbe, nextSteady time.Time
	// nextOverdraft is for first tries while the share of step results is used up.
	// Each might add to it, so they go one by one, and after a failure slowly.
	nextOverdraft time.Time
}

// earliest returns when a try may start. It reports false if one of the active
// ones must end first.
func (b *breaker) earliest(kind tryKind, overdrawn bool, active int) (at time.Time, ok bool) {
	switch {
	case b.condition == healthy:
	case b.condition == refusing && kind != retry:
		at = b.nextSteady
	case b.condition == down && active >= maxProbes:
		return at, false
	default:
		at = b.nextProbe
	}
	if overdrawn && kind == firstTry {
		at = later(at, b.nextOverdraft)
	}
	return at, true
}

func (b *breaker) started(kind tryKind, overdrawn bool, now time.Time) {
	switch {
	case b.condition == healthy:
	case b.condition == refusing && kind != retry:
		b.nextSteady = now.Add(steadyGap)
	default:
		b.nextProbe = now.Add(min(max(now.Sub(b.since)/probeGapPart, minProbeGap), maxProbeGap))
	}
	if overdrawn && kind == firstTry {
		b.nextOverdraft = now.Add(maxProbeGap)
	}
}

// failed notes a failure that points to a condition. Only one that is news adds
// to the streak, or one bad object could slow all its neighbours.
func (b *breaker) failed(sign condition, news bool, now time.Time) {
	if news {
		b.streak++
	}
	if b.streak < tripAfter {
		return
	}
	if b.condition == healthy {
		b.since, b.nextProbe = now, now.Add(minProbeGap)
	}
	b.condition = sign
}

// skipped takes back the pacing of a try that never reached its destination.
func (b *breaker) skipped() {
	b.nextProbe, b.nextSteady, b.nextOverdraft = time.Time{}, time.Time{}, time.Time{}
}

func (b *breaker) succeeded() { *b = breaker{} }

const (
	// A window starts at startWindow. It may grow to defaultWindow, or to the
	// flow's own concurrency.
	minWindow, startWindow, defaultWindow = 16, 64, 512
	// A window settles where it allows bestRate runs a second if all are as quick
	// as the quickest, and sureRate on average. More in flight to a quick
	// destination would only wait for a processor, and cost connections.
	bestRate, sureRate = 50_000, 4000
	// The average is over about averageOver runs. The quickest creeps up by the
	// average once in forgetOver, so that one lucky run is forgotten.
	averageOver, forgetOver = 64, 1024
)

// A window is how many of a lane's runs may be in their flow at once.
type window struct {
	size              int
	quickest, average time.Duration // of recent successes
}

// succeeded moves the window one step. It widens only while it is in use.
func (w *window) succeeded(took time.Duration, inFlight, concurrency int) {
	w.average = cmp.Or(w.average, took)
	w.average += (took - w.average) / averageOver
	w.quickest = min(took, cmp.Or(w.quickest, took)+w.average/forgetOver)
	enough := minWindow + int((w.quickest*bestRate + w.average*sureRate).Seconds())
	switch want := min(enough, cmp.Or(concurrency, defaultWindow)); {
	case w.size > want:
		w.size--
	case w.size < want && inFlight >= w.size/2:
		w.size++
	}
}
