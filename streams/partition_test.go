package streams

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"
	"unique"

	"github.com/nats-io/nats.go"

	"github.com/sluice/sluice/pipeline"
)

// hold opens partition 0 under a lease that outlasts the test.
func hold(t *testing.T, s *Store) *Partition {
	t.Helper()
	lease, ctx := newLease(t.Context(), 0, time.Now().Add(time.Hour))
	p := must(s.OpenPartition(ctx, lease))
	t.Cleanup(func() {
		lease.expiry.Stop()
		p.Close()
	})
	return p
}

func storeEvents(t *testing.T, s *Store, n, size int) {
	t.Helper()
	first := stateOf(t, s, eventsStream).LastSeq + 1
	messages := make([]*nats.Msg, n)
	for i := range messages {
		messages[i] = &nats.Msg{Subject: eventPrefix + "0", Data: fmt.Append(bytes.Repeat([]byte(" "), size), first+uint64(i))}
	}
	if err := s.publishAll(t.Context(), eventsStream, messages); err != nil {
		t.Fatal(err)
	}
}

// claim returns the next n WorkItems.
func claim(t *testing.T, p *Partition, n int) (items []*pipeline.WorkItem) {
	t.Helper()
	for len(items) < n {
		items = append(items, must(p.Claim(t.Context(), func(_ context.Context, events []pipeline.Event) (planned []*pipeline.WorkItem, _ error) {
			for _, e := range events {
				planned = append(planned, &pipeline.WorkItem{Sequence: e.Sequence, Class: unique.Make(pipeline.Class{Namespace: "crm"}), Size: int32(len(e.Data))})
			}
			return planned, nil
		}))...)
	}
	return items
}

func sequences(items []*pipeline.WorkItem) (all []uint64) {
	for _, item := range items {
		all = append(all, item.Sequence)
	}
	return all
}

func letterOf(id string) *pipeline.DeadLetter {
	return &pipeline.DeadLetter{Namespace: "crm", Envelope: pipeline.QueueEnvelope{ID: id, Namespace: "crm", Payload: []byte("{}")}}
}

func TestSuccessorGetsExactlyWhatWasUnfinished(t *testing.T) {
	s := newStore(t, Layout{Partitions: 1})
	random := rand.New(rand.NewPCG(1, 2))
	unfinished, attempts := []uint64{}, map[uint64]int{}
	for round := range uint64(30) {
		p := hold(t, s)
		if want := round > 0 && round%2 == 0; p.Interrupted() != want {
			t.Fatalf("round %d: interrupted is %v", round, !want)
		}
		storeEvents(t, s, 20, 10)
		for i := range uint64(20) {
			unfinished = append(unfinished, 20*round+i+1)
		}
		items := claim(t, p, len(unfinished))
		if !slices.Equal(sequences(items), unfinished) {
			t.Fatalf("round %d: got %v, want %v", round, sequences(items), unfinished)
		}
		unfinished = nil
		var survivor *pipeline.WorkItem
		for i, item := range items {
			p.mu.Lock()
			state := p.live[item].state
			p.mu.Unlock()
			if state != nil && state.Attempts != attempts[item.Sequence] || state == nil && attempts[item.Sequence] > 0 {
				t.Fatalf("event %d has state %+v, want %d attempts", item.Sequence, state, attempts[item.Sequence])
			}
			if i > 0 && random.IntN(2) == 0 {
				p.Complete(items[i:i+1], nil)
				continue
			}
			attempts[item.Sequence]++
			p.Retry(item, &pipeline.State{Attempts: attempts[item.Sequence]})
			unfinished, survivor = append(unfinished, item.Sequence), item
		}
		var err error
		if round%2 == 0 {
			err = p.Release(t.Context())
		} else {
			err = p.Renew(t.Context(), survivor, &pipeline.State{Attempts: attempts[survivor.Sequence]})
		}
		if p.Close(); err != nil {
			t.Fatal(err)
		}
	}
	if got := stateOf(t, s, waitingStream).Msgs; got > 5 {
		t.Errorf("the journal has grown to %d checkpoints", got)
	}
}

