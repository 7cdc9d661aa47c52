package jet_test

import (
	"bytes"
	"context"
	"crypto/rand"
	"sync/atomic"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/sluice/sluice/streams/internal/jet"
	"github.com/sluice/sluice/streams/internal/layout"
	"github.com/sluice/sluice/streams/internal/storetest"
)

// A stream that takes no chunks for a moment looks like one with no leader.
func TestObjectIsWholeAfterAnElection(t *testing.T) {
	s := storetest.New(t, layout.Layout{})
	config := must(s.Client.JetStream().Stream(t.Context(), "OBJ_"+layout.TransitBucket)).CachedInfo().Config
	deaf := config
	deaf.Subjects = []string{"$O." + layout.TransitBucket + ".M.>"}
	must(s.Client.JetStream().UpdateStream(t.Context(), deaf))
	// The first chunk is told that there is no leader, and the next try finds one.
	chunks := "$O." + layout.TransitBucket + ".C.>"
	nc := s.Client.Conn()
	var turnedAway atomic.Bool
	deafness := must(nc.Subscribe(chunks, func(m *nats.Msg) {
		must(s.Client.JetStream().UpdateStream(t.Context(), config))
		turnedAway.Store(m.RespondMsg(&nats.Msg{Header: nats.Header{"Status": {"503"}}}) == nil)
	}))
	if err := deafness.AutoUnsubscribe(1); err != nil {
		t.Fatal(err)
	}

	transit := must(s.Client.Objects(layout.TransitBucket).Open(t.Context()))
	data := make([]byte, jet.MaxInline)
	must(rand.Read(data))
	must(transit.PutBytes(t.Context(), "large", data))
	if !turnedAway.Load() {
		t.Fatal("no chunk was turned away")
	}
	for reader, bucket := range map[string]jetstream.ObjectStore{"ours": transit, "the client's": must(s.Client.JetStream().ObjectStore(t.Context(), layout.TransitBucket))} {
		if got, err := bucket.GetBytes(t.Context(), "large"); err != nil || !bytes.Equal(got, data) {
			t.Errorf("%s read %d of %d bytes: %v", reader, len(got), len(data), err)
		}
	}
}

func TestAnObjectThatIsCancelledLeavesNoChunks(t *testing.T) {
	s := storetest.New(t, layout.Layout{})
	config := s.Info(layout.Blobs).Config
	config.Subjects = []string{"$O." + layout.BlobsBucket + ".C.>"}
	must(s.Client.JetStream().UpdateStream(t.Context(), config))
	// The writer is stopped at its last step, with every chunk stored.
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	must(s.Client.Conn().Subscribe("$O."+layout.BlobsBucket+".M.>", func(*nats.Msg) { cancel() }))

	_, err := s.Client.Blobs().Put(ctx, jetstream.ObjectMeta{Name: "large"}, make([]byte, jet.MaxInline))
	if state := s.Info(layout.Blobs).State; err == nil || state.LastSeq != 2 || state.Msgs != 0 {
		t.Errorf("got %v, and %d of %d chunks are left", err, state.Msgs, state.LastSeq)
	}
}
