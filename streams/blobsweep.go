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

const (
	// deepSweepEvery is how often blobs are checked one by one, for messages that
	// were deleted from the middle of their stream, and chunks for their blobs.
	deepSweepEvery = 30 * time.Second
	// abandonedAfter is when a blob's writer has surely finished or given up,
	// even if the servers' clocks differ.
	abandonedAfter = 10 * blobTimeout
)

// A blobLedger is the janitor's list of blobs.
type blobLedger struct {
	store    *Store
	blobs    []blob
	listed   uint64 // the object store's last sequence at the time
	nextDeep time.Time
}

type blob struct {
	name, stream string
	chunks       string // their subject
	size         int64
	written      time.Time
	// placed is false if the writer never learnt its message's sequence.
	placed   bool
	sequence uint64
}

// sweep removes the blobs whose messages are gone, and the chunks that have no blob.
func (l *blobLedger) sweep(ctx context.Context, serverTime time.Time) error {
	if err := l.list(ctx); err != nil {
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
	if l.blobs = kept; !deep {
		return nil
	}
	l.nextDeep = time.Now().Add(deepSweepEvery)
	return l.sweepChunks(ctx, serverTime.Add(-abandonedAfter))
}

// sweepChunks removes the chunks of writers that began before a time, and died
// before they stored an info.
func (l *blobLedger) sweepChunks(ctx context.Context, before time.Time) error {
	orphans, err := l.store.blobs.chunkSubjects(ctx)
	if err != nil {
		return err
	}
	for _, b := range l.blobs {
		delete(orphans, b.chunks)
	}
	for subject := range orphans {
		if first, err := l.store.nextMessage(ctx, blobsStream, subject, 1); err != nil && !errors.Is(err, ErrGone) {
			return fmt.Errorf("read %s: %w", subject, err)
		} else if err != nil || !first.Time.Before(before) {
			delete(orphans, subject)
		}
	}
	if len(orphans) == 0 {
		return nil
	}
	// The list may be from a replica that is behind, so the leader has the last word.
	l.listed = 0
	if err := l.store.blobs.eachInfo(ctx, func(info *jetstream.ObjectInfo) { delete(orphans, l.store.blobs.chunkSubject(info)) }); err != nil {
		return err
	}
	for subject := range orphans {
		if err := l.store.purge(ctx, blobsStream, subject, math.MaxInt64); err != nil {
			return err
		}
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
	objects, err := l.store.blobs.List(ctx, jetstream.ListObjectsShowDeleted())
	if err != nil && !errors.Is(err, jetstream.ErrNoObjectsFound) {
		return fmt.Errorf("list large bodies: %w", err)
	}
	l.blobs, l.listed = make([]blob, len(objects)), info.State.LastSeq
	for i, o := range objects {
		sequence, err := strconv.ParseUint(o.Metadata["sequence"], 10, 64)
		if o.Deleted { // its deletion was cut short
			sequence, err = 0, nil
		}
		l.blobs[i] = blob{o.Name, o.Metadata["stream"], l.store.blobs.chunkSubject(o), int64(o.Size), o.ModTime, err == nil, sequence}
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
		return oldest.Sub(b.written) < abandonedAfter, nil
	case b.sequence == 0 || b.sequence < state.FirstSeq:
		return false, nil
	case !deep || state.NumDeleted == 0:
		return true, nil
	}
	_, err := l.store.askLeader(ctx, b.stream, getRequest{Sequence: b.sequence})
	if errors.Is(err, ErrGone) {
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
