package ops_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/sluice/sluice/internal/ops/api"
	"github.com/sluice/sluice/internal/ops/control"
	"github.com/sluice/sluice/internal/ops/job"
	"github.com/sluice/sluice/internal/task"
	"github.com/sluice/sluice/pipeline"
	"github.com/sluice/sluice/streams"
	"github.com/sluice/sluice/testenv"
)

func TestLettersCanBeBrowsedAndReplayedWithTheNATSCLI(t *testing.T) {
	const letters = 10_000
	r := newRig(t)
	if info := r.natsCLI("micro", "info", "sluice"); !strings.Contains(info, "sluice.ctl.dlq.replay") {
		t.Errorf("micro info does not describe the replay:\n%s", info)
	}
	r.killMany(letters)

	// `stream view` needs a terminal.
	browse := func() string {
		_, letter, _ := strings.Cut(r.natsCLI("stream", "get", "SLUICE_DLQ", "1"), "Sluice-Letter")
		_, letter, _ = strings.Cut(letter, "\n\n") // the headers come in any order
		return letter
	}
	if first := browse(); !strings.Contains(first, `"lastError":"step 1`) || browse() != first {
		t.Errorf("browsing twice does not show the same letter:\n%s", first)
	}

	// nats request gives up after five seconds, and then prints no reply.
	reply := r.natsCLI("request", "--raw", "sluice.ctl.dlq.replay", `{"namespace":"crm"}`)
	var job api.Job
	if err := json.Unmarshal([]byte(reply), &job); err != nil || !strings.HasPrefix(reply, `{"ok":true,"replayed":`) {
		t.Fatalf("the reply is %q", reply)
	}
	equal(t, "replayed", r.finish(&job, nil).Replayed, letters)
	equal(t, "deliveries", len(r.destination.Await(t, letters)), letters)
	equal(t, "letters left", r.stream("SLUICE_DLQ").CachedInfo().State.Msgs, 0)
}

func TestLettersAreGroupedFilteredAndPaged(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.kill(
		6,
		changed(1),
		changed(204),
		changed("ab-99"),
		`{"type":"contact.changed","id":"4","account":"7"}`,
		changed(5),
		`{"type":"contact.changed"}`,
	)
	all := r.letters(api.LetterFilter{})
	if len(all.Causes) != 2 || all.Causes[0].Count != 5 || all.Causes[1].Reason != pipeline.ReasonUnreadable {
		t.Fatalf("the causes are %+v", all.Causes)
	}
	now := api.At(time.Now())
	for name, c := range map[string]struct {
		filter api.LetterFilter
		want   int
	}{
		"cause":     {api.LetterFilter{Cause: all.Causes[0].ID}, 5},
		"flow":      {api.LetterFilter{Flow: "sync"}, 5},
		"reason":    {api.LetterFilter{Reason: pipeline.ReasonUnreadable}, 1},
		"account":   {api.LetterFilter{Scope: api.Scope{Account: "7"}}, 1},
		"kind":      {api.LetterFilter{Scope: api.Scope{EventKind: "contact.*"}}, 6},
		"namespace": {api.LetterFilter{Scope: api.Scope{Namespace: "shop"}}, 0},
		"sequences": {api.LetterFilter{Sequences: []uint64{5, 2, 99}}, 2},
		"since":     {api.LetterFilter{Period: api.Period{Since: now}}, 0},
		"until":     {api.LetterFilter{Period: api.Period{Until: now}}, 6},
	} {
		equal(t, name, r.letters(c.filter).Total, c.want)
	}

	var seen []uint64
	for page := (api.Page{Limit: 4}); len(seen) == 0 || page.Before != 0; {
		list := ok(api.OpLetters.Call(t.Context(), r.client, api.LettersRequest{Page: page}))
		for _, letter := range list.Letters {
			seen = append(seen, letter.Sequence)
		}
		page.Before = list.Next
	}
	equal(t, "pages", fmt.Sprint(seen), "[6 5 4 3 2 1]")
}

func TestLettersThatOthersDeleteOrWriteAreNoticed(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.kill(4, changed(1), changed(2), changed(3), changed(4))
	for _, sequence := range []uint64{1, 3} {
		if err := r.stream("SLUICE_DLQ").DeleteMsg(t.Context(), sequence); err != nil {
			t.Fatal(err)
		}
	}
	ok(r.js.Publish(t.Context(), "sluice.dlq.crm", []byte("a stranger's")))
	equal(t, "letters", r.letters(api.LetterFilter{}).Total, 3)
	job := r.replayLetters(api.ReplayLettersRequest{})
	equal(t, "replayed and skipped", [2]int{job.Replayed, job.Skipped}, [2]int{2, 1})
	equal(
		t,
		"discarded",
		r.finish(api.OpDiscard.Call(t.Context(), r.client, api.DiscardRequest{LetterChoice: allOfCRM})).Discarded,
		1,
	)
	equal(t, "letters left", r.stream("SLUICE_DLQ").CachedInfo().State.Msgs, 0)
}

