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

	"github.com/nats-io/nats.go/jetstream"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/internal/outbound/accounts"
	"github.com/sluice/sluice/pipeline"
	"github.com/sluice/sluice/streams"
	"github.com/sluice/sluice/testenv"
)

// newestFormat numbers the store that this release writes. A release that
// changes a format raises it, and runs
//
//	go test ./internal/e2e -run TestWriteStore -write-store
const newestFormat = 2

var writeStore = flag.Bool("write-store", false, "write the fixture of the newest format into testdata")

// A fixture's history must not age away.
const forEver = 100 * 365 * 24 * time.Hour

// A storeWriter is a Sluice that is being brought into the state of a fixture.
type storeWriter struct {
	*world
	api *testenv.Destination
	// pack is as [releasePack] has it.
	pack string
}

func TestWriteStore(t *testing.T) {
	if !*writeStore {
		t.Skip("only with -write-store")
	}
	t.Setenv(accounts.KeySecret, storeKey)
	w := startStoreWriter(t)
	w.outliveTheHistory(t)
	w.leaveWorkWaiting(t)
	w.editThePack(t)
	w.leaveAJobUnfinished(t)
	w.Close()
	leaveInInbox(t, w.Config.Data)

	file := must(os.Create(storePath(newestFormat)))
	archive := zip.NewWriter(file)
	err := archive.AddFS(os.DirFS(filepath.Join(w.Config.Data, "jetstream")))
	if err := errors.Join(err, archive.Close(), file.Close()); err != nil {
		t.Fatal(err)
	}
}

func releaseEvent(id, kind, object string, size int) string {
	return fmt.Sprintf(`{"eventId":%q,"type":"contact.%s","objectId":%q,"portal":"acme","text":%q}`,
		id, kind, object, strings.Repeat("x", size))
}

func startStoreWriter(t *testing.T) storeWriter {
	api, vendor := testenv.NewDestination(t), testenv.NewVendor(t, testenv.VendorLimits{})
	api.Answer(func(d testenv.Delivery) int {
		return cmp.Or(map[string]int{
			`["dead"]`:                    http.StatusBadRequest,
			`["held"]`:                    http.StatusTooManyRequests,
			`["followed"]`:                http.StatusInternalServerError,
			`["orphaned"]`:                http.StatusInternalServerError,
			`["retrying 1","retrying 2"]`: http.StatusInternalServerError,
		}[d.Body], http.StatusOK)
	})
	planned := sluice.Func(func(context.Context, sluice.Input[any, any]) error {
		return sluice.Wait(time.Second, "it is planned")
	})
	w := storeWriter{api: api, pack: releasePack(api.URL, vendor.URL)}
	w.world = start(t, "", testenv.Options{
		Pack:   strings.NewReplacer(lateRoute, "", "renamed", "named").Replace(w.pack),
		Config: sluice.Config{Retain: time.Second, Flows: map[string]sluice.Flow{"crm.planned": planned}},
	})
	must(operator{w.Sluice}.typing(t.Context(), "TOKEN="+storedToken, "account", "add", "crm", "acme"))
	w.Control(t, "pause", `{"namespace":"crm","flow":"paused"}`)
	return w
}

// outliveTheHistory has an event kept, and its id saved, as the history is trimmed.
func (w storeWriter) outliveTheHistory(t *testing.T) {
	w.sender.Send(t, releaseEvent("kept", "paused", "kept", 1))
	js := w.JetStream(t)
	defer js.Conn().Close()
	testenv.Eventually(t, "the event has left the history", func() bool {
		return messagesIn(t, js, "SLUICE_KEPT") == 1 && messagesIn(t, js, "SLUICE_EVENTS") == 0
	})
	w.Config.Retain = forEver
	w.Restart(t)
}

func (w storeWriter) leaveWorkWaiting(t *testing.T) {
	events := []string{
		releaseEvent("done", "changed", "done", 1), releaseEvent("dead", "changed", "dead", 1),
		releaseEvent("unrouted", "other", "unrouted", 1),
		releaseEvent("retrying 1", "changed", "1", 1), releaseEvent("retrying 2", "changed", "1", 1),
		releaseEvent("behind", "paused", "1", 1),
		releaseEvent("small", "paused", "2", 1), releaseEvent("large", "paused", "3", 2_000_000),
	}
	for _, kind := range []string{"held", "absent", "planned", "followed", "orphaned"} {
		events = append(events, releaseEvent(kind, kind, kind, 1))
	}
	for n := range storedReplay {
		events = append(events, releaseEvent(fmt.Sprint("late ", n), "late", fmt.Sprint("late ", n), 1))
	}
	w.sender.Send(t, array(events...))
	w.AwaitDead(t, 1)
	for _, id := range []string{"done", "retrying 1", "held", "followed", "orphaned"} {
		testenv.Eventually(t, id+" has come to its second step", func() bool {
			return slices.ContainsFunc(w.api.AwaitAttempts(t, 1), func(d testenv.Delivery) bool {
				return d.Field("0") == id
			})
		})
	}
	w.awaitStatus(t, "it is planned", "absent")
}

// editThePack renames a flow, takes a route away and adds another.
func (w storeWriter) editThePack(t *testing.T) {
	w.WritePack(t, strings.Replace(w.pack, orphanRoute, "", 1))
	w.awaitStatus(t, "flow:renamed", "no longer routes")
}

func (w storeWriter) leaveAJobUnfinished(t *testing.T) {
	job := w.Control(t, "replay", `{"namespace":"crm","unrouted":true,"rate":1}`)
	if job["done"] == true || job["replayed"] == 0.0 {
		t.Fatalf("the job is not under way: %v", job)
	}
}

func (w storeWriter) awaitStatus(t *testing.T, texts ...string) {
	for _, text := range texts {
		testenv.Eventually(t, "the status has "+text, func() bool {
			return strings.Contains(fmt.Sprint(w.Control(t, "status", "{}")), text)
		})
	}
}

// leaveInInbox stores a frame and a producer's message while nobody reads them.
// By then every stream must hold something.
func leaveInInbox(t *testing.T, data string) {
	config := streams.EmbeddedConfig{Dir: data, Listen: "127.0.0.1:0", Password: "test", Log: slog.Default()}
	server := must(streams.StartEmbedded(config))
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
		ID: pipeline.DigestOf("framed").String(), Namespace: "crm", Account: "acme", EventKind: "contact.paused",
		ObjectKind: "contact", SourceID: "4",
		ReceivedAt: time.Now(), Payload: []byte(releaseEvent("framed", "paused", "4", 1)),
	}}); err != nil {
		t.Fatal(err)
	}
	js := must(jetstream.New(nc))
	must(js.Publish(ctx, "sluice.in.crm", []byte(releaseEvent("produced", "paused", "5", 1))))

	for name := range js.StreamNames(ctx).Name() {
		// What is in transit belongs to a run in flight.
		if messagesIn(t, js, name) == 0 && name != "OBJ_SLUICE_TRANSIT" {
			t.Fatalf("%s is empty", name)
		}
	}
}

func messagesIn(t *testing.T, js jetstream.JetStream, stream string) uint64 {
	return must(js.Stream(t.Context(), stream)).CachedInfo().State.Msgs
}
