package ops_test

import (
	"archive/zip"
	"bytes"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/sluice/sluice/internal/app"
	"github.com/sluice/sluice/internal/ops/api"
	"github.com/sluice/sluice/internal/ops/health"
	"github.com/sluice/sluice/pipeline"
	"github.com/sluice/sluice/streams"
	"github.com/sluice/sluice/testenv"
)

func (r *rig) startRole(roles app.Roles) *app.App {
	const anyPort = "127.0.0.1:0"
	a := ok(
		app.Start(
			r.t.Context(),
			app.Config{
				Roles:  roles,
				NATS:   r.NATSURL(),
				Data:   r.t.TempDir(),
				Listen: anyPort,
				Admin:  anyPort,
				Log:    quiet,
			},
		),
	)
	r.t.Cleanup(a.Close)
	return a
}

func (r *rig) check(name string) health.Check {
	checks := ok(api.OpDoctor.Call(r.t.Context(), r.client, api.DoctorRequest{})).Checks
	return checks[slices.IndexFunc(checks, func(c health.Check) bool { return c.Name == name })]
}

func TestTheServiceSeesEveryProcess(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.startRole(app.Roles{Dispatch: true})
	r.startRole(app.Roles{Flowrunner: true})
	ingest := r.startRole(app.Roles{Ingest: true}) // it has no secrets
	r.await("four replicas share the work", func(status *api.Status) bool {
		sharing := slices.DeleteFunc(
			slices.Clone(status.Replicas),
			func(r api.Replica) bool { return len(r.Partitions) != streams.DefaultPartitions/2 },
		)
		return len(status.Replicas) == 4 && len(sharing) == 2
	})
	tail := ok(api.OpTail.Call(t.Context(), r.client, api.TailRequest{}))

	request := ok(
		http.NewRequestWithContext(
			t.Context(),
			http.MethodPost,
			app.LocalURL(ingest.Webhooks)+"/hooks/crm",
			strings.NewReader("{}"),
		),
	)
	request.Close = true
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		t.Fatal(err)
	}
	response.Body.Close()
	r.sender.Send(t, `{"type":"deal.won"}`)
	r.sendMany(40)
	r.destination.Await(t, 40)
	pause := api.PauseRequest{Pause: pipeline.Pause{Namespace: "crm", Account: "7"}}
	ok(api.OpPause.Call(t.Context(), r.client, pause))
	for id := range 20 {
		r.sender.Send(t, fmt.Sprintf(`{"type":"contact.changed","account":"7","id":%d}`, id))
	}

	status := r.await("all is counted", func(status *api.Status) bool {
		crm := status.Namespaces[0]
		return crm.Backlog == 20 && crm.Done.Total == 40 && crm.Accepted.Total == 61 && len(status.Unrouted) == 1 &&
			len(status.Refused) == 1
	})
	equal(t, "refused", status.Refused[0].Key.Reason, "missing_signature")
	equal(t, "unrouted", status.Unrouted[0].Key.EventKind, "deal.won")
	if a := status.Accounts[0]; a.Account != "7" || !a.Paused || a.Why != "paused" || a.Backlog != 20 ||
		a.Oldest.IsZero() {
		t.Errorf("the account is %+v", a)
	}
	equal(t, "tailed", len(ok(api.OpTail.Call(t.Context(), r.client, api.TailRequest{Watch: tail.Watch})).Entries), 42)
	if secrets := r.check(
		"secrets",
	); secrets.Level != health.Failed ||
		!strings.Contains(secrets.Detail, "CRM_SECRET") {
		t.Errorf("the doctor says %+v", secrets)
	}

	erased := r.finish(
		api.OpErase.Call(
			t.Context(),
			r.client,
			api.EraseRequest{Object: pipeline.Object{Namespace: "crm", Account: "7"}},
		),
	).Erased
	equal(t, "erased", *erased, api.Erasure{Unfinished: 20, Events: 20})
	r.sender.Send(t, `{"type":"contact.changed","account":"7","id":1}`)
	equal(t, "resumed", ok(api.OpResume.Call(t.Context(), r.client, pause)).Changed, true)
	equal(t, "deliveries", len(r.destination.Await(t, 41)), 41)
}

