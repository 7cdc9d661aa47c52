package batchread_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"pgregory.net/rapid"

	"github.com/sluice/sluice/internal/leak"
	"github.com/sluice/sluice/internal/outbound/batchread"
	"github.com/sluice/sluice/internal/outbound/callout"
	"github.com/sluice/sluice/internal/pack"
	"github.com/sluice/sluice/internal/rig/standin"
	"github.com/sluice/sluice/pipeline"
	"github.com/sluice/sluice/throttle"
)

func TestMain(m *testing.M) { leak.Check(m) }

const (
	crmPack = `
namespace: crm
webhook: false
credentials:
  api: {baseUrl: "%s", per: account, bearer: TOKEN}
reads:
  contact: {credential: api, %s}
`
	batchRead = `http: {path: /contacts/batch, json: {ids: "{!ids}"}}, maxIds: 100, records: .results, recordId: .id`
)

// offline is a network on which one handler answers everything.
type offline http.HandlerFunc

func (o offline) RoundTrip(r *http.Request) (*http.Response, error) {
	w := httptest.NewRecorder()
	o(w, r)
	return w.Result(), r.Context().Err()
}

// tokenPerAccount has an account of every name, whose token is that name.
type tokenPerAccount struct{ callout.Accounts }

func (tokenPerAccount) Account(_ context.Context, who callout.Holder) (callout.Account, error) {
	return callout.Account{Secrets: map[string]string{"TOKEN": who.Account}}, nil
}

func fixed(limits ...throttle.Limit) throttle.LimitProvider {
	return throttle.LimitProviderFunc(func(_, _ string) []throttle.Limit { return limits })
}

func newClient(t *testing.T, baseURL, read string, options callout.Options) *batchread.Client {
	t.Helper()
	p, err := pack.Parse("crm.yaml", fmt.Appendf(nil, crmPack, baseURL, read))
	if err != nil {
		t.Fatal(err)
	}
	options.Accounts = tokenPerAccount{}
	engine := callout.New(options)
	t.Cleanup(engine.Close)
	client, err := batchread.New(p, engine)
	if err != nil {
		t.Fatal(err)
	}
	return client
}

func offlineClient(t *testing.T, read string, vendor offline, limits ...throttle.Limit) *batchread.Client {
	t.Helper()
	return newClient(
		t,
		"http://api.test",
		read,
		callout.Options{Transport: vendor, Throttler: throttle.New(fixed(limits...))},
	)
}

func contact(account, id string) *pipeline.QueueEnvelope {
	return &pipeline.QueueEnvelope{Namespace: "crm", Account: account, ObjectKind: "contact", SourceID: id}
}

// result returns the record, or what the Worker would do in its place.
func result(record json.RawMessage, err error) string {
	_, dead := errors.AsType[*pipeline.GiveUpError](err)
	_, waits := errors.AsType[*pipeline.WaitError](err)
	switch {
	case err == nil:
		return string(record)
	case errors.Is(err, pipeline.ErrRecordAbsent):
		return "absent"
	case errors.Is(err, pipeline.ErrRecordDeleted):
		return "deleted"
	case dead:
		return "dead"
	case waits:
		return "wait"
	}
	return "retry"
}

// readAll reads ids side by side, queued in this order. It needs a synctest bubble.
func readAll(t *testing.T, client *batchread.Client, ids ...string) []string {
	results := make([]string, len(ids))
	var group sync.WaitGroup
	for i, id := range ids {
		group.Go(func() { results[i] = result(client.Read(t.Context(), contact("a", id))) })
		synctest.Wait()
	}
	group.Wait()
	return results
}

