package ops_test

import (
	"fmt"
	"log/slog"
	"net/http"
	"os/exec"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/sluice/sluice/internal/leak"
	"github.com/sluice/sluice/internal/ops/api"
	"github.com/sluice/sluice/internal/ops/control"
	"github.com/sluice/sluice/pipeline"
	"github.com/sluice/sluice/testenv"
)

func TestMain(m *testing.M) { leak.Check(m) }

// packText takes more rules, more routes and the destination.
const packText = `
namespace: crm
signature: {algorithm: hmac-sha256, secret: CRM_SECRET, from: "header:X-Signature", encoding: hex}
envelope:
  eventKind: .type
  eventId: .eventId
  account: .account
  rules:
    - {match: "contact.*", objectKind: contact, sourceId: .id}
    %s
routes:
  - {match: contact.changed, flow: sync, retry: {backoff: 1h, maxBackoff: 1h}}
  - {match: contact.merged, flow: sync, coalesce: 300ms}
  %s
flows:
  sync:
    steps:
      - http: {method: POST, url: "%s/{!event.sourceId}", json: "{!payload}"}
`

// A rig is a Sluice whose destination answers with status.
type rig struct {
	*testenv.Sluice
	t           testing.TB
	client      *control.Client
	js          jetstream.JetStream
	sender      *testenv.Sender
	destination *testenv.Destination
	status      atomic.Int32
}

var quiet = slog.New(slog.DiscardHandler)

func newRig(t testing.TB, adjust ...func(*testenv.Options)) *rig {
	t.Helper()
	r := &rig{t: t, destination: testenv.NewDestination(t)}
	r.status.Store(http.StatusOK)
	r.destination.Answer(func(testenv.Delivery) int { return int(r.status.Load()) })
	options := testenv.Options{Pack: r.pack("", ""), SecretValues: map[string]string{"CRM_SECRET": "s3cret"}}
	options.Logger = quiet
	for _, edit := range adjust {
		edit(&options)
	}
	r.Sluice = testenv.Start(t, options)
	r.connect()
	return r
}

func (r *rig) connect() {
	r.client, r.js, r.sender = control.NewClient(r.Connect(r.t)), r.JetStream(r.t), r.Sender(r.t, "crm")
	r.await("every partition has its dispatcher", func(status *api.Status) bool {
		return slices.ContainsFunc(status.Replicas, func(replica api.Replica) bool { return len(replica.Partitions) > 0 })
	})
}

func (r *rig) pack(rule, route string) string {
	return fmt.Sprintf(packText, rule, route, r.destination.URL)
}