func TestTheDoctorFindsAFlowThatNobodyServes(t *testing.T) {
	t.Parallel()
	r := newRig(t, func(o *testenv.Options) { o.Pack += "  audit: {external: true}\n" })
	equal(
		t,
		"without a service",
		r.check("flows"),
		health.Check{Name: "flows", Level: health.Failed, Detail: "nobody serves sluice.flow.crm.audit"},
	)
	nc := r.Connect(t)
	service := ok(nc.QueueSubscribeSync("sluice.flow.crm.audit", "audit"))
	ok(nc.RTT())
	equal(t, "healthy with one", ok(api.OpDoctor.Call(t.Context(), r.client, api.DoctorRequest{})).Healthy, true)
	ok(nc.RTT())
	delivered, _, _ := service.Pending()
	equal(t, "messages that the check sent it", delivered, 0)
}

func TestStatusShowsQuotaUse(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.WritePack(t, strings.Replace(r.pack("", ""), `url: "`+r.destination.URL, `credential: API, cost: 4, path: "`, 1)+
		fmt.Sprintf("credentials:\n  API: {baseUrl: %q, limits: {default: 4000/10s}}\n", r.destination.URL))
	r.await("the pack is in force", func(status *api.Status) bool { return len(status.Quotas) == 1 })
	r.sendMany(50)
	r.await("50 calls of cost 4 in 5 s are a tenth of the limit", func(status *api.Status) bool {
		return status.Quotas[0].Use == 0.1 && status.Quotas[0].Calls.Total == 50
	})
}

func noMeter(string, int, int) {}

func TestABackupUnderLoadLosesNoAcceptedEvent(t *testing.T) {
	t.Parallel()
	// History is trimmed all the while, and the backlog moves to the kept stream.
	r := newRig(t, func(o *testenv.Options) { o.Retain = time.Second })
	large := `{"type":"contact.changed","id":"large","text":"` + strings.Repeat("x", 2<<20) + `"}`
	r.kill(1, large)
	pause := api.PauseRequest{Pause: pipeline.Pause{Namespace: "crm"}}
	ok(api.OpPause.Call(t.Context(), r.client, pause))
	var accepted atomic.Int64
	var stop atomic.Bool
	var load sync.WaitGroup
	load.Go(func() {
		for ; !stop.Load() && r.sender.Post(t, changed(accepted.Load())) == http.StatusOK; time.Sleep(5 * time.Millisecond) {
			accepted.Add(1)
		}
	})
	testenv.Eventually(
		t,
		"work has outlived the history",
		func() bool { return r.stream("SLUICE_KEPT").CachedInfo().State.Msgs > 0 },
	)
	var backup bytes.Buffer
	promised := int(accepted.Load())
	// The pauses give the janitor and the keepers their chance between two streams.
	_, err := ok(
		streams.Open(t.Context(), r.Connect(t), quiet),
	).Backup(
		t.Context(),
		&backup,
		func(string, int, int) { time.Sleep(300 * time.Millisecond) },
	)
	stop.Store(true)
	load.Wait()
	r.Close()
	if err != nil {
		t.Fatal(err)
	}

	target := testenv.Cluster(t)[0]
	restore := func(nc *nats.Conn, data []byte) error {
		_, err := streams.Restore(
			t.Context(),
			nc,
			ok(zip.NewReader(bytes.NewReader(data), int64(len(data)))),
			0,
			noMeter,
			quiet,
		)
		return err
	}
	damaged := bytes.Clone(backup.Bytes())
	damaged[len(damaged)/2] ^= 1
	for _, c := range []struct {
		data []byte
		want string
	}{{damaged, "damaged"}, {backup.Bytes(), "<nil>"}, {backup.Bytes(), "already has"}} {
		if err := restore(target.Connect(t), c.data); !strings.Contains(fmt.Sprint(err), c.want) {
			t.Fatalf("got %v, want %s", err, c.want)
		}
	}
	r.Config.NATS, r.Config.Data = target.URL(), t.TempDir()
	defer func() { r.Close() }() // before the cluster goes
	r.Restart(t)
	r.connect()
	equal(t, "replicas", r.stream("SLUICE_EVENTS").CachedInfo().Config.Replicas, 3)
	equal(t, "the pause was restored", ok(api.OpResume.Call(t.Context(), r.client, pause)).Changed, true)
	equal(
		t,
		"replayed",
		r.replayLetters(api.ReplayLettersRequest{ReplayOptions: api.ReplayOptions{Force: true}}).Replayed,
		1,
	)
	testenv.Eventually(t, "every event that was accepted before the backup is delivered", func() bool {
		bodies := map[string]bool{}
		for _, d := range r.destination.Await(t, 0) {
			bodies[d.Body] = true
		}
		for id := range promised {
			if !bodies[changed(id)] {
				return false
			}
		}
		return bodies[large]
	})
}
