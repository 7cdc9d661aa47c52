package app

import (
	"context"

	"github.com/sluice/sluice/internal/intake/webhook"
	"github.com/sluice/sluice/internal/ops/stats"
	"github.com/sluice/sluice/internal/ops/telemetry"
	"github.com/sluice/sluice/internal/outbound/callout"
	"github.com/sluice/sluice/pipeline"
)

// An observer passes what the roles report to all who listen.
type observer struct {
	stats    *stats.Stats
	metrics  *telemetry.Metrics
	failures *telemetry.FailureLog

	// These are nil unless traces are wanted.
	tracer       *telemetry.Tracer
	traceWebhook webhook.TraceFunc
	traceCall    callout.TraceFunc
}

// startObserver comes before the roles, so that it hears their last words.
func (a *App) startObserver(ctx context.Context) (err error) {
	o := &observer{stats: stats.New(), metrics: telemetry.NewMetrics(), failures: telemetry.NewFailureLog(a.cfg.Log)}
	a.observer = o
	a.onClose(o.failures.Flush)
	process := telemetry.Process{Service: a.cfg.Roles.service(), Name: a.name}
	o.tracer, err = telemetry.NewTracer(ctx, process, o.failures)
	if o.tracer != nil {
		o.traceWebhook, o.traceCall = o.tracer.Webhook, o.tracer.Call
		a.onClose(o.tracer.Close)
	}
	return err
}

func (o *observer) webhook(r webhook.Report) {
	o.stats.Webhook(r)
	o.metrics.Webhook(&r)
	o.failures.Webhook(&r)
}

func (o *observer) try(r *pipeline.Report) {
	o.stats.Try(r)
	o.metrics.Try(r)
	o.failures.Try(r)
	if o.tracer != nil {
		o.tracer.Try(r)
	}
}

func (o *observer) call(seen callout.Observation) {
	o.stats.Call(seen)
	o.metrics.Call(seen)
}

func (o *observer) traced(invoker pipeline.FlowInvoker) pipeline.FlowInvoker {
	if o.tracer == nil {
		return invoker
	}
	return o.tracer.Invoker(invoker)
}
