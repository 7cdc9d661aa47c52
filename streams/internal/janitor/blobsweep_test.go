package janitor

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"errors"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/sluice/sluice/streams/internal/jet"
	"github.com/sluice/sluice/streams/internal/layout"
	"github.com/sluice/sluice/streams/internal/storetest"
)

func TestChunksWithNoInfoAreSweptOnceTheyAreOld(t *testing.T) {
	t.Parallel()
	s := storetest.New(t, layout.Layout{})
	ctx, large := t.Context(), bytes.Repeat([]byte("0123456789"), 200_000)
	sweep := func(ledger blobLedger, after time.Duration) uint64 {
		if err := ledger.sweep(ctx, time.Now().Add(after)); err != nil {
			t.Fatal(err)
		}
		return s.Info(layout.Blobs).State.Msgs
	}
	abandon := func() {
		must(
			s.Client.JetStream().Publish(
				ctx,
				s.Client.Blobs().ChunkSubject(&jetstream.ObjectInfo{NUID: "abandoned"}),
				[]byte("chunk"),
			),
		)
	}

	abandon()
	if sweep(blobLedger{client: s.Client}, 2*jet.BlobTimeout) != 1 {
		t.Error("a chunk is gone whose writer may be at work")
	}
	if sweep(blobLedger{client: s.Client}, abandonedAfter) != 0 {
		t.Error("an abandoned chunk is left")
	}

	must(s.Client.Stream(layout.Events).Publish(ctx, &nats.Msg{Subject: layout.EventPrefix + "0", Data: large}))
	live := s.Info(layout.Blobs).State.Msgs
	abandon()
	stale := blobLedger{client: s.Client, listed: s.Info(layout.Blobs).State.LastSeq} // it lacks the live blob
	if left := sweep(
		stale,
		abandonedAfter,
	); left != live ||
		!bytes.Equal(must(s.Client.Stream(layout.Events).Load(ctx, 1)), large) {
		t.Errorf("%d messages are left, want the %d of the live blob", left, live)
	}
}

func TestTheSweepFinishesADeletionThatWasCutShort(t *testing.T) {
	t.Parallel()
	s := storetest.New(t, layout.Layout{})
	ctx := t.Context()
	info := must(
		s.Client.Blobs().Put(
			ctx,
			jetstream.ObjectMeta{Name: "large", Metadata: map[string]string{"stream": layout.Events}},
			make([]byte, 2<<20),
		),
	)
	info.Deleted = true // the first step of a deletion
	subject := "$O." + layout.BlobsBucket + ".M." + base64.URLEncoding.EncodeToString([]byte(info.Name))
	rollup := nats.Header{jetstream.MsgRollup: {jetstream.MsgRollupSubject}}
	must(
		s.Client.JetStream().PublishMsg(
			ctx,
			&nats.Msg{Subject: subject, Header: rollup, Data: must(json.Marshal(info))},
		),
	)
	err := (&blobLedger{client: s.Client}).sweep(ctx, time.Now())
	if left := s.Info(layout.Blobs).State.Msgs; err != nil || left != 0 {
		t.Errorf("got %v, and %d messages are left", err, left)
	}
}

func TestBlobsLiveAsLongAsTheirMessages(t *testing.T) {
	s := storetest.New(t, layout.Layout{})
	ctx, large := t.Context(), bytes.Repeat([]byte("0123456789"), 200_000)
	for _, id := range []string{"1", "2", "2", "3", "4"} {
		must(
			s.Client.Stream(
				layout.Events,
			).Publish(
				ctx,
				&nats.Msg{
					Subject: layout.EventPrefix + "0",
					Header:  nats.Header{jetstream.MsgIDHeader: {id}},
					Data:    large,
				},
			),
		)
	}
	ledger := blobLedger{client: s.Client}
	if err := errors.Join(
		s.Client.Stream(layout.Events).Purge(ctx, "", 2),
		s.Client.Stream(layout.Events).Remove(ctx, 3),
		ledger.sweep(ctx, time.Now()),
	); err != nil {
		t.Fatal(err)
	}
	if got := ledger.bytesFrom(layout.Events, 0); got != 2*int64(len(large)) {
		t.Errorf("blobs of %d bytes are left, want two bodies", got)
	}
	if !bytes.Equal(must(s.Client.Stream(layout.Events).Load(ctx, 2)), large) {
		t.Error("the body changed")
	}
	if err := errors.Join(s.Client.Stream(layout.Events).Purge(ctx, "", 5), ledger.sweep(ctx, time.Now())); err != nil {
		t.Fatal(err)
	}
	if got := s.Info(layout.Blobs).State.Msgs; got != 0 {
		t.Errorf("%d messages are left in the object store", got)
	}
}