func TestFormerHolderCanSettleNothing(t *testing.T) {
	s := newStore(t, Layout{Partitions: 1})
	storeEvents(t, s, 2, 10)
	former := hold(t, s)
	items := claim(t, former, 2)
	if err := former.Renew(t.Context(), items[0], &pipeline.State{}); err != nil {
		t.Fatal(err)
	}
	hold(t, s).Close() // while the former holder still trusts its lease
	former.Complete(items[:1], nil)
	if err := former.Renew(t.Context(), items[1], &pipeline.State{}); !errors.Is(err, pipeline.ErrLeaseLost) {
		t.Fatalf("got %v", err)
	}
	if got := sequences(claim(t, hold(t, s), 2)); !slices.Equal(got, []uint64{1, 2}) {
		t.Errorf("got %v", got)
	}
}

func TestStolenDeliveriesAreClaimedAllTheSame(t *testing.T) {
	s := newStore(t, Layout{Partitions: 1})
	p := hold(t, s)
	storeEvents(t, s, 1, 10)
	claim(t, p, 1)
	thief := must(must(s.js.Consumer(t.Context(), eventsStream, "partition-0")).Fetch(3))
	for stolen := 0; stolen < 3; {
		storeEvents(t, s, 10, 10)
		stolen = len(thief.Messages())
	}
	storeEvents(t, s, 1, 10)
	got := sequences(claim(t, p, int(stateOf(t, s, eventsStream).Msgs)-1))
	for i, sequence := range got {
		if sequence != uint64(i+2) {
			t.Fatalf("got %v", got)
		}
	}
}

func TestFieldCase26_AnEventStaysUntilItsLetterIsStored(t *testing.T) {
	s := newStore(t, Layout{Partitions: 1})
	storeEvents(t, s, 1, 10)
	dlq := must(s.streamInfo(t.Context(), dlqStream)).Config
	dlq.MaxMsgSize = 1
	must(s.js.UpdateStream(t.Context(), dlq))
	p := hold(t, s)
	p.Fail(claim(t, p, 1), letterOf("a"))
	if err := p.Release(t.Context()); err == nil {
		t.Fatal("the letter cannot have been stored")
	}
	p.Close()

	dlq.MaxMsgSize = -1
	must(s.js.UpdateStream(t.Context(), dlq))
	p = hold(t, s)
	p.Fail(claim(t, p, 1), letterOf("a"))
	if err := p.Release(t.Context()); err != nil || stateOf(t, s, dlqStream).Msgs != 1 {
		t.Fatalf("%v, with %d letters", err, stateOf(t, s, dlqStream).Msgs)
	}
}

func TestFieldCase24_WaitingWorkLeavesTheConsumerEmpty(t *testing.T) {
	s := newStore(t, Layout{Partitions: 1})
	storeEvents(t, s, 5000, 10)
	claim(t, hold(t, s), 5000)
	eventually(t, "the consumer has nothing pending", func() bool {
		info := must(s.js.Consumer(t.Context(), eventsStream, "partition-0")).CachedInfo()
		return info.NumAckPending == 0 && info.AckFloor.Stream == 5000
	})
}

func TestAnEventWhoseBlobIsLostHoldsUpNothing(t *testing.T) {
	s := newStore(t, Layout{Partitions: 1})
	storeEvents(t, s, 1, 2<<20)
	storeEvents(t, s, 1, 10)
	if err := s.purge(t.Context(), blobsStream, "", 2); err != nil {
		t.Fatal(err)
	}
	p := hold(t, s)
	lost := must(pipeline.DecodeQueueEnvelope(must(p.Load(t.Context(), claim(t, p, 2)[0]))))
	if lost.Namespace != "crm" || !strings.Contains(lost.Fault, "missing or damaged") {
		t.Errorf("got %+v", lost)
	}
}

func TestRunsWaitWhileTooManyLettersAreNotYetStored(t *testing.T) {
	s := newStore(t, Layout{})
	storeEvents(t, s, 2, 10)
	p := hold(t, s)
	items := claim(t, p, 2)
	large := *items[0]
	large.Size = maxPendingLetters + 1
	p.Fail([]*pipeline.WorkItem{&large}, letterOf("a"))
	if err := p.Renew(t.Context(), items[1], nil); err != nil {
		t.Fatal(err)
	}
	if stored := stateOf(t, s, dlqStream).Msgs; stored != 1 {
		t.Errorf("a run began with %d of 1 letters stored", stored)
	}
}
