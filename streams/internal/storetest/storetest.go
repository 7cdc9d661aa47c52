// Package storetest gives the store's tests a real server with empty streams.
package storetest

import (
	"bytes"
	"context"
	"fmt"
	"log/slog"
	"testing"
	"time"
	"unique"

	natsserver "github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/sluice/sluice/internal/loop"
	"github.com/sluice/sluice/pipeline"
	"github.com/sluice/sluice/streams/internal/jet"
	"github.com/sluice/sluice/streams/internal/layout"
	"github.com/sluice/sluice/streams/internal/lease"
	"github.com/sluice/sluice/streams/internal/server"
	"github.com/sluice/sluice/streams/internal/state"
)

// A Store is what each part of the store is made from.
type Store struct {
	Client *jet.Client
	State  *state.Bucket
	Layout layout.Layout
	Loops  *loop.Monitor
	Log    *slog.Logger

	t testing.TB
}

// Connect starts an embedded server that lasts as long as the test.
func Connect(t testing.TB) (*nats.Conn, *slog.Logger) {
	t.Helper()
	log := slog.New(slog.NewTextHandler(t.Output(), nil))
	embedded, err := server.StartEmbedded(server.EmbeddedConfig{
		Dir: t.TempDir(), Listen: "127.0.0.1:0", Password: "test", Log: log,
	})
	check(t, err)
	t.Cleanup(embedded.Close)
	nc, err := server.Connect(embedded.URL(), "test", log)
	check(t, err)
	t.Cleanup(nc.Close)
	return nc, log
}

// ConnectLimited starts a stock server, with the options that limit sets.
func ConnectLimited(t testing.TB, limit func(*natsserver.Options)) *nats.Conn {
	t.Helper()
	options := &natsserver.Options{
		Host: "127.0.0.1", Port: natsserver.RANDOM_PORT, NoSigs: true, NoLog: true,
		JetStream: true, StoreDir: t.TempDir(), JetStreamMaxStore: 1 << 40, JetStreamMaxMemory: 1 << 30,
	}
	limit(options)
	stock, err := natsserver.NewServer(options)
	check(t, err)
	stock.Start()
	t.Cleanup(stock.WaitForShutdown)
	t.Cleanup(stock.Shutdown)
	if !stock.ReadyForConnections(patience) {
		t.Fatal("NATS did not start")
	}
	nc, err := nats.Connect(stock.ClientURL())
	check(t, err)
	t.Cleanup(nc.Close)
	return nc
}

// New makes a store. Zero fields of shape take their defaults.
func New(t testing.TB, shape layout.Layout) *Store {
	t.Helper()
	nc, _ := Connect(t)
	return NewOn(t, nc, shape)
}

// NewLimited is like New, on a server with limits.
func NewLimited(t testing.TB, shape layout.Layout, limits natsserver.JSLimitOpts) *Store {
	t.Helper()
	return NewOn(t, ConnectLimited(t, func(o *natsserver.Options) { o.JetStreamLimits = limits }), shape)
}

// NewOn is like New, on a server of the caller's.
func NewOn(t testing.TB, nc *nats.Conn, shape layout.Layout) *Store {
	t.Helper()
	log := slog.New(slog.NewTextHandler(t.Output(), nil))
	client, err := jet.New(nc)
	check(t, err)
	shape = shape.Or(layout.Default(nc))
	for _, config := range shape.Streams() {
		_, err := client.JetStream().CreateStream(t.Context(), config)
		check(t, err)
	}
	shared, err := state.Open(t.Context(), client)
	check(t, err)
	check(t, shared.PutLayout(t.Context(), shape))
	return &Store{Client: client, State: shared, Layout: shape, Loops: loop.NewMonitor(log), Log: log, t: t}
}

// Info returns a stream's settings and state.
func (s *Store) Info(stream string) *jetstream.StreamInfo {
	s.t.Helper()
	info, err := s.Client.Stream(stream).Info(s.t.Context())
	check(s.t, err)
	return info
}

// AddEvents stores n messages in partition 0, each of size spaces and its sequence.
func (s *Store) AddEvents(n, size int) {
	s.t.Helper()
	first := s.Info(layout.Events).State.LastSeq + 1
	messages := make([]*nats.Msg, n)
	for i := range messages {
		data := fmt.Append(bytes.Repeat([]byte(" "), size), first+uint64(i))
		messages[i] = &nats.Msg{Subject: layout.Subject(layout.EventPrefix, 0), Data: data}
	}
	check(s.t, s.Client.Stream(layout.Events).PublishAll(s.t.Context(), messages))
}

// Lease returns a lease that outlasts the test, and its context.
func Lease(t testing.TB, unit int) (*lease.Lease, context.Context) {
	return lease.New(t.Context(), unit, time.Now().Add(time.Hour))
}

// A Claimer is a partition.
type Claimer interface {
	Claim(ctx context.Context, plan pipeline.Planner) ([]*pipeline.WorkItem, error)
}

// Claim returns the next n WorkItems: one for each event, in the namespace crm.
func Claim(t testing.TB, from Claimer, n int) (items []*pipeline.WorkItem) {
	t.Helper()
	class := unique.Make(pipeline.Class{Namespace: "crm"})
	plan := func(_ context.Context, events []pipeline.Event) (planned []*pipeline.WorkItem, _ error) {
		for _, e := range events {
			planned = append(planned, &pipeline.WorkItem{Sequence: e.Sequence, Class: class, Size: int32(len(e.Data))})
		}
		return planned, nil
	}
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	for len(items) < n {
		more, err := from.Claim(ctx, plan)
		check(t, err)
		items = append(items, more...)
	}
	return items
}

// Letter returns a dead letter of the namespace crm.
func Letter(id string) *pipeline.DeadLetter {
	envelope := pipeline.QueueEnvelope{ID: id, Namespace: "crm", Payload: []byte("{}")}
	return &pipeline.DeadLetter{Namespace: "crm", Envelope: envelope}
}

const patience = time.Minute

// Eventually waits until something holds.
func Eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
