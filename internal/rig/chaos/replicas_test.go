package main

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sluice/sluice/internal/rig/fleet"
)

var oneOfEach = setup{size: map[role]int{natsServer: 1, ingest: 1, dispatch: 1, flowrunner: 1}}

func TestRollingRestartHandsOverWithNoRepeats(t *testing.T) {
	t.Parallel()
	ctx, r := startRig(t, taking(50*time.Millisecond), oneOfEach)
	r.add(ctx, t, flowrunner)
	staying := postTo(r.add(ctx, t, ingest))
	r.underLoad(ctx, t, func() {
		within(t, 5*time.Second, "sharing out the partitions", func() {
			r.add(ctx, t, dispatch)
			r.awaitShares(ctx, t, dispatch, 6, 6)
		})
		// The first ingest replica is the one that reads the inbox.
		for _, of := range []role{dispatch, ingest, flowrunner} {
			leaving := r.replicas[of][0]
			within(t, 2*time.Second, "the handover of "+leaving.Name, func() {
				must(t, leaving.Stop(ctx))
				r.flush(ctx, t, staying, "after-"+leaving.Name)
			})
			must(t, leaving.Start())
			must(t, leaving.AwaitReady(ctx))
		}
		r.awaitShares(ctx, t, dispatch, 6, 6)
	})
	if v := r.verify(ctx, t); v.repeats > 0 {
		t.Errorf("%d of %d runs were repeats", v.repeats, v.runs)
	}
}

func TestReplicasTakeOverFromKilledOnes(t *testing.T) {
	t.Parallel()
	ctx, r := startRig(t, taking(50*time.Millisecond), oneOfEach)
	r.add(ctx, t, flowrunner)
	r.add(ctx, t, dispatch)
	staying := postTo(r.add(ctx, t, ingest))
	r.awaitShares(ctx, t, dispatch, 6, 6)
	var crash fault
	r.underLoad(ctx, t, func() {
		crash = fault{harm: kill, role: dispatch, began: time.Now(), ended: time.Now()}
		within(t, 15*time.Second, "the takeover", func() {
			for _, of := range []role{ingest, dispatch, flowrunner} {
				r.replicas[of][0].Kill()
			}
			r.flush(ctx, t, staying, "after")
		})
	})
	r.verify(ctx, t, crash)
}

// The frozen dispatcher wakes to replies that would have it start some
// objects' next runs, and make dead letters of the others.
func TestFrozenDispatcherStartsAndSettlesNothing(t *testing.T) {
	t.Parallel()
	const objects, versions = 32, 3
	var frozen atomic.Bool
	ctx, r := startRig(t, func(r run) (time.Duration, int) {
		switch {
		case frozen.Load():
			return 0, http.StatusOK
		case strings.HasPrefix(r.Object, "refused"):
			return 3 * time.Second, http.StatusBadRequest
		}
		return 3 * time.Second, http.StatusOK
	}, oneOfEach)
	var batch []event
	for version := 1; version <= versions; version++ {
		for n := range objects / 2 {
			for _, outcome := range []string{"accepted", "refused"} {
				batch = append(batch, event{Kind: "plain", Object: fmt.Sprint(outcome, n), Version: version})
			}
		}
	}
	must(t, r.send(ctx, r.post, batch...))
	must(t, await(ctx, "every object has a run", func() bool {
		return judge(r.world.histories(), nil).runs == objects
	}))

	sleeper := r.replicas[dispatch][0]
	sleeper.Freeze()
	frozen.Store(true)
	r.add(ctx, t, dispatch)
	before := r.verify(ctx, t)

	sleeper.Thaw()
	r.awaitShares(ctx, t, dispatch, 6, 6)
	r.flush(ctx, t, r.post, "after")
	if after := r.verify(ctx, t); after.runs != before.runs+sweepSize {
		t.Errorf("%d old runs began after the thaw", after.runs-before.runs-sweepSize)
	}
	if dead := r.messagesIn(ctx, t, "SLUICE_DLQ"); dead > 0 {
		t.Errorf("there are %d dead letters", dead)
	}
}

