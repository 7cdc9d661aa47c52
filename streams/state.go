package streams

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/sluice/sluice/internal/loop"
	"github.com/sluice/sluice/pipeline"
)

// stateVersion is the format of the state bucket's values, and of the layout
// of streams that they describe.
const stateVersion = 1

// pollEvery is how often shared state is read again. Polling costs little
// and, unlike a watch, cannot silently stop.
const pollEvery = 500 * time.Millisecond

type versioned[T any] struct {
	Version int `json:"v"`
	Value   T   `json:"value"`
}

// getState decodes key into value and returns its revision, or 0 if it is not
// set. On a cluster the answer may be stale: only a swap proves it current.
func (s *Store) getState(ctx context.Context, key string, value any) (uint64, error) {
	entry, err := s.state.Get(ctx, key)
	if errors.Is(err, jetstream.ErrKeyNotFound) {
		return 0, nil
	} else if err != nil {
		return 0, fmt.Errorf("read %s: %w", key, err)
	}
	return entry.Revision(), decodeState(key, entry.Value(), value)
}

// getLatestState is like getState, but asks the leader. That costs more, and
// fails during any election.
func (s *Store) getLatestState(ctx context.Context, key string, value any) (uint64, error) {
	m, err := s.nextMessage(ctx, "KV_"+stateBucket, "$KV."+stateBucket+"."+key, 1)
	if errors.Is(err, ErrGone) {
		return 0, nil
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

func (s *Store) putState(ctx context.Context, key string, value any) error {
	data, err := json.Marshal(versioned[any]{stateVersion, value})
	if err == nil {
		_, err = s.state.Put(ctx, key, data)
	}
	return err
}

// swapState writes key only if it is still at revision.
func (s *Store) swapState(ctx context.Context, key string, value any, revision uint64) error {
	data, err := json.Marshal(versioned[any]{stateVersion, value})
	if err == nil {
		_, err = s.state.Update(ctx, key, data, revision)
	}
	return err
}

// Loops returns the monitor of this process's background loops.
func (s *Store) Loops() *loop.Monitor { return s.loops }

// watchState calls changed with each new value of key, until ctx ends.
func watchState[T any](ctx context.Context, s *Store, key string, changed func(T)) {
	var seen uint64
	s.loops.Every(ctx, pollEvery, "read "+key, func(ctx context.Context) error {
		var value T
		revision, err := s.getState(ctx, key, &value)
		if err == nil && revision > seen {
			seen = revision
			changed(value)
		}
		return err
	})
}
