package ops_test

import (
	"bytes"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/sluice/sluice/internal/ops/api"
	"github.com/sluice/sluice/internal/outbound/accounts"
	"github.com/sluice/sluice/internal/outbound/callout"
	"github.com/sluice/sluice/internal/pack"
	"github.com/sluice/sluice/internal/secret"
	"github.com/sluice/sluice/pipeline"
	"github.com/sluice/sluice/streams"
	"github.com/sluice/sluice/testenv"
)

func TestAnObjectsHistoryTellsHowEachEventStands(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	const id = `4 "2" <é>`
	event := func(kind string) string { return fmt.Sprintf(`{"type":%q,"id":%q}`, kind, id) }
	r.sender.Send(t, event("contact.changed"))
	r.sender.Send(t, event("contact.viewed"))
	r.sender.Send(t, changed("another"))
	r.destination.Await(t, 2)
	r.kill(1, event("contact.changed"))

	answers := make(chan int)
	r.destination.Answer(func(testenv.Delivery) int { return <-answers })
	r.sender.Send(t, event("contact.changed"))
	r.sender.Send(t, event("contact.changed"))
	r.awaitOutcomes(contact(id), "done unrouted dead running queued")
	answers <- http.StatusServiceUnavailable
	close(answers)
	history := r.awaitOutcomes(contact(id), "done unrouted dead retrying queued")
	if run := history.Events[3].Runs[0]; run.Attempts != 1 || !strings.Contains(run.Detail, "503") || run.Due.IsZero() {
		t.Errorf("the retry is %+v", run)
	}
	equal(t, "sync states", len(history.SyncStates), 1)
}

func TestWaitingWorkShowsAfterItHasOutlivedTheHistory(t *testing.T) {
	t.Parallel()
	r := newRig(t, func(o *testenv.Options) { o.Retain = time.Second })
	ok(api.OpPause.Call(t.Context(), r.client, api.PauseRequest{Pause: pipeline.Pause{Namespace: "crm"}}))
	r.sender.Send(t, changed("MARK"))
	r.awaitOutcomes(contact("MARK"), "queued")
	r.await("the history is trimmed", func(status *api.Status) bool { return status.Store.Events == 0 })
	r.awaitOutcomes(contact("MARK"), "queued")

	r.finish(api.OpErase.Call(t.Context(), r.client, api.EraseRequest{Object: contact("MARK")}))
	equal(t, "streams that hold it", r.streamsWith("MARK"), "")
}

func TestEventsAreSearchedNewestFirst(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.sender.Send(t, `{"type":"deal.won","eventId":"evt_1"}`)
	r.sendMany(300)
	r.destination.Await(t, 300)
	search := func(request api.EventsRequest) (events []api.Event) {
		for {
			page := ok(api.OpEvents.Call(t.Context(), r.client, request))
			events, request.Before = append(events, page.Events...), page.Next
			if page.Next == 0 {
				return events
			}
		}
	}
	all := search(api.EventsRequest{Page: api.Page{Limit: 70}})
	equal(t, "events", len(all), 301)
	for i, e := range all {
		equal(t, "sequence", e.Sequence, uint64(301-i))
	}
	for _, request := range []api.EventsRequest{{ID: "evt_1"}, {ID: all[300].ID}, {Scope: api.Scope{EventKind: "deal.*"}}} {
		if found := search(request); len(found) != 1 || found[0].Runs[0].Outcome != pipeline.Unrouted {
			t.Errorf("%+v found %+v", request, found)
		}
	}
	equal(t, "by id", len(search(api.EventsRequest{Scope: api.Scope{SourceID: "29"}})), 1)
	equal(t, "since now", len(search(api.EventsRequest{Period: api.Period{Since: api.At(time.Now())}})), 0)
	equal(
		t,
		"until long ago",
		len(search(api.EventsRequest{Period: api.Period{Until: api.At(time.Now().Add(-time.Hour))}})),
		0,
	)
}

func TestUnroutedEventsAreReplayedOnceTheyHaveARouteAndOnlyOnce(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.sender.Send(t, `[{"type":"deal.won","id":"9"},{"type":"contact.viewed","id":"1"},{"type":"note.added","id":"3"}]`)
	r.sender.Send(t, changed(2))
	request := api.ReplayRequest{Scope: api.Scope{Namespace: "crm"}, Unrouted: true, Action: api.Action{DryRun: true}}
	counts := func() [2]int {
		job := r.finish(api.OpReplay.Call(t.Context(), r.client, request))
		return [2]int{job.Replayed, job.Skipped}
	}
	testenv.Eventually(t, "three are unrouted", func() bool { return counts() == [2]int{0, 3} })
	r.WritePack(t, r.pack(`- {match: "deal.*", objectKind: deal, sourceId: .id}`, `- {match: "*", flow: sync}`))
	testenv.Eventually(t, "two have a route", func() bool { return counts() == [2]int{2, 1} })

	request.DryRun = false
	equal(t, "the first time", counts(), [2]int{2, 1})
	equal(t, "the second time", counts(), [2]int{0, 1})
	r.awaitOutcomes(contact("1"), "replayed done")
	r.awaitOutcomes(pipeline.Object{Namespace: "crm", Kind: "deal", SourceID: "9"}, "done")
	equal(t, "deliveries", len(r.destination.Await(t, 3)), 3)
}