func TestFormsOfRead(t *testing.T) {
	for name, c := range map[string]struct {
		read, ids, request string
		status             int
		reply, want        string
	}{
		"a partial batch": {
			batchRead, "1 2 3", `/contacts/batch {"ids":["1","2","3"]}`,
			207, `{"results":[{"id":"3"},{"id":"1"}],"errors":[{"id":"2"}]}`, `{"id":"1"} absent {"id":"3"}`,
		},
		"large numeric ids, asked once each": {
			batchRead, "9007199254740992 9007199254740993 9007199254740992", `/contacts/batch {"ids":["9007199254740992","9007199254740993"]}`,
			200, `{"results":[{"id":9007199254740993,"n":19.10}]}`, `absent {"id":9007199254740993,"n":19.10} absent`,
		},
		"merged ids": {
			batchRead + ", mergedIds: .was", "1 2 3 4", `/contacts/batch {"ids":["1","2","3","4"]}`,
			200, `{"results":[{"id":"2"},{"id":"9","was":"1;2"},{"id":"8","was":[3]},{"id":"7"}]}`,
			`{"id":"9","was":"1;2"} {"id":"2"} {"id":"8","was":[3]} absent`,
		},
		"GraphQL with an id template": {
			`id: "gid://{!objectKind}/{!sourceId}", maxIds: 9, records: .data.nodes, recordId: .id,
			 http: {path: /graphql, json: {query: "{nodes}", variables: {ids: "{!ids}"}}}`,
			"1 2", `/graphql {"query":"{nodes}","variables":{"ids":["gid://contact/1","gid://contact/2"]}}`,
			200, `{"data":{"nodes":[null,{"id":"gid://contact/2"}]}}`, `absent {"id":"gid://contact/2"}`,
		},
		"comma list and root array": {
			`http: {path: "/{!account}/many", query: {ids: "{!join(ids, ',')}"}}, maxIds: 9, recordId: .Id`, "1 2", `/a/many?ids=1%2C2`,
			200, ` [{"Id":2}]`, `absent {"Id":2}`,
		},
		"map by id":         {batchRead, "1 2", `/contacts/batch {"ids":["1","2"]}`, 200, `{"results":{"2":{"id":2}}}`, `absent {"id":2}`},
		"one GET":           {`http: {path: "/c/{!id}"}`, "1", "/c/1", 200, "{\"a\":1}\n", `{"a":1}`},
		"one GET, wrapped":  {`http: {path: "/c/{!id}"}, records: .data`, "1", "/c/1", 200, `{"data":{"a":1}}`, `{"a":1}`},
		"one GET, null":     {`http: {path: "/c/{!id}"}, records: .data`, "1", "/c/1", 200, `{"data":null}`, "absent"},
		"one GET, other id": {`http: {path: "/c/{!id}"}, recordId: .id`, "1", "/c/1", 200, `{"id":2}`, "absent"},
		"one GET, 404":      {`http: {path: "/c/{!id}"}`, "1", "/c/1", 404, "", "absent"},
		"no content":        {batchRead, "1", `/contacts/batch {"ids":["1"]}`, 204, "", "absent"},
		"server error":      {batchRead, "1 2", `/contacts/batch {"ids":["1","2"]}`, 500, "", "retry retry"},
		"throttled":         {batchRead, "1 2", `/contacts/batch {"ids":["1","2"]}`, 429, "", "wait wait"},
		"not JSON":          {batchRead, "1", `/contacts/batch {"ids":["1"]}`, 200, `{"results":[`, "retry"},
		"no records":        {batchRead, "1", `/contacts/batch {"ids":["1"]}`, 200, `{"results":null}`, "retry"},
		"no ids":            {batchRead, "1", `/contacts/batch {"ids":["1"]}`, 200, `{"results":[{"Id":1}]}`, "retry"},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				var requests []string
				client := offlineClient(
					t,
					strings.ReplaceAll(c.read, "\n\t\t\t", ""),
					func(w http.ResponseWriter, r *http.Request) {
						body, _ := io.ReadAll(r.Body)
						requests = append(requests, strings.TrimSpace(r.URL.RequestURI()+" "+string(body)))
						w.WriteHeader(c.status)
						_, _ = io.WriteString(w, c.reply)
					},
				)
				got := strings.Join(readAll(t, client, strings.Fields(c.ids)...), " ")
				if got != c.want || !slices.Equal(requests, []string{c.request}) {
					t.Errorf("asked %q and got\n%s, want\n%s", requests, got, c.want)
				}
			})
		})
	}
}

func TestBadIDsFailAlone(t *testing.T) {
	rapid.Check(t, func(rt *rapid.T) {
		kinds := rapid.SliceOfN(
			rapid.SampledFrom([]string{"ok", "ok", "ok", "ok", "dead", "absent"}),
			1,
			150,
		).Draw(
			rt,
			"ids",
		)
		var ids, got []string
		for i, kind := range kinds {
			ids = append(ids, fmt.Sprint(kind, i))
		}
		synctest.Test(t, func(t *testing.T) {
			got = readAll(t, offlineClient(t, batchRead, func(w http.ResponseWriter, r *http.Request) {
				body, _ := io.ReadAll(r.Body)
				switch text := string(body); {
				case strings.Contains(text, "dead"):
					w.WriteHeader(http.StatusBadRequest)
				case strings.Contains(text, "absent"):
					w.WriteHeader(http.StatusNotFound)
				default:
					_, _ = strings.NewReplacer(
						`"ids":[`,
						`"results":[{"id":`,
						",",
						`},{"id":`,
						"]",
						"}]",
					).WriteString(
						w,
						text,
					)
				}
			}), ids...)
		})
		for i, want := range kinds {
			if want == "ok" {
				want = `{"id":"` + ids[i] + `"}`
			}
			if got[i] != want {
				rt.Fatalf("%s got %s", ids[i], got[i])
			}
		}
	})
}

// importContacts has many readers work through n contacts, as a Worker would.
func importContacts(t *testing.T, client *batchread.Client, crm *standin.CRM, account string, first, n int) {
	var (
		next  atomic.Int64
		group sync.WaitGroup
	)
	for range min(n, 400) {
		group.Go(func() {
			for i := int(next.Add(1)); i <= n; i = int(next.Add(1)) {
				id := fmt.Sprint(first + i)
				want := fmt.Sprintf(`{"id":"%s","version":%d}`, id, crm.Edit(account, id))
				if record, err := client.Read(t.Context(), contact(account, id)); string(record) != want {
					t.Errorf("got %s (%v), want %s", record, err, want)
					return
				}
			}
		})
	}
	group.Wait()
}

