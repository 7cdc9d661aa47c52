package janitor

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/sluice/sluice/streams/internal/jet"
	"github.com/sluice/sluice/streams/internal/layout"
)

const (
	// deepSweepEvery is how often blobs are checked one by one, for messages that
	// were deleted from the middle of their stream, and chunks for their blobs.
	deepSweepEvery = 30 * time.Second
	// abandonedAfter is when a blob's writer has surely finished or given up,
	// even if the servers' clocks differ.
	abandonedAfter = 10 * jet.BlobTimeout
)

// A blobLedger is the janitor's list of blobs.
type blobLedger struct {
	client   *jet.Client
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
			if streams[b.stream], err = l.client.Stream(b.stream).Info(ctx); err != nil {
				return err
			}
		}
		if wanted, err := l.wanted(ctx, b, streams[b.stream], deep); err != nil {
			return err
		} else if wanted {
			kept = append(kept, b)
		} else if err := l.client.Blobs().Delete(ctx, b.name); err != nil {
			return err
		}
	}
	l.blobs = kept
	if !deep {
		return nil
	}
	l.nextDeep = time.Now().Add(deepSweepEvery)
	return l.sweepChunks(ctx, serverTime.Add(-abandonedAfter))
}

// sweepChunks removes the chunks of writers that began before a time, and died
// before they stored an info.
func (l *blobLedger) sweepChunks(ctx context.Context, before time.Time) error {
	orphans, err := l.client.Blobs().ChunkSubjects(ctx)
	if err != nil {
		return err
	}
	for _, b := range l.blobs {
		delete(orphans, b.chunks)
	}
	for subject := range orphans {
		first, err := l.client.Stream(layout.Blobs).Next(ctx, subject, 1)
		if err != nil && !errors.Is(err, jet.ErrGone) {
			return fmt.Errorf("read %s: %w", subject, err)
		}
		if err != nil || !first.Stored.Before(before) {
			delete(orphans, subject)
		}
	}
	if len(orphans) == 0 {
		return nil
	}
	// The list may be stale, and leaves out other people's objects.
	owned := func(info *jetstream.ObjectInfo) { delete(orphans, l.client.Blobs().ChunkSubject(info)) }
	if err := l.client.Blobs().EachInfo(ctx, owned); err != nil {
		return err
	}
	for subject := range orphans {
		if err := l.client.Stream(layout.Blobs).Purge(ctx, subject, math.MaxInt64); err != nil {
			return err
		}
	}
	return nil
}

func (l *blobLedger) list(ctx context.Context) error {
	info, err := l.client.Stream(layout.Blobs).Info(ctx)
	if err != nil || info.State.LastSeq == l.listed {
		return err
	}
	var blobs []blob
	if err := l.client.Blobs().EachInfo(ctx, func(o *jetstream.ObjectInfo) {
		stream := o.Metadata["stream"]
		if !slices.Contains(layout.AllStreams(), stream) {
			return // it is somebody else's
		}
		sequence, err := strconv.ParseUint(o.Metadata["sequence"], 10, 64)
		if o.Deleted { // its deletion was cut short
			sequence, err = 0, nil
		}
		blobs = append(blobs, blob{
			name: o.Name, stream: stream, chunks: l.client.Blobs().ChunkSubject(o), size: int64(o.Size),
			written: o.ModTime, placed: err == nil, sequence: sequence,
		})
	}); err != nil {
		return fmt.Errorf("list large bodies: %w", err)
	}
	l.blobs, l.listed = blobs, info.State.LastSeq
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
	case state.NumDeleted == 0:
		return true, nil
	case !deep && b.stream != layout.Waiting: // there each snapshot leaves large ones behind
		return true, nil
	}
	_, err := l.client.Stream(b.stream).Get(ctx, b.sequence)
	if errors.Is(err, jet.ErrGone) {
		return false, nil
	}
	return true, err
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