func TestRetainedEventsRunAgainUnderTheirKeys(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.sender.Send(t, changed(1))
	r.destination.Await(t, 1)
	request := api.ReplayRequest{Scope: api.Scope{Namespace: "crm"}, Period: api.Period{Since: api.At(time.Now())}}
	r.sender.Send(t, changed(2))
	r.destination.Await(t, 2)
	for n := range 2 { // the first replay's event is not replayed in turn
		equal(t, "replayed", r.finish(api.OpReplay.Call(t.Context(), r.client, request)).Replayed, 1)
		all := r.destination.Await(t, 3+n)
		equal(t, "key", all[2+n].Header.Get("Idempotency-Key"), all[1].Header.Get("Idempotency-Key"))
	}
}

func TestErasingAnAccountRemovesItsCredentialsAlone(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	store := accounts.New(
		ok(r.js.KeyValue(t.Context(), "SLUICE_ACCOUNTS")),
		accounts.Key{Secrets: secret.Source{}, DataDir: r.Config.Data},
	)
	for _, who := range [][2]string{{"crm", "7"}, {"crm", "8"}, {"crm2", "7"}} {
		holder := callout.Holder{Credential: pack.CanonicalID(who[0], "api"), Account: who[1]}
		if err := store.Add(t.Context(), holder, callout.Account{Secrets: map[string]string{"TOKEN": "t"}}); err != nil {
			t.Fatal(err)
		}
	}
	job := r.finish(
		api.OpErase.Call(t.Context(), r.client, api.EraseRequest{Object: pipeline.Object{Namespace: "crm", Account: "7"}}),
	)
	equal(t, "erased", *job.Erased, api.Erasure{Credentials: 1})
	equal(t, "accounts left", len(ok(store.List(t.Context(), ""))), 2)
}

// streamsWith names the streams in which a message or its header holds text.
func (r *rig) streamsWith(text string) string {
	var names []string
	for name := range r.js.StreamNames(r.t.Context()).Name() {
		for stream, next := r.stream(name), uint64(1); ; {
			m, err := stream.GetMsg(r.t.Context(), next, jetstream.WithGetMsgSubject(">"))
			if errors.Is(err, jetstream.ErrMsgNotFound) {
				break
			}
			next = ok(m, err).Sequence + 1
			if bytes.Contains(fmt.Append(m.Data, m.Header), []byte(text)) {
				names = append(names, name)
			}
		}
	}
	slices.Sort(names)
	return strings.Join(slices.Compact(names), " ")
}

func TestErasureLeavesNothingInAnyStreamAndSparesTheNeighbours(t *testing.T) {
	t.Parallel()
	for name, target := range map[string]pipeline.Object{
		"object":  {Namespace: "crm", Account: "7", Kind: "contact", SourceID: "MARK"},
		"account": {Namespace: "crm", Account: "7"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			server := testenv.NATS(t)
			ok(
				streams.Create(t.Context(), server.Connect(t), streams.Layout{Partitions: 1}, quiet),
			) // so that objects share notebooks
			r := newRig(t, func(o *testenv.Options) { o.NATS = server.URL() })
			marked := func(text string) string {
				return `{"type":"contact.changed","account":"7","id":"MARK","text":"` + text + `"}`
			}
			r.sender.Send(t, marked("done"))
			r.destination.Await(t, 1)
			r.kill(3, "["+marked("dead")+","+changed(1)+"]", marked(strings.Repeat("large", 300_000)))
			discard := api.DiscardRequest{LetterChoice: allOfCRM}
			discard.SourceID = "1"
			r.finish(api.OpDiscard.Call(t.Context(), r.client, discard))
			r.status.Store(http.StatusServiceUnavailable)
			r.sender.Send(t, "["+marked("waiting")+","+changed(2)+"]")
			r.awaitOutcomes(contact("2"), "retrying")

			dry := *r.finish(api.OpErase.Call(t.Context(), r.client, api.EraseRequest{Object: target, DryRun: true})).Erased
			equal(t, "dry run", dry, api.Erasure{Events: 4, Letters: 2, Notes: 4})
			if before := r.streamsWith(
				"MARK",
			); !strings.Contains(before, "OBJ_SLUICE_BLOBS SLUICE_DLQ SLUICE_EVENTS") ||
				!strings.Contains(before, "NOTES") {
				t.Fatalf("before the erasure it is in %s", before)
			}
			erased := *r.finish(api.OpErase.Call(t.Context(), r.client, api.EraseRequest{Object: target})).Erased
			equal(t, "erased", erased, api.Erasure{Unfinished: 1, Events: 4, Letters: 2, Notes: 4})
			// The janitor sweeps the blob of the inbox's frame.
			testenv.Eventually(t, "no stream holds it", func() bool { return r.streamsWith("MARK") == "" })
			equal(t, "the neighbour's sync states", len(r.awaitOutcomes(contact("1"), "discarded").SyncStates), 1)
			r.Restart(t)
			r.connect()
			r.await("only the neighbour waits", func(status *api.Status) bool { return status.Namespaces[0].Backlog == 1 })
		})
	}
}
