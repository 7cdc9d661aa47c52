package inforce_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/sluice/sluice/internal/leak"
	"github.com/sluice/sluice/internal/pack"
	"github.com/sluice/sluice/internal/pack/inforce"
	"github.com/sluice/sluice/pipeline"
	"github.com/sluice/sluice/routecache"
	"github.com/sluice/sluice/streams"
	"github.com/sluice/sluice/testenv"
)

func TestMain(m *testing.M) { leak.Check(m) }

var quiet = slog.New(slog.DiscardHandler)

func ok[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

type rig struct {
	*testing.T
	store  *streams.Store
	bucket jetstream.KeyValue
}

func newRig(t *testing.T) rig {
	nc := testenv.NATS(t).Connect(t)
	store := ok(streams.Create(t.Context(), nc, streams.Layout{}, quiet))
	return rig{t, store, ok(ok(jetstream.New(nc)).KeyValue(t.Context(), "SLUICE_PACKS"))}
}

// put installs a pack whose events all go to one flow.
func (r rig) put(namespace, flow string) {
	const text = `{namespace: %s, webhook: false,
  routes: [{match: "*", flow: %s}], flows: {%[2]s: {steps: [{log: hi}]}}}`
	p := ok(pack.Parse("pack.yaml", fmt.Appendf(nil, text, namespace, flow)))
	ok(r.bucket.Put(r.Context(), namespace, ok(p.Encode())))
}

// load starts a process on a data folder. It cannot compile a flow named broken.
func (r rig) load(data string) *inforce.Packs {
	cache := ok(routecache.Open(r.Context(), filepath.Join(data, "routes.db")))
	r.Cleanup(func() { cache.Close() })
	return ok(inforce.Load(r.Context(), inforce.Config{
		Store: r.store.Packs(), Cache: cache, Log: quiet,
		Compile: func(p *pack.Pack) (inforce.Parts, error) {
			if _, found := p.Flows["broken"]; found {
				return inforce.Parts{}, errors.New("no such step")
			}
			return inforce.Parts{}, nil
		},
	}))
}

func (r rig) wantFlow(packs *inforce.Packs, namespace, want string) {
	r.Helper()
	refreshErr := packs.Refresh(r.Context())
	if routes, err := packs.Resolve(namespace, "kind"); errors.Join(refreshErr, err) != nil || routes[0].Flow != want {
		r.Errorf("%s goes to %+v, not %s: %v", namespace, routes, want, errors.Join(refreshErr, err))
	}
}

func TestAnUnusablePackIsNotTakenForAMissingOne(t *testing.T) {
	r := newRig(t)
	r.put("fine", "a")
	r.put("uncompiled", "broken")
	ok(r.bucket.PutString(t.Context(), "later", `{"version":99}`))
	ok(r.bucket.PutString(t.Context(), "garbled", `{"vers`))
	ok(r.bucket.Put(t.Context(), "misfiled", ok(r.bucket.Get(t.Context(), "fine")).Value()))
	packs := r.load(t.TempDir())

	r.wantFlow(packs, "fine", "a")
	causes := map[string]string{
		"uncompiled": "no such step",
		"later":      "format 99",
		"garbled":    "decode",
		"misfiled":   "another namespace",
	}
	for namespace, cause := range causes {
		_, routeErr := packs.Resolve(namespace, "kind")
		_, intakeErr := packs.Intake(namespace)
		for _, err := range []error{routeErr, intakeErr} {
			if !errors.Is(err, pipeline.ErrPackUnreadable) || !strings.Contains(err.Error(), cause) {
				t.Errorf("%s: got %v", namespace, err)
			}
		}
	}
	if faults := packs.Current().Faults(); len(faults) != len(causes) || faults[0].LastGood {
		t.Errorf("the faults are %+v", faults)
	}

	r.put("later", "mended")
	r.wantFlow(packs, "later", "mended")
	if err := errors.Join(r.bucket.Delete(t.Context(), "garbled"), packs.Refresh(t.Context())); err != nil {
		t.Fatal(err)
	}
	if _, err := packs.Resolve("garbled", "kind"); !errors.Is(err, pipeline.ErrPackMissing) {
		t.Errorf("a removed pack gives %v", err)
	}
}

func TestTheLastGoodPackRunsOnAlsoAfterARestart(t *testing.T) {
	r, data := newRig(t), t.TempDir()
	r.put("crm", "good")
	packs := r.load(data)
	ok(r.bucket.PutString(t.Context(), "crm", `{"version":99}`))
	for range 3 {
		r.wantFlow(packs, "crm", "good")
		if faults := packs.Current().Faults(); len(faults) != 1 || !faults[0].LastGood {
			t.Errorf("the faults are %+v", faults)
		}
		packs = r.load(data)
	}
}

func TestWatchersSeeChangesInOrderWhoeverRefreshes(t *testing.T) {
	r := newRig(t)
	r.put("crm", "f000")
	packs := r.load(t.TempDir())
	var seen []string
	stop := packs.Watch(func(s *inforce.Snapshot) {
		flow := s.Packs()[0].Routes[0].Flow
		if len(seen) > 0 && flow < seen[len(seen)-1] || ok(packs.Resolve("crm", "kind"))[0].Flow != flow {
			t.Errorf("got %s after %v", flow, seen)
		}
		seen = append(seen, flow)
	})
	ctx, cancel := context.WithCancel(t.Context())
	var others sync.WaitGroup
	for range 3 {
		others.Go(func() {
			for ctx.Err() == nil {
				_ = packs.Refresh(t.Context()) // wantFlow reports errors
			}
		})
	}
	const edits = 20
	for i := 1; i <= edits; i++ {
		r.put("crm", fmt.Sprintf("f%03d", i))
		r.wantFlow(packs, "crm", fmt.Sprintf("f%03d", i))
	}
	cancel()
	others.Wait()
	stop()
	r.put("crm", "unwatched")
	r.wantFlow(packs, "crm", "unwatched")
	if len(seen) != 1+edits {
		t.Errorf("the watcher saw %v", seen)
	}
}
