package flow_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/sluice/sluice/internal/flow"
	"github.com/sluice/sluice/pipeline"
)

func TestAPayloadIsForwardedByteForByte(t *testing.T) {
	const payload = `{ "id": 9007199254740993, "price": 19.10, "note": "{!event.id} <\u00e9>" }`
	r := newRig(t, payload)
	requests := r.expect(`
		- http: {url: "URL/contacts/{!event.sourceId}", json: "{!payload}"}`, "/contacts/42 "+payload)
	if requests[0].key() == "" {
		t.Error("no Idempotency-Key")
	}
}

func TestFlowsSeeEveryCoalescedPayloadAndTheRecord(t *testing.T) {
	r := newRig(t, `{"n":2}`)
	r.inv.Events = slices.Insert(r.inv.Events, 0, pipeline.QueueEnvelope{ID: "e0", Payload: []byte(`{"n":1}`)})
	r.inv.Record = []byte(`{"v":7}`)
	r.expect(`
		- http: {url: URL/a, json: ["{!payload}", "{!payloads}", "{!record}", "{!event.id}"]}`,
		`/a [{"n":2},[{"n":1},{"n":2}],{"v":7},"e1"]`)
}

func TestLaterStepsSeeEarlierResults(t *testing.T) {
	newRig(t, `{"cents":1910,"tags":["a","b","c"]}`).expect(`
		- set: {total: "{!round(payload.cents / 100, 2)}", size: small}
		- {when: total > 10, set: {size: large, was: "{!size}"}}
		- {name: first, http: {url: URL/a, json: {total: "{!total}"}}}
		- {name: skipped, when: first.status != 200, http: {url: URL/never}}
		- {name: tags, each: payload.tags, when: item != "b", http: {url: "URL/tags/{!index}", json: "{!item}"}}
		- {each: payload.missing, http: {url: URL/never}}
		- http: {url: URL/b, json: ["{!first.body.total}", "{!size}", "{!was}", "{!skipped}", "{!map(tags, .body)}"]}`,
		`/a {"total":19.10}; /tags/0 "a"; /tags/2 "c"; /b [19.10,"large","small",null,["a",null,"c"]]`)
}

func TestStopEndsARunAsDone(t *testing.T) {
	newRig(t, `{"test":true}`).expect(`
		- {when: not payload.test, stop: true}
		- http: {url: URL/a}
		- {when: payload.test, stop: true}
		- http: {url: URL/never}`, "/a")
}

func TestWhatCannotSucceedIsGivenUp(t *testing.T) {
	payload := `{"name":"Ann","crlf":"a\r\nNats-Rollup: all","long":"` + strings.Repeat(
		"x",
		2000,
	) + `","many":[` + strings.Repeat(
		"1,",
		10_000,
	) + `1]}`
	for step, want := range map[string]string{
		`{name: check, fail: "{!payload.name} has no email"}`:                  "step check: Ann has no email",
		`{http: {url: "URL/contacts/{!payload.id}"}}`:                          "{!payload.id} is null or missing",
		`{log: "{!payload.id}"}`:                                               "step 1 (log): {!payload.id} is null or missing",
		`{when: payload.name, stop: true}`:                                     "when: {!payload.name}: a condition must be true or false",
		`{set: {a: "{!1 / 0}"}}`:                                               "division by zero",
		`{each: payload.name, log: a}`:                                         "each: {!payload.name} is text, not a list",
		`{each: payload.many, log: a}`:                                         "more than 10000 items",
		`{each: "[1, 2]", when: item > 1, fail: no}`:                           "item 2 of 2: no",
		`{sql: {query: "select {!1 / 0}"}}`:                                    "division by zero",
		`{publish: {subject: "a.{!payload.id}", json: 1}}`:                     "is null or missing",
		`{publish: {subject: "a.{!''}", json: 1}}`:                             "is empty",
		`{publish: {subject: "a.{![]}", json: 1}}`:                             "is empty",
		`{publish: {subject: "a.{!payload.long}", json: 1}}`:                   "longer than 1024 bytes",
		`{publish: {subject: a, json: 1, headers: {Note: "{!payload.crlf}"}}}`: "control character",
	} {
		r := newRig(t, payload)
		requests, err := r.attempt(" [" + step + "]")
		if !gaveUp(err) || !strings.Contains(err.Error(), want) || len(requests)+len(r.published) > 0 {
			t.Errorf("%s\n got %v\nwant to give up with %q and send nothing", step, err, want)
		}
	}
}

func TestLogWritesOneBoundedLine(t *testing.T) {
	r := newRig(t, `{"name":"Ann\nlevel=ERROR `+strings.Repeat("é", 1<<20)+`"}`)
	r.expect(` [{log: "hello {!payload.name}"}]`, "")
	line := r.log.String()
	if !strings.Contains(line, `hello Ann\n`) || !strings.Contains(line, "sourceId=42") ||
		strings.Count(line, "\n") != 1 ||
		len(line) > 10_000 {
		t.Errorf("got %d bytes: %.200s", len(line), line)
	}
}

