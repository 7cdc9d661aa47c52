package telemetry

import (
	"cmp"
	"context"
	"errors"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/propagation"
	sdk "go.opentelemetry.io/otel/sdk/trace"
	semconv "go.opentelemetry.io/otel/semconv/v1.45.0"
	"go.opentelemetry.io/otel/trace"

	"github.com/sluice/sluice/internal/intake/mapping"
	"github.com/sluice/sluice/internal/intake/webhook"
	"github.com/sluice/sluice/internal/outbound/callout"
	"github.com/sluice/sluice/pipeline"
)

const (
	traceparentHeader = "traceparent"
	// flushFor is how long a collector that is away can delay the process's end.
	flushFor = 3 * time.Second
)

// A Process says who is speaking.
type Process struct {
	// Service is the same for all replicas of a role, and Name differs.
	Service, Name string
}

// A Tracer makes the spans of an event's way: its webhook, each try, and each
// call. The event's stored traceparent joins them across time and processes.
type Tracer struct {
	provider *sdk.TracerProvider
	tracer   trace.Tracer
}

// NewTracer returns a Tracer as the OTEL_* variables describe it, or nil if
// they ask for no traces. Call Close when done.
func NewTracer(ctx context.Context, process Process, failures *FailureLog) (*Tracer, error) {
	if wanted, err := tracesWanted(); !wanted {
		return nil, err
	}
	provider, err := newProvider(ctx, process, failures)
	if err != nil {
		return nil, err
	}
	return &Tracer{provider, provider.Tracer("github.com/sluice/sluice")}, nil
}

// Close exports the spans in hand.
func (t *Tracer) Close() {
	ctx, cancel := context.WithTimeout(context.Background(), flushFor)
	defer cancel()
	_ = t.provider.Shutdown(ctx) // traces are not worth a longer wait
}

// Webhook is a [webhook.Config.Trace].
func (t *Tracer) Webhook(header mapping.Header, namespace string) (traceparent string, end func(webhook.Report)) {
	ctx, span := t.tracer.Start(withParent(context.Background(), header.Get(traceparentHeader)), "webhook "+namespace,
		trace.WithSpanKind(trace.SpanKindServer), trace.WithAttributes(attribute.String("sluice.namespace", namespace)))
	return traceparentOf(ctx), func(report webhook.Report) {
		span.SetAttributes(semconv.HTTPResponseStatusCode(report.Status),
			attribute.Int("sluice.events", report.Receipt.Events))
		finish(span, report.Err)
	}
}

// Invoker returns next with a span around each run.
func (t *Tracer) Invoker(next pipeline.FlowInvoker) pipeline.FlowInvoker {
	return pipeline.FlowInvokerFunc(func(ctx context.Context, inv *pipeline.Invocation) (pipeline.Progress, error) {
		// An invocation that has a trace of its own came from a dispatcher.
		name, kind := "run ", trace.SpanKindConsumer
		if inv.Trace != "" {
			name, kind = "serve ", trace.SpanKindServer
		}
		parent := withParent(ctx, cmp.Or(inv.Trace, inv.Event().Trace))
		ctx, span := t.tracer.Start(parent, name+inv.Namespace+"."+inv.Flow, trace.WithSpanKind(kind))
		describe(span, inv.Flow, inv.Events, inv.Attempt)
		traced := *inv
		traced.Trace = traceparentOf(ctx)
		progress, err := next.Invoke(ctx, &traced)
		finish(span, err)
		return progress, err
	})
}

// Try makes the span of a try that ended before its flow, such as an unrouted
// event or a failed read, so that the trace still says how it ended.
func (t *Tracer) Try(r *pipeline.Report) {
	if r.Stage == pipeline.StageFlow || len(r.Events) == 0 {
		return
	}
	parent := withParent(context.Background(), r.Events[len(r.Events)-1].Trace)
	_, span := t.tracer.Start(parent, string(r.Stage)+" "+r.Namespace,
		trace.WithSpanKind(trace.SpanKindConsumer), trace.WithTimestamp(r.Began))
	describe(span, r.Flow, r.Events, r.Attempt)
	span.SetAttributes(attribute.String("sluice.outcome", string(r.Outcome)))
	if r.Outcome == pipeline.Unrouted {
		span.End()
		return
	}
	finish(span, r.Err)
}

// Call is a [callout.Options.Trace]. The span leaves out the path, since some
// addresses are secrets.
func (t *Tracer) Call(
	ctx context.Context, method, host string,
) (traceparent string, end func(callout.Observation, error)) {
	ctx, span := t.tracer.Start(ctx, method+" "+host, trace.WithSpanKind(trace.SpanKindClient),
		trace.WithAttributes(semconv.HTTPRequestMethodKey.String(method), semconv.ServerAddress(host)))
	return traceparentOf(ctx), func(seen callout.Observation, err error) {
		span.SetAttributes(
			attribute.String("sluice.namespace", seen.Namespace),
			attribute.String("sluice.credential", seen.Credential),
			attribute.String("sluice.verdict", string(seen.Verdict)),
			attribute.Float64("sluice.quota_wait_seconds", seen.Waited.Seconds()),
		)
		if seen.Status != 0 {
			span.SetAttributes(semconv.HTTPResponseStatusCode(seen.Status))
		}
		finish(span, err)
	}
}

// describe names the newest of a run's events, and links to the others' traces.
func describe(span trace.Span, flow string, events []pipeline.QueueEnvelope, attempt int) {
	if !span.IsRecording() {
		return
	}
	last := len(events) - 1
	e := &events[last]
	span.SetAttributes(
		attribute.String("sluice.namespace", e.Namespace), attribute.String("sluice.flow", flow),
		attribute.String("sluice.account", e.Account), attribute.String("sluice.object.kind", e.ObjectKind),
		attribute.String("sluice.object.id", e.SourceID), attribute.String("sluice.event.kind", e.EventKind),
		attribute.String("sluice.event.id", cmp.Or(e.EventID, e.ID)),
		attribute.Int("sluice.events", len(events)), attribute.Int("sluice.attempt", attempt),
	)
	for i := range events[:last] {
		span.AddLink(trace.Link{SpanContext: spanContextOf(events[i].Trace)})
	}
}

// finish ends span. A wait is noted, but is not an error.
func finish(span trace.Span, err error) {
	if wait, ok := errors.AsType[*pipeline.WaitError](err); ok {
		span.SetAttributes(attribute.String("sluice.wait", wait.Reason))
	} else if err != nil {
		span.SetStatus(codes.Error, err.Error())
	}
	span.End()
}

// withParent ignores a traceparent that is empty or malformed.
func withParent(ctx context.Context, traceparent string) context.Context {
	return propagation.TraceContext{}.Extract(ctx, propagation.MapCarrier{traceparentHeader: traceparent})
}

func spanContextOf(traceparent string) trace.SpanContext {
	return trace.SpanContextFromContext(withParent(context.Background(), traceparent))
}

func traceparentOf(ctx context.Context) string {
	carrier := propagation.MapCarrier{}
	propagation.TraceContext{}.Inject(ctx, carrier)
	return carrier[traceparentHeader]
}
