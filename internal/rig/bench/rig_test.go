package bench

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/tidwall/gjson"

	"github.com/sluice/sluice/internal/rig/fleet"
	"github.com/sluice/sluice/streams"
)

const (
	signingSecret = "bench-signing-secret"
	encryptionKey = "bench-key-bench-key-bench-key-bench-key"
	patience      = 5 * time.Minute
)

var secrets = []string{"CRM_SECRET=" + signingSecret, "SLUICE_KEY=" + encryptionKey}

func TestMain(m *testing.M) {
	if kind := os.Getenv(yardstickVariable); kind != "" {
		log.Fatal(serveYardstick(kind))
	}
	m.Run()
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

var programs = sync.OnceValue(func() string { return must(fleet.Build(context.Background())) })

func newFleet(b *testing.B) *fleet.Fleet {
	f := fleet.New(programs(), b.TempDir())
	b.Cleanup(func() {
		f.Close()
		for _, p := range f.Processes() {
			if text := p.Log(); b.Failed() {
				b.Logf("%s:\n%s", p.Name, text[max(0, len(text)-2000):])
			}
		}
	})
	return f
}

// intake is the head of a pack.
func intake(namespace string) string {
	return "namespace: " + namespace + `
signature: {algorithm: hmac-sha256, secret: CRM_SECRET, from: "header:X-Signature", encoding: hex}
envelope:
  eventKind: .type
  eventId: .n
  account: .account
  rules: [{match: "*", objectKind: contact, sourceId: .object}]
`
}

// withFlow is a pack that runs one flow for every event.
func withFlow(flow string) string {
	return intake("crm") + "routes: [{match: \"*\", flow: sync}]\nflows: {sync: " + flow + "}\n"
}

func post(s *sink) string {
	return fmt.Sprintf(`{http: {method: POST, url: %q, json: "{!payload}"}}`, s.url)
}

func forward(s *sink) string { return withFlow("{steps: [" + post(s) + "]}") }

func packFolder(b *testing.B, packs ...string) string {
	dir := b.TempDir()
	for i, pack := range packs {
		check(os.WriteFile(filepath.Join(dir, fmt.Sprint(i, ".yaml")), []byte(pack), 0o600))
	}
	return dir
}

// up starts `sluice up`.
func up(b *testing.B, packs []string, env ...string) *fleet.Process {
	return must(newFleet(b).Start(b.Context(), fleet.Command{
		Program: "sluice", Args: []string{"up", "--packs", packFolder(b, packs...)}, Env: append(env, secrets...),
	}))
}

// roles starts NATS and the separate programs, and returns ingest and the dispatchers.
func roles(b *testing.B, pack string, nodes, dispatchers int) (*fleet.Fleet, *fleet.Process, []*fleet.Process) {
	f, ctx := newFleet(b), b.Context()
	must(f.StartNATS(ctx, nodes))
	check(f.Apply(ctx, pack))
	must(f.Start(ctx, fleet.Command{Program: "flowrunner", Env: secrets}))
	started := must(f.StartReplicas(ctx, dispatchers, fleet.Command{Program: "dispatch", Env: secrets}))
	ingest := must(f.Start(ctx, fleet.Command{Program: "ingest", Env: secrets}))
	await(b, dispatchers, func() (sharing int) {
		for _, held := range status(b, f).Get("replicas.#.partitions.#").Array() {
			if held.Int() == int64(streams.DefaultPartitions/dispatchers) {
				sharing++
			}
		}
		return sharing
	})
	return f, ingest, started
}

// status is what `sluice status` says, or nothing while no dispatcher answers.
func status(b *testing.B, f *fleet.Fleet, args ...string) gjson.Result {
	out, _ := f.Run(b.Context(), fleet.Command{Program: "sluice", Args: append([]string{"status", "--json"}, args...)})
	return gjson.Parse(out)
}

func connect(b *testing.B, p *fleet.Process) *nats.Conn {
	nc := must(nats.Connect(strings.TrimSpace(string(must(os.ReadFile(filepath.Join(p.Data, "nats.url")))))))
	b.Cleanup(nc.Close)
	return nc
}

func await(b *testing.B, want int, count func() int) {
	for deadline := time.Now().Add(patience); count() < want; time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			b.Fatalf("%d of %d arrived", count(), want)
		}
	}
}

// report prints figures by unit, in place of the time of the whole benchmark.
func report(b *testing.B, figures map[string]float64) {
	b.ReportMetric(0, "ns/op")
	for unit, value := range figures {
		b.ReportMetric(value, unit)
	}
}

func peakMB(p *fleet.Process) float64 { return float64(must(p.Usage()).PeakMemory >> 20) }
