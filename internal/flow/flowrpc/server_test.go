package flowrpc_test

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/sluice/sluice/internal/concur"
	"github.com/sluice/sluice/internal/flow/flowrpc"
	"github.com/sluice/sluice/pipeline"
	"github.com/sluice/sluice/testenv"
)

func TestLongAndQueuedRunsKeepTheirLeases(t *testing.T) {
	t.Parallel()
	dispatcher, runner := pair(t)
	g := newGate()
	runner.serve(g.run)
	client := dispatcher.client().Hurry()
	running := start(t.Context(), client)
	<-g.started
	queued := start(t.Context(), client)
	select {
	case <-g.started:
		t.Fatal("a second run started in a runner with one slot")
	case r := <-running:
		t.Fatalf("the run ended: %v", r.err)
	case r := <-queued:
		t.Fatalf("the queued run ended: %v", r.err)
	case <-time.After(flowrpc.Silence * 3 / 2):
	}
	close(g.open)
	check(t, (<-running).err)
	check(t, (<-queued).err)
	if len(g.started) != 1 {
		t.Errorf("%d further runs started, want 1", len(g.started))
	}
}

func TestAFullRunnerFirstTurnsARunAway(t *testing.T) {
	dispatcher, runner := pair(t)
	g := newGate()
	runner.serve(g.run)
	running := start(t.Context(), dispatcher.client())
	<-g.started
	reply, err := dispatcher.conn.Request(subject, nil, time.Minute)
	if err != nil || !strings.Contains(string(reply.Data), "busy") {
		t.Errorf("got %v, %v", reply, err)
	}
	close(g.open)
	check(t, (<-running).err)
}

func TestCancellingStopsTheRunAndBringsBackItsProgress(t *testing.T) {
	dispatcher, runner := pair(t)
	g := newGate()
	runner.serve(g.run)
	ctx, cancel := context.WithCancel(t.Context())
	done := start(ctx, dispatcher.client())
	<-g.started
	cancel()
	r := <-done
	if len(g.stopped) != 1 || string(r.progress) != `"halfway"` ||
		!strings.Contains(expectWait(t, r.err).Reason, "cancelled") {
		t.Errorf("got %s, %v, with %d runs stopped", r.progress, r.err, len(g.stopped))
	}
}

func TestARunStopsWhenItsDispatcherIsGone(t *testing.T) {
	t.Parallel()
	dispatcher, runner := pair(t)
	g := newGate()
	runner.serve(g.run)
	done := start(t.Context(), dispatcher.client().Hurry())
	<-g.started
	dispatcher.conn.Close()
	if cause := <-g.stopped; !strings.Contains(cause.Error(), "no longer renews") {
		t.Errorf("stopped by %v", cause)
	}
	expectWait(t, (<-done).err)
}

func TestAnOldRequestDoesNotStartUnlessItIsStillWanted(t *testing.T) {
	dispatcher, runner := pair(t)
	g := newGate()
	close(g.open)
	runner.serve(g.run)
	for renewed, wantRuns := range map[bool]int{false: 0, true: 1} {
		inbox, before := dispatcher.conn.NewInbox(), len(g.started)
		replies, err := dispatcher.conn.SubscribeSync(inbox)
		check(t, err)
		check(t, dispatcher.conn.PublishRequest(subject, inbox, fmt.Appendf(
			nil,
			`{"v":1,"sentAt":%d,"event":{"v":1,"id":"e1","namespace":"crm","payload":{}}}`,
			time.Now().Add(-time.Minute).UnixMilli(),
		)))
		for {
			msg, err := replies.NextMsg(time.Minute)
			check(t, err)
			if msg.Reply == "" {
				break
			}
			check(t, msg.Respond(fmt.Appendf(nil, `{"renewed":%t}`, renewed)))
		}
		if runs := len(g.started) - before; runs != wantRuns {
			t.Errorf("renewed %t: it ran %d times", renewed, runs)
		}
	}
}

// untilStopped is a flow whose step ends once it has been told to stop and g is open.
func (g gate) untilStopped(ctx context.Context, inv *pipeline.Invocation) (pipeline.Progress, error) {
	g.started <- struct{}{}
	<-inv.Stop
	g.stopped <- nil
	<-g.open
	return []byte(`"halfway"`), cmp.Or[error](ctx.Err(), &pipeline.WaitError{Reason: "stopped"})
}

func TestShutdownLetsARunFinishItsStepAndHandsTheOthersBack(t *testing.T) {
	dispatcher, runner := pair(t)
	g := newGate()
	server, client := runner.serve(g.untilStopped), dispatcher.client()
	running := start(t.Context(), client)
	<-g.started
	queued := start(t.Context(), client)

	stopped := make(chan struct{})
	go func() { server.Shutdown(); close(stopped) }()
	expectWait(t, (<-queued).err)
	testenv.Eventually(t, "it takes no more runs", func() bool {
		return expectWait(t, (<-start(t.Context(), client)).err).Reason == "nobody serves "+subject
	})
	if concur.Closed(stopped) {
		t.Error("Shutdown returned during a step")
	}
	close(g.open)
	if r := <-running; expectWait(t, r.err).Reason != "stopped" || string(r.progress) != `"halfway"` {
		t.Errorf("got %s, %v", r.progress, r.err)
	}
	<-stopped
}

func TestADispatchersStopReachesItsRunsWithoutCancellingThem(t *testing.T) {
	dispatcher, runner := pair(t)
	g := newGate()
	runner.serve(g.untilStopped)
	client, stop := dispatcher.client(), make(chan struct{})
	results := make(chan result)
	invoke := func() {
		inv := invocation(`{}`)
		inv.Stop = stop
		progress, err := client.Invoke(t.Context(), inv)
		results <- result{progress, err}
	}
	go invoke()
	<-g.started
	go invoke()
	close(stop)
	if r := <-results; !strings.Contains(expectWait(t, r.err).Reason, "dispatcher is stopping") {
		t.Errorf("the run that had not started: %v", r.err)
	}
	check(t, <-g.stopped)
	close(g.open)
	if r := <-results; expectWait(t, r.err).Reason != "stopped" || string(r.progress) != `"halfway"` {
		t.Errorf("got %s, %v", r.progress, r.err)
	}
}

func TestShutdownDoesNotWaitForAClosedConnection(t *testing.T) {
	_, runner := pair(t)
	server := runner.serve(newGate().run)
	runner.conn.Close()
	stopped := make(chan struct{})
	go func() { server.Shutdown(); close(stopped) }()
	testenv.Eventually(t, "Shutdown returns", func() bool { return concur.Closed(stopped) })
}
