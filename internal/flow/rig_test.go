package flow_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"

	"github.com/sluice/sluice/internal/flow"
	"github.com/sluice/sluice/internal/leak"
	"github.com/sluice/sluice/internal/outbound/callout"
	"github.com/sluice/sluice/internal/pack"
	"github.com/sluice/sluice/pipeline"
)

func TestMain(m *testing.M) { leak.Check(m) }

type secrets map[string]string

func (s secrets) Secret(name string) (string, error) {
	if value, ok := s[name]; ok {
		return value, nil
	}
	return "", fmt.Errorf("secret %s is not set", name)
}

// A request is what the rig's server received.
type request struct {
	path, body string
	header     http.Header
}

func (r request) key() string { return r.header.Get("Idempotency-Key") }

// A rig runs one event through flows whose http steps call a server that
// echoes the body. It carries progress between attempts, as the Worker does.
type rig struct {
	t       testing.TB
	url     string
	deps    flow.Deps
	secrets secrets
	log     bytes.Buffer
	inv     pipeline.Invocation

	mu        sync.Mutex
	requests  []request
	down      map[string]bool // by path
	published []*flow.Message
}

func newRig(t testing.TB, payload string) *rig {
	t.Helper()
	r := &rig{t: t, secrets: secrets{}, inv: pipeline.Invocation{
		Namespace: "crm",
		Flow:      "f",
		Attempt:   1,
		Events: []pipeline.QueueEnvelope{
			{ID: "e1", Namespace: "crm", ObjectKind: "contact", SourceID: "42", Payload: []byte(payload)},
		},
	}}
	server := httptest.NewServer(r)
	t.Cleanup(server.Close)
	engine := callout.New(callout.Options{Secrets: r.secrets})
	t.Cleanup(engine.Close)
	r.url = server.URL
	r.deps = flow.Deps{
		Callout:   engine,
		Secrets:   r.secrets,
		Publisher: r,
		Logger:    slog.New(slog.NewTextHandler(&r.log, nil)),
	}
	return r
}

func (r *rig) ServeHTTP(w http.ResponseWriter, req *http.Request) {
	body, _ := io.ReadAll(req.Body)
	r.mu.Lock()
	defer r.mu.Unlock()
	r.requests = append(r.requests, request{req.URL.EscapedPath(), string(body), req.Header})
	if r.down[req.URL.Path] {
		w.WriteHeader(http.StatusServiceUnavailable)
	}
	_, _ = w.Write(body)
}

func (r *rig) Publish(_ context.Context, m *flow.Message) (flow.Receipt, error) {
	r.published = append(r.published, m)
	return flow.Receipt{Stream: "S", Sequence: int64(len(r.published))}, nil
}

// compile compiles steps, in which URL stands for the server's address.
func (r *rig) compile(steps string) *flow.Set {
	r.t.Helper()
	p, err := pack.Parse("test.yaml", []byte(`
namespace: crm
webhook: false
reads: {contact: {http: {url: "http://vendor.invalid/", json: "{!ids}"}, maxIds: 10, records: .results, recordId: .id}}
databases: {main: {sqlite: unused.db}}
flows:
  f:
    steps:`+strings.NewReplacer("URL", r.url, "\n\t\t", "\n      ").Replace(steps)))
	if err != nil {
		r.t.Fatal(err)
	}
	set, err := flow.Compile(p, r.deps)
	if err != nil {
		r.t.Fatal(err)
	}
	return set
}

// attempt runs steps once while the given paths are down, and returns the requests that it made.
func (r *rig) attempt(steps string, down ...string) ([]request, error) {
	r.t.Helper()
	r.mu.Lock()
	r.requests, r.down = nil, map[string]bool{}
	for _, path := range down {
		r.down[path] = true
	}
	r.mu.Unlock()
	progress, err := r.compile(steps).Invoke(r.t.Context(), &r.inv)
	if progress != nil {
		r.inv.Progress = progress
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.requests, err
}

// expect makes an attempt, which must fail for a retry if and only if a path
// is down, and must make the requests that want lists as "/path body".
func (r *rig) expect(steps, want string, down ...string) []request {
	r.t.Helper()
	requests, err := r.attempt(steps, down...)
	if (err != nil) != (len(down) > 0) || gaveUp(err) {
		r.t.Fatalf("with %v down: got error %v", down, err)
	}
	var got []string
	for _, req := range requests {
		got = append(got, strings.TrimSpace(req.path+" "+req.body))
	}
	if strings.Join(got, "; ") != want {
		r.t.Fatalf("\n got %s\nwant %s", strings.Join(got, "; "), want)
	}
	return requests
}

func gaveUp(err error) bool {
	_, ok := errors.AsType[*pipeline.GiveUpError](err)
	return ok
}
