package streams

import (
	"context"
	"errors"
	"fmt"
	"log/slog"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/sluice/sluice/internal/concur"
	"github.com/sluice/sluice/internal/loop"
	"github.com/sluice/sluice/streams/internal/jet"
	"github.com/sluice/sluice/streams/internal/layout"
	"github.com/sluice/sluice/streams/internal/room"
	"github.com/sluice/sluice/streams/internal/state"
)

var errNoStore = errors.New("this NATS server has no Sluice streams yet: run `sluice pack apply`")

const declareTries = 4

// Open opens the store that [Create] made.
func Open(ctx context.Context, nc *nats.Conn, log *slog.Logger) (*Store, error) {
	client, err := jet.New(nc)
	if err != nil {
		return nil, err
	}
	s := &Store{client: client, log: log, loops: loop.NewMonitor(log)}
	s.state, err = state.Open(ctx, client)
	if errors.Is(err, nats.ErrNoResponders) {
		return nil, errors.New("JetStream is not enabled on this NATS server, or for this account")
	} else if err != nil {
		return nil, openError(err)
	}
	if s.layout, _, err = s.state.Layout(ctx); err != nil {
		return nil, openError(err)
	}
	js := client.JetStream()
	for name, bucket := range map[string]*jetstream.KeyValue{
		layout.PacksBucket: &s.packs, layout.QuotaBucket: &s.quota, layout.AccountsBucket: &s.accounts,
	} {
		if *bucket, err = js.KeyValue(ctx, name); err != nil {
			return nil, openError(err)
		}
	}
	if s.transit, err = client.Objects(layout.TransitBucket).Open(ctx); err != nil {
		return nil, openError(err)
	}
	s.gate = room.NewGate(s.state, s.loops)
	return s, nil
}

func openError(err error) error {
	if errors.Is(err, jetstream.ErrBucketNotFound) || errors.Is(err, state.ErrNoLayout) {
		return errNoStore
	}
	return fmt.Errorf("open the store: %w", err)
}

// Create opens the store, first making it or changing it to want if need be.
func Create(ctx context.Context, nc *nats.Conn, want Layout, log *slog.Logger) (*Store, error) {
	s, err := Open(ctx, nc, log)
	switch {
	case errors.Is(err, errNoStore):
		want = want.Or(layout.Default(nc))
	case err != nil:
		return nil, err
	default:
		if want = want.Or(s.layout); want == s.layout {
			return s, nil
		}
		if want.Partitions != s.layout.Partitions {
			return nil, fmt.Errorf("this store has %d partitions, and that cannot change", s.layout.Partitions)
		}
	}
	if err := want.Check(); err != nil {
		return nil, err
	}
	// A cluster that has only just formed may be slow to elect a stream's leader.
	err = declare(ctx, nc, want)
	for try := 1; try < declareTries && jet.IsOutage(err) && concur.Sleep(ctx, jet.RetryPause); try++ {
		err = declare(ctx, nc, want)
	}
	if err != nil {
		if jet.IsAPIError(err, jet.CodeNoStorage) {
			return nil, fmt.Errorf("the NATS server has no room for a store of %d MiB: lower --max-store, or raise its max_file_store", want.MaxStore>>20)
		}
		return nil, fmt.Errorf("create the store: %w", err)
	}
	return Open(ctx, nc, log)
}

func declare(ctx context.Context, nc *nats.Conn, want Layout) error {
	client, err := jet.New(nc)
	if err != nil {
		return err
	}
	if err := want.Declare(ctx, client.JetStream()); err != nil {
		return err
	}
	shared, err := state.Open(ctx, client)
	if err != nil {
		return err
	}
	return shared.PutLayout(ctx, want)
}
