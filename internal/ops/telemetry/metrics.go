package telemetry

import (
	"context"
	"net/http"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/sluice/sluice/internal/intake/webhook"
	"github.com/sluice/sluice/internal/ops/api"
	"github.com/sluice/sluice/internal/ops/stats"
	"github.com/sluice/sluice/internal/outbound/callout"
	"github.com/sluice/sluice/internal/pack"
	"github.com/sluice/sluice/pipeline"
)

// The buckets, in seconds: for one piece of work, and for an event's whole way.
var (
	workBuckets  = []float64{.001, .0025, .005, .01, .025, .05, .1, .25, .5, 1, 2.5, 5, 10, 30}
	delayBuckets = []float64{.005, .025, .1, .25, 1, 2.5, 10, 30, 60, 300, 1800, 7200, 86400}
)

// Metrics times a process's work, and serves that beside the counts that
// [stats.Stats] keeps. Every label's values come from a pack or a short fixed
// list. It is safe for concurrent use.
type Metrics struct {
	webhooks, runs, delays, calls, quotaWaits *prometheus.HistogramVec

	callSeries sync.Map // from callLabels to callSeries, to spare each call the search by label
}

type callLabels struct{ namespace, credential string }

// callSeries time the calls with one set of labels. Without a credential, quotaWait is nil.
type callSeries struct{ duration, quotaWait prometheus.Observer }

// NewMetrics returns Metrics with nothing timed.
func NewMetrics() *Metrics {
	histogram := func(name, help string, buckets []float64, labels ...string) *prometheus.HistogramVec {
		return prometheus.NewHistogramVec(prometheus.HistogramOpts{Name: name, Help: help, Buckets: buckets}, labels)
	}
	return &Metrics{
		webhooks: histogram("sluice_webhook_duration_seconds",
			"Time to answer an accepted webhook, the write to disk included.", workBuckets, "namespace"),
		runs: histogram("sluice_run_duration_seconds",
			"Time for one try, the read of its record included.", workBuckets, "namespace", "flow"),
		delays: histogram("sluice_event_delay_seconds",
			"Time from an event's arrival until it was done. Of coalesced events, the oldest counts.",
			delayBuckets, "namespace", "flow"),
		calls: histogram("sluice_call_duration_seconds",
			"Time for one outbound call.", workBuckets, "namespace", "credential"),
		quotaWaits: histogram("sluice_quota_wait_seconds",
			"Time that a call with a credential waited for quota and tokens.", workBuckets, "namespace", "credential"),
	}
}

// Webhook times a request that has just been answered.
func (m *Metrics) Webhook(r *webhook.Report) {
	if r.Err == nil {
		m.webhooks.WithLabelValues(r.Namespace).Observe(time.Since(r.Began).Seconds())
	}
}

// Try times a try.
func (m *Metrics) Try(r *pipeline.Report) {
	if r.Flow == "" || len(r.Events) == 0 {
		return
	}
	m.runs.WithLabelValues(r.Namespace, r.Flow).Observe(r.Ended.Sub(r.Began).Seconds())
	if r.Outcome == pipeline.Done {
		// Another machine's clock stamped the arrival.
		m.delays.WithLabelValues(r.Namespace, r.Flow).Observe(max(r.Ended.Sub(r.Events[0].ReceivedAt), 0).Seconds())
	}
}

// Call times an outbound call.
func (m *Metrics) Call(o callout.Observation) {
	series := m.seriesOf(callLabels{o.Namespace, o.Credential})
	series.duration.Observe(o.Duration.Seconds())
	if series.quotaWait != nil {
		series.quotaWait.Observe(o.Waited.Seconds())
	}
}

func (m *Metrics) seriesOf(labels callLabels) callSeries {
	if known, ok := m.callSeries.Load(labels); ok {
		return known.(callSeries)
	}
	series := callSeries{duration: m.calls.WithLabelValues(labels.namespace, labels.credential)}
	if labels.credential != "" {
		series.quotaWait = m.quotaWaits.WithLabelValues(labels.namespace, labels.credential)
	}
	m.callSeries.Store(labels, series)
	return series
}

// Sources are what each scrape reads.
type Sources struct {
	Stats *stats.Stats
	Packs func() []*pack.Pack
	Ready func() error
	// Status is nil in a process that is no dispatcher.
	Status func(context.Context, api.StatusRequest) (*api.Status, error)
}

// Handler serves /metrics.
func (m *Metrics) Handler(sources Sources) http.Handler {
	registry := prometheus.NewRegistry()
	registry.MustRegister(
		m.webhooks, m.runs, m.delays, m.calls, m.quotaWaits, collector(sources),
		collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}),
	)
	return promhttp.HandlerFor(registry, promhttp.HandlerOpts{MaxRequestsInFlight: 4})
}
