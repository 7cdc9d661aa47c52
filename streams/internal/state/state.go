// Package state keeps the small values that all processes share, in one bucket.
package state

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/sluice/sluice/pipeline"
	"github.com/sluice/sluice/streams/internal/jet"
	"github.com/sluice/sluice/streams/internal/layout"
)

// stateVersion is the format of the state bucket's values.
const stateVersion = 1

// PollEvery is how often shared state is read again. Polling costs little
// and, unlike a watch, cannot silently stop.
const PollEvery = 500 * time.Millisecond

// A Bucket holds versioned JSON values. It is safe for concurrent use.
type Bucket struct {
	kv     jetstream.KeyValue
	stream jet.Stream
}

// Open opens the bucket.
func Open(ctx context.Context, client *jet.Client) (*Bucket, error) {
	kv, err := client.JetStream().KeyValue(ctx, layout.StateBucket)
	if errors.Is(err, nats.ErrNoResponders) {
		return nil, errors.New("JetStream is not enabled on this NATS server, or for this account")
	} else if err != nil {
		return nil, err
	}
	return &Bucket{kv: kv, stream: client.Stream("KV_" + layout.StateBucket)}, nil
}

type versioned[T any] struct {
	Version int `json:"v"`
	Value   T   `json:"value"`
}

// Get decodes key into value and returns its revision, or 0 if it is not
// set. On a cluster the answer may be stale: only a swap proves it current.
func (b *Bucket) Get(ctx context.Context, key string, value any) (uint64, error) {
	entry, err := b.kv.Get(ctx, key)
	if errors.Is(err, jetstream.ErrKeyNotFound) {
		return 0, nil
	} else if err != nil {
		return 0, fmt.Errorf("read %s: %w", key, err)
	}
	return entry.Revision(), decodeState(key, entry.Value(), value)
}

// GetLatest is like Get, but asks the leader. That costs more, and
// fails during any election.
func (b *Bucket) GetLatest(ctx context.Context, key string, value any) (uint64, error) {
	m, err := b.stream.Next(ctx, subjectOf(key), 1)
	if errors.Is(err, jet.ErrGone) || err == nil && len(m.Data) == 0 {
		return m.Sequence, nil
	} else if err != nil {
		return 0, fmt.Errorf("read %s: %w", key, err)
	}
	return m.Sequence, decodeState(key, m.Data, value)
}

func decodeState(key string, data []byte, value any) error {
	var stored versioned[json.RawMessage]
	if err := json.Unmarshal(data, &stored); err != nil {
		return fmt.Errorf("read %s: %w", key, err)
	}
	if err := pipeline.CheckVersion(key, stored.Version, stateVersion); err != nil {
		return err
	}
	if err := json.Unmarshal(stored.Value, value); err != nil {
		return fmt.Errorf("read %s: %w", key, err)
	}
	return nil
}

// Put writes key, whatever it holds.
func (b *Bucket) Put(ctx context.Context, key string, value any) error {
	data, err := json.Marshal(versioned[any]{stateVersion, value})
	if err == nil {
		_, err = b.kv.Put(ctx, key, data)
	}
	return err
}

// Swap writes key only if it is still at revision.
func (b *Bucket) Swap(ctx context.Context, key string, value any, revision uint64) error {
	data, err := json.Marshal(versioned[any]{stateVersion, value})
	if err == nil {
		_, err = b.kv.Update(ctx, key, data, revision)
	}
	return err
}

// Delete removes key.
func (b *Bucket) Delete(ctx context.Context, key string) error { return b.kv.Delete(ctx, key) }

// Written returns when key was last written, by the server's clock, or the zero
// time if it is not set.
func (b *Bucket) Written(ctx context.Context, key string) (time.Time, error) {
	entry, err := b.kv.Get(ctx, key)
	if errors.Is(err, jetstream.ErrKeyNotFound) {
		return time.Time{}, nil
	} else if err != nil {
		return time.Time{}, fmt.Errorf("read %s: %w", key, err)
	}
	return entry.Created(), nil
}
