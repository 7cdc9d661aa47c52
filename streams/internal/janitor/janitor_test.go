package janitor

import (
	"context"
	"errors"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/sluice/sluice/internal/share"
	"github.com/sluice/sluice/pipeline"
	"github.com/sluice/sluice/streams/internal/history"
	"github.com/sluice/sluice/streams/internal/jet"
	"github.com/sluice/sluice/streams/internal/layout"
	"github.com/sluice/sluice/streams/internal/letters"
	"github.com/sluice/sluice/streams/internal/losses"
	"github.com/sluice/sluice/streams/internal/partition"
	"github.com/sluice/sluice/streams/internal/room"
	"github.com/sluice/sluice/streams/internal/storetest"
)

// hold opens partition 0.
func hold(t *testing.T, s *storetest.Store) *partition.Partition {
	t.Helper()
	held, ctx := storetest.Lease(t, 0)
	past := history.New(s.Client, s.Layout)
	gate := room.NewGate(s.State, s.Loops)
	var running sync.WaitGroup
	t.Cleanup(running.Wait)
	running.Go(func() { gate.Run(ctx) })
	p := must(partition.Open(ctx, partition.Parts{
		Client:  s.Client,
		State:   s.State,
		Gate:    gate,
		Memory:  room.NewMemory(room.DefaultMaxMemory),
		History: past,
		Letters: letters.NewQueue(s.Client, past),
		Losses:  losses.NewRecord(s.State, s.Log),
		Loops:   s.Loops,
	}, held))
	t.Cleanup(p.Close)
	return p
}

var testConfig = Config{
	Namespaces: func() []string { return []string{"crm", "shop"} },
	Crowding:   func() []string { return nil },
	DeadBytes:  func(context.Context) (map[share.Key]int64, error) { return nil, nil },
}

func runJanitor(t *testing.T, s *storetest.Store) {
	var running sync.WaitGroup
	t.Cleanup(running.Wait)
	running.Go(func() { Run(t.Context(), s.Client, s.State, s.Loops, s.Log, testConfig) })
}

func TestJanitorRemovesOldHistoryAndNeverUnfinishedWork(t *testing.T) {
	t.Parallel()
	s := storetest.New(t, layout.Layout{Partitions: 1, Retain: time.Second})
	runJanitor(t, s)
	p := hold(t, s)
	s.AddEvents(100, 10)
	s.AddEvents(1, 2<<20)
	items := storetest.Claim(t, p, 101)
	p.Complete(items[1:50], &pipeline.Note{Outcome: pipeline.Unrouted})
	p.Complete(items[51:100], nil)
	if err := p.Renew(t.Context(), items[0], &pipeline.State{}); err != nil {
		t.Fatal(err)
	}
	s.AddEvents(1, 10) // and this one is not even claimed
	storetest.Eventually(t, "history and notes are gone", func() bool {
		return s.Info(layout.Events).State.Msgs == 1 && s.Info(layout.Notes).State.Msgs == 0
	})
	p.Close()

	p = hold(t, s)
	items = storetest.Claim(t, p, 4)
	for i, want := range []string{"1", "51", "101", "102"} {
		if got := strings.TrimSpace(string(must(p.Load(t.Context(), items[i])))); got != want {
			t.Errorf("item %d is %q, want %s", i, got, want)
		}
	}
	p.Complete(items[1:2], nil)
	storetest.Eventually(t, "a finished copy is gone", func() bool {
		_, err := s.Client.Stream(layout.Kept).Load(t.Context(), 2)
		return errors.Is(err, jet.ErrGone)
	})
	p.Complete(items, nil)
	storetest.Eventually(t, "nothing is left", func() bool {
		return s.Info(layout.Kept).State.Msgs+s.Info(layout.Events).State.Msgs+s.Info(layout.Blobs).State.Msgs == 0
	})
}

func TestDeadLettersOutliveTheHistory(t *testing.T) {
	t.Parallel()
	s := storetest.New(t, layout.Layout{Partitions: 1, Retain: time.Second})
	runJanitor(t, s)
	p := hold(t, s)
	s.AddEvents(2, 10)
	items, large := storetest.Claim(t, p, 2), storetest.Letter("large")
	large.Envelope.Payload = []byte(strings.Repeat("1", 2<<20))
	p.Fail(items[:1], storetest.Letter("small"))
	p.Fail(items[1:], large)
	storetest.Eventually(t, "the history is gone", func() bool { return s.Info(layout.Events).State.Msgs == 0 })
	if err := (&blobLedger{client: s.Client}).sweep(t.Context(), time.Now()); err != nil {
		t.Fatal(err)
	}
	for i, want := range []string{"small", "large"} {
		if letter, err := letters.NewQueue(
			s.Client,
			nil,
		).Letter(
			t.Context(),
			uint64(i+1),
		); err != nil ||
			letter.Envelope.ID != want {
			t.Errorf("the %s letter: %v", want, err)
		}
	}
}

