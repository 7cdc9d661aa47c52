package flowrpc_test

import (
	"context"
	"errors"
	"log/slog"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/sluice/sluice/internal/flow/flowrpc"
	"github.com/sluice/sluice/internal/leak"
	"github.com/sluice/sluice/pipeline"
	"github.com/sluice/sluice/testenv"
)

func TestMain(m *testing.M) { leak.Check(m) }

const subject = "sluice.flow.crm.sync"

var flows = []flowrpc.Flow{{Namespace: "crm", Name: "sync"}}

func invocation(payload string) *pipeline.Invocation {
	return &pipeline.Invocation{
		Namespace: "crm", Flow: "sync", Attempt: 1,
		Events: []pipeline.QueueEnvelope{{ID: "e1", Namespace: "crm", Payload: []byte(payload)}},
	}
}

// A peer is one process's view of NATS.
type peer struct {
	t      testing.TB
	conn   *nats.Conn
	js     jetstream.JetStream
	bucket jetstream.ObjectStore
}

func join(t testing.TB, conn *nats.Conn) peer {
	t.Helper()
	js, err := jetstream.New(conn)
	check(t, err)
	bucket, err := js.ObjectStore(t.Context(), "SLUICE_TRANSIT")
	if errors.Is(err, jetstream.ErrBucketNotFound) {
		bucket, err = js.CreateObjectStore(t.Context(), jetstream.ObjectStoreConfig{Bucket: "SLUICE_TRANSIT"})
	}
	check(t, err)
	return peer{t, conn, js, bucket}
}

// pair returns two peers on a new server.
func pair(t testing.TB) (dispatcher, runner peer) {
	t.Helper()
	server := testenv.NATS(t)
	return join(t, server.Connect(t)), join(t, server.Connect(t))
}

func (p peer) client() *flowrpc.Client {
	p.t.Helper()
	client, err := flowrpc.NewClient(p.conn, p.bucket)
	check(p.t, err)
	p.t.Cleanup(client.Close)
	return client
}

func (p peer) server(concurrency int, run pipeline.FlowInvokerFunc) *flowrpc.Server {
	p.t.Helper()
	server, err := flowrpc.NewServer(flowrpc.ServerConfig{
		Conn: p.conn, Bucket: p.bucket, Invoker: run, Concurrency: concurrency, Logger: slog.New(slog.DiscardHandler),
	})
	check(p.t, err)
	p.t.Cleanup(server.Shutdown)
	return server
}

// serve starts a hurried Server with one slot.
func (p peer) serve(run pipeline.FlowInvokerFunc) *flowrpc.Server {
	p.t.Helper()
	server := p.server(1, run).Hurry()
	check(p.t, server.Serve(flows))
	check(p.t, p.conn.Flush())
	return server
}

// listen returns the requests for the flow, for a test that answers them itself.
func (p peer) listen() <-chan *nats.Msg {
	p.t.Helper()
	requests := make(chan *nats.Msg, 16)
	_, err := p.conn.ChanSubscribe(subject, requests)
	check(p.t, err)
	check(p.t, p.conn.Flush())
	return requests
}

type result struct {
	progress pipeline.Progress
	err      error
}

// start invokes the flow in the background.
func start(ctx context.Context, client *flowrpc.Client) <-chan result {
	done := make(chan result, 1)
	go func() {
		progress, err := client.Invoke(ctx, invocation(`{}`))
		done <- result{progress, err}
	}()
	return done
}

// A gate is a flow that says when it has started, and ends when it is let through or cancelled.
type gate struct {
	started, open chan struct{}
	stopped       chan error
}

func newGate() gate { return gate{make(chan struct{}, 16), make(chan struct{}), make(chan error, 16)} }

func (g gate) run(ctx context.Context, _ *pipeline.Invocation) (pipeline.Progress, error) {
	g.started <- struct{}{}
	select {
	case <-g.open:
		return nil, nil
	case <-ctx.Done():
		g.stopped <- context.Cause(ctx)
		return []byte(`"halfway"`), ctx.Err()
	}
}

func expectWait(t *testing.T, err error) pipeline.WaitError {
	t.Helper()
	wait, ok := errors.AsType[*pipeline.WaitError](err)
	if !ok {
		t.Fatalf("got %v, want a wait", err)
	}
	return *wait
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
