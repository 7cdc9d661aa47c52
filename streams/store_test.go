package streams

import (
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/sluice/sluice/internal/leak"
	"github.com/sluice/sluice/streams/internal/layout"
	"github.com/sluice/sluice/streams/internal/storetest"
)

func TestMain(m *testing.M) { leak.Check(m) }

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// newStore makes a store on an embedded server.
func newStore(t *testing.T, shape Layout) *Store {
	t.Helper()
	nc, log := storetest.Connect(t)
	return must(Create(t.Context(), nc, shape, log))
}

func TestANewStoreKeepsAWeekAndNeverEvictsByItself(t *testing.T) {
	s := newStore(t, Layout{})
	if got := s.Layout().Retain; got != 7*24*time.Hour {
		t.Errorf("history is kept for %v", got)
	}
	for _, stream := range []string{layout.Inbox, layout.Events, layout.Waiting, layout.Kept, layout.DLQ, layout.Blobs} {
		c := must(s.client.Stream(stream).Info(t.Context())).Config
		if c.Storage != jetstream.FileStorage || c.PersistMode != jetstream.DefaultPersistMode || c.MaxAge != 0 ||
			c.Discard != jetstream.DiscardNew {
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
	must(
		must(
			s.client.JetStream().KeyValue(t.Context(), layout.StateBucket),
		).PutString(
			t.Context(),
			"layout",
			`{"v":3,"value":[]}`,
		),
	)
	if _, err := Open(t.Context(), s.Conn(), s.log); err == nil || !strings.Contains(err.Error(), "upgrade") {
		t.Errorf("a newer layout: %v", err)
	}
}
