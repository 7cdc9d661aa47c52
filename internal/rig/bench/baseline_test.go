package bench

import (
	"bytes"
	"context"
	"io"
	"log/slog"
	"net/http"
	"os"
	"testing"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/tidwall/gjson"

	"github.com/sluice/sluice/internal/rig/fleet"
	"github.com/sluice/sluice/streams"
)

// The yardsticks verify and forward the same webhooks with net/http, in a
// process of their own. "relay" stores nothing. "plain" is the usual way to use
// JetStream: a flushed publish and an acknowledgement for each event, on a
// work queue. Neither keeps order.
const (
	yardstickVariable = "BENCH_YARDSTICK"
	sinkVariable      = "BENCH_SINK"
	yardstickWorkers  = 64
)

// plainRate is what the plain yardstick did, if it has run.
var plainRate float64

func BenchmarkYardstick(b *testing.B) {
	for _, kind := range []string{"plain", "relay"} {
		b.Run(kind, func(b *testing.B) {
			s := newSink(b)
			p := must(newFleet(b).Start(b.Context(), fleet.Command{
				Program: must(os.Executable()),
				Env:     []string{yardstickVariable + "=" + kind, sinkVariable + "=" + s.url},
			}))
			rate := load{}.rate(b, webhooks(p.Webhooks), s.arrived)
			if kind == "plain" {
				plainRate = rate
			}
			reportRate(b, rate, p)
		})
	}
}

func reportRate(b *testing.B, rate float64, p *fleet.Process) {
	figures := map[string]float64{"events/s": rate}
	if plainRate > 0 {
		figures["x-plain"] = rate / plainRate
	}
	if p != nil {
		figures["peak-MB"] = peakMB(p)
	}
	report(b, figures)
}

type job struct {
	body []byte
	done func() error
}

func serveYardstick(kind string) error {
	jobs := make(chan job, 1024)
	client := &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: yardstickWorkers}}
	for range yardstickWorkers {
		go func() {
			for j := range jobs {
				response := must(client.Post(os.Getenv(sinkVariable), "application/json", bytes.NewReader(j.body)))
				check(response.Body.Close())
				check(j.done())
			}
		}()
	}
	accept := func(body []byte) { jobs <- job{body, func() error { return nil }} }
	if kind == "plain" {
		accept = workQueue(jobs)
	}
	handler := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if body := must(io.ReadAll(r.Body)); r.Header.Get("X-Signature") == signature(body) {
			accept(body)
		} else if r.Method == http.MethodPost {
			w.WriteHeader(http.StatusUnauthorized)
		}
	})
	go func() { check(http.ListenAndServe(os.Getenv("SLUICE_LISTEN"), handler)) }()
	return http.ListenAndServe(os.Getenv("SLUICE_ADMIN"), handler)
}

func workQueue(jobs chan<- job) (accept func([]byte)) {
	ctx := context.Background()
	server := must(streams.StartEmbedded(streams.EmbeddedConfig{
		Dir: os.Getenv("SLUICE_DATA"), Listen: "127.0.0.1:0", Password: "bench", Log: slog.Default(),
	}))
	js := must(jetstream.New(must(streams.Connect(server.URL(), "plain", slog.Default()))))
	queue := must(js.CreateStream(ctx, jetstream.StreamConfig{Name: "work", Retention: jetstream.WorkQueuePolicy}))
	workers := must(queue.CreateConsumer(ctx, jetstream.ConsumerConfig{Durable: "workers"}))
	must(workers.Consume(func(m jetstream.Msg) { jobs <- job{m.Data(), m.Ack} }))
	return func(body []byte) {
		must(js.Publish(ctx, "work", body, jetstream.WithMsgID(gjson.GetBytes(body, "n").Raw)))
	}
}
