package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/sluice/sluice/internal/concur"
	"github.com/sluice/sluice/internal/rig/fleet"
)

const (
	trialTimeout = 3 * time.Minute
	// What has not arrived drainTimeout after the last fault counts as lost.
	drainTimeout = 45 * time.Second
	// The end is when nothing is missing and nothing has run for quietFor.
	quietFor = time.Second

	mostBreachesShown = 5
	clockTime         = "15:04:05.000"
)

var trialSize = map[role]int{natsServer: 3, ingest: 2, dispatch: 3, flowrunner: 2}

// runTrial runs one seed in dir. Its error tells which promises were broken.
func runTrial(ctx context.Context, bin, dir string, seed uint64) (summary string, err error) {
	ctx, cancel := context.WithTimeout(ctx, trialTimeout)
	defer cancel()
	began := time.Now()
	r, err := startRig(ctx, fleet.New(bin, dir), newWorld(unreliable(seed)), trialSize)
	defer r.close()
	if err != nil {
		return "did not start", err
	}

	s := &saboteur{rig: r}
	group, running := errgroup.WithContext(ctx)
	loading, stopLoad := context.WithCancel(running)
	group.Go(func() error { return r.load(running, loading, seed) })
	group.Go(func() error {
		defer stopLoad()
		return s.follow(running, seed)
	})
	if err = group.Wait(); err == nil {
		err = r.sweep(ctx, r.post, "last")
	}
	if err = errors.Join(err, writeFaults(dir, s.story())); err != nil {
		return "did not recover", err
	}
	histories, v := r.drain(ctx, s.story())
	summary = fmt.Sprintf("%d faults, %d events, %d runs, %d repeats, %d rewinds, %d stragglers, %d breaches, %.0fs",
		len(s.story()), v.events, v.runs, v.repeats, v.rewinds, v.stragglers, len(v.breaches), time.Since(began).Seconds())
	if len(v.breaches) > 0 {
		return summary, explain(v.breaches, histories)
	}
	return summary, nil
}

// unreliable is a destination that now and then fails or takes long.
func unreliable(seed uint64) func(run) (time.Duration, int) {
	random := rand.New(rand.NewPCG(seed, seed))
	return func(run) (time.Duration, int) {
		takes, status := 20*time.Millisecond, http.StatusOK
		if random.IntN(50) == 0 {
			takes = 2 * time.Second
		}
		if random.IntN(20) == 0 {
			status = http.StatusServiceUnavailable
		}
		return time.Duration(random.Int64N(int64(takes))), status
	}
}

// drain waits for the work to end, and judges it.
func (r *rig) drain(ctx context.Context, faults []fault) (map[string]history, verdict) {
	ctx, cancel := context.WithTimeout(ctx, drainTimeout)
	defer cancel()
	for runs := -1; ; {
		histories := r.world.histories()
		v := judge(histories, faults)
		if v.runs == runs && !v.unfinished() || !concur.Sleep(ctx, quietFor) {
			return histories, v
		}
		runs = v.runs
	}
}

// unfinished reports whether there is a breach that more time could mend.
func (v verdict) unfinished() bool {
	for _, b := range v.breaches {
		if b.promise == nothingLost || b.promise == endsOnNewest {
			return true
		}
	}
	return false
}

// explain counts the breaches, and shows the first ones' runs.
func explain(breaches []breach, histories map[string]history) error {
	var text strings.Builder
	counts := map[promise]int{}
	for _, b := range breaches {
		if counts[b.promise]++; counts[b.promise] > mostBreachesShown {
			continue
		}
		fmt.Fprintf(&text, "  %s: %s: %s\n", b.promise, b.object, b.detail)
		for _, r := range histories[b.object].runs {
			fmt.Fprintf(&text, "    %s to %s  %v record %d from %s: %d\n", r.began.Format(clockTime), r.ended.Format(clockTime), r.Versions, r.Record, r.runner, r.status)
		}
	}
	return fmt.Errorf("%s  breaches: %v", &text, counts)
}

// writeFaults lists the faults beside the processes' logs.
func writeFaults(dir string, faults []fault) error {
	var text []byte
	for _, f := range faults {
		text = fmt.Appendf(text, "%s to %s  %s %s\n", f.began.Format(clockTime), f.ended.Format(clockTime), f.harm, f.victim)
	}
	return os.WriteFile(filepath.Join(dir, "faults.log"), text, 0o600)
}
