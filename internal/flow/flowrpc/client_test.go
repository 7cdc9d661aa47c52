package flowrpc_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/micro"

	"github.com/sluice/sluice/internal/flow"
	"github.com/sluice/sluice/internal/flow/flowrpc"
	"github.com/sluice/sluice/internal/outbound/publisher"
	"github.com/sluice/sluice/pipeline"
	"github.com/sluice/sluice/testenv"
)

// describe says what the Worker would make of Invoke's results.
func describe(progress pipeline.Progress, err error) string {
	if wait, ok := errors.AsType[*pipeline.WaitError](err); ok {
		return fmt.Sprintf("wait %v %s", *wait, progress)
	}
	if _, ok := errors.AsType[*pipeline.GiveUpError](err); ok {
		return fmt.Sprintf("fail %v %s", err, progress)
	}
	if err != nil {
		return fmt.Sprintf("retry %v %s", err, progress)
	}
	return "done"
}

func TestOutcomesAndProgressCrossTheWire(t *testing.T) {
	dispatcher, runner := pair(t)
	failures := []error{
		nil,
		errors.New("down"),
		fmt.Errorf("step a: %w", pipeline.GiveUp(errors.New("refused"))),
		fmt.Errorf(
			"step a: %w",
			&pipeline.WaitError{Reason: "quota", For: 1500 * time.Millisecond, Shared: true, AtMost: 72 * time.Hour},
		),
	}
	runner.serve(func(_ context.Context, inv *pipeline.Invocation) (pipeline.Progress, error) {
		return inv.Progress, failures[inv.Attempt]
	})
	client, inv := dispatcher.client(), invocation(`{}`)
	inv.Progress = []byte(`{"n":19.10}`)
	for i, failure := range failures {
		inv.Attempt = i
		if got, want := describe(client.Invoke(t.Context(), inv)), describe(inv.Progress, failure); got != want {
			t.Errorf("\n got %s\nwant %s", got, want)
		}
	}

	inv.Attempt = len(failures)
	if got := describe(client.Invoke(t.Context(), inv)); !strings.HasPrefix(got, "retry the flow panicked") {
		t.Errorf("a panic: got %s", got)
	}
	inv.Attempt = 0
	if got := describe(client.Invoke(t.Context(), inv)); got != "done" {
		t.Errorf("after the panic, the only slot must be free: got %s", got)
	}
}

func TestRepliesOfOtherServices(t *testing.T) {
	dispatcher, service := pair(t)
	client, requests := dispatcher.client(), service.listen()
	expect := func(reply *nats.Msg, want string) {
		t.Helper()
		done := start(t.Context(), client)
		check(t, (<-requests).RespondMsg(reply))
		if r := <-done; !strings.HasPrefix(describe(r.progress, r.err), want) {
			t.Errorf("%s\n got %s\nwant %s", reply.Data, describe(r.progress, r.err), want)
		}
	}
	for reply, want := range map[string]string{
		`{"outcome": "done", "extra": 1}` + "\n":       "done",
		`{"outcome":"retry"}`:                          "retry the flow answered retry",
		`{"outcome":"fail","reason":"no email"}`:       "fail no email",
		`{"outcome":"wait","seconds":90,"progress":3}`: "wait {the flow answered wait 1m30s false 0s true} 3",
		`{"outcome":"ok"}`:                             `retry the flow's reply has the outcome "ok"`,
		`{}`:                                           `retry the flow's reply has the outcome ""`,
		`{"v":2,"outcome":"done"}`:                     "retry the flow's reply has format version 2",
		`{"outcome":"wait","seconds":"soon"}`:          "retry the flow's reply is not like",
		`OK`:                                           "retry the flow's reply is not like",
		``:                                             "retry the flow's reply is not like",
	} {
		expect(&nats.Msg{Data: []byte(reply)}, want)
	}
	expect(&nats.Msg{Header: nats.Header{micro.ErrorHeader: {"no database"}}}, "retry no database")
}

func TestWithNobodyServingWorkWaits(t *testing.T) {
	dispatcher, runner := pair(t)
	client := dispatcher.client()
	expectNobody := func() {
		t.Helper()
		_, err := client.Invoke(t.Context(), invocation(`{}`))
		if wait := expectWait(t, err); !wait.Shared || wait.AtMost != 0 || wait.Reason != "nobody serves "+subject {
			t.Errorf("got %+v", wait)
		}
	}
	expectNobody()

	server := runner.serve(func(context.Context, *pipeline.Invocation) (pipeline.Progress, error) { return nil, nil })
	check(t, (<-start(t.Context(), client)).err)

	check(t, server.Serve([]flowrpc.Flow{{Namespace: "crm", Name: "other"}}))
	check(t, runner.conn.Flush())
	expectNobody()
}

