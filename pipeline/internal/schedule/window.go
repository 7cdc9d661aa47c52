package schedule

import (
	"cmp"
	"time"
)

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
