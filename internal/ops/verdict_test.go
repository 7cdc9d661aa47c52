package ops_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sluice/sluice/internal/ops/api"
	"github.com/sluice/sluice/internal/ops/health"
	"github.com/sluice/sluice/pipeline"
	"github.com/sluice/sluice/testenv"
)

// promised is how soon a stall must show.
const promised = 15 * time.Second

func (r *rig) verdict() health.Verdict {
	return ok(api.OpStatus.Call(r.t.Context(), r.client, api.StatusRequest{})).Health
}

// awaitFinding returns the first finding that is wanted.
func (r *rig) awaitFinding(what string, wanted func(health.Finding) bool) health.Finding {
	r.t.Helper()
	var last health.Verdict
	defer func() {
		if r.t.Failed() {
			r.t.Logf("the last verdict was %+v", last)
		}
	}()
	r.await(what, func(s *api.Status) bool {
		last = s.Health
		return slices.ContainsFunc(last.Findings, wanted)
	})
	return last.Findings[slices.IndexFunc(last.Findings, wanted)]
}

// awaitFailure waits for one, and checks that the doctor and the metrics have it too.
func (r *rig) awaitFailure(kind health.Kind, namespace string) health.Finding {
	r.t.Helper()
	f := r.awaitFinding(fmt.Sprint("the verdict fails for ", kind, " ", namespace), func(f health.Finding) bool {
		return f.Level == health.Failed && f.Kind == kind && f.Namespace == namespace
	})
	if diagnosis := ok(api.OpDoctor.Call(r.t.Context(), r.client, api.DoctorRequest{})); diagnosis.Healthy {
		r.t.Errorf("beside %+v, the doctor says %+v", f, diagnosis)
	}
	_, metrics := r.request(http.MethodGet, r.AdminURL()+"/metrics", "")
	series := fmt.Sprintf(
		"\nsluice_cluster_findings{flow=%q,kind=%q,level=\"failed\",namespace=%q} ",
		f.Flow,
		kind,
		namespace,
	)
	if !strings.Contains(metrics, "\nsluice_cluster_healthy 0") || !strings.Contains(metrics, series) {
		r.t.Errorf("beside %+v, the metrics are\n%s", f, metrics)
	}
	return f
}

func (r *rig) awaitWell() {
	r.t.Helper()
	r.await("all is well", func(s *api.Status) bool { return s.Health.Level == health.OK })
}

// request sends a body with a signature that is well formed and wrong.
func (r *rig) request(method, url, body string) (status int, answer string) {
	request := ok(http.NewRequestWithContext(r.t.Context(), method, url, strings.NewReader(body)))
	request.Header.Set("X-Signature", strings.Repeat("ab", 32))
	request.Close = true
	response := ok(http.DefaultClient.Do(request))
	defer response.Body.Close()
	return response.StatusCode, string(ok(io.ReadAll(response.Body)))
}

// writeFlow adds a namespace whose events all go to one flow, which posts to url.
func writeFlow(dir, namespace, options, url string) {
	const text = `
namespace: %s
signature: none
envelope: {eventKind: .type, account: .account, rules: [{match: "*", objectKind: contact, sourceId: .id}]}
routes: [{match: "*", flow: sync, retry: {maxBackoff: 1s}}]
credentials: {api: {baseUrl: %q, %s}}
flows: {sync: {concurrency: 4, steps: [{http: {credential: api, method: POST, path: "/%[1]s/{!event.account}"}}]}}
`
	if err := os.WriteFile(
		filepath.Join(dir, namespace+".yaml"),
		fmt.Appendf(nil, text, namespace, url, options),
		0o600,
	); err != nil {
		panic(err)
	}
}

func oneForEach(accounts int) string {
	items := make([]string, accounts)
	for i := range items {
		items[i] = fmt.Sprintf(`{"type":"changed","account":"a%d","id":1}`, i)
	}
	return "[" + strings.Join(items, ",") + "]"
}

