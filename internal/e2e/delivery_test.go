package e2e

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/internal/intake/webhook"
	"github.com/sluice/sluice/testenv"
)

func answering(status int) func(testenv.Delivery) int {
	return func(testenv.Delivery) int { return status }
}

func TestRepeatsAreDroppedAcrossRestartsAndWithNoHistory(t *testing.T) {
	t.Parallel()
	w := start(t, "", testenv.Options{Config: sluice.Config{Retain: time.Second}})
	var items, ids []string
	for round := range 3 {
		for range 30 {
			ids = append(ids, fmt.Sprint(len(ids)))
			items = append(items, change(ids[len(ids)-1], 1))
		}
		w.sender.Send(t, array(items...))
		w.sender.Send(t, items[round])
		wantEvents(t, w.Await(t, len(ids)), ids...)
		if round > 0 { // the first round's ids are known from the events alone
			history := must(w.JetStream(t).Stream(t.Context(), "SLUICE_EVENTS"))
			testenv.Eventually(t, "the history is gone", func() bool {
				return must(history.Info(t.Context())).State.Msgs == 0
			})
		}
		w.Restart(t)
	}
}

func TestEventIDsAreScopedByAccountAndKind(t *testing.T) {
	t.Parallel()
	w := start(t, "", testenv.Options{})
	const event = `{"eventId":1,"type":"%s","objectId":1,"portal":%d}`
	const noID = `{"type":"contact.changed","objectId":1}`
	w.sender.Send(t, array(
		fmt.Sprintf(event, "contact.a", 1), fmt.Sprintf(event, "contact.b", 1), fmt.Sprintf(event, "contact.a", 2),
		noID, noID,
	))
	keys := map[string]bool{}
	for _, d := range w.Await(t, 5) {
		keys[d.Header.Get("Idempotency-Key")] = true
	}
	if len(keys) != 5 {
		t.Errorf("%d keys for 5 events", len(keys))
	}
}

func TestAProducerFillsTheGapsAndOnlyThose(t *testing.T) {
	t.Parallel()
	w := start(t, "", testenv.Options{})
	js := w.JetStream(t)
	w.sender.Send(t, array(change("A", 1), change("C", 1)))
	must(js.Publish(t.Context(), "sluice.in.crm", []byte(array(change("A", 1), change("B", 1)))))
	for _, id := range []string{"C", "D"} {
		must(js.Publish(t.Context(), "sluice.in.crm.contact.changed",
			fmt.Appendf(nil, `{"objectKind":"contact","sourceId":1,"eventId":%q,"payload":{"eventId":%[1]q}}`, id)))
	}
	for _, id := range []string{"E", "E", "F"} {
		must(js.Publish(t.Context(), "sluice.in.crm.contact.changed",
			fmt.Appendf(nil, `{"objectKind":"contact","sourceId":"1","payload":{"eventId":%q}}`, id),
			jetstream.WithMsgID(id)))
	}
	wantEvents(t, w.Await(t, 6), "A", "C", "B", "D", "E", "F")
}

func TestAMessageIDBelongsToItsNamespace(t *testing.T) {
	t.Parallel()
	w := start(t, "", testenv.Options{})
	for round := range 2 {
		js := w.JetStream(t)
		// With no packs, the other namespaces' copies are dead letters.
		var published []jetstream.PubAckFuture
		for _, namespace := range []string{"audit", "crm", "billing", "crm"} {
			body := fmt.Appendf(nil, `{"objectKind":"contact","sourceId":"1","payload":{"eventId":%d}}`, round)
			subject, id := "sluice.in."+namespace+".contact.changed", jetstream.WithMsgID(fmt.Sprint(round))
			published = append(published, must(js.PublishAsync(subject, body, id)))
		}
		for _, p := range published {
			select {
			case ack := <-p.Ok():
				if ack.Duplicate {
					t.Fatalf("the server dropped the message to %s", p.Msg().Subject)
				}
			case err := <-p.Err():
				t.Fatal(err)
			}
		}
		w.AwaitDead(t, 2*(round+1))
		w.Await(t, round+1)
		w.Restart(t)
	}
	w.sender.Send(t, change("last", 1))
	wantEvents(t, w.Await(t, 3), "0", "1", "last")
}

