package worker

import (
	"context"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/sluice/sluice/internal/concur"
	"github.com/sluice/sluice/internal/leak"
	"github.com/sluice/sluice/pipeline"
	"github.com/sluice/sluice/streams"
)

func TestMain(m *testing.M) { leak.Check(m) }

// objects is how many the events of exercise go round.
const objects = 8

// A store is one partition, for one holder after another.
type store interface {
	add(event []byte)
	// open returns the next holder's service. After abandon, it stores nothing more.
	open() (service pipeline.WorkItemService, abandon func(released bool))
}

// The other tests rest on the store in memory. This one shows that it fails as
// the real one does, and that the Worker keeps its promises on both.
func TestPromisesHoldThroughCrashesAndHandoversOnBothStores(t *testing.T) {
	for name, newStore := range map[string]func(*testing.T) store{"memory": newMemoryStore, "jetstream": newRealStore} {
		t.Run(name+"/handovers repeat nothing", func(t *testing.T) {
			if repeats := exercise(t, newStore(t), true); repeats > 0 {
				t.Errorf("%d runs were repeated", repeats)
			}
		})
		t.Run(name+"/crashes repeat the last moments", func(t *testing.T) {
			if repeats := exercise(t, newStore(t), false); repeats == 0 {
				t.Error("no crash lost anything, so nothing was shown")
			}
		})
	}
}

// exercise sends events through two flows that often fail, while the partition
// changes hands. It checks order, keys and loss, and returns the number of repeats.
func exercise(t *testing.T, s store, clean bool) (repeats int) {
	const holders, batch = 4, 40
	r := &rig{t: t}
	retry := pipeline.RetryPolicy{Backoff: time.Millisecond, MaxBackoff: time.Millisecond}
	r.setRoutes(map[string][]pipeline.Route{"*": {{
		Target: pipeline.Target{Flow: "sync", Retry: retry},
		Also:   []pipeline.Target{{Flow: "audit", Retry: retry, Coalesce: time.Millisecond}},
	}}})
	var mu sync.Mutex
	random, ran := rand.New(rand.NewPCG(1, 2)), make(chan struct{}, 1)
	done := map[string]bool{}
	r.answer(func(inv *pipeline.Invocation) error {
		mu.Lock()
		defer mu.Unlock()
		if random.IntN(4) == 0 {
			return errFailed
		}
		for _, e := range inv.Events {
			done[inv.Flow+e.ID] = true
		}
		concur.Offer(ran, struct{}{})
		return nil
	})
	await := func(events int) {
		for patience := time.After(time.Minute); ; {
			mu.Lock()
			got := len(done)
			mu.Unlock()
			if got >= 2*events {
				return
			}
			select {
			case <-ran:
			case <-patience:
				t.Fatalf("%d of %d runs are done", got, 2*events)
			}
		}
	}

	for holder := range holders {
		last := holder == holders-1
		service, abandon := s.open()
		ctx, kill := context.WithCancel(t.Context())
		yield, ended := make(chan struct{}), make(chan error)
		go func() { ended <- r.newWorker().Work(ctx, service, yield) }()
		for i := holder * batch; i < (holder+1)*batch; i++ {
			data, _ := pipeline.EncodeQueueEnvelope(nil, new(event(fmt.Sprint(string(rune('a'+i%objects)), i))))
			s.add(data)
		}
		await(holder*batch + batch/2)
		if last {
			await(holders * batch)
		}
		if clean || last {
			close(yield)
			if err := <-ended; err != nil {
				t.Fatal(err)
			}
			abandon(true)
		} else {
			kill()
			if err := <-ended; err == nil {
				t.Fatal("a holder that was killed has released its partition")
			}
			abandon(false)
		}
		kill()
	}
	return checkRuns(t, r.successes())
}

// checkRuns checks that no object's runs in a flow skip an event or change its key.
func checkRuns(t *testing.T, runs []try) (repeats int) {
	last, keys := map[string]int{}, map[string]string{}
	for _, run := range runs {
		for _, id := range run.ids {
			n, _ := strconv.Atoi(id[1:])
			object := run.flow + id[:1]
			if previous, seen := last[object]; seen && n > previous+objects || !seen && n >= objects {
				t.Errorf("flow %s got %s after event %d", run.flow, id, previous)
			}
			last[object] = n
			key, repeated := keys[run.flow+id]
			if repeated {
				repeats++
			}
			if repeated && key != run.key {
				t.Errorf("flow %s got %s under two keys", run.flow, id)
			}
			keys[run.flow+id] = run.key
		}
	}
	return repeats
}

type memoryStore struct{ service *memoryService }

func newMemoryStore(*testing.T) store { return &memoryStore{newMemoryService()} }

func (m *memoryStore) add(event []byte) { m.service.store(event) }

func (m *memoryStore) open() (pipeline.WorkItemService, func(bool)) {
	return m.service, func(released bool) { m.service = m.service.successor(!released) }
}

type realStore struct {
	t     *testing.T
	store *streams.Store
	lease *streams.Lease
}

func newRealStore(t *testing.T) store {
	log := slog.New(slog.DiscardHandler)
	server, err := streams.StartEmbedded(
		streams.EmbeddedConfig{Dir: t.TempDir(), Listen: "127.0.0.1:0", Password: "test", Log: log},
	)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(server.Close)
	nc, err := server.Connect("test", log)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(nc.Close)
	s, err := streams.Create(t.Context(), nc, streams.Layout{Partitions: 1}, log)
	if err != nil {
		t.Fatal(err)
	}

	leases := make(chan *streams.Lease, 1)
	var pool sync.WaitGroup
	t.Cleanup(pool.Wait)
	pool.Go(func() {
		s.Dispatchers("test").Run(t.Context(), func(_ context.Context, lease *streams.Lease) error {
			concur.Offer(leases, lease)
			<-lease.Yield()
			return nil
		})
	})
	return &realStore{t, s, <-leases}
}

func (r *realStore) add(event []byte) {
	if _, err := r.store.Conn().Request("sluice.event.0", event, time.Minute); err != nil {
		r.t.Fatal(err)
	}
}

func (r *realStore) open() (pipeline.WorkItemService, func(bool)) {
	partition, err := r.store.OpenPartition(r.t.Context(), r.lease, streams.NewMemory(1<<30))
	if err != nil {
		r.t.Fatal(err)
	}
	return partition, func(bool) { partition.Close() }
}