func TestFrozenInboxReaderLosesAndReordersNothing(t *testing.T) {
	t.Parallel()
	ctx, r := startRig(t, taking(0), oneOfEach)
	sleeper, staying := r.replicas[ingest][0], postTo(r.add(ctx, t, ingest))
	r.underLoad(ctx, t, func() {
		sleeper.Freeze()
		within(t, 15*time.Second, "the takeover", func() { r.flush(ctx, t, staying, "frozen") })
		sleeper.Thaw()
		r.awaitShares(ctx, t, ingest, 0, 1)
		r.flush(ctx, t, postTo(sleeper), "thawed")
	})
	v := r.verify(ctx, t)
	if stored := r.messagesIn(ctx, t, "SLUICE_EVENTS"); stored != v.events || v.repeats > 0 {
		t.Errorf("%d events were stored as %d, and %d runs were repeats", v.events, stored, v.repeats)
	}
}

func TestClusterOutage(t *testing.T) {
	t.Parallel()
	ctx, r := startRig(t, taking(0), setup{size: map[role]int{natsServer: 3, ingest: 1, dispatch: 1, flowrunner: 1}})
	listing, listed := r.js.ListStreams(ctx), 0
	for info := range listing.Info() {
		listed++
		if info.Config.Replicas != 3 {
			t.Errorf("%s has %d replicas", info.Config.Name, info.Config.Replicas)
		}
	}
	if listing.Err() != nil || listed == 0 {
		t.Fatalf("listed %d streams: %v", listed, listing.Err())
	}
	awaitUnready := func(roles ...role) {
		for _, of := range roles {
			p := r.replicas[of][0]
			must(t, await(ctx, p.Name+" answers 503", func() bool {
				return strings.HasPrefix(fmt.Sprint(p.Ready(ctx)), "503")
			}))
		}
	}

	// With one server left there is a connection, and yet nothing can be stored.
	servers := r.replicas[natsServer]
	within(t, 5*time.Second, "noticing that the quorum is gone", func() {
		servers[0].Kill()
		servers[1].Kill()
		awaitUnready(ingest, dispatch)
	})
	const refusal = `status 503, Retry-After "10"`
	err := postTo(r.replicas[ingest][0])(ctx, []byte(`{"kind":"plain","object":"after-0","version":1}`))
	if fmt.Sprint(err) != refusal {
		t.Errorf("a webhook got %v, want %s", err, refusal)
	}
	servers[2].Kill()
	awaitUnready(ingest, dispatch, flowrunner)

	// One that starts during the outage waits for its end.
	late := r.replicas[flowrunner][0]
	must(t, late.Stop(ctx))
	must(t, late.Start())
	must(t, await(ctx, "it says that it waits", func() bool {
		return strings.Contains(late.Log(), "waiting for NATS")
	}))
	awaitUnready(flowrunner)

	for _, server := range servers {
		must(t, server.Start())
	}
	for _, p := range slices.Concat(servers, []*fleet.Process{r.replicas[ingest][0], r.replicas[dispatch][0], late}) {
		must(t, p.AwaitReady(ctx))
	}
	r.flush(ctx, t, r.post, "after")
	r.verify(ctx, t)
}

// BenchmarkScaling compares three dispatchers and flowrunners with one of each,
// when a slow destination and their concurrency are what bounds them.
func BenchmarkScaling(b *testing.B) {
	for b.Loop() {
		one, three := throughput(b, 1), throughput(b, 3)
		b.ReportMetric(one, "events/s-by-1")
		b.ReportMetric(three, "events/s-by-3")
		b.ReportMetric(three/one, "times")
	}
	b.ReportMetric(0, "ns/op")
}

// throughput is the rate at which a whole backlog is delivered.
func throughput(b *testing.B, replicas int) float64 {
	const eventsEach, batchSize = 3000, 500
	size := map[role]int{natsServer: 1, ingest: 1, dispatch: replicas, flowrunner: replicas}
	ctx, r := startRig(b, taking(50*time.Millisecond), setup{size: size, env: []string{"SLUICE_CONCURRENCY=16"}})
	defer r.close()
	r.awaitShares(ctx, b, dispatch, slices.Repeat([]int{12 / replicas}, replicas)...)
	events := make([]event, replicas*eventsEach)
	for n := range events {
		events[n] = event{Kind: "plain", Object: fmt.Sprint(n), Version: 1}
	}
	began := time.Now()
	for batch := range slices.Chunk(events, batchSize) {
		must(b, r.send(ctx, r.post, batch...))
	}
	for _, e := range events {
		r.awaitDelivery(ctx, b, e.Object)
	}
	rate := float64(len(events)) / time.Since(began).Seconds()
	r.verify(ctx, b)
	return rate
}
