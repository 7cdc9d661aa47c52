package callout_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"go.yaml.in/yaml/v4"

	"github.com/sluice/sluice/internal/leak"
	"github.com/sluice/sluice/internal/outbound/callout"
	"github.com/sluice/sluice/internal/pack"
	"github.com/sluice/sluice/internal/pack/formula"
	"github.com/sluice/sluice/pipeline"
)

func TestMain(m *testing.M) { leak.Check(m) }

type secrets map[string]string

func (s secrets) Secret(name string) (string, error) {
	if s[name] == "" {
		return "", fmt.Errorf("secret %s is not set", name)
	}
	return s[name], nil
}

// offline is a network on which one handler answers everything.
type offline http.HandlerFunc

func (o offline) RoundTrip(r *http.Request) (*http.Response, error) {
	sent := r.Header
	r = r.WithContext(r.Context())
	r.Header = http.Header{}
	for name, values := range sent { // as a server reads them
		r.Header.Set(name, values[0])
	}
	w := httptest.NewRecorder()
	o(w, r)
	return w.Result(), nil
}

func answer(status int, body string, headers ...string) offline {
	return func(w http.ResponseWriter, _ *http.Request) {
		for _, header := range headers {
			name, value, _ := strings.Cut(header, ": ")
			w.Header().Add(name, value)
		}
		w.WriteHeader(status)
		_, _ = io.WriteString(w, body)
	}
}

func newEngine(t testing.TB, options callout.Options) *callout.Engine {
	engine := callout.New(options)
	t.Cleanup(engine.Close)
	return engine
}

func serve(t testing.TB, handler http.HandlerFunc) *httptest.Server {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server
}

// compile takes a request and the credential named api as YAML. The request's
// formulas see v.
func compile(t testing.TB, engine *callout.Engine, request, credential string) *callout.Endpoint {
	t.Helper()
	endpoint, err := engine.Compile(
		&pack.Pack{
			Namespace:   "crm",
			Credentials: map[string]pack.Credential{"API": fromYAML[pack.Credential](t, credential)},
		},
		"flow",
		fromYAML[pack.Request](t, request),
		"v",
	)
	if err != nil {
		t.Fatal(err)
	}
	return endpoint
}

func fromYAML[T any](t testing.TB, text string) (value T) {
	t.Helper()
	var tree any
	err := yaml.Unmarshal([]byte("{"+text+"}"), &tree)
	data, _ := json.Marshal(tree) // what it cannot write fails below
	if err == nil {
		err = json.Unmarshal(data, &value)
	}
	if err != nil {
		t.Fatal(err)
	}
	return value
}

func with(v string) callout.Call { return callout.Call{Scope: formula.Vars{"v": formula.String(v)}} }

// meaning names what the Worker would do after err.
func meaning(err error) string {
	if wait, ok := errors.AsType[*pipeline.WaitError](err); ok {
		return fmt.Sprintf("wait %s shared=%t", wait.For, wait.Shared)
	}
	if _, down := errors.AsType[*pipeline.DownError](err); down {
		return "down"
	}
	switch _, dead := errors.AsType[*pipeline.GiveUpError](err); {
	case err == nil:
		return "done"
	case errors.Is(err, callout.ErrAbsent):
		return "absent"
	case dead:
		return "dead"
	}
	return "retry"
}
