package main

import (
	"fmt"
	"slices"
	"testing"

	"github.com/sluice/sluice/internal/rig/fleet"
)

// lostToAPowerCut sends events that nobody takes, cuts the power of their only
// server, and counts the acknowledged ones that then never arrive.
func lostToAPowerCut(t *testing.T, durability fleet.Durability) (lost int) {
	t.Helper()
	size := map[role]int{natsServer: 1, ingest: 1, flowrunner: 1}
	ctx, r := startRig(t, taking(0), setup{size: size, volatile: true, durability: durability})
	server, reader := r.replicas[natsServer][0], r.replicas[ingest][0]
	must(t, server.FlushDisk()) // the streams and the pack are not at stake
	must(t, r.sweep(ctx, r.post, "before"))

	reader.Freeze() // so that it does not write again what it still has in memory
	must(t, server.CutPower())
	reader.Kill()
	for _, p := range []*fleet.Process{server, reader} {
		must(t, p.Start())
		must(t, p.AwaitReady(ctx))
	}
	r.add(ctx, t, dispatch)

	// Once an object's second event has arrived, its first has too, or never will.
	var seconds []event
	for n := range sweepSize {
		seconds = append(seconds, event{Kind: "plain", Object: fmt.Sprint("before-", n), Version: 2})
	}
	must(t, r.send(ctx, r.post, seconds...))
	must(t, r.awaitSweep(ctx, "before"))
	breaches := judge(r.world.histories(), nil).breaches
	return len(slices.DeleteFunc(breaches, func(b breach) bool { return b.promise != nothingLost }))
}

func TestAPowerCutLosesNoAcknowledgedEvent(t *testing.T) {
	t.Parallel()
	if lost := lostToAPowerCut(t, fleet.SyncAlways); lost > 0 {
		t.Errorf("%d of %d events were lost", lost, sweepSize)
	}
}

// This shows that the simulated cut is one.
func TestAPowerCutLosesEventsOnAServerThatDoesNotFlush(t *testing.T) {
	t.Parallel()
	lost := lostToAPowerCut(t, fleet.SyncByDefault)
	if lost == 0 {
		t.Error("no event was lost")
	}
	t.Logf("%d of %d events were lost", lost, sweepSize)
}
