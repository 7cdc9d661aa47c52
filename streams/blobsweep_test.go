package streams

import (
	"bytes"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

func TestChunksWithNoInfoAreSweptOnceTheyAreOld(t *testing.T) {
	t.Parallel()
	s := newStore(t, Layout{})
	ctx, large := t.Context(), bytes.Repeat([]byte("0123456789"), 200_000)
	sweep := func(ledger blobLedger, after time.Duration) uint64 {
		if err := ledger.sweep(ctx, time.Now().Add(after)); err != nil {
			t.Fatal(err)
		}
		return stateOf(t, s, blobsStream).Msgs
	}
	abandon := func() {
		must(s.js.Publish(ctx, s.blobs.chunkSubject(&jetstream.ObjectInfo{NUID: "abandoned"}), []byte("chunk")))
	}

	abandon()
	if sweep(blobLedger{store: s}, 2*blobTimeout) != 1 {
		t.Error("a chunk is gone whose writer may be at work")
	}
	if sweep(blobLedger{store: s}, abandonedAfter) != 0 {
		t.Error("an abandoned chunk is left")
	}

	must(s.publish(ctx, eventsStream, &nats.Msg{Subject: eventPrefix + "0", Data: large}))
	live := stateOf(t, s, blobsStream).Msgs
	abandon()
	stale := blobLedger{store: s, listed: stateOf(t, s, blobsStream).LastSeq} // it lacks the live blob
	if left := sweep(stale, abandonedAfter); left != live || !bytes.Equal(must(s.load(ctx, eventsStream, 1)), large) {
		t.Errorf("%d messages are left, want the %d of the live blob", left, live)
	}
}

func TestTheSweepFinishesADeletionThatWasCutShort(t *testing.T) {
	t.Parallel()
	s := newStore(t, Layout{})
	ctx := t.Context()
	info := must(s.blobs.put(ctx, jetstream.ObjectMeta{Name: "large", Metadata: map[string]string{"stream": eventsStream}}, make([]byte, 2*blobChunk)))
	info.Deleted = true // the first step of a deletion
	if err := s.blobs.describe(ctx, info); err != nil {
		t.Fatal(err)
	}
	err := (&blobLedger{store: s}).sweep(ctx, time.Now())
	if left := stateOf(t, s, blobsStream).Msgs; err != nil || left != 0 {
		t.Errorf("got %v, and %d messages are left", err, left)
	}
}
