package jet_test

import (
	"fmt"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/sluice/sluice/streams/internal/jet"
	"github.com/sluice/sluice/streams/internal/layout"
	"github.com/sluice/sluice/streams/internal/storetest"
)

func TestPublishAllKeepsOrderAndDropsKnownIDs(t *testing.T) {
	s := storetest.New(t, layout.Layout{})
	var want []string
	for _, size := range []int{1, 2, 12, jet.MaxBatch + 5} {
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
				batch = append(
					batch,
					&nats.Msg{
						Subject: layout.EventPrefix + "0",
						Header:  nats.Header{jetstream.MsgIDHeader: {id}},
						Data:    []byte(id),
					},
				)
			}
			if err := s.Client.Stream(layout.Events).PublishAll(t.Context(), batch); err != nil {
				t.Fatalf("%d with %d known: %v", size, known, err)
			}
		}
	}
	if got := s.Info(layout.Events).State.Msgs; got != uint64(len(want)) {
		t.Fatalf("%d messages, want %d", got, len(want))
	}
	for i, id := range want {
		if got := must(s.Client.Stream(layout.Events).Load(t.Context(), uint64(i+1))); string(got) != id {
			t.Fatalf("message %d is %s", i+1, got)
		}
	}
}
