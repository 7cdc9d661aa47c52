package telemetry_test

import (
	"encoding/hex"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/nats-io/nats.go"
	collectorpb "go.opentelemetry.io/proto/otlp/collector/trace/v1"
	commonpb "go.opentelemetry.io/proto/otlp/common/v1"
	tracepb "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/protobuf/proto"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/internal/app"
	"github.com/sluice/sluice/internal/ops/telemetry"
	"github.com/sluice/sluice/testenv"
)

const (
	senderTraceID, senderSpanID = "0af7651916cd43dd8448eb211c80319c", "b7ad6b7169203331"
	senderTraceparent           = "00-" + senderTraceID + "-" + senderSpanID + "-01"
)

// A span is one that a receiver got.
type span struct {
	*tracepb.Span
	service string
}

func (s span) id() string     { return hex.EncodeToString(s.GetSpanId()) }
func (s span) parent() string { return hex.EncodeToString(s.GetParentSpanId()) }

func valueOf(attributes []*commonpb.KeyValue, key string) string {
	for _, attribute := range attributes {
		if attribute.GetKey() == key {
			return attribute.GetValue().GetStringValue()
		}
	}
	return ""
}

// A receiver takes OTLP over HTTP.
type receiver struct {
	mu    sync.Mutex
	spans []span
}

// exportTo serves handler where the environment then sends traces.
func exportTo(t *testing.T, handler http.Handler) {
	t.Helper()
	mux := http.NewServeMux()
	mux.Handle("POST /v1/traces", handler)
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	clearSettings(t)
	t.Setenv("OTEL_EXPORTER_OTLP_ENDPOINT", server.URL)
	t.Setenv("OTEL_BSP_SCHEDULE_DELAY", "10")
}

func clearSettings(t *testing.T) {
	t.Helper()
	for _, setting := range os.Environ() {
		if name, _, _ := strings.Cut(setting, "="); strings.HasPrefix(name, "OTEL_") {
			t.Setenv(name, "")
		}
	}
}

func (r *receiver) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	var export collectorpb.ExportTraceServiceRequest
	if body, err := io.ReadAll(request.Body); err != nil || proto.Unmarshal(body, &export) != nil {
		w.WriteHeader(http.StatusBadRequest)
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, resource := range export.GetResourceSpans() {
		for _, scope := range resource.GetScopeSpans() {
			for _, s := range scope.GetSpans() {
				r.spans = append(r.spans, span{s, valueOf(resource.GetResource().GetAttributes(), "service.name")})
			}
		}
	}
}

func (r *receiver) await(t *testing.T, what string, match func(span) bool) (found span) {
	t.Helper()
	testenv.Eventually(t, "there is a span "+what, func() bool {
		r.mu.Lock()
		defer r.mu.Unlock()
		i := slices.IndexFunc(r.spans, match)
		if i >= 0 {
			found = r.spans[i]
		}
		return i >= 0
	})
	return found
}

// ancestry returns the spans from a delivery's traceparent up to the one below root.
func (r *receiver) ancestry(t *testing.T, d testenv.Delivery, root string) (spans []span) {
	t.Helper()
	parts := strings.Split(d.Header.Get("traceparent"), "-")
	if len(parts) != 4 {
		t.Fatalf("the call's traceparent is %q", parts)
	}
	for id := parts[2]; id != root; id = spans[len(spans)-1].parent() {
		spans = append(
			spans,
			r.await(t, id, func(s span) bool { return s.id() == id && hex.EncodeToString(s.GetTraceId()) == parts[1] }),
		)
	}
	return spans
}

func TestATraceRunsFromTheSenderOverThreeProcessesToTheCall(t *testing.T) {
	var traces receiver
	exportTo(t, &traces)
	destination := testenv.NewDestination(t)
	ingest := startRoles(t, destination)[app.Roles{Ingest: true}]

	const body = `{"type":"contact.created","id":42,"eventId":"evt_1"}`
	header := signed("new-secret", body)
	header.Set("traceparent", senderTraceparent)
	do(t, http.MethodPost, app.LocalURL(ingest.Webhooks)+"/hooks/crm", body, header)

	spans := traces.ancestry(t, destination.Await(t, 1)[0], senderSpanID)
	var got []string
	for _, s := range spans {
		got = append(got, s.service+": "+s.GetName())
	}
	want := []string{
		"sluice-flowrunner: POST " + strings.TrimPrefix(destination.URL, "http://"),
		"sluice-flowrunner: serve crm.sync", "sluice-dispatch: run crm.sync", "sluice-ingest: webhook crm",
	}
	if !slices.Equal(got, want) {
		t.Fatalf("the trace is %q, want %q", got, want)
	}
	if run := spans[2].GetAttributes(); valueOf(run, "sluice.object.id") != "42" ||
		valueOf(run, "sluice.event.id") != "evt_1" {
		t.Errorf("the run's attributes are %v", run)
	}
}

