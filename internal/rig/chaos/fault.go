package main

import (
	"slices"
	"time"

	"github.com/sluice/sluice/internal/rig/edits"
)

// A harm is what is done to a process.
type harm string

const (
	kill      harm = "kill -9"
	freeze    harm = "SIGSTOP"
	terminate harm = "SIGTERM"
	// powerCut kills a NATS server, and drops what it had not flushed.
	powerCut harm = "power cut"
)

const (
	// pastLease is longer than the others wait for a silent replica.
	pastLease = 11 * time.Second
	// unsavedFor is how long before a crash a run may have ended, and yet be
	// repeated. It is a checkpoint's interval, with room for a busy machine.
	unsavedFor = 2 * time.Second
)

// A fault is a harm to one process, from its start until that is ready again.
type fault struct {
	harm         harm
	role         role
	victim       string // the process's name
	began, ended time.Time
}

// faults say what the promises allow because of them.
type faults []fault

// mayForget reports whether a dispatcher may have failed to store the end of a
// run by the time of a later one, because it or NATS was in trouble.
func (fs faults) mayForget(ended, later time.Time) bool {
	return slices.ContainsFunc(fs, func(f fault) bool {
		crash := f.role == natsServer || f.role == dispatch && f.harm != terminate
		return crash && f.spans(ended) && f.began.Before(later)
	})
}

// spans reports whether what happened at a time may have been lost to the fault.
func (f fault) spans(at time.Time) bool {
	return at.After(f.began.Add(-unsavedFor)) && at.Before(f.ended.Add(pastLease))
}

// mayStraggle reports whether a request left a flowrunner just as that was
// thawed. It may have been on its way out for so long that its run had timed out.
func (fs faults) mayStraggle(runner string, arrived time.Time) bool {
	return slices.ContainsFunc(fs, func(f fault) bool {
		return f.harm == freeze && f.victim == runner &&
			arrived.Sub(f.began) >= pastLease && arrived.Before(f.ended.Add(time.Second))
	})
}

// Forgot implements [edits.Crashes]. A flowrunner reports a run's finished
// steps only at its end, so they are lost with it too.
func (fs faults) Forgot(earlier, later edits.Call) bool {
	return fs.mayForget(earlier.At, later.At) || slices.ContainsFunc(fs, func(f fault) bool {
		return f.victim == earlier.Runner && f.harm != terminate && f.spans(earlier.At) && f.began.Before(later.At)
	})
}

// Delayed implements [edits.Crashes].
func (fs faults) Delayed(c edits.Call) bool { return fs.mayStraggle(c.Runner, c.At) }
