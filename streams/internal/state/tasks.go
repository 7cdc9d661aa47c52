package state

import (
	"context"
	"errors"
	"strings"

	"github.com/sluice/sluice/streams/internal/jet"
	"github.com/sluice/sluice/streams/internal/layout"
)

const (
	taskPrefix  = "task."
	taskSubject = "$KV." + layout.StateBucket + "." + taskPrefix
)

// Tasks is the part of the bucket that holds the records of background tasks.
// It is the Store of package task, which says what its methods promise.
type Tasks struct{ bucket *Bucket }

// Tasks returns the tasks' records.
func (b *Bucket) Tasks() Tasks { return Tasks{b} }

// Next returns the first value after a revision whose key matches pattern.
func (t Tasks) Next(ctx context.Context, pattern string, after uint64) (value []byte, revision uint64, err error) {
	m, err := t.bucket.stream.Next(ctx, taskSubject+pattern, after+1)
	if errors.Is(err, jet.ErrGone) {
		return nil, 0, nil
	}
	return m.Data, m.Sequence, err
}

// Swap writes a key only if it is still at revision.
func (t Tasks) Swap(ctx context.Context, key string, value []byte, revision uint64) (swapped bool, err error) {
	_, err = t.bucket.kv.Update(ctx, taskPrefix+key, value, revision)
	if jet.IsConflict(err) {
		return false, nil
	}
	return err == nil, err
}

// Remove purges a key through a revision, so that it leaves no marker.
func (t Tasks) Remove(ctx context.Context, key string, revision uint64) error {
	return t.bucket.stream.Purge(ctx, taskSubject+key, revision+1)
}

// All returns every record by its key, for a backup.
func (t Tasks) All(ctx context.Context) (map[string][]byte, error) {
	all := map[string][]byte{}
	for from := uint64(1); ; {
		m, err := t.bucket.stream.Next(ctx, taskSubject+">", from)
		if errors.Is(err, jet.ErrGone) {
			return all, nil
		}
		if err != nil {
			return nil, err
		}
		all[strings.TrimPrefix(m.Subject, taskSubject)], from = m.Data, m.Sequence+1
	}
}