func TestAShortRunCostsOneRequestAndOneReply(t *testing.T) {
	dispatcher, runner := pair(t)
	check(
		t,
		runner.server(
			1,
			func(context.Context, *pipeline.Invocation) (pipeline.Progress, error) { return nil, nil },
		).Serve(
			flows,
		),
	)
	check(t, runner.conn.Flush())
	sent := func() uint64 { return dispatcher.conn.Stats().OutMsgs + runner.conn.Stats().OutMsgs }
	before := sent()
	check(t, (<-start(t.Context(), dispatcher.client())).err)
	if got := sent() - before; got != 2 {
		t.Errorf("it took %d messages", got)
	}
}

func TestASilentRunnerIsLost(t *testing.T) {
	t.Parallel()
	dispatcher, service := pair(t)
	requests := service.listen()
	done := start(t.Context(), dispatcher.client().Hurry())
	request := <-requests
	heartbeat := func() string {
		answer, err := service.conn.Request(request.Reply, []byte(`{"outcome":"running"}`), time.Minute)
		check(t, err)
		return string(answer.Data)
	}
	if got := heartbeat(); got != `{"v":1,"renewed":true}` {
		t.Errorf("while the run is wanted: %s", got)
	}
	if err := (<-done).err; !errors.Is(err, pipeline.ErrRunnerLost) {
		t.Errorf("got %v", err)
	}
	if got := heartbeat(); got != `{"v":1,"renewed":false}` {
		t.Errorf("after it was given up: %s", got)
	}
}

func TestAnOutageOfNATSIsNotHeldAgainstTheEvent(t *testing.T) {
	t.Parallel()
	broker := testenv.NATS(t)
	requests := join(t, broker.Connect(t)).listen()
	done := start(t.Context(), join(t, broker.Connect(t)).client().Hurry())
	<-requests
	broker.Stop()
	expectWait(t, (<-done).err)
}

// restricted starts a server whose users have only the permissions that the manual lists.
func restricted(t *testing.T) (admin, dispatcher, runner peer) {
	t.Helper()
	transit := []string{
		"$O.SLUICE_TRANSIT.>",
		"$JS.API.STREAM.INFO.OBJ_SLUICE_TRANSIT",
		"$JS.API.STREAM.PURGE.OBJ_SLUICE_TRANSIT",
		"$JS.API.DIRECT.GET.OBJ_SLUICE_TRANSIT.>",
		"$JS.API.CONSUMER.CREATE.OBJ_SLUICE_TRANSIT.>",
		"$JS.API.CONSUMER.DELETE.OBJ_SLUICE_TRANSIT.>",
		"$JS.API.CONSUMER.MSG.NEXT.OBJ_SLUICE_TRANSIT.>",
		"$JS.FC.OBJ_SLUICE_TRANSIT.>",
	}
	user := func(name, publish, subscribe string, responses *server.ResponsePermission) *server.User {
		return &server.User{Username: name, Password: name, Permissions: &server.Permissions{
			Publish:   &server.SubjectPermission{Allow: append([]string{publish}, transit...)},
			Subscribe: &server.SubjectPermission{Allow: []string{subscribe, "_INBOX.>"}},
			Response:  responses,
		}}
	}
	broker, err := server.NewServer(&server.Options{
		Host: "127.0.0.1", Port: server.RANDOM_PORT, NoSigs: true, NoLog: true, JetStream: true, StoreDir: t.TempDir(),
		Users: []*server.User{
			{Username: "admin", Password: "admin"},
			user(
				"dispatcher",
				"sluice.flow.>",
				"sluice.run.>",
				&server.ResponsePermission{MaxMsgs: 1, Expires: time.Minute},
			),
			user("runner", "sluice.run.>", "sluice.flow.>", nil),
		},
	})
	check(t, err)
	broker.Start()
	t.Cleanup(func() { broker.Shutdown(); broker.WaitForShutdown() })
	if !broker.ReadyForConnections(time.Minute) {
		t.Fatal("NATS did not start")
	}
	as := func(name string) peer {
		conn, err := nats.Connect(
			broker.ClientURL(),
			nats.UserInfo(name, name),
			nats.ErrorHandler(func(*nats.Conn, *nats.Subscription, error) {}),
		)
		check(t, err)
		t.Cleanup(conn.Close)
		return join(t, conn)
	}
	return as("admin"), as("dispatcher"), as("runner")
}

func TestALargeAndLongRunUnderLeastPrivilege(t *testing.T) {
	admin, dispatcher, runner := restricted(t)
	heartbeats, err := admin.conn.SubscribeSync("sluice.run.>")
	check(t, err)
	check(t, admin.conn.Flush())
	inv := invocation(`"` + strings.Repeat("x", 25<<20) + `"`)
	check(t, runner.server(1, func(_ context.Context, got *pipeline.Invocation) (pipeline.Progress, error) {
		for range 2 { // the second follows only once the first was answered, or refused
			if _, err := heartbeats.NextMsg(time.Minute); err != nil {
				return nil, err
			}
		}
		if !bytes.Equal(got.Event().Payload, inv.Event().Payload) {
			return nil, errors.New("the payload changed")
		}
		return []byte(`"` + strings.Repeat("y", 2<<20) + `"`), errors.New("later")
	}).Serve(flows))
	check(t, runner.conn.Flush())

	progress, err := dispatcher.client().Invoke(t.Context(), inv)
	if fmt.Sprint(err) != "later" || len(progress) != 2<<20+2 {
		t.Errorf("got %v and %d bytes of progress", err, len(progress))
	}
	check(t, errors.Join(dispatcher.conn.LastError(), runner.conn.LastError()))
	status, err := admin.bucket.Status(t.Context())
	check(t, err)
	if status.Size() > 4096 {
		t.Errorf("%d bytes were left in transit", status.Size())
	}
}