func TestImportFillsItsCallsAndDelaysNoOtherAccount(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		crm := &standin.CRM{MaxIDs: 100, Limit: 100, Window: 10 * time.Second, Latency: 20 * time.Millisecond}
		client := offlineClient(t, batchRead, crm.ServeHTTP, throttle.Limit{Calls: 100, Per: 10 * time.Second})
		var big sync.WaitGroup
		big.Go(func() { importContacts(t, client, crm, "big", 0, 20_000) })

		time.Sleep(5 * time.Second)
		start := time.Now()
		importContacts(t, client, crm, "small", 0, 1)
		if took := time.Since(start) - crm.Latency; took > 5*time.Millisecond {
			t.Errorf("a calm read waited %s", took)
		}
		big.Wait()
		if usage := crm.Usage("big"); usage.Calls > 202 || usage.Throttled > 0 {
			t.Errorf("20,000 contacts took %+v", usage)
		}
	})
}

func TestSteadyStreamIsGatheredWithoutALimit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		crm := &standin.CRM{Latency: 20 * time.Millisecond}
		client := offlineClient(t, batchRead, crm.ServeHTTP)
		var group sync.WaitGroup
		for i := range 2000 {
			group.Go(func() { importContacts(t, client, crm, "a", i, 1) })
			time.Sleep(time.Millisecond)
		}
		group.Wait()
		if calls := crm.Usage("a").Calls; calls > 25 {
			t.Errorf("2,000 reads in two seconds took %d calls", calls)
		}
	})
}

func TestReadNeverJoinsACallThatHasStarted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		crm := &standin.CRM{Latency: time.Second}
		client := offlineClient(t, batchRead, crm.ServeHTTP)
		var group sync.WaitGroup
		for range 2 {
			group.Go(func() { importContacts(t, client, crm, "a", 0, 1) })
			time.Sleep(crm.Latency / 2)
		}
		group.Wait()
	})
}

func TestReadersWaitHalfAMinuteForQuota(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client := offlineClient(t, `http: {path: "/c/{!id}"}`, func(w http.ResponseWriter, _ *http.Request) {
			_, _ = io.WriteString(w, "{}")
		}, throttle.Limit{Calls: 1, Per: 10 * time.Second})
		if got := strings.Join(readAll(t, client, "1", "2", "3", "4", "5"), " "); got != "{} {} {} wait wait" {
			t.Errorf("got %s", got)
		}
	})
}

func TestOnlyTheLastReaderToLeaveAbortsTheCall(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		start := time.Now()
		var aborted time.Duration
		client := offlineClient(t, batchRead, func(_ http.ResponseWriter, r *http.Request) {
			<-r.Context().Done()
			aborted = time.Since(start)
		})
		var group sync.WaitGroup
		for _, stays := range []time.Duration{time.Second, 2 * time.Second} {
			group.Go(func() {
				ctx, cancel := context.WithTimeout(t.Context(), stays)
				defer cancel()
				if _, err := client.Read(ctx, contact("a", stays.String())); !errors.Is(err, context.DeadlineExceeded) {
					t.Errorf("Read returned %v", err)
				}
			})
		}
		group.Wait()
		synctest.Wait()
		if aborted != 2*time.Second {
			t.Errorf("the call was aborted after %s", aborted)
		}
	})
}

func TestOneReadServesSeveralKinds(t *testing.T) {
	client := offlineClient(
		t,
		`objectKinds: ["2-*"], http: {path: "/{!objectKind}/{!id}"}`,
		func(w http.ResponseWriter, r *http.Request) {
			fmt.Fprintf(w, "[%q]", r.URL.Path)
		},
	)
	for kind, want := range map[string]string{"contact": `["/contact/1"]`, "2-77": `["/2-77/1"]`, "deal": "dead"} {
		if got := result(
			client.Read(t.Context(), &pipeline.QueueEnvelope{Account: "a", ObjectKind: kind, SourceID: "1"}),
		); got != want {
			t.Errorf("%s: got %s, want %s", kind, got, want)
		}
	}
}

func TestSingleReadFindsItsObjectByThePayload(t *testing.T) {
	client := offlineClient(
		t,
		`http: {path: "/books/{!payload.book}/c"}, recordId: .id`,
		func(w http.ResponseWriter, r *http.Request) {
			fmt.Fprintf(w, `{"id":1,"at":%q}`, r.URL.EscapedPath())
		},
	)
	for _, c := range []struct{ id, payload, want string }{
		{"1", `{"book":9007199254740993}`, `{"id":1,"at":"/books/9007199254740993/c"}`},
		{"1", `{"book":"a/b"}`, `{"id":1,"at":"/books/a%2Fb/c"}`},
		{"2", `{"book":7}`, "absent"}, // The path led to another object.
		{"1", `{"book":".."}`, "dead"},
		{"1", `{}`, "dead"},
	} {
		event := contact("a", c.id)
		event.Payload = []byte(c.payload)
		if got := result(client.Read(t.Context(), event)); got != c.want {
			t.Errorf("%s with %s: got %s, want %s", c.id, c.payload, got, c.want)
		}
	}
}