func TestStuckWorkShowsInTimeWithItsCauseAndMovingWorkNever(t *testing.T) {
	t.Parallel()
	destination := testenv.NewDestination(t)
	outage, mend := context.WithCancel(t.Context())
	defer mend()
	destination.Answer(func(d testenv.Delivery) int {
		switch {
		case outage.Err() != nil:
		case strings.HasPrefix(d.Path, "/down/"):
			return http.StatusServiceUnavailable
		case strings.HasPrefix(d.Path, "/revoked/"):
			return http.StatusUnauthorized
		case strings.HasPrefix(d.Path, "/hanging/"), d.Path == "/onehangs/hangs":
			<-outage.Done()
		default:
			time.Sleep(200 * time.Millisecond) // so that the backlogs outlast the test
		}
		return http.StatusOK
	})
	r := newRig(t, func(o *testenv.Options) {
		o.Pack, o.Packs = "", t.TempDir()
		for _, namespace := range []string{"crm", "down", "revoked", "hanging", "onehangs"} {
			writeFlow(o.Packs, namespace, "", destination.URL)
		}
		writeFlow(o.Packs, "limited", "limits: {default: 1/1h}", destination.URL)
	})
	r.awaitWell()

	r.Sender(t, "onehangs").Send(t, `{"type":"changed","account":"hangs","id":1}`)
	loads := map[string]int{"crm": 800, "onehangs": 800, "down": 12, "revoked": 1, "hanging": 1, "limited": 5}
	for namespace, accounts := range loads {
		r.Sender(t, namespace).Send(t, oneForEach(accounts))
	}
	sent := time.Now()
	r.awaitFinding(
		"a stall shows",
		func(f health.Finding) bool { return f.Kind == health.KindStuck && f.Namespace == "down" },
	)
	if took := time.Since(sent); took > promised {
		t.Errorf("it took %v", took)
	}
	host := strings.TrimPrefix(destination.URL, "http://")
	for namespace, wants := range map[string][]string{
		"down": {"12 accounts", host, "503"}, "revoked": {host, "401"},
		"hanging": {"no answer"}, "onehangs": {"(account hangs)", "no answer"},
	} {
		f := r.awaitFailure(health.KindStuck, namespace)
		if slices.ContainsFunc(wants, func(want string) bool { return !strings.Contains(f.Detail, want) }) {
			t.Errorf("want %q in %q", wants, f.Detail)
		}
	}
	status := r.await(
		"the busy flow is still far behind",
		func(s *api.Status) bool { return s.Namespaces[0].Backlog > 100 },
	)
	for _, f := range status.Health.Findings {
		if f.Namespace == "crm" || f.Namespace == "limited" {
			t.Errorf("work that waits its turn has the finding %+v", f)
		}
	}

	mend()
	r.await("the stalls end", func(s *api.Status) bool { return s.Health.Level != health.Failed })
}

func TestARestartDoesNotMakeAStallLookFresh(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.status.Store(http.StatusServiceUnavailable)
	r.sendMany(3)
	r.awaitFailure(health.KindStuck, "crm")
	r.Restart(t)
	r.connect()
	verdict := r.await(
		"the work is taken over",
		func(s *api.Status) bool { return s.Namespaces[0].Backlog == 3 },
	).Health
	if verdict.Level != health.Failed || !strings.Contains(verdict.Findings[0].Detail, "503") {
		t.Errorf("got %+v", verdict)
	}
}

// pauseConsumers has the server deliver nothing from a stream, which is no error to anybody.
func (r *rig) pauseConsumers(stream string, until time.Time) {
	for name := range r.stream(stream).ConsumerNames(r.t.Context()).Name() {
		ok(r.js.PauseConsumer(r.t.Context(), stream, name, until))
	}
}

func TestAStallWithNoErrorShowsInTime(t *testing.T) {
	t.Parallel()
	streams := map[health.Kind]string{health.KindInbox: "SLUICE_INBOX", health.KindPartition: "SLUICE_EVENTS"}
	for kind, stream := range streams {
		t.Run(stream, func(t *testing.T) {
			t.Parallel()
			r := newRig(t)
			r.sendMany(100)
			r.destination.Await(t, 100)
			r.awaitWell()
			r.pauseConsumers(stream, time.Now().Add(time.Hour))
			r.sender.Send(t, changed("held"))
			sent := time.Now()
			r.awaitFinding("the stall shows", func(f health.Finding) bool { return f.Kind == kind })
			if took := time.Since(sent); took > promised {
				t.Errorf("it took %v", took)
			}
			r.awaitFailure(kind, "")
			r.pauseConsumers(stream, time.Now())
			r.destination.Await(t, 101)
			r.awaitWell()
		})
	}
}

