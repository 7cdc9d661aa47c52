// Package streams keeps Sluice's state in NATS JetStream.
//
// Accepted input lands in the inbox as frames. One reader splits them into
// events, which are spread over partitions by object. Each partition has one
// owner at a time, chosen through a roster, which claims its events and keeps
// a journal of the unfinished ones. A janitor trims the history behind them.
package streams

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/sluice/sluice/internal/concur"
	"github.com/sluice/sluice/internal/loop"
)

var errNoStore = errors.New("this NATS server has no Sluice streams yet: run `sluice pack apply`")

const (
	layoutKey    = "layout"
	declareTries = 4
	// quotaTTL runs from a key's last write. It outlasts the longest window that
	// a pack may state, and the longest hold. A TTL for each key would not do,
	// since a compare-and-swap drops it.
	quotaTTL = 32 * 24 * time.Hour
)

// A Store is Sluice's streams and buckets on one NATS connection. It is safe
// for concurrent use.
type Store struct {
	js     jetstream.JetStream
	layout Layout
	log    *slog.Logger
	loops  *loop.Monitor

	state, packs, quota, accounts jetstream.KeyValue
	blobs, transit                objectStore

	latestDirective atomic.Pointer[directive]
	shortcut        shortcut
}

// Open opens the store that [Create] made.
func Open(ctx context.Context, nc *nats.Conn, log *slog.Logger) (*Store, error) {
	js, err := jetstream.New(nc)
	if err != nil {
		return nil, err
	}
	s := &Store{js: js, log: log, loops: loop.NewMonitor(log)}
	if s.state, err = js.KeyValue(ctx, stateBucket); errors.Is(err, nats.ErrNoResponders) {
		return nil, errors.New("JetStream is not enabled on this NATS server, or for this account")
	} else if err != nil {
		return nil, openError(err)
	}
	// The layout is written last, so it vouches for the rest.
	if revision, err := s.getLatestState(ctx, layoutKey, &s.layout); err != nil {
		return nil, openError(err)
	} else if revision == 0 {
		return nil, errNoStore
	}
	for name, bucket := range map[string]*jetstream.KeyValue{packsBucket: &s.packs, quotaBucket: &s.quota, accountsBucket: &s.accounts} {
		if *bucket, err = js.KeyValue(ctx, name); err != nil {
			return nil, openError(err)
		}
	}
	for name, bucket := range map[string]*objectStore{blobsBucket: &s.blobs, transitBucket: &s.transit} {
		stock, err := js.ObjectStore(ctx, name)
		if err != nil {
			return nil, openError(err)
		}
		*bucket = objectStore{stock, s, name}
	}
	return s, nil
}

func openError(err error) error {
	if errors.Is(err, jetstream.ErrBucketNotFound) {
		return errNoStore
	}
	return fmt.Errorf("open the store: %w", err)
}

// Create opens the store, first making it or changing it to want if need be.
func Create(ctx context.Context, nc *nats.Conn, want Layout, log *slog.Logger) (*Store, error) {
	s, err := Open(ctx, nc, log)
	switch {
	case errors.Is(err, errNoStore):
		want = want.or(Layout{Partitions: DefaultPartitions, Replicas: defaultReplicas(nc), Retain: defaultRetain, MaxStore: defaultMaxStore})
	case err != nil:
		return nil, err
	default:
		if want = want.or(s.layout); want == s.layout {
			return s, nil
		}
		if want.Partitions != s.layout.Partitions {
			return nil, fmt.Errorf("this store has %d partitions, and that cannot change", s.layout.Partitions)
		}
	}
	if err := want.check(); err != nil {
		return nil, err
	}
	// A cluster that has only just formed may be slow to elect a stream's leader.
	err = declare(ctx, nc, want)
	for try := 1; try < declareTries && IsOutage(err) && concur.Sleep(ctx, retryPause); try++ {
		err = declare(ctx, nc, want)
	}
	if err != nil {
		if isAPIError(err, codeNoStorage) {
			return nil, fmt.Errorf("the NATS server has no room for a store of %d MiB: lower --max-store, or raise its max_file_store", want.MaxStore>>20)
		}
		return nil, fmt.Errorf("create the store: %w", err)
	}
	return Open(ctx, nc, log)
}

func defaultReplicas(nc *nats.Conn) int {
	if nc.ConnectedClusterName() != "" {
		return 3
	}
	return 1
}

func declare(ctx context.Context, nc *nats.Conn, layout Layout) error {
	js, err := jetstream.New(nc)
	if err != nil {
		return err
	}
	for _, config := range layout.streams() {
		if _, err := js.CreateOrUpdateStream(ctx, config); err != nil {
			return fmt.Errorf("stream %s: %w", config.Name, err)
		}
	}
	for name, ttl := range map[string]time.Duration{blobsBucket: 0, transitBucket: time.Hour} {
		if _, err := js.CreateOrUpdateObjectStore(ctx, jetstream.ObjectStoreConfig{Bucket: name, TTL: ttl, Replicas: layout.Replicas}); err != nil {
			return fmt.Errorf("bucket %s: %w", name, err)
		}
	}
	var s Store
	for _, name := range []string{packsBucket, quotaBucket, accountsBucket, stateBucket} {
		config := jetstream.KeyValueConfig{Bucket: name, Replicas: layout.Replicas}
		if name == quotaBucket {
			config.TTL = quotaTTL
		}
		if s.state, err = js.CreateOrUpdateKeyValue(ctx, config); err != nil {
			return fmt.Errorf("bucket %s: %w", name, err)
		}
	}
	return s.putState(ctx, layoutKey, layout)
}

// Conn returns the store's connection.
func (s *Store) Conn() *nats.Conn { return s.js.Conn() }

// Layout returns the store's shape, as it was when the store was opened.
func (s *Store) Layout() Layout { return s.layout }

// QuotaBucket returns the bucket in which replicas share rate limits.
func (s *Store) QuotaBucket() jetstream.KeyValue { return s.quota }

// AccountsBucket returns the bucket of accounts and their encrypted tokens.
func (s *Store) AccountsBucket() jetstream.KeyValue { return s.accounts }

// TransitBucket returns the short-lived store for flow invocations and
// replies that are too large for one message.
func (s *Store) TransitBucket() jetstream.ObjectStore { return s.transit }

// The server's error codes that nats.go has no name for.
const (
	codeNoStorage     jetstream.ErrorCode = 10047
	codeWrongLastR1   jetstream.ErrorCode = 10071
	codeWrongLastRaft jetstream.ErrorCode = 10164
	codeNoMessage     jetstream.ErrorCode = 10037
)

func isAPIError(err error, code jetstream.ErrorCode) bool {
	apiErr, ok := errors.AsType[*jetstream.APIError](err)
	return ok && apiErr.ErrorCode == code
}

// isConflict reports whether a compare-and-swap lost.
func isConflict(err error) bool {
	return isAPIError(err, codeWrongLastR1) || isAPIError(err, codeWrongLastRaft)
}
