package e2e

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/internal/ops/console"
	"github.com/sluice/sluice/internal/rig/port"
	"github.com/sluice/sluice/testenv"
)

// Every secret here begins with "planted", and every server does its worst to
// send them back.
func TestSecretsReachNoLogMetricTraceLetterStreamOrPage(t *testing.T) {
	var traces, log logBuffer
	collector := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		must(io.Copy(&traces, r.Body))
	}))
	t.Cleanup(collector.Close)
	t.Setenv("OTEL_EXPORTER_OTLP_ENDPOINT", collector.URL)
	echo := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, password, _ := r.BasicAuth()
		status := map[string]int{
			"/fine": http.StatusOK, "/token": http.StatusOK, "/flaky": http.StatusBadGateway,
		}[r.URL.Path]
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(cmp.Or(status, http.StatusBadRequest))
		if r.URL.Path == "/token" {
			fmt.Fprint(w, `{"access_token":"planted-access","expires_in":3600}`)
			return
		}
		fmt.Fprintf(w, `{"echo":%q}`, fmt.Sprint(r.Header.Get("Authorization"), r.Header.Get("X-Key"), password))
	}))
	t.Cleanup(echo.Close)
	noDatabase := must(port.Reserve())
	t.Cleanup(noDatabase.Release)
	for name, value := range map[string]string{
		"BEARER": "planted-bearer", "KEY": "planted-key", "USER": "someone", "PASSWORD": "planted-password",
		"DATABASE":          "postgres://someone:planted-dsn@" + noDatabase.Address() + "/none",
		console.TokenSecret: "planted-console-token-of-some-length",
	} {
		t.Setenv(name, value)
	}
	w := start(t, "", testenv.Options{Config: sluice.Config{Logger: log.logger()}, Pack: intake + fmt.Sprintf(`
credentials:
  bearer: {baseUrl: %[1]q, bearer: BEARER}
  header: {baseUrl: %[1]q, headers: {X-Key: KEY}}
  basic: {baseUrl: %[1]q, basic: {username: USER, password: PASSWORD}}
  oauth: {baseUrl: %[1]q, oauth2: {tokenUrl: "%[1]s/token", clientId: USER, clientSecret: PASSWORD}}
databases: {main: {postgres: DATABASE}}
routes:
  - match: "*"
    flow: bearer
    retry: {attempts: 1}
    also: [{flow: header}, {flow: basic}, {flow: oauth}, {flow: sql}]
flows:
  bearer:
    steps:
      - {name: first, http: {credential: bearer, method: GET, path: /fine}}
      - log: "{!first.body.echo}"
      - http: {credential: bearer, method: POST, path: /flaky, json: "{!first.body}"}
  header: {steps: [{http: {credential: header, method: GET, path: /bad}}]}
  basic: {steps: [{http: {credential: basic, method: GET, path: /bad}}]}
  oauth: {steps: [{http: {credential: oauth, method: GET, path: /bad}}]}
  sql: {steps: [{sql: {query: SELECT 1}}]}
`, echo.URL)})
	request{body: change(0, 1), signed: "forged"}.do(t, w)
	w.sender.Send(t, change(1, 1))
	t.Cleanup(func() {
		if t.Failed() {
			t.Log(log.String())
		}
	})
	w.AwaitDead(t, 4)
	testenv.Eventually(t, "the status says why the database's work waits", func() bool {
		return strings.Contains(fmt.Sprint(w.Control(t, "status", "{}")), noDatabase.Address())
	})

	admin := func(method, path, body string) string {
		req := must(http.NewRequestWithContext(t.Context(), method, w.AdminURL()+path, strings.NewReader(body)))
		req.Header.Set("Authorization", "Bearer "+os.Getenv(console.TokenSecret))
		req.Header.Set("Content-Type", "application/json")
		req.Close = true
		response := must(http.DefaultClient.Do(req))
		defer response.Body.Close()
		text := string(must(io.ReadAll(response.Body)))
		if response.StatusCode != http.StatusOK {
			t.Fatalf("%s: %s %s", path, response.Status, text)
		}
		return text
	}
	places := map[string]string{
		"metrics": admin(http.MethodGet, "/metrics", ""), "page": admin(http.MethodGet, "/", ""),
	}
	for operation, body := range map[string]string{
		"status": "{}", "doctor": "{}", "packs": "{}", "dlq.list": "{}",
		"object": `{"namespace":"crm","objectKind":"contact","sourceId":"1"}`,
	} {
		places[operation] = admin(http.MethodPost, "/api/"+operation, body)
	}
	w.Close()
	places["log"], places["traces"] = log.String(), traces.String()
	var stored bytes.Buffer
	data := os.DirFS(w.Config.Data)
	if err := fs.WalkDir(data, ".", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			stored.Write(must(fs.ReadFile(data, path)))
		}
		return err
	}); err != nil {
		t.Fatal(err)
	}
	places["streams, letters and files"] = stored.String()

	for place, text := range places {
		if at := strings.Index(text, "planted"); at >= 0 {
			t.Errorf("%s: %q", place, text[max(at-100, 0):min(at+50, len(text))])
		} else if place != "page" && !strings.Contains(text, "crm") {
			t.Errorf("%s has nothing to search: %.200q", place, text)
		}
	}
}

func TestATokenInThePayloadIsNotStored(t *testing.T) {
	t.Parallel()
	d := testenv.NewDestination(t)
	w := start(t, "", testenv.Options{Pack: strings.Replace(forward(d.URL, ""),
		`algorithm: hmac-sha256, secret: CRM_SECRET, from: "header:X-Signature", encoding: hex`,
		"algorithm: token, secret: CRM_SECRET, from: .state", 1)})
	w.sender.Send(t, change(1, 1))
	if got := d.Await(t, 1)[0]; got.Field("state") != "[redacted]" {
		t.Errorf("got %s", got.Body)
	}
}