func TestTracesShowRetriesCoalescingAndUnroutedEvents(t *testing.T) {
	var traces receiver
	exportTo(t, &traces)
	t.Setenv("OTEL_SERVICE_NAME", "hooks")
	destination := testenv.NewDestination(t)
	destination.Answer(answerAsAsked)
	s := testenv.Start(t, testenv.Options{Pack: crmPack(destination), SecretValues: crmSecrets})
	sender := s.Sender(t, "crm")

	sender.Header.Set("traceparent", "not one")
	sender.Send(t, `{"type":"contact.created","id":1,"answer":500}`)
	attempts := destination.AwaitAttempts(t, 2)
	first, second := traces.ancestry(t, attempts[0], ""), traces.ancestry(t, attempts[1], "")
	if len(first) != 3 || len(second) != 3 || first[1].id() == second[1].id() || first[2].id() != second[2].id() {
		t.Fatalf("want two runs below one webhook, got %v and %v", first, second)
	}
	if run := second[1]; run.service != "hooks" || !strings.Contains(run.GetStatus().GetMessage(), "answered 500") {
		t.Errorf("the failed run is %v in %s", run.Span, run.service)
	}

	sender.Send(t, `[{"type":"contact.merged","id":2},{"type":"contact.merged","id":2}]`)
	if run := traces.ancestry(t, destination.Await(t, 1)[0], "")[1]; len(run.GetLinks()) != 1 {
		t.Errorf("a run of two events has %d links, want 1", len(run.GetLinks()))
	}

	if _, err := s.JetStream(t).PublishMsg(t.Context(), &nats.Msg{
		Subject: "sluice.in.crm",
		Header:  nats.Header{"traceparent": {senderTraceparent}},
		Data:    []byte(`{"type":"deal.won","id":3}`),
	}); err != nil {
		t.Fatal(err)
	}
	traces.await(t, "for the producer's unrouted event", func(s span) bool {
		return s.parent() == senderSpanID && valueOf(s.GetAttributes(), "sluice.outcome") == "unrouted"
	})
}

func TestACollectorThatRefusesIsLoggedAndStopsNothing(t *testing.T) {
	exportTo(
		t,
		http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusUnauthorized) }),
	)
	var book logBook
	destination := testenv.NewDestination(t)
	s := testenv.Start(
		t,
		testenv.Options{
			Config:       sluice.Config{Logger: book.logger()},
			Pack:         crmPack(destination),
			SecretValues: crmSecrets,
		},
	)
	s.Sender(t, "crm").Send(t, `{"type":"contact.created","id":1}`)
	destination.Await(t, 1)
	testenv.Eventually(
		t,
		"the failed export is logged",
		func() bool { return len(book.with("could not export traces")) > 0 },
	)
}

func TestWithoutSettingsNothingIsTraced(t *testing.T) {
	clearSettings(t)
	destination := testenv.NewDestination(t)
	destination.Answer(answerAsAsked)
	s := testenv.Start(t, testenv.Options{Pack: crmPack(destination), SecretValues: crmSecrets})
	sender := s.Sender(t, "crm")
	sender.Header.Set("traceparent", senderTraceparent)
	sender.Send(t, `{"type":"contact.created","id":1,"answer":422}`)
	if stored, sent := s.AwaitDead(t, 1)[0].Envelope.Trace, destination.AwaitAttempts(t, 1)[0].Header.Get(
		"traceparent",
	); stored != "" ||
		sent != "" {
		t.Errorf("stored the trace %q and sent %q", stored, sent)
	}
}

func TestSettingsThatTurnTracingOffOrAreRefused(t *testing.T) {
	for setting, wantError := range map[string]string{
		"OTEL_SDK_DISABLED=true":                       "",
		"OTEL_TRACES_EXPORTER=none":                    "",
		"OTEL_TRACES_EXPORTER=zipkin":                  "want otlp or none",
		"OTEL_EXPORTER_OTLP_PROTOCOL=grpc":             "want http/protobuf",
		"OTEL_EXPORTER_OTLP_TRACES_ENDPOINT=no-scheme": "must be like http://",
	} {
		t.Run(setting, func(t *testing.T) {
			exportTo(t, &receiver{})
			name, value, _ := strings.Cut(setting, "=")
			t.Setenv(name, value)
			tracer, err := telemetry.NewTracer(t.Context(), telemetry.Process{}, nil)
			if tracer != nil || (err == nil) != (wantError == "") ||
				err != nil && !strings.Contains(err.Error(), wantError) {
				t.Errorf("got %v and the error %v, want no tracer and %q", tracer, err, wantError)
			}
		})
	}
}
