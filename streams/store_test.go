package streams

import (
	"bytes"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/sluice/sluice/internal/leak"
)

func TestMain(m *testing.M) { leak.Check(m) }

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// newStore makes a store on an embedded server.
func newStore(t *testing.T, layout Layout) *Store {
	t.Helper()
	log := slog.New(slog.NewTextHandler(t.Output(), nil))
	server := must(StartEmbedded(EmbeddedConfig{Dir: t.TempDir(), Listen: "127.0.0.1:0", Password: "test", Log: log}))
	t.Cleanup(server.Close)
	nc := must(Connect(server.URL(), "test", log))
	t.Cleanup(nc.Close)
	return must(Create(t.Context(), nc, layout, log))
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

func stateOf(t *testing.T, s *Store, stream string) jetstream.StreamState {
	return must(s.streamInfo(t.Context(), stream)).State
}

func TestEmbeddedServerFlushesEveryWriteAndWantsItsPassword(t *testing.T) {
	server := must(StartEmbedded(EmbeddedConfig{Dir: t.TempDir(), Listen: "127.0.0.1:0", Password: "right", Log: slog.New(slog.DiscardHandler)}))
	defer server.Close()
	if !server.server.Load().JetStreamConfig().SyncAlways {
		t.Error("it flushes lazily")
	}
	_, err := Connect(strings.Replace(server.URL(), "right", "planted", 1), "test", slog.New(slog.DiscardHandler))
	if !errors.Is(err, nats.ErrAuthorization) || strings.Contains(err.Error(), "planted") {
		t.Errorf("got %v", err)
	}
}

func TestServersThatCannotServeAreRefused(t *testing.T) {
	for _, c := range []struct {
		version string
		payload int64
		want    string
	}{{"2.12.4", 1 << 20, "too old"}, {"1.99.0", 1 << 20, "too old"}, {"2.15.3", 1 << 19, "max_payload"}, {"2.14.0-RC.1", 1 << 20, "<nil>"}, {"3.0.0", 8 << 20, "<nil>"}} {
		if got := fmt.Sprint(checkServer(c.version, c.payload)); !strings.Contains(got, c.want) {
			t.Errorf("%+v: got %s", c, got)
		}
	}
}

func TestANewStoreKeepsAWeekAndNeverEvictsByItself(t *testing.T) {
	s := newStore(t, Layout{})
	if got := s.Layout().Retain; got != 7*24*time.Hour {
		t.Errorf("history is kept for %v", got)
	}
	for _, stream := range []string{inboxStream, eventsStream, waitingStream, keptStream, dlqStream, blobsStream} {
		c := must(s.streamInfo(t.Context(), stream)).Config
		if c.Storage != jetstream.FileStorage || c.PersistMode != jetstream.DefaultPersistMode || c.MaxAge != 0 || c.Discard != jetstream.DiscardNew {
			t.Errorf("%s may lose messages: %+v", stream, c)
		}
	}
}

func TestLayoutIsKeptUnlessChanged(t *testing.T) {
	s := newStore(t, Layout{Partitions: 3, Retain: time.Hour})
	again := must(Create(t.Context(), s.Conn(), Layout{MaxStore: 1 << 30}, s.log))
	if want := (Layout{Partitions: 3, Replicas: 1, Retain: time.Hour, MaxStore: 1 << 30}); again.Layout() != want {
		t.Errorf("got %+v", again.Layout())
	}
	if _, err := Create(t.Context(), s.Conn(), Layout{Partitions: 4}, s.log); err == nil {
		t.Error("the partitions changed")
	}
	must(s.state.PutString(t.Context(), layoutKey, `{"v":2,"value":[]}`))
	if _, err := Open(t.Context(), s.Conn(), s.log); err == nil || !strings.Contains(err.Error(), "upgrade") {
		t.Errorf("a newer layout: %v", err)
	}
}

func TestPublishAllKeepsOrderAndDropsKnownIDs(t *testing.T) {
	s := newStore(t, Layout{})
	var want []string
	for _, size := range []int{1, 2, minAtomicBatch, maxAtomicBatch + 5} {
		for _, known := range []int{0, 1, size - 1, size} {
			// Those that are known are spread among the rest.
			var batch []*nats.Msg
			for i := range size {
				id := fmt.Sprint(len(want))
				if (size-1-i)*known%size < known && known > 0 && len(want) > i {
					id = want[i]
				} else {
					want = append(want, id)
				}
				batch = append(batch, &nats.Msg{Subject: eventPrefix + "0", Header: nats.Header{jetstream.MsgIDHeader: {id}}, Data: []byte(id)})
			}
			if err := s.publishAll(t.Context(), eventsStream, batch); err != nil {
				t.Fatalf("%d with %d known: %v", size, known, err)
			}
		}
	}
	if got := stateOf(t, s, eventsStream).Msgs; got != uint64(len(want)) {
		t.Fatalf("%d messages, want %d", got, len(want))
	}
	for i, id := range want {
		if got := must(s.load(t.Context(), eventsStream, uint64(i+1))); string(got) != id {
			t.Fatalf("message %d is %s", i+1, got)
		}
	}
}

func TestBlobsLiveAsLongAsTheirMessages(t *testing.T) {
	s := newStore(t, Layout{})
	ctx, large := t.Context(), bytes.Repeat([]byte("0123456789"), 200_000)
	for _, id := range []string{"1", "2", "2", "3", "4"} {
		must(s.publish(ctx, eventsStream, &nats.Msg{Subject: eventPrefix + "0", Header: nats.Header{jetstream.MsgIDHeader: {id}}, Data: large}))
	}
	ledger := blobLedger{store: s}
	if err := errors.Join(s.purge(ctx, eventsStream, "", 2), s.remove(ctx, eventsStream, 3), ledger.sweep(ctx, time.Now())); err != nil {
		t.Fatal(err)
	}
	if got := ledger.bytesFrom(eventsStream, 0); got != 2*int64(len(large)) {
		t.Errorf("blobs of %d bytes are left, want two bodies", got)
	}
	if !bytes.Equal(must(s.load(ctx, eventsStream, 2)), large) {
		t.Error("the body changed")
	}
	if err := errors.Join(s.purge(ctx, eventsStream, "", 5), ledger.sweep(ctx, time.Now())); err != nil {
		t.Fatal(err)
	}
	if got := stateOf(t, s, blobsStream).Msgs; got != 0 {
		t.Errorf("%d messages are left in the object store", got)
	}
}