func TestASupersededLetterStaysUnlessForced(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.kill(1, changed(1))
	r.kill(2, changed(2))
	r.sender.Send(t, changed(1))
	r.destination.Await(t, 1)

	dry := api.ReplayLettersRequest{Action: api.Action{DryRun: true}}
	for _, request := range []api.ReplayLettersRequest{dry, {}} {
		job := r.replayLetters(request)
		equal(t, "replayed and superseded", [2]int{job.Replayed, job.Superseded}, [2]int{1, 1})
	}
	r.awaitOutcomes(contact("2"), "replayed done")
	history := r.awaitOutcomes(contact("1"), "dead done")
	if len(history.Letters) != 1 || len(history.SyncStates) != 1 ||
		!strings.Contains(history.SyncStates[0].LastError, "422") {
		t.Errorf("the history is %+v", history)
	}
	equal(
		t,
		"forced",
		r.replayLetters(api.ReplayLettersRequest{ReplayOptions: api.ReplayOptions{Force: true}}).Replayed,
		1,
	)
	r.awaitOutcomes(contact("1"), "replayed done done")
}

func TestALetterWhoseFlowReadsItsRecordIsNeverSuperseded(t *testing.T) {
	t.Parallel()
	vendor := httptest.NewServer(
		http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, `{"results":[{"id":"1"}]}`) }),
	)
	t.Cleanup(vendor.Close)
	r := newRig(t, func(o *testenv.Options) {
		o.Pack = strings.Replace(o.Pack, "{!payload}", "{!record}", 1) + fmt.Sprintf(`
credentials: {api: {baseUrl: %q}}
reads: {contact: {credential: api, http: {method: POST, path: /, json: {ids: "{!ids}"}}, maxIds: 10, records: .results, recordId: .id}}
`, vendor.URL)
	})
	r.kill(1, changed(1))
	r.sender.Send(t, changed(1))
	r.destination.Await(t, 1)
	equal(t, "replayed", r.replayLetters(api.ReplayLettersRequest{}).Replayed, 1)
	r.awaitOutcomes(contact("1"), "replayed done done")
}

func TestALetterOlderThanTheHistoryIsHeldBackWithoutAClaim(t *testing.T) {
	t.Parallel()
	r := newRig(t, func(o *testenv.Options) { o.Retain = time.Second })
	r.kill(1, changed(1))
	r.sender.Send(t, changed(1))
	r.destination.Await(t, 1)
	r.await("the history is trimmed", func(status *api.Status) bool { return status.Store.Events == 0 })
	equal(t, "counts", countsOf(r.replayLetters(api.ReplayLettersRequest{})), counts{uncertain: 1})
	discard := api.DiscardRequest{LetterChoice: allOfCRM, Superseded: true}
	equal(t, "discarded as superseded", r.finish(api.OpDiscard.Call(t.Context(), r.client, discard)).Discarded, 0)
}

func TestAReplayThatDiesAgainIsNotSupersededByItself(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.kill(1, changed(1))
	r.status.Store(http.StatusUnprocessableEntity)
	r.replayLetters(api.ReplayLettersRequest{})
	r.kill(1)
	equal(t, "replayed", r.replayLetters(api.ReplayLettersRequest{}).Replayed, 1)
	r.awaitOutcomes(contact("1"), "replayed replayed done")
}

func TestAReplayThatIsCutShortLosesAndDoublesNothing(t *testing.T) {
	t.Parallel()
	const letters = 200
	r := newRig(t)
	r.killMany(letters)

	// With nowhere to write notes, it fails between storing its events and removing their letters.
	restore := r.reconfigure("SLUICE_NOTES", func(c *jetstream.StreamConfig) { c.Subjects = []string{"sluice.index.*"} })
	replay := func() *api.Job {
		return ok(api.OpReplayLetters.Call(t.Context(), r.client, api.ReplayLettersRequest{LetterChoice: allOfCRM}))
	}
	first := replay()
	if first.Done || first.LastError == "" {
		t.Fatalf("the job is %+v", first)
	}
	r.destination.Await(t, letters)
	ok(api.OpJob.Call(t.Context(), r.client, api.JobRequest{Job: first.ID, Cancel: true}))
	restore()
	r.Restart(t)
	r.connect()
	r.forgetRepeats()

	equal(t, "replayed by the first job", r.job(first.ID).Replayed, letters)
	equal(t, "the second job", countsOf(r.finish(replay(), nil)), counts{skipped: letters})
	equal(t, "events", r.stream("SLUICE_EVENTS").CachedInfo().State.Msgs, 2*letters)
	r.awaitLetters(0)
}

func TestLiveTrafficDoesNotKeepAFailingReplayFromSpendingItsAttempts(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.kill(1, changed(1))
	r.reconfigure("SLUICE_NOTES", func(c *jetstream.StreamConfig) { c.Subjects = []string{"sluice.index.*"} })
	store := ok(streams.Open(t.Context(), r.js.Conn(), quiet))
	jobs := task.NewBoard(store.Tasks(), store.Layout().Partitions).List(job.TaskKind)
	ok(api.OpReplayLetters.Call(t.Context(), r.client, api.ReplayLettersRequest{LetterChoice: allOfCRM}))

	before := ok(jobs.Unfinished(t.Context()))[0].Failures
	testenv.Eventually(t, "its failures add up", func() bool {
		r.sender.Send(t, changed(2))
		return ok(jobs.Unfinished(t.Context()))[0].Failures > max(before, 2)
	})
}

