package streams

import (
	"context"
	"errors"
	"fmt"
	"math"
	"strconv"
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

// deepSweepEvery is how often blobs are checked one by one, for messages that
// were deleted from the middle of their stream.
const deepSweepEvery = 30 * time.Second

// A blobLedger is the janitor's list of blobs.
type blobLedger struct {
	store    *Store
	blobs    []blob
	listed   uint64 // the object store's last sequence at the time
	nextDeep time.Time
}

type blob struct {
	name, stream string
	size         int64
	written      time.Time
	// placed is false if the writer never learnt its message's sequence.
	placed   bool
	sequence uint64
}

// sweep removes the blobs whose messages are gone.
func (l *blobLedger) sweep(ctx context.Context) error {
	if err := l.list(ctx); err != nil || len(l.blobs) == 0 {
		return err
	}
	deep := time.Now().After(l.nextDeep)
	streams := map[string]*jetstream.StreamInfo{}
	var kept []blob
	for _, b := range l.blobs {
		var err error
		if streams[b.stream] == nil {
			if streams[b.stream], err = l.store.streamInfo(ctx, b.stream); err != nil {
				return err
			}
		}
		if wanted, err := l.wanted(ctx, b, streams[b.stream], deep); err != nil {
			return err
		} else if wanted {
			kept = append(kept, b)
		} else if err := l.store.dropBlob(ctx, b.name); err != nil {
			return err
		}
	}
	if l.blobs = kept; deep {
		l.nextDeep = time.Now().Add(deepSweepEvery)
	}
	return nil
}

func (l *blobLedger) list(ctx context.Context) error {
	info, err := l.store.streamInfo(ctx, blobsStream)
	if err != nil || info.State.LastSeq == l.listed {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, blobTimeout)
	defer cancel()
	objects, err := l.store.blobs.List(ctx)
	if err != nil && !errors.Is(err, jetstream.ErrNoObjectsFound) {
		return fmt.Errorf("list large bodies: %w", err)
	}
	l.blobs, l.listed = make([]blob, len(objects)), info.State.LastSeq
	for i, o := range objects {
		sequence, err := strconv.ParseUint(o.Metadata["sequence"], 10, 64)
		l.blobs[i] = blob{o.Name, o.Metadata["stream"], int64(o.Size), o.ModTime, err == nil, sequence}
	}
	return nil
}

func (l *blobLedger) wanted(ctx context.Context, b blob, stream *jetstream.StreamInfo, deep bool) (bool, error) {
	state := stream.State
	switch {
	case !b.placed:
		// If it has a message, that was stored soon after it.
		oldest := stream.TimeStamp
		if state.Msgs > 0 {
			oldest = state.FirstTime
		}
		return oldest.Sub(b.written) < 10*blobTimeout, nil
	case b.sequence == 0 || b.sequence < state.FirstSeq:
		return false, nil
	case !deep || state.NumDeleted == 0:
		return true, nil
	}
	_, err := l.store.askLeader(ctx, b.stream, getRequest{Sequence: b.sequence})
	if errors.Is(err, errNoMessage) {
		return false, nil
	}
	return true, err
}

// dropBlob also removes the marker that a deleted object would leave for ever.
func (s *Store) dropBlob(ctx context.Context, name string) error {
	if err := s.blobs.Delete(ctx, name); err != nil && !errors.Is(err, jetstream.ErrObjectNotFound) {
		return fmt.Errorf("delete large body %s: %w", name, err)
	}
	return s.purge(ctx, blobsStream, s.blobs.infoSubject(name), math.MaxInt64)
}

// bytesFrom sums the blobs of a stream's messages from a sequence on.
func (l *blobLedger) bytesFrom(stream string, sequence uint64) (size int64) {
	for _, b := range l.blobs {
		if b.stream == stream && b.sequence >= sequence {
			size += b.size
		}
	}
	return size
}
