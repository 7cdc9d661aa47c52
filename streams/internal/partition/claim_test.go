package partition

import (
	"sync"
	"testing"
	"time"

	natsserver "github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/sluice/sluice/pipeline"
	"github.com/sluice/sluice/streams/internal/events"
	"github.com/sluice/sluice/streams/internal/layout"
	"github.com/sluice/sluice/streams/internal/lease"
	"github.com/sluice/sluice/streams/internal/room"
	"github.com/sluice/sluice/streams/internal/storetest"
)

func TestAClaimThatIsNeverAcknowledgedEndsWithItsLease(t *testing.T) {
	t.Parallel()
	s := storetest.New(t, layout.Layout{Partitions: 1})
	p := hold(t, s)
	s.AddEvents(1, 10)
	checkClaims(t, p, 1)
	// The holder pulls only while it claims, so the next event goes to one who then dies.
	consumer := must(s.Client.JetStream().Consumer(t.Context(), layout.Events, "partition-0"))
	storetest.Eventually(
		t,
		"the holder's pull has run out",
		func() bool { return must(consumer.Info(t.Context())).NumWaiting == 0 },
	)
	s.AddEvents(1, 10)
	began := time.Now()
	must(consumer.Next())

	checkClaims(t, p, 2)
	if took := time.Since(began); took < lease.Term || took > 3*lease.Term {
		t.Errorf("it came back after %v, and a lease is %v", took, lease.Term)
	}
	if troubles := s.Loops.Troubles(); len(troubles) > 0 {
		t.Errorf("that was taken for a fault: %v", troubles)
	}
}

func TestClaimsAreBoundedUntilACheckpointCoversThem(t *testing.T) {
	t.Parallel()
	const most = 100
	s := storetest.NewLimited(t, layout.Layout{Partitions: 1}, natsserver.JSLimitOpts{MaxAckPending: most})
	p := hold(t, s)
	s.AddEvents(1, 10)
	first := checkClaims(t, p, 1)
	mend := refuseWrites(t, s, layout.Waiting)
	p.Retry(first[0], &pipeline.State{})
	awaitTrouble(t, s, "write checkpoint")

	s.AddEvents(10*most, 10)
	claimed := len(storetest.Claim(t, p, most-1))
	unclaimed := must(events.ListUnclaimed(t.Context(), s.Client, 1))
	info := must(s.Client.Stream(layout.Events).Consumer(t.Context(), "partition-0"))
	if info.NumAckPending != most || len(unclaimed) != 1 || unclaimed[0].Count < 10*most || unclaimed[0].Sequence > 2 {
		t.Errorf("with no checkpoint, %d are pending and the unclaimed are %+v", info.NumAckPending, unclaimed)
	}
	mend()
	storetest.Claim(t, p, 10*most-claimed)
	storetest.Eventually(
		t,
		"all are acknowledged",
		func() bool { return len(must(events.ListUnclaimed(t.Context(), s.Client, 1))) == 0 },
	)
}

// refuseWrites makes a stream refuse every message, until mend is called.
func refuseWrites(t *testing.T, s *storetest.Store, stream string) (mend func()) {
	config := s.Info(stream).Config
	refusing := config
	refusing.MaxMsgSize = 1
	must(s.Client.JetStream().UpdateStream(t.Context(), refusing))
	return func() { must(s.Client.JetStream().UpdateStream(t.Context(), config)) }
}

func TestAHolderOutlastsAFailedWriteAndRepeatsNothing(t *testing.T) {
	t.Parallel()
	for _, stream := range []string{layout.Notes, layout.DLQ, layout.Waiting} {
		s := storetest.New(t, layout.Layout{Partitions: 1})
		s.AddEvents(3, 10)
		p := hold(t, s)
		items := checkClaims(t, p, 1, 2, 3)
		flush(t, p)
		mend := refuseWrites(t, s, stream)
		p.Fail(items[:1], storetest.Letter("a"))
		awaitTrouble(t, s, "exceeds maximum")
		p.Complete(items[1:2], nil)
		mend()
		flush(t, p)
		storetest.Eventually(t, "the trouble is over", func() bool { return len(s.Loops.Troubles()) == 0 })
		p.Close()
		checkClaims(t, hold(t, s), 3)
		if letters, notes := s.Info(
			layout.DLQ,
		).State.Msgs, s.Info(
			layout.Notes,
		).State.Msgs; letters != 1 ||
			notes != 1 {
			t.Errorf("%s: %d letters and %d notes", stream, letters, notes)
		}
	}
}

func TestAConsumerThatCannotBeMadeIsATroubleUntilItCan(t *testing.T) {
	t.Parallel()
	s := storetest.NewLimited(t, layout.Layout{Partitions: 1}, natsserver.JSLimitOpts{DefaultMaxConsumers: 1})
	js := s.Client.JetStream()
	must(js.CreateConsumer(t.Context(), layout.Events, jetstream.ConsumerConfig{Durable: "other"}))
	s.AddEvents(1, 10)
	p := hold(t, s)
	var claiming sync.WaitGroup
	defer claiming.Wait()
	claiming.Go(func() { storetest.Claim(t, p, 1) })
	awaitTrouble(t, s, "max_consumers")
	if unclaimed := must(
		events.ListUnclaimed(t.Context(), s.Client, 1),
	); len(unclaimed) != 1 ||
		unclaimed[0].Sequence != 1 {
		t.Errorf("the unclaimed are %+v", unclaimed)
	}
	if err := js.DeleteConsumer(t.Context(), layout.Events, "other"); err != nil {
		t.Error(err)
	}
}

func TestClaimingStopsWhileTheMemoryIsSpent(t *testing.T) {
	t.Parallel()
	s := storetest.New(t, layout.Layout{Partitions: 1})
	parts := partsOf(t, s)
	parts.Memory = room.NewMemory(100 * itemMemory)
	p := holdWith(t, parts)
	s.AddEvents(100, 10)
	items := storetest.Claim(t, p, 63)
	s.AddEvents(1, 10)
	var claiming sync.WaitGroup
	claiming.Go(func() { storetest.Claim(t, p, 1) })
	awaitTrouble(t, s, "--max-memory")
	p.Complete(items, nil)
	claiming.Wait()
}
