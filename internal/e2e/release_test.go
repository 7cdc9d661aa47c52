package e2e

import (
	"archive/zip"
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/internal/outbound/accounts"
	"github.com/sluice/sluice/internal/outbound/callout"
	"github.com/sluice/sluice/internal/pack"
	"github.com/sluice/sluice/internal/secret"
	"github.com/sluice/sluice/pipeline"
	"github.com/sluice/sluice/streams"
	"github.com/sluice/sluice/testenv"
)

var writeStore = flag.String("write-store", "", "write a store to this file, such as testdata/store-2.zip, for a release that changes a format")

const (
	storeKey = "a key for the stored fixtures alone"
	// A fixture's history must not age away.
	forEver = 100 * 365 * 24 * time.Hour
)

func releasePack(url string) string {
	return intake + fmt.Sprintf(`
credentials: {api: {baseUrl: %q, per: account, bearer: TOKEN, limits: {write: 1000/24h}}}
routes:
  - {match: contact.changed, flow: sync, coalesce: 500ms, retry: {attempts: 1000, backoff: 1s, maxBackoff: 1s}}
  - {match: contact.paused, flow: paused}
flows:
  sync:
    steps:
      - {name: first, http: {credential: api, endpointClass: write, method: POST, path: /first, json: {}}}
      - {name: second, http: {credential: api, endpointClass: write, method: POST, path: /second, json: "{!map(payloads, .eventId)}"}}
  paused: {steps: [{http: {credential: api, endpointClass: write, method: POST, path: /paused, json: ["{!payload.eventId}", "{!len(payload.text)}"]}}]}
`, url)
}

func releaseEvent(id, kind, object string, size int) string {
	return fmt.Sprintf(`{"eventId":%q,"type":"contact.%s","objectId":%q,"portal":"acme","text":%q}`, id, kind, object, strings.Repeat("x", size))
}

// Each store was written by a release, with work in every state. None is ever changed.
func TestStoresOfEveryReleaseOpenAndDrain(t *testing.T) {
	t.Setenv(accounts.KeySecret, storeKey)
	stores := must(filepath.Glob("testdata/store-*.zip"))
	if len(stores) == 0 {
		t.Fatal("no stores")
	}
	for _, path := range stores {
		archive, data := must(zip.OpenReader(path)), t.TempDir()
		defer archive.Close()
		if err := os.CopyFS(filepath.Join(data, "jetstream"), archive); err != nil {
			t.Fatal(err)
		}
		api := testenv.NewDestination(t)
		w := start(t, "", testenv.Options{Pack: releasePack(api.URL), Config: sluice.Config{Data: data}})
		if letter := w.AwaitDead(t, 1)[0]; letter.Envelope.EventID != "dead" || letter.Reason != pipeline.ReasonRefused {
			t.Errorf("%s: the letter is %+v", path, letter)
		}
		w.Control(t, "dlq.replay", `{"namespace":"crm"}`)
		w.Control(t, "resume", `{"namespace":"crm","flow":"paused"}`)

		var got []string
		for _, d := range api.Await(t, 7) {
			got = append(got, d.Path+d.Body)
			if d.Header.Get("Authorization") != "Bearer stored-token" {
				t.Errorf("%s: the account's token is %q", path, d.Header.Get("Authorization"))
			}
		}
		want := []string{
			`/paused["framed",1]`, `/paused["large",2000000]`, `/paused["produced",1]`, `/paused["small",1]`,
			`/second["dead"]`, `/second["retrying 1","retrying 2"]`, `/paused["behind",1]`,
		}
		if slices.Sort(got); !slices.Equal(got, slices.Sorted(slices.Values(want))) {
			t.Errorf("%s: got %q", path, got)
		}
		for object, fate := range map[string]string{"done": "done", "unrouted": "unrouted"} {
			history := fmt.Sprint(w.Control(t, "object", fmt.Sprintf(`{"namespace":"crm","account":"acme","objectKind":"contact","sourceId":%q}`, object)))
			if !strings.Contains(history, "outcome:"+fate) {
				t.Errorf("%s: the history of %s is %s", path, object, history)
			}
		}
	}
}

func TestWriteStore(t *testing.T) {
	if *writeStore == "" {
		t.Skip("only with -write-store")
	}
	t.Setenv(accounts.KeySecret, storeKey)
	api := testenv.NewDestination(t)
	api.Answer(func(d testenv.Delivery) int {
		return cmp.Or(map[string]int{`["dead"]`: http.StatusBadRequest, `["retrying 1","retrying 2"]`: http.StatusBadGateway}[d.Body], http.StatusOK)
	})
	w := start(t, "", testenv.Options{Pack: releasePack(api.URL), Config: sluice.Config{Retain: forEver}})
	store := must(streams.Open(t.Context(), w.Connect(t), slog.Default()))
	if err := accounts.New(store.AccountsBucket(), accounts.Key{Secrets: secret.Source{}}).Add(t.Context(),
		callout.Holder{Credential: pack.CanonicalID("crm", "api"), Account: "acme"}, callout.Account{Secrets: map[string]string{"TOKEN": "stored-token"}}); err != nil {
		t.Fatal(err)
	}
	w.Control(t, "pause", `{"namespace":"crm","flow":"paused"}`)
	w.sender.Send(t, array(
		releaseEvent("done", "changed", "done", 1), releaseEvent("dead", "changed", "dead", 1), releaseEvent("unrouted", "other", "unrouted", 1),
		releaseEvent("retrying 1", "changed", "1", 1), releaseEvent("retrying 2", "changed", "1", 1), releaseEvent("behind", "paused", "1", 1),
	))
	w.AwaitDead(t, 1)
	api.AwaitAttempts(t, 7)
	w.sender.Send(t, array(releaseEvent("small", "paused", "2", 1), releaseEvent("large", "paused", "3", 2_000_000)))
	api.AwaitAttempts(t, 8)
	w.Close()
	leaveInInbox(t, w.Config.Data)

	file := must(os.Create(*writeStore))
	archive := zip.NewWriter(file)
	if err := errors.Join(archive.AddFS(os.DirFS(filepath.Join(w.Config.Data, "jetstream"))), archive.Close(), file.Close()); err != nil {
		t.Fatal(err)
	}
}

// leaveInInbox stores a frame and a producer's message while nobody reads them.
func leaveInInbox(t *testing.T, data string) {
	server := must(streams.StartEmbedded(streams.EmbeddedConfig{Dir: data, Listen: "127.0.0.1:0", Password: "test", Log: slog.Default()}))
	defer server.Close()
	nc := must(streams.Connect(server.URL(), "test", slog.Default()))
	defer nc.Close()
	inbox := must(streams.Open(t.Context(), nc, slog.Default())).Inbox().NewWriter()
	ctx, stop := context.WithCancel(t.Context())
	var running sync.WaitGroup
	defer running.Wait()
	defer stop()
	running.Go(func() { inbox.Run(ctx) })
	if err := inbox.Append(ctx, []pipeline.QueueEnvelope{{
		ID: pipeline.DigestOf("framed").String(), Namespace: "crm", Account: "acme", EventKind: "contact.paused", ObjectKind: "contact", SourceID: "4",
		ReceivedAt: time.Now(), Payload: []byte(releaseEvent("framed", "paused", "4", 1)),
	}}); err != nil {
		t.Fatal(err)
	}
	must(nc.Request("sluice.in.crm", []byte(releaseEvent("produced", "paused", "5", 1)), time.Minute))
}
