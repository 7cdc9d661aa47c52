// Package loop runs a process's background loops, so that none fails in silence.
//
// A loop that fails or hangs is logged, and stands in [Monitor.Troubles] until
// it works again. That is where the process's health is read from.
package loop

import (
	"cmp"
	"context"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/sluice/sluice/internal/concur"
)

const (
	// A loop that keeps failing is logged again after remindEvery. If its error
	// changes, that is logged after changeEvery.
	remindEvery, changeEvery = time.Minute, 5 * time.Second
	// hangsAfter is how long one step of [Monitor.Every] may take unnoticed.
	hangsAfter = 10 * time.Second
)

// A Monitor knows a process's loops. It is safe for concurrent use.
type Monitor struct {
	log *slog.Logger

	mu    sync.Mutex
	loops map[*Loop]struct{}
}

// NewMonitor returns a Monitor with no loops.
func NewMonitor(log *slog.Logger) *Monitor {
	return &Monitor{log: log, loops: map[*Loop]struct{}{}}
}

// A Trouble is a loop that is not doing its job.
type Trouble struct {
	// Job completes "cannot …", as in "read the pauses".
	Job   string    `json:"job"`
	Error string    `json:"error"`
	Since time.Time `json:"since"`
}

// Troubles returns the loops that are failing or hanging, the oldest first.
func (m *Monitor) Troubles() []Trouble {
	m.mu.Lock()
	defer m.mu.Unlock()
	var troubles []Trouble
	for l := range m.loops {
		switch {
		case l.err != "":
			troubles = append(troubles, Trouble{l.job, l.err, l.failingSince})
		case !l.stepBegan.IsZero() && time.Since(l.stepBegan) > hangsAfter:
			troubles = append(troubles, Trouble{l.job, "it has not returned", l.stepBegan})
		}
	}
	slices.SortFunc(
		troubles,
		func(a, b Trouble) int { return cmp.Or(a.Since.Compare(b.Since), cmp.Compare(a.Job, b.Job)) },
	)
	return troubles
}

// Every calls step at once and then after each interval, until ctx ends. A step
// that is meant to run for long reports through a [Loop] instead.
func (m *Monitor) Every(ctx context.Context, interval time.Duration, job string, step func(context.Context) error) {
	l := m.Add(job)
	defer l.Remove()
	for {
		l.begin()
		err := step(ctx)
		if ctx.Err() != nil {
			return
		}
		l.Report(err)
		if !concur.Sleep(ctx, interval) {
			return
		}
	}
}

// A Loop is how one background loop reports.
type Loop struct {
	monitor *Monitor
	job     string

	// The Monitor's mutex guards these.
	stepBegan, failingSince, loggedAt time.Time
	err, logged                       string
}

// Add starts to watch a loop, until it is removed. job completes "cannot …".
func (m *Monitor) Add(job string) *Loop {
	l := &Loop{monitor: m, job: job}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.loops[l] = struct{}{}
	return l
}

// Remove says that the loop has ended on purpose.
func (l *Loop) Remove() {
	l.monitor.mu.Lock()
	defer l.monitor.mu.Unlock()
	delete(l.monitor.loops, l)
}

func (l *Loop) begin() {
	l.monitor.mu.Lock()
	defer l.monitor.mu.Unlock()
	l.stepBegan = time.Now()
}

// Report tells how the loop's latest step ended.
func (l *Loop) Report(err error) {
	switch l.note(err, time.Now()) {
	case failing:
		l.monitor.log.Warn("cannot "+l.job+"; will keep trying", "error", err)
	case recovered:
		l.monitor.log.Info("can " + l.job + " again")
	}
}

// News is what a report adds to the log.
type news int

const (
	nothingNew news = iota
	failing
	recovered
)

func (l *Loop) note(err error, now time.Time) news {
	l.monitor.mu.Lock()
	defer l.monitor.mu.Unlock()
	wasFailing := l.err != ""
	l.stepBegan = time.Time{}
	if err == nil {
		l.err = ""
		if wasFailing {
			return recovered
		}
		return nothingNew
	}
	l.err = err.Error()
	quiet := now.Sub(l.loggedAt)
	if !wasFailing {
		l.failingSince = now
	} else if quiet < remindEvery && (l.err == l.logged || quiet < changeEvery) {
		return nothingNew
	}
	l.logged, l.loggedAt = l.err, now
	return failing
}
