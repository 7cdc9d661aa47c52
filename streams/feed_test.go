package streams

import (
	"context"
	"fmt"
	"math/rand/v2"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// A feedRig writes numbered events to two partitions, and reads the first one's.
type feedRig struct {
	*testing.T
	store *Store
	feed  *feed
	sent  int
	want  []string
	// passed and delivered count the events that came each way.
	passed, delivered int
}

func newFeedRig(t *testing.T) *feedRig {
	t.Helper()
	r := &feedRig{T: t, store: newStore(t, Layout{Partitions: 2})}
	lease, _ := newLease(t.Context(), 0, time.Now().Add(time.Hour))
	r.feed = r.store.newFeed(lease, 0)
	t.Cleanup(func() {
		lease.expiry.Stop()
		r.feed.stop()
	})
	return r
}

// batch returns n new events, of which every oneIn-th is the first partition's.
func (r *feedRig) batch(n, oneIn int) (messages []*nats.Msg) {
	for range n {
		r.sent++
		id, partition := strconv.Itoa(r.sent), min(r.sent%oneIn, 1)
		if partition == 0 {
			r.want = append(r.want, id)
		}
		messages = append(messages, &nats.Msg{Subject: partitionSubject(eventPrefix, partition), Header: nats.Header{jetstream.MsgIDHeader: {id}}, Data: []byte(id)})
	}
	return messages
}

func (r *feedRig) write(through *Store, batch []*nats.Msg) {
	if err := through.publishAll(r.Context(), eventsStream, batch); err != nil {
		r.Error(err)
	}
}

// drain checks that the feed yields just what is wanted, as the stream has it.
func (r *feedRig) drain() {
	r.Helper()
	ctx, cancel := context.WithTimeout(r.Context(), time.Minute)
	defer cancel()
	for len(r.want) > 0 {
		events, delivery, err := r.feed.next(ctx, r.Context())
		if err != nil || len(events) > len(r.want) {
			r.Fatalf("%d events where %d are left: %v", len(events), len(r.want), err)
		}
		for i, e := range events {
			if string(e.Data) != r.want[i] {
				r.Fatalf("got event %s, want %s", e.Data, r.want[i])
			}
		}
		if last := events[len(events)-1]; string(must(r.store.load(ctx, eventsStream, last.Sequence))) != string(last.Data) {
			r.Fatalf("event %s is not at sequence %d", last.Data, last.Sequence)
		}
		if r.want = r.want[len(events):]; delivery == nil {
			r.passed += len(events)
		} else {
			r.delivered += len(events)
		}
	}
}

func TestALargeBatchTakesTheShortcutAndAnotherWritersEventsStillCome(t *testing.T) {
	r := newFeedRig(t)
	other := must(Open(t.Context(), r.store.Conn(), r.store.log))
	r.write(r.store, r.batch(minShortcut, 1))
	if r.drain(); r.delivered != 0 {
		t.Errorf("%d events of a large batch came from the consumer", r.delivered)
	}
	r.write(other, r.batch(3, 1))
	if r.drain(); r.delivered != 3 {
		t.Errorf("%d of another writer's 3 events came from the consumer", r.delivered)
	}
}

func TestAFeedYieldsEachEventOnceInOrderWhicheverWayItComes(t *testing.T) {
	for seed := range uint64(4) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			r, random := newFeedRig(t), rand.New(rand.NewPCG(seed, 0))
			other := must(Open(t.Context(), r.store.Conn(), r.store.log))
			r.write(r.store, r.batch(minShortcut, 2))
			r.drain()
			for range 6 {
				var writes []func()
				for range 1 + random.IntN(2*maxParcels) {
					size := []int{1, 5, minAtomicBatch, minShortcut, minShortcut}[random.IntN(5)]
					batch, through := r.batch(size, []int{1, 3, 700}[random.IntN(3)]), r.store
					switch random.IntN(8) {
					case 0:
						through = other
					case 1: // a repeat, which a batch cannot be stored whole with
						writes = append(writes, func() { r.write(through, batch[:1]) })
					}
					writes = append(writes, func() { r.write(through, batch) })
				}
				var writing sync.WaitGroup
				writing.Go(func() {
					for _, write := range writes {
						write()
					}
				})
				if random.IntN(2) == 0 {
					writing.Wait() // so that parcels pile up
				}
				r.drain()
				writing.Wait()
			}
			if r.passed == 0 || r.delivered == 0 {
				t.Errorf("%d events were passed and %d delivered; want some of each", r.passed, r.delivered)
			}
		})
	}
}