func TestWhatAProducerGetsWrongIsADeadLetter(t *testing.T) {
	t.Parallel()
	w := start(t, "", testenv.Options{})
	js := w.JetStream(t)
	for i, c := range []struct{ subject, body, says string }{
		{"crm", "not JSON", "JSON"},
		{"crm", "\xff\xfe", "base64"},
		{"crm", `{"type":"contact.changed"}`, "sourceId"},
		{"crm.contact.changed", `{"objectKind":"contact","payload":{}}`, "sourceId"},
		{"crm.contact.changed", `{"objectKind":"contact","sourceId":"1"}`, "payload"},
		{"crm.contact.changed", `{"v":2,"objectKind":"contact","sourceId":"1","payload":{}}`, "version 2"},
		{"typo", `{}`, `namespace "typo"`},
		{"No!Namespace", `{}`, `namespace "No!Namespace"`},
	} {
		must(js.Publish(t.Context(), "sluice.in."+c.subject, []byte(c.body)))
		if letter := w.AwaitDead(t, i+1)[i]; !strings.Contains(letter.LastError, c.says) {
			t.Errorf("%s %q: the letter says %q", c.subject, c.body, letter.LastError)
		}
	}
}

func TestARunThatOutlastsAckWaitRunsOnce(t *testing.T) {
	t.Parallel()
	w := start(t, "", testenv.Options{})
	w.sender.Send(t, change("first", 1))
	w.Await(t, 1)
	consumers := must(w.JetStream(t).Stream(t.Context(), "SLUICE_EVENTS")).ListConsumers(t.Context())
	var ackWait time.Duration
	for info := range consumers.Info() {
		ackWait = info.Config.AckWait
	}
	var began atomic.Int32
	w.Answer(func(d testenv.Delivery) int {
		began.Add(1)
		if d.Field("eventId") == "slow" {
			time.Sleep(ackWait + 2*time.Second) // the run's length is the point
		}
		return http.StatusOK
	})
	w.sender.Send(t, array(change("slow", 1), change("next", 1)))
	wantEvents(t, w.Await(t, 3), "first", "slow", "next")
	if began.Load() != 2 || ackWait == 0 {
		t.Errorf("%d runs began, with an AckWait of %v", began.Load(), ackWait)
	}
}

func TestWaitingWorkSurvivesARestartWithItsAttempts(t *testing.T) {
	t.Parallel()
	w := start(t, "attempts: 3, backoff: 2s, maxBackoff: 2s", testenv.Options{})
	w.Answer(func(d testenv.Delivery) int {
		if d.Field("eventId") == "bad" {
			return http.StatusInternalServerError
		}
		return http.StatusOK
	})
	w.sender.Send(t, array(change("bad", 1), change("behind", 1)))
	w.AwaitAttempts(t, 1)
	w.Restart(t)
	letter := w.AwaitDead(t, 1)[0]
	tries := w.AwaitAttempts(t, 4)
	wantEvents(t, tries, "bad", "bad", "bad", "behind")
	if letter.Attempts != 3 || tries[0].Header.Get("Idempotency-Key") != tries[2].Header.Get("Idempotency-Key") {
		t.Errorf("%d attempts, under keys %v and %v", letter.Attempts, tries[0].Header, tries[2].Header)
	}
}

func TestLargeBodiesWaitDieAndAreReplayedWhole(t *testing.T) {
	t.Parallel()
	// A stock server, with its 1 MiB limit on messages.
	w := start(t, "attempts: 2, backoff: 1s", testenv.Options{Config: sluice.Config{NATS: testenv.NATS(t).URL()}})
	w.Answer(answering(http.StatusInternalServerError))
	var bodies []string
	for i, size := range []int{959 << 10, 1 << 20, webhook.MaxBody} {
		head := fmt.Sprintf(`{"eventId":%d,"type":"contact.changed","objectId":%[1]d,"text":"`, i)
		bodies = append(bodies, head+strings.Repeat("x", size-len(head)-2)+`"}`)
		w.sender.Send(t, bodies[i])
	}
	w.AwaitAttempts(t, 3)
	w.Restart(t)
	w.AwaitDead(t, 3)
	w.Answer(nil)
	w.Control(t, "dlq.replay", `{"namespace":"crm"}`)
	for _, d := range w.Await(t, 3) {
		if !slices.Contains(bodies, d.Body) {
			t.Errorf("a body of %d bytes arrived", len(d.Body))
		}
	}
	w.AwaitDead(t, 0)
}

func TestWithRecordsTheOldStateNeverWins(t *testing.T) {
	t.Parallel()
	var version atomic.Int32
	api := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintf(w, `{"version":%d}`, version.Load())
	}))
	t.Cleanup(api.Close)
	crm := testenv.NewDestination(t)
	w := start(t, "", testenv.Options{Pack: intake + fmt.Sprintf(`
credentials: {api: {baseUrl: %q, bearer: CRM_SECRET}}
reads: {contact: {credential: api, http: {method: GET, path: "/{!id}"}}}
routes: [{match: "*", flow: sync}]
flows: {sync: {steps: [{http: {method: PUT, url: %q, json: "{!record}"}}]}}
`, api.URL, crm.URL)})

	version.Store(1)
	crm.Answer(answering(http.StatusUnprocessableEntity))
	w.sender.Send(t, change("created", 1))
	w.AwaitDead(t, 1)
	version.Store(2)
	crm.Answer(nil)
	w.sender.Send(t, array(change("updated", 1), change("created late", 1)))
	crm.Await(t, 2)
	w.Control(t, "dlq.replay", `{"namespace":"crm"}`)
	for _, d := range crm.Await(t, 3) {
		if d.Field("version") != "2" {
			t.Errorf("wrote %s", d.Body)
		}
	}
}