func TestAWrongSecretFailsTheVerdictAndAStrangerDoesNot(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.awaitWell()
	r.request(http.MethodPost, r.WebhookURL("crm"), changed(1))
	if f := r.awaitFailure(health.KindSignature, "crm"); !strings.Contains(f.Detail, "CRM_SECRET") {
		t.Errorf("got %+v", f)
	}

	r.sender.Send(t, changed(1))
	r.request(http.MethodPost, r.WebhookURL("crm"), changed(2))
	r.request(http.MethodPost, r.WebhookURL("nobody"), changed(3))
	if v := r.verdict(); v.Level != health.Warning || len(v.Findings) != 1 {
		t.Errorf("beside good traffic: %+v", v)
	}
}

func TestARefusedEditAndAMissingFileShowUntilTheyAreMended(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.WritePack(t, r.pack("", "- {match: x, flow: snyc}"))
	if f := r.awaitFailure(health.KindPack, ""); !strings.Contains(f.Detail, "snyc") {
		t.Errorf("got %+v", f)
	}
	if err := os.Remove(filepath.Join(r.Config.Packs, "pack.yaml")); err != nil {
		t.Fatal(err)
	}
	r.awaitFinding(
		"the file is missed",
		func(f health.Finding) bool { return strings.Contains(f.Detail, "pack remove crm") },
	)
	r.sender.Send(t, changed(1))
	r.destination.Await(t, 1)
	r.WritePack(t, r.pack("", ""))
	r.awaitWell()
}

func TestAnUnreadablePackRefusesWebhooksForNowAndItsWorkWaits(t *testing.T) {
	t.Parallel()
	server := testenv.NATS(t)
	r := newRig(t, func(o *testenv.Options) { o.NATS = server.URL() })
	pause := api.PauseRequest{Pause: pipeline.Pause{Namespace: "crm"}}
	ok(api.OpPause.Call(t.Context(), r.client, pause))
	r.sendMany(5)
	r.await("the work waits", func(s *api.Status) bool { return s.Namespaces[0].Backlog == 5 })
	r.Close()

	// A later release has stored the pack, and this process has no copy of an earlier one.
	bucket := ok(r.js.KeyValue(t.Context(), "SLUICE_PACKS"))
	good := ok(bucket.Get(t.Context(), "crm")).Value()
	ok(bucket.PutString(t.Context(), "crm", `{"version":99}`))
	r.Config.Packs, r.Config.Data = t.TempDir(), t.TempDir()
	r.Restart(t)
	ok(api.OpResume.Call(t.Context(), r.client, pause))

	status, _ := r.request(http.MethodPost, r.WebhookURL("crm"), changed(9))
	equal(t, "the answer", status, http.StatusServiceUnavailable)
	if f := r.awaitFailure(health.KindPack, "crm"); !strings.Contains(f.Detail, "format 99") {
		t.Errorf("got %+v", f)
	}
	r.await("the work waits for the pack", func(s *api.Status) bool {
		return len(s.Namespaces) == 1 && s.Namespaces[0].Backlog == 5 &&
			strings.Contains(s.Namespaces[0].Why, "format 99")
	})
	ok(bucket.Put(t.Context(), "crm", good))
	r.destination.Await(t, 5)
}

func TestAStoreThatCannotBeMeasuredStillGetsAVerdict(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	if err := r.js.DeleteStream(t.Context(), "SLUICE_KEPT"); err != nil {
		t.Fatal(err)
	}
	r.awaitFinding("the stream is missed", func(f health.Finding) bool {
		return f.Kind == health.KindStore || f.Kind == health.KindLoss
	})
}
