package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/internal/concur"
	"github.com/sluice/sluice/internal/rig/fleet"
	"github.com/sluice/sluice/pipeline"
)

// The test binary becomes one of these programs if fragileVariable names it.
// They run the external flow, and exit when they meet the poison.
var fragilePrograms = map[string]func() error{"embedded": runEmbedded, "service": runService}

const (
	fragileVariable = "CHAOS_FRAGILE"
	poison          = "poison"
	lastWords       = "poisoned"
)

const fragilePack = `
namespace: chaos
signature: none
envelope:
  eventKind: .kind
  eventId: [.object, .version]
  rules: [{match: "*", objectKind: thing, sourceId: .object}]
routes: [{match: external, flow: external, retry: {backoff: 50ms, maxBackoff: 200ms}}]
flows: {external: {external: true}}
`

func fragileFlow(ctx context.Context, e event, key string) error {
	if e.Object == poison && e.Version == 1 {
		time.Sleep(100 * time.Millisecond) // its neighbours are in flight by then
		fmt.Println(lastWords)
		os.Exit(3)
	}
	body, err := json.Marshal(run{Object: e.Object, Versions: []int{e.Version}})
	if err != nil {
		return err
	}
	url := os.Getenv("WORLD") + "/runs"
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, url, bytes.NewReader(body))
	if err != nil {
		return err
	}
	request.Header.Set("Idempotency-Key", key)
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	return response.Body.Close()
}

// runEmbedded is a whole Sluice with a Go flow.
func runEmbedded() error {
	flow := sluice.Func(func(ctx context.Context, in sluice.Input[event, any]) error {
		return fragileFlow(ctx, in.Payload, in.IdempotencyKey)
	})
	return sluice.Run(context.Background(), sluice.Config{
		Packs: os.Getenv("SLUICE_PACKS"), Data: os.Getenv("SLUICE_DATA"),
		Listen: os.Getenv("SLUICE_LISTEN"), Admin: os.Getenv("SLUICE_ADMIN"),
		NATSListen: os.Getenv("SLUICE_NATS_LISTEN"),
		Flows:      map[string]sluice.Flow{"chaos.external": flow},
	})
}

// runService is a NATS service that dispatchers invoke.
func runService() error {
	nc, err := nats.Connect(os.Getenv("SLUICE_NATS"))
	if err != nil {
		return err
	}
	_, err = nc.Subscribe("sluice.flow.chaos.external", func(m *nats.Msg) {
		go func() {
			var request struct {
				IdempotencyKey string
				Event          struct{ Payload event }
			}
			if err := json.Unmarshal(m.Data, &request); err != nil {
				return
			}
			if err := fragileFlow(context.Background(), request.Event.Payload, request.IdempotencyKey); err == nil {
				_ = m.Respond([]byte(`{"v":1,"outcome":"done"}`)) // silence is retried
			}
		}()
	})
	if err != nil {
		return err
	}
	alwaysReady := http.HandlerFunc(func(http.ResponseWriter, *http.Request) {})
	return http.ListenAndServe(os.Getenv("SLUICE_ADMIN"), alwaysReady)
}

// supervise runs a fragile program, and starts it again after each exit. The
// first time it waits for firstPause.
func (r *rig) supervise(
	ctx context.Context, t *testing.T, program string, firstPause time.Duration, env ...string,
) *fleet.Process {
	t.Helper()
	self, err := os.Executable()
	must(t, err)
	env = append(env, fragileVariable+"="+program, "WORLD="+r.world.server.URL)
	p, err := r.fleet.Start(ctx, fleet.Command{Program: self, Env: env})
	must(t, err)
	var supervisor sync.WaitGroup
	t.Cleanup(supervisor.Wait)
	supervisor.Go(func() {
		for pause := firstPause; ; pause = 0 {
			select {
			case <-ctx.Done():
				return
			case <-p.Exited():
			}
			if concur.Sleep(ctx, pause) {
				if err := p.Start(); err != nil {
					t.Error(err)
				}
			}
		}
	})
	return p
}

// poisonOnce sends the poison among its neighbours, and then the next version
// of its own object. It waits until all but the poison have been delivered.
func (r *rig) poisonOnce(ctx context.Context, t *testing.T, via transport, neighbours int) {
	t.Helper()
	events := []event{{Kind: "external", Object: poison, Version: 1}, {Kind: "external", Object: poison, Version: 2}}
	for n := range neighbours {
		events = append(events, event{Kind: "external", Object: fmt.Sprint("neighbour-", n), Version: 1})
	}
	must(t, r.send(ctx, via, events...))
	for _, e := range events {
		r.awaitDelivery(ctx, t, e.Object)
	}
}

func wantOnlyThePoisonDead(ctx context.Context, t *testing.T, js jetstream.JetStream) {
	t.Helper()
	var dlq jetstream.Stream
	must(t, await(ctx, "there is a dead letter", func() bool {
		var err error
		dlq, err = js.Stream(ctx, "SLUICE_DLQ")
		return err == nil && dlq.CachedInfo().State.Msgs > 0
	}))
	m, err := dlq.GetLastMsgForSubject(ctx, "sluice.dlq.chaos")
	must(t, err)
	letter, err := pipeline.DecodeDeadLetter(m.Data)
	must(t, err)
	n := dlq.CachedInfo().State.Msgs
	if n != 1 || letter.Envelope.SourceID != poison || letter.Reason != pipeline.ReasonKilledWorker {
		t.Errorf("there are %d dead letters, and the last is %s", n, m.Data)
	}
}

func TestEventThatKillsItsProcessDiesAlone(t *testing.T) {
	t.Parallel()
	ctx, f := newFleet(t)
	r := newRig(f, newWorld(taking(300*time.Millisecond)))
	t.Cleanup(r.close)
	packs := t.TempDir()
	must(t, os.WriteFile(filepath.Join(packs, "pack.yaml"), []byte(fragilePack), 0o600))
	p := r.supervise(ctx, t, "embedded", 0, "SLUICE_PACKS="+packs)
	r.poisonOnce(ctx, t, postTo(p), 8)

	url, err := os.ReadFile(filepath.Join(p.Data, "nats.url"))
	must(t, err)
	must(t, r.connect(strings.TrimSpace(string(url))))
	wantOnlyThePoisonDead(ctx, t, r.js)
}

// The neighbours are on other dispatchers too, which know nothing of each
// other's suspects. And the service is once away for longer than a dispatcher
// waits for it, as under a supervisor that backs off.
func TestEventThatKillsItsServiceDiesAlone(t *testing.T) {
	t.Parallel()
	size := map[role]int{natsServer: 1, ingest: 1, dispatch: 3}
	ctx, r := startRig(t, taking(150*time.Millisecond), setup{pack: fragilePack, size: size})
	r.awaitShares(ctx, t, dispatch, 4, 4, 4)
	service := r.supervise(ctx, t, "service", pastLease)
	r.poisonOnce(ctx, t, r.post, 4)
	wantOnlyThePoisonDead(ctx, t, r.js)
	if deaths := strings.Count(service.Log(), lastWords); deaths != 4 {
		t.Errorf("the service died %d times, want 4", deaths)
	}
}