func TestReplaysThatRunAtOnceSendAndCountEachLetterOnce(t *testing.T) {
	t.Parallel()
	const letters = 200
	r := newRig(t)
	r.killMany(letters)
	var replays sync.WaitGroup
	var jobs [3]*api.Job
	for i := range jobs {
		replays.Go(func() {
			jobs[i] = ok(api.OpReplayLetters.Call(t.Context(), r.client, api.ReplayLettersRequest{LetterChoice: allOfCRM}))
		})
	}
	replays.Wait()
	replayed := 0
	for _, job := range jobs {
		replayed += r.finish(job, nil).Replayed
	}
	equal(t, "replayed", replayed, letters)
	equal(t, "events", r.stream("SLUICE_EVENTS").CachedInfo().State.Msgs, 2*letters)
	r.awaitLetters(0)
}

func TestASlowReplayGoesOnWithoutItsCallerUntilItIsCancelled(t *testing.T) {
	t.Parallel()
	const letters = 100
	r := newRig(t)
	r.killMany(letters)
	caller := r.Connect(t)
	job := ok(
		api.OpReplayLetters.Call(
			t.Context(),
			control.NewClient(caller),
			api.ReplayLettersRequest{LetterChoice: allOfCRM, ReplayOptions: api.ReplayOptions{Rate: 4}},
		),
	)
	caller.Close()
	if job.Done || job.Total != letters {
		t.Fatalf("the job is %+v", job)
	}
	r.destination.Await(t, job.Replayed+2)
	equal(t, "jobs in the status", len(ok(api.OpStatus.Call(t.Context(), r.client, api.StatusRequest{})).Jobs), 1)
	testenv.Eventually(t, "the job has stopped", func() bool {
		job = ok(api.OpJob.Call(t.Context(), r.client, api.JobRequest{Job: job.ID, Cancel: true}))
		return job.Done
	})
	equal(t, "error", job.Error, "it was cancelled")
	equal(t, "letters left", r.letters(api.LetterFilter{}).Total, letters-job.Replayed)
}

func TestDiscardingShowsInTheHistoryOfEachCoalescedEvent(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.kill(2, `[{"type":"contact.merged","id":"1"},{"type":"contact.merged","id":"1"}]`, changed(2))
	history := r.awaitOutcomes(contact("1"), "dead dead")
	equal(t, "covered by", history.Events[0].Runs[0].CoveredBy, history.Events[1].Sequence)
	request := api.DiscardRequest{LetterChoice: allOfCRM}
	request.SourceID = "1"
	equal(t, "discarded", r.finish(api.OpDiscard.Call(t.Context(), r.client, request)).Discarded, 1)
	r.awaitOutcomes(contact("1"), "discarded discarded")
	equal(t, "the letter that stays", r.AwaitDead(t, 1)[0].Envelope.SourceID, "2")
}

func TestALargeLetterIsShownClippedAndReplayedWhole(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	body := `{"type":"contact.changed","id":"1","text":"` + strings.Repeat("<x>", 1<<20) + `"}`
	r.kill(1, body)
	equal(t, "letter clipped", ok(api.OpLetter.Call(t.Context(), r.client, api.ShowRequest{Sequence: 1})).Clipped, true)
	equal(t, "event clipped", ok(api.OpEvent.Call(t.Context(), r.client, api.ShowRequest{Sequence: 1})).Clipped, true)
	r.replayLetters(api.ReplayLettersRequest{})
	equal(t, "delivered whole", r.destination.Await(t, 1)[0].Body == body, true)
}

func TestAProducersMessageIsMappedAgainOnceItHasAPack(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	ok(r.js.Publish(t.Context(), "sluice.in.shop", []byte(changed(1))))
	ok(
		r.js.Publish(
			t.Context(),
			"sluice.in.shop.contact.changed",
			[]byte(`{"objectKind":"contact","sourceId":"2","payload":{"n":19.10}}`),
		),
	)
	r.awaitLetters(2)
	r.WritePack(t, strings.Replace(r.pack("", ""), "namespace: crm", "namespace: shop", 1))
	r.await("the pack is in force", func(status *api.Status) bool {
		return len(status.Namespaces[len(status.Namespaces)-1].Flows) == 1 &&
			status.Namespaces[len(status.Namespaces)-1].Namespace == "shop"
	})
	job := r.finish(
		api.OpReplayLetters.Call(t.Context(), r.client, api.ReplayLettersRequest{LetterChoice: api.LetterChoice{All: true}}),
	)
	equal(t, "replayed", job.Replayed, 2)
	bodies := map[string]string{}
	for _, d := range r.destination.Await(t, 2) {
		bodies[d.Path] = d.Body
	}
	equal(t, "deliveries", fmt.Sprint(bodies), fmt.Sprint(map[string]string{"/1": changed(1), "/2": `{"n":19.10}`}))
}