func TestNumbersKeepTheirDigitsThroughEveryStage(t *testing.T) {
	t.Parallel()
	api := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, `[{"id":9007199254740992,"price":1.0},{"id":9007199254740993,"price":2.50}]`)
	}))
	t.Cleanup(api.Close)
	crm := testenv.NewDestination(t)
	w := start(t, "", testenv.Options{Pack: intake + fmt.Sprintf(`
reads: {contact: {http: {method: POST, url: %q, json: "{!ids}"}, maxIds: 10, recordId: .id}}
routes: [{match: "*", flow: sync, coalesce: 500ms}]
flows:
  sync:
    steps:
      - http:
          method: PUT
          url: %q
          json: ["{!record}", "{!map(payloads, .paid)}", "{!payload.objectId == 9007199254740993}"]
`, api.URL, crm.URL)})

	const event = `{"eventId":%d,"type":"contact.changed","objectId":%d,"paid":%s}`
	const even, odd int64 = 1 << 53, 1<<53 + 1
	crm.Answer(answering(http.StatusUnprocessableEntity))
	w.sender.Send(t, array(
		fmt.Sprintf(event, even, odd, "19.10"), fmt.Sprintf(event, odd, odd, "1e3"),
		fmt.Sprintf(event, 1, even, "0.10"),
	))
	w.AwaitDead(t, 2)
	crm.Answer(nil)
	w.Control(t, "dlq.replay", `{"namespace":"crm"}`)
	var got []string
	for _, d := range crm.Await(t, 2) {
		got = append(got, d.Body)
	}
	want := []string{
		`[{"id":9007199254740992,"price":1.0},[0.10],false]`,
		`[{"id":9007199254740993,"price":2.50},[19.10,1e3],true]`,
	}
	slices.Sort(got)
	if !slices.Equal(got, want) {
		t.Errorf("got %s", got)
	}
}

func TestADamagedOrDeletedCacheIsRebuiltFromNATS(t *testing.T) {
	t.Parallel()
	w := start(t, "", testenv.Options{})
	cache := filepath.Join(w.Config.Data, "routes.db")
	for i, harm := range []func(string) error{
		os.Remove,
		func(path string) error { return os.WriteFile(path, []byte(strings.Repeat("damaged ", 1000)), 0o600) },
	} {
		w.Close()
		if err := harm(cache); err != nil {
			t.Fatal(err)
		}
		w.Restart(t)
		w.sender.Send(t, change(i, 1))
		w.Await(t, i+1)
	}
}

func TestPackFolderIsFollowed(t *testing.T) {
	t.Parallel()
	var log logBuffer
	w := start(t, "", testenv.Options{Config: sluice.Config{Logger: log.logger()}})
	w.WritePack(t, forward(w.URL, "atempts: 3"))
	testenv.Eventually(t, "the mistake is logged with its line", func() bool {
		return strings.Contains(log.String(), "pack.yaml:11") && strings.Contains(log.String(), "atempts")
	})
	w.sender.Send(t, change("old pack", 1))
	w.Await(t, 1)

	second := filepath.Join(w.Config.Packs, "second.yml")
	secondPack := strings.Replace(forward(w.URL, ""), "crm", "second", 1)
	if err := os.WriteFile(second, []byte(secondPack), 0o600); err != nil {
		t.Fatal(err)
	}
	w.WritePack(t, forward(w.URL+"/new", ""))
	other := w.Sender(t, "second")
	testenv.Eventually(t, "a second connector works", func() bool {
		return other.Post(t, change("second", 1)) == http.StatusOK
	})
	w.Await(t, 2)
	testenv.Eventually(t, "the edit is in force", func() bool {
		return strings.Count(log.String(), `"pack in force" namespace=crm`) == 2
	})
	w.sender.Send(t, change("new pack", 1))
	if got := w.Await(t, 3)[2].Path; got != "/new/1" {
		t.Errorf("went to %s", got)
	}

	w.Close()
	if err := os.Remove(second); err != nil {
		t.Fatal(err)
	}
	w.Restart(t)
	if status := other.Post(t, change("gone", 1)); status != http.StatusOK {
		t.Errorf("a pack whose file is gone answers %d", status)
	}
}
