package ops_test

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/internal/ops/api"
	"github.com/sluice/sluice/testenv"
)

var retained = flag.Int(
	"events",
	1_000_000,
	"how many 1 KB events BenchmarkLargeStore retains; a tenth of them are dead",
)

// BenchmarkLargeStore fills a store once, through webhooks, and then times what
// an operator does with it. Each query's first-ms is before any cache is warm.
func BenchmarkLargeStore(b *testing.B) {
	var mended atomic.Bool
	r := newRig(b, func(o *testenv.Options) {
		o.Pack, _, _ = strings.Cut(o.Pack, "flows:")
		o.Pack += "flows: {sync: {external: true}}\n"
		o.Flows = map[string]sluice.Flow{
			"crm.sync": sluice.Func(func(_ context.Context, in sluice.Input[struct{ Bad bool }, json.RawMessage]) error {
				if in.Payload.Bad && !mended.Load() {
					return sluice.GiveUp(errors.New("the record is invalid"))
				}
				return nil
			}),
		}
	})
	events, letters, padding := *retained, (*retained+9)/10, strings.Repeat("x", 950)
	for first := 0; first < events; first += 500 {
		var items []string
		for id := first; id < min(first+500, events); id++ {
			items = append(items, fmt.Sprintf(`{"type":"contact.changed","id":%d,"bad":%t,"text":%q}`, id, id%10 == 0, padding))
		}
		for r.sender.Post(b, "["+strings.Join(items, ",")+"]") != http.StatusOK {
			time.Sleep(time.Second)
		}
	}
	for status := (&api.Status{}); len(status.Namespaces) == 0 || int(status.Namespaces[0].Done.Total)+status.Namespaces[0].Dead < events; time.Sleep(time.Second) {
		status = ok(api.OpStatus.Call(b.Context(), r.client, api.StatusRequest{}))
	}

	query := func(name string, ask func(context.Context)) {
		b.Run(name, func(b *testing.B) {
			first, before := time.Duration(0), cpuTime(b)
			for b.Loop() {
				ask(b.Context())
				if first == 0 {
					first = b.Elapsed()
				}
			}
			b.ReportMetric(first.Seconds()*1000, "first-ms")
			b.ReportMetric((cpuTime(b)-before).Seconds()*1000/float64(b.N), "cpu-ms")
		})
	}
	query("status", func(ctx context.Context) { ok(api.OpStatus.Call(ctx, r.client, api.StatusRequest{})) })
	query("letters", func(ctx context.Context) { ok(api.OpLetters.Call(ctx, r.client, api.LettersRequest{})) })
	query("events", func(ctx context.Context) { ok(api.OpEvents.Call(ctx, r.client, api.EventsRequest{})) })
	query("object", func(ctx context.Context) {
		equal(
			b,
			"the object's letters",
			len(ok(api.OpObject.Call(ctx, r.client, api.ObjectRequest{Object: contact("40")})).Letters),
			1,
		)
	})

	// The letters can be replayed only once, however often the function is called.
	var answered, took, spent time.Duration
	b.Run("replay", func(b *testing.B) {
		if !mended.Swap(true) {
			began, before := time.Now(), cpuTime(b)
			job := ok(api.OpReplayLetters.Call(b.Context(), r.client, api.ReplayLettersRequest{LetterChoice: allOfCRM}))
			for answered = time.Since(began); !job.Done; job = ok(api.OpJob.Call(b.Context(), r.client, api.JobRequest{Job: job.ID})) {
				time.Sleep(100 * time.Millisecond)
			}
			took, spent = time.Since(began), cpuTime(b)-before
			equal(b, "replayed", job.Replayed, letters)
		}
		b.ReportMetric(0, "ns/op")
		b.ReportMetric(answered.Seconds()*1000, "answer-ms")
		b.ReportMetric(float64(letters)/took.Seconds(), "letters/s")
		b.ReportMetric(spent.Seconds()*1000, "cpu-ms")
	})
}

// cpuTime is the whole process's, NATS included.
func cpuTime(b *testing.B) time.Duration {
	var usage syscall.Rusage
	if err := syscall.Getrusage(syscall.RUSAGE_SELF, &usage); err != nil {
		b.Fatal(err)
	}
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}