func TestAnEventWhoseBlobIsLostStillDiesOnceTheHistoryIsGone(t *testing.T) {
	t.Parallel()
	s := storetest.New(t, layout.Layout{Partitions: 1, Retain: time.Second})
	p := hold(t, s)
	s.AddEvents(1, 2<<20)
	item := storetest.Claim(t, p, 1)[0]
	if err := s.Client.Stream(layout.Blobs).Purge(t.Context(), "", 2); err != nil {
		t.Fatal(err)
	}
	runJanitor(t, s)
	storetest.Eventually(t, "the history is gone", func() bool { return s.Info(layout.Events).State.Msgs == 0 })
	data, err := p.Load(t.Context(), item)
	if err != nil {
		t.Fatal(err)
	}
	if lost := must(
		pipeline.DecodeQueueEnvelope(data),
	); lost.Namespace != "crm" ||
		!strings.Contains(lost.Fault, "missing or damaged") {
		t.Errorf("got %+v", lost)
	}
}

func TestJanitorKeepsHistoryWithinItsRoom(t *testing.T) {
	t.Parallel()
	s := storetest.New(t, layout.Layout{Partitions: 1, MaxStore: layout.MinMaxStore})
	runJanitor(t, s)
	p := hold(t, s)
	for _, size := range []int{100 << 10, 2 << 20} { // in the stream, and as blobs
		n := (28 << 20) / size
		s.AddEvents(n, size)
		p.Complete(storetest.Claim(t, p, n), nil)
		storetest.Eventually(t, "history is cut back, and no further", func() bool {
			used := float64(
				s.Info(layout.Events).State.Bytes+s.Info(layout.Blobs).State.Bytes,
			) / float64(
				s.Layout.EventsBytes(),
			)
			return used < trimAt && used > trimTo/2
		})
	}
}

func TestFullNamespaceIsRefusedUntilItDrains(t *testing.T) {
	t.Parallel()
	s := storetest.New(t, layout.Layout{Partitions: 1, MaxStore: layout.MinMaxStore})
	runJanitor(t, s)
	p := hold(t, s)
	s.AddEvents(200, 100<<10)
	items := storetest.Claim(t, p, 200)
	gate := room.NewGate(s.State, s.Loops)
	var running sync.WaitGroup
	t.Cleanup(running.Wait)
	running.Go(func() { gate.Run(t.Context()) })
	publish := func(namespace string) error {
		_, err := s.Client.JetStream().Publish(
			t.Context(),
			layout.ProducerPrefix+namespace+".kind",
			nil,
			jetstream.WithRetryAttempts(0),
		)
		return err
	}
	storetest.Eventually(
		t,
		"both kinds of input are refused",
		func() bool { return len(gate.Refused()) == 1 && publish("crm") != nil },
	)
	if gate.Admits(share.Key{Namespace: "crm"}) {
		t.Error("a webhook would be taken")
	}
	if err := publish("shop"); err != nil {
		t.Errorf("another namespace: %v", err)
	}
	p.Complete(items, nil)
	storetest.Eventually(
		t,
		"it is open again",
		func() bool { return len(gate.Refused()) == 0 && publish("crm") == nil },
	)
}

func TestACutAndAFloorOfAnotherMomentRemoveNothing(t *testing.T) {
	t.Parallel()
	s := storetest.New(t, layout.Layout{Partitions: 1, Retain: time.Second})
	if err := errors.Join(
		s.State.Put(t.Context(), room.DirectiveKey, room.Directive{Cut: 500, Epoch: "old"}),
		s.State.Put(t.Context(), room.UsageKey(0), room.Usage{Floor: 500, Epoch: "old"}),
	); err != nil {
		t.Fatal(err)
	}
	s.AddEvents(10, 10)
	j := newJanitor(s.Client, s.State, s.Log, testConfig)
	storetest.Eventually(t, "the events are old enough to go", func() bool {
		if err := j.round(t.Context()); err != nil {
			t.Fatal(err)
		}
		return j.directive.Cut > 0
	})
	if left := s.Info(layout.Events).State.Msgs; left != 10 || j.directive.Cut > 11 {
		t.Errorf("%d of 10 unclaimed events are left, and the cut is %d", left, j.directive.Cut)
	}
}