// ok takes the results of a call that must succeed.
func ok[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func contact(id string) pipeline.Object {
	return pipeline.Object{Namespace: "crm", Kind: "contact", SourceID: id}
}

func changed(id any) string { return fmt.Sprintf(`{"type":"contact.changed","id":"%v"}`, id) }

// sendMany sends an event for each of the contacts from 0 up to end.
func (r *rig) sendMany(end int) {
	r.t.Helper()
	for first := 0; first < end; first += 1000 {
		var items []string
		for id := first; id < min(end, first+1000); id++ {
			items = append(items, changed(id))
		}
		r.sender.Send(r.t, "["+strings.Join(items, ",")+"]")
	}
}

// kill sends bodies to a destination that refuses them, and waits for total dead letters.
func (r *rig) kill(total int, bodies ...string) {
	r.t.Helper()
	r.status.Store(http.StatusUnprocessableEntity)
	for _, body := range bodies {
		r.sender.Send(r.t, body)
	}
	r.awaitLetters(total)
	r.status.Store(http.StatusOK)
}

// killMany makes a dead letter of each of n new events.
func (r *rig) killMany(n int) {
	r.t.Helper()
	r.status.Store(http.StatusUnprocessableEntity)
	r.sendMany(n)
	r.kill(n)
}

func (r *rig) letters(filter api.LetterFilter) *api.Letters {
	return ok(api.OpLetters.Call(r.t.Context(), r.client, api.LettersRequest{LetterFilter: filter}))
}

func (r *rig) awaitLetters(n int) {
	r.t.Helper()
	testenv.Eventually(
		r.t,
		fmt.Sprint("there are ", n, " dead letters"),
		func() bool { return r.letters(api.LetterFilter{}).Total == n },
	)
}

func (r *rig) await(what string, holds func(*api.Status) bool) (status *api.Status) {
	r.t.Helper()
	testenv.Eventually(r.t, what, func() bool {
		status = ok(api.OpStatus.Call(r.t.Context(), r.client, api.StatusRequest{}))
		return holds(status)
	})
	return status
}

// awaitOutcomes waits until an object's runs have the outcomes in want, such as "done dead".
func (r *rig) awaitOutcomes(object pipeline.Object, want string) (history *api.History) {
	r.t.Helper()
	var got []string
	defer func() {
		if r.t.Failed() {
			r.t.Log("the outcomes are", got)
		}
	}()
	testenv.Eventually(r.t, fmt.Sprint(object, " has the outcomes ", want), func() bool {
		history, got = ok(api.OpObject.Call(r.t.Context(), r.client, api.ObjectRequest{Object: object})), nil
		for _, e := range history.Events {
			for _, run := range e.Runs {
				got = append(got, string(run.Outcome))
			}
		}
		return strings.Join(got, " ") == want
	})
	return history
}

// finish follows a job to its end.
func (r *rig) finish(job *api.Job, err error) *api.Job {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
	testenv.Eventually(r.t, "the job is done", func() bool {
		job = ok(api.OpJob.Call(r.t.Context(), r.client, api.JobRequest{Job: job.ID}))
		return job.Done
	})
	if job.Error != "" {
		r.t.Fatal(job.Error)
	}
	return job
}

var allOfCRM = api.LetterChoice{LetterFilter: api.LetterFilter{Scope: api.Scope{Namespace: "crm"}}}

func (r *rig) replayLetters(request api.ReplayLettersRequest) *api.Job {
	r.t.Helper()
	request.Namespace = "crm"
	return r.finish(api.OpReplayLetters.Call(r.t.Context(), r.client, request))
}

func (r *rig) stream(name string) jetstream.Stream { return ok(r.js.Stream(r.t.Context(), name)) }

// reconfigure changes a stream's settings, and returns what changes them back.
func (r *rig) reconfigure(name string, edit func(*jetstream.StreamConfig)) (restore func()) {
	before := r.stream(name).CachedInfo().Config
	after := before
	edit(&after)
	ok(r.js.UpdateStream(r.t.Context(), after))
	return func() { ok(r.js.UpdateStream(r.t.Context(), before)) }
}

// forgetRepeats has the events' duplicate window pass, and leaves it as short as can be.
func (r *rig) forgetRepeats() {
	const window = 100 * time.Millisecond
	r.reconfigure("SLUICE_EVENTS", func(c *jetstream.StreamConfig) { c.Duplicates = window })
	time.Sleep(2 * window)
}

func (r *rig) job(id string) *api.Job {
	return ok(api.OpJob.Call(r.t.Context(), r.client, api.JobRequest{Job: id}))
}

type counts struct{ replayed, superseded, uncertain, skipped int }

func countsOf(job *api.Job) counts {
	return counts{job.Replayed, job.Superseded, job.Uncertain, job.Skipped}
}

func (r *rig) natsCLI(args ...string) string {
	r.t.Helper()
	if _, err := exec.LookPath("nats"); err != nil {
		r.t.Skip("skipped: the nats CLI is not on PATH")
	}
	out, err := exec.CommandContext(
		r.t.Context(),
		"nats",
		append([]string{"--no-context", "-s", r.NATSURL()}, args...)...).CombinedOutput()
	if err != nil {
		r.t.Fatalf("nats %v: %v\n%s", args, err, out)
	}
	return string(out)
}

func equal[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}