func TestPublishingToAForbiddenSubjectFails(t *testing.T) {
	_, _, runner := restricted(t)
	publish := func(subject string) {
		_, err := publisher.New(runner.js).Publish(t.Context(), &flow.Message{Subject: subject, ID: "1"})
		if !errors.Is(err, nats.ErrPermissionViolation) {
			t.Errorf("%s: got %v", subject, err)
		}
	}
	publish("orders")
	var runs sync.WaitGroup
	for i := range 50 {
		runs.Go(func() { publish(fmt.Sprint("orders.", i)) })
	}
	runs.Wait()
}

func BenchmarkInvoke(b *testing.B) {
	dispatcher, runner := pair(b)
	check(
		b,
		runner.server(
			1024,
			func(context.Context, *pipeline.Invocation) (pipeline.Progress, error) { return nil, nil },
		).Serve(
			flows,
		),
	)
	check(b, runner.conn.Flush())
	client, inv := dispatcher.client(), invocation(`{"note":"`+strings.Repeat("x", 1000)+`"}`)
	b.SetParallelism(32)
	b.ReportAllocs()
	b.ResetTimer()
	b.RunParallel(func(pb *testing.PB) {
		for pb.Next() {
			if _, err := client.Invoke(b.Context(), inv); err != nil {
				b.Error(err)
			}
		}
	})
	b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "runs/s")
}

func TestASuspectIsBlamedOnlyIfARunnerTookIt(t *testing.T) {
	t.Parallel()
	dispatcher, other := pair(t)
	watched := other.listen()
	client, inv := dispatcher.client().Hurry(), invocation(`{}`)
	inv.Suspect = true
	if got := describe(client.Invoke(t.Context(), inv)); !strings.Contains(got, "wait {nobody answers") {
		t.Errorf("with a watcher alone: %s", got)
	}
	<-watched

	other.serve(func(context.Context, *pipeline.Invocation) (pipeline.Progress, error) {
		other.conn.Close() // as if the run had killed its process at once
		return nil, nil
	})
	if _, err := client.Invoke(t.Context(), inv); !errors.Is(err, pipeline.ErrRunnerLost) {
		t.Errorf("with a runner that dies: %v", err)
	}
}

func TestAnExternalSuspectIsBlamedOnlyIfAWorkerWasSubscribed(t *testing.T) {
	t.Parallel()
	cluster := testenv.Cluster(t)
	dispatcher := join(t, cluster[0].Connect(t))
	subscribe := func(conn *nats.Conn, subject, queue string) *nats.Subscription {
		sub, err := conn.QueueSubscribeSync(subject, queue)
		check(t, err)
		// Interest crosses a route in order, so once this is answered it has arrived.
		echo, err := conn.Subscribe(conn.NewInbox(), func(m *nats.Msg) { _ = m.Respond(nil) })
		check(t, err)
		testenv.Eventually(t, "the subscription has spread", func() bool {
			_, err := dispatcher.conn.Request(echo.Subject, nil, time.Second)
			return err == nil
		})
		return sub
	}
	near, far := cluster[0].Connect(t), cluster[1].Connect(t)
	watcher := subscribe(far, "sluice.flow.>", "")
	subscribe(near, "sluice.*.crm.*", "")

	client := dispatcher.client().Hurry()
	var runs sync.WaitGroup
	for flow, worker := range map[string]*nats.Subscription{
		"watched": nil,
		"lone":    subscribe(near, "sluice.flow.crm.lone", ""),
		"grouped": subscribe(far, "sluice.flow.*.grouped", "workers"),
	} {
		runs.Go(func() {
			inv, want := invocation(`{}`), "retry "+pipeline.ErrRunnerLost.Error()
			inv.Flow, inv.Suspect, inv.External = flow, true, true
			if worker == nil {
				want = "wait {nobody serves sluice.flow.crm.watched 0s true 0s false}"
			}
			if got := describe(client.Invoke(t.Context(), inv)); !strings.HasPrefix(got, want) {
				t.Errorf("%s\n got %s\nwant %s", flow, got, want)
			}
		})
	}
	runs.Wait()
	if seen, _, _ := watcher.Pending(); seen != 3 {
		t.Errorf("the watcher saw %d messages, want the 3 runs and no trace", seen)
	}
}
