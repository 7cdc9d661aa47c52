package main

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"os"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/sluice/sluice/internal/leak"
	"github.com/sluice/sluice/internal/rig/fleet"
	"github.com/sluice/sluice/streams"
)

func TestMain(m *testing.M) {
	if program := fragilePrograms[os.Getenv(fragileVariable)]; program != nil {
		fmt.Fprintln(os.Stderr, program())
		os.Exit(1)
	}
	leak.Check(m)
}

// Every test waits for both builds, so that none is timed beside a compiler.
var build = sync.OnceValues(func() (string, error) {
	if err := fleet.BuildVolatileNATS(context.Background()); err != nil {
		return "", err
	}
	return fleet.Build(context.Background())
})

// newFleet returns a fleet that shows its logs if the test fails, and a
// context that ends where the test would hang.
func newFleet(t testing.TB) (context.Context, *fleet.Fleet) {
	t.Helper()
	if testing.Short() {
		t.Skip("it runs real processes")
	}
	bin, err := build()
	must(t, err)
	f := fleet.New(bin, t.TempDir())
	t.Cleanup(func() {
		for _, p := range f.Processes() {
			if t.Failed() {
				log := p.Log()
				t.Logf("the log of %s ends:\n%s", p.Name, log[max(0, len(log)-2000):])
			}
		}
		f.Close()
	})
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	t.Cleanup(cancel)
	return ctx, f
}

func startRig(t testing.TB, answer answerer, s setup) (context.Context, *rig) {
	t.Helper()
	ctx, f := newFleet(t)
	r := newRig(f, newWorld(answer))
	t.Cleanup(r.close)
	must(t, r.start(ctx, s))
	return ctx, r
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// taking is a destination that accepts everything after d.
func taking(d time.Duration) answerer {
	return func(run) (time.Duration, int) { return d, http.StatusOK }
}

// postTo is a transport to one replica.
func postTo(replica *fleet.Process) transport {
	return func(ctx context.Context, body []byte) error { return postWebhook(ctx, replica, namespace, body) }
}

// underLoad sends steady load while do runs.
func (r *rig) underLoad(ctx context.Context, t testing.TB, do func()) {
	t.Helper()
	loading, stop := context.WithCancel(ctx)
	defer stop()
	ended := make(chan error, 1)
	go func() { ended <- r.load(ctx, loading, 1) }()
	must(t, await(ctx, "the load flows", func() bool { return judge(r.world.histories(), nil).runs > 2*senders }))
	do()
	stop()
	must(t, <-ended)
}

// flush waits until a sweep has gone through every partition.
func (r *rig) flush(ctx context.Context, t testing.TB, via transport, prefix string) {
	t.Helper()
	must(t, r.sweep(ctx, via, prefix))
	must(t, r.awaitSweep(ctx, prefix))
}

func (r *rig) awaitDelivery(ctx context.Context, t testing.TB, object string) {
	t.Helper()
	must(t, await(ctx, "deliver "+object, func() bool { return r.world.delivered(object) }))
}

// verify waits for the work to end, and fails the test if a promise was broken.
func (r *rig) verify(ctx context.Context, t testing.TB, story ...fault) verdict {
	t.Helper()
	v := r.drain(ctx, story)
	must(t, explain(v.breaches, r.world.histories()))
	return v
}

// awaitShares waits until a role's replicas own so many units each, fewest first.
func (r *rig) awaitShares(ctx context.Context, t testing.TB, of role, want ...int) {
	t.Helper()
	store, err := streams.Open(ctx, r.js.Conn(), slog.New(slog.DiscardHandler))
	must(t, err)
	must(t, await(ctx, fmt.Sprint(of, " shares ", want), func() bool {
		replicas, _ := store.Replicas(ctx) // none, for now
		var shares []int
		for _, replica := range replicas {
			if replica.Role == string(of) {
				shares = append(shares, len(replica.Units))
			}
		}
		slices.Sort(shares)
		return slices.Equal(shares, want)
	}))
}

// add starts one more replica.
func (r *rig) add(ctx context.Context, t testing.TB, of role) *fleet.Process {
	t.Helper()
	p, err := r.fleet.Start(ctx, fleet.Command{Program: string(of)})
	must(t, err)
	r.adding.Lock()
	defer r.adding.Unlock()
	r.replicas[of] = append(r.replicas[of], p)
	return p
}

func (r *rig) messagesIn(ctx context.Context, t testing.TB, stream string) int {
	t.Helper()
	found, err := r.js.Stream(ctx, stream)
	must(t, err)
	return int(found.CachedInfo().State.Msgs)
}

// within fails the test if do takes longer than the promised time.
func within(t testing.TB, promised time.Duration, what string, do func()) {
	t.Helper()
	began := time.Now()
	do()
	if took := time.Since(began); took > promised {
		t.Errorf("%s took %v, and the promise is %v", what, took, promised)
	} else {
		t.Logf("%s took %v", what, took)
	}
}