func TestSignedRequestsPassTheStandardWebhooksLibrary(t *testing.T) {
	const steps, secret = ` [{http: {url: URL/a, json: "{!payload}", sign: KEY}}]`, "whsec_c2x1aWNlIHRlc3Qgc2lnbmluZyBrZXkh"
	r := newRig(t, `{"name":"Zoë"}`)
	for _, unusable := range []secrets{{}, {"KEY": "not base64!"}} {
		r.deps.Secrets = unusable
		requests, err := r.attempt(steps)
		if wait, ok := errors.AsType[*pipeline.WaitError](
			err,
		); !ok || !strings.Contains(wait.Reason, "KEY") || strings.Contains(wait.Reason, "base64!") ||
			len(requests) > 0 {
			t.Errorf("with %v: got %v and %d requests, want a wait that names the secret", unusable, err, len(requests))
		}
	}

	r.deps.Secrets = secrets{"KEY": secret}
	got := r.expect(steps, `/a {"name":"Zoë"}`)[0]
	receiver, err := standardwebhooks.NewWebhook(secret)
	if err != nil {
		t.Fatal(err)
	}
	if err := receiver.Verify([]byte(got.body), got.header); err != nil {
		t.Error(err)
	}
	if receiver.Verify([]byte(got.body+" "), got.header) == nil {
		t.Error("a changed body passed")
	}
	if id := got.header.Get("Webhook-Id"); id != got.key() {
		t.Errorf("Webhook-Id is %q, and Idempotency-Key %q", id, got.key())
	}
}

func TestPublishKeepsDataInsideItsToken(t *testing.T) {
	const steps = `
		- name: sent
		  publish:
		    subject: "out.{!payload.id}.{!split(payload.kind, '.')}"
		    headers: {Source: "{!event.sourceId}"}
		    json: {price: "{!payload.price}"}
		- publish: {subject: note, stream: false, json: "{!sent}"}`
	r := newRig(t, `{"id":"a.b *>%é","kind":"contact.created","price":19.10}`)
	r.expect(steps, "")
	r.expect(steps, "")
	var got []string
	for _, m := range r.published[:2] {
		got = append(got, fmt.Sprint(m.Subject, " ", m.Headers, " ", string(m.Body), " ", m.Stored))
	}
	want := []string{
		`out.a%2Eb%20%2A%3E%25%C3%A9.contact.created map[Source:42] {"price":19.10} true`,
		`note map[] {"sequence":1,"stream":"S"} false`,
	}
	if !slices.Equal(got, want) {
		t.Errorf("\n got %q\nwant %q", got, want)
	}
	if ids := r.published; ids[0].ID != ids[2].ID || ids[0].ID == ids[1].ID {
		t.Error("a message's id must be its step's own, and the same when the run is repeated")
	}
}

type databasesFunc func(*flow.Transaction) flow.Result

func (f databasesFunc) Commit(_ context.Context, tx *flow.Transaction) (flow.Result, error) {
	return f(tx), nil
}

func TestSQLValuesAreBoundAndNeverSpliced(t *testing.T) {
	r := newRig(t, `{"name":"'); drop table t; --","price":19.10}`)
	var got string
	r.deps.Databases = databasesFunc(func(tx *flow.Transaction) flow.Result {
		got = fmt.Sprint(tx.Statements, tx.WantRows)
		return flow.Result{Count: 1, Rows: []byte(`[{"id":5}]`)}
	})
	r.expect(`
		- name: saved
		  sql: {transaction: ["delete from t where a={!payload.name}", "select {!payload.price},{!payload.none}"]}
		- http: {url: "URL/{!saved.rows[0].id}/{!saved.count}"}`, "/5/1")
	if want := `[{delete from t where a= $1 ['); drop table t; --]} {select  $1 , $2 [19.10 null]}] true`; got != want {
		t.Errorf("\n got %s\nwant %s", got, want)
	}
}

func TestAFlowThatThePackLacksWaits(t *testing.T) {
	r := newRig(t, `{}`)
	r.inv.Flow = "newer"
	_, err := r.attempt(` [{stop: true}]`)
	if _, ok := errors.AsType[*pipeline.WaitError](err); !ok {
		t.Errorf("got %v", err)
	}
}

func BenchmarkInvoke(b *testing.B) {
	for name, steps := range map[string]string{
		"one-http-step": ` [{http: {url: URL/in, json: "{!payload}"}}]`,
		"ten-set-steps": strings.Repeat("\n\t\t- {when: payload.id > 0, set: {a: \"{!payload.id}-{!upper(event.objectKind)}\"}}", 10),
	} {
		b.Run(name, func(b *testing.B) {
			r := newRig(b, `{"id":1,"note":"`+strings.Repeat("x", 1000)+`"}`)
			set := r.compile(steps)
			b.ReportAllocs()
			for b.Loop() {
				if _, err := set.Invoke(b.Context(), &r.inv); err != nil {
					b.Fatal(err)
				}
				r.mu.Lock()
				r.requests = r.requests[:0]
				r.mu.Unlock()
			}
		})
	}
}
