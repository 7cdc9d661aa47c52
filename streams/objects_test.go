package streams

import (
	"bytes"
	"context"
	"crypto/rand"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// A stream that takes no chunks for a moment looks like one with no leader.
func TestObjectIsWholeAfterAnElection(t *testing.T) {
	s := newStore(t, Layout{})
	config := must(s.js.Stream(t.Context(), s.transit.stream())).CachedInfo().Config
	deaf := config
	deaf.Subjects = []string{"$O." + transitBucket + ".M.>"}
	must(s.js.UpdateStream(t.Context(), deaf))
	var election sync.WaitGroup
	defer election.Wait()
	election.Go(func() {
		time.Sleep(100 * time.Millisecond) // less than the client waits before it sends again
		must(s.js.UpdateStream(t.Context(), config))
	})

	data := make([]byte, blobChunk+1000)
	must(rand.Read(data))
	eventually(t, "it is stored", func() bool {
		_, err := s.transit.PutBytes(t.Context(), "large", data)
		return err == nil
	})
	for reader, bucket := range map[string]jetstream.ObjectStore{"ours": s.transit, "the client's": s.transit.ObjectStore} {
		if got, err := bucket.GetBytes(t.Context(), "large"); err != nil || !bytes.Equal(got, data) {
			t.Errorf("%s read %d of %d bytes: %v", reader, len(got), len(data), err)
		}
	}
}

func TestAnObjectThatIsCancelledLeavesNoChunks(t *testing.T) {
	s := newStore(t, Layout{})
	config := must(s.streamInfo(t.Context(), blobsStream)).Config
	config.Subjects = []string{"$O." + blobsBucket + ".C.>"}
	must(s.js.UpdateStream(t.Context(), config))
	// The writer is stopped at its last step, with every chunk stored.
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	must(s.Conn().Subscribe(s.blobs.infoSubject("large"), func(*nats.Msg) { cancel() }))

	_, err := s.blobs.PutBytes(ctx, "large", make([]byte, 2*blobChunk))
	if state := stateOf(t, s, blobsStream); err == nil || state.LastSeq != 2 || state.Msgs != 0 {
		t.Errorf("got %v, and %d of %d chunks are left", err, state.Msgs, state.LastSeq)
	}
}
