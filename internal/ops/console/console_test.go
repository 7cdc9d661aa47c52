package console_test

import (
	"bytes"
	"io"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/internal/leak"
	"github.com/sluice/sluice/internal/ops/console"
	"github.com/sluice/sluice/internal/secret"
	"github.com/sluice/sluice/testenv"
)

func TestMain(m *testing.M) { leak.Check(m) }

func crmPack(destination *testenv.Destination) string {
	return `
namespace: crm
signature: none
envelope:
  eventKind: .type
  rules: [{match: "*", objectKind: contact, sourceId: .id}]
flows:
  sync:
    steps:
      - http: {method: POST, url: "` + destination.URL + `/contacts", json: "{!payload}"}
routes:
  - {match: "contact.*", flow: sync}
`
}

func generatedToken(t *testing.T, s *testenv.Sluice) string {
	t.Helper()
	stored, err := os.ReadFile(filepath.Join(s.Config.Data, console.TokenFile))
	if err != nil {
		t.Fatal(err)
	}
	return strings.TrimSpace(string(stored))
}

// ask makes a request, with headers as name, value, name, value.
func ask(t *testing.T, method, url, body string, headers ...string) (status int, header http.Header, text string) {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), method, url, strings.NewReader(body))
	if err != nil {
		t.Fatal(err)
	}
	for request.Close = true; len(headers) > 0; headers = headers[2:] {
		request.Header.Set(headers[0], headers[1])
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	data, err := io.ReadAll(response.Body)
	if err != nil {
		t.Fatal(err)
	}
	return response.StatusCode, response.Header, string(data)
}

func TestTheAPIRefusesWhatItShould(t *testing.T) {
	var log bytes.Buffer
	s := testenv.Start(t, testenv.Options{
		Config: sluice.Config{
			Logger: slog.New(slog.NewTextHandler(&log, &slog.HandlerOptions{Level: slog.LevelDebug})),
		},
		Pack: crmPack(testenv.NewDestination(t)),
	})
	token := generatedToken(t, s)
	const auth, pause = "Authorization", `{"namespace":"crm"}`
	bearer := "Bearer " + token
	for name, c := range map[string]struct {
		path, body string
		headers    []string
		status     int
		says       string
	}{
		"no token":           {"pause", pause, nil, 401, "token"},
		"a wrong token":      {"pause", pause, []string{auth, bearer + "x"}, 401, "token"},
		"a token in the URL": {"pause?token=" + token, pause, nil, 401, "token"},
		"another site":       {"pause", pause, []string{auth, bearer, "Sec-Fetch-Site", "cross-site"}, 403, "other sites"},
		"another port":       {"pause", pause, []string{auth, bearer, "Sec-Fetch-Site", "same-site"}, 403, "other sites"},
		"another origin":     {"pause", pause, []string{auth, bearer, "Origin", "https://elsewhere.example"}, 403, "other sites"},
		"a misspelt field":   {"pause", `{"namespace":"crm","flw":"sync"}`, []string{auth, bearer}, 400, "flw"},
		"too long a request": {"pause", `{"flow":"` + strings.Repeat("x", 100_000) + `"}`, []string{auth, bearer}, 400, "too large"},
		"a bad request":      {"pause", `{}`, []string{auth, bearer}, 400, "namespace is required"},
		"no such letter":     {"dlq.show", `{"sequence":7}`, []string{auth, bearer}, 404, "7"},
		"no such operation":  {"erase", pause, []string{auth, bearer}, 404, "not found"},
	} {
		if status, _, text := ask(
			t,
			http.MethodPost,
			s.AdminURL()+"/api/"+c.path,
			c.body,
			c.headers...); status != c.status ||
			!strings.Contains(text, c.says) {
			t.Errorf("%s: got %d %s, want %d and %q", name, status, text, c.status, c.says)
		}
	}

	// Had any of those got through, this would change nothing.
	if _, _, text := ask(
		t,
		http.MethodPost,
		s.AdminURL()+"/api/pause",
		pause,
		auth,
		bearer,
	); !strings.Contains(
		text,
		`"changed":true`,
	) {
		t.Errorf("a proper pause got %s", text)
	}
	s.Close()
	if strings.Contains(log.String(), token) {
		t.Error("the token is in the log")
	}
}

func TestThePageIsOnTheAdminPortAloneAndUnderAStrictPolicy(t *testing.T) {
	s := testenv.Start(t, testenv.Options{Pack: crmPack(testenv.NewDestination(t))})
	status, header, page := ask(t, http.MethodGet, s.AdminURL(), "")
	if status != http.StatusOK || !strings.Contains(page, "<title>Sluice") ||
		strings.Contains(page, generatedToken(t, s)) {
		t.Errorf("got %d %s", status, page)
	}
	if policy := header.Get(
		"Content-Security-Policy",
	); !strings.Contains(policy, "default-src 'none'") ||
		strings.Contains(policy, "unsafe") {
		t.Errorf("the policy is %q", policy)
	}
	if status, _, _ := ask(
		t,
		http.MethodGet,
		strings.TrimSuffix(s.WebhookURL("crm"), "hooks/crm"),
		"",
	); status != http.StatusNotFound {
		t.Errorf("the webhook port answers %d for the page", status)
	}
}

func TestAGeneratedTokenIsPrivateAndOutlivesARestart(t *testing.T) {
	dir := t.TempDir()
	first, err := console.LoadToken(secret.Source{}, dir)
	if err != nil {
		t.Fatal(err)
	}
	second, err := console.LoadToken(secret.Source{}, dir)
	if err != nil || len(first.Generated()) < 26 || second.Generated() != first.Generated() {
		t.Errorf("got %q, and then %q and %v", first.Generated(), second.Generated(), err)
	}
	if info, err := os.Stat(filepath.Join(dir, console.TokenFile)); err != nil || info.Mode().Perm() != 0o600 {
		t.Errorf("the file is %v, %v", info, err)
	}
}

func TestAChosenTokenRotatesWithoutARestart(t *testing.T) {
	const old, next = "the-first-long-token", "the-second-long-token"
	s := testenv.Start(
		t,
		testenv.Options{
			Pack:         crmPack(testenv.NewDestination(t)),
			SecretValues: map[string]string{console.TokenSecret: old},
		},
	)
	check := func(token string, want int) {
		t.Helper()
		if status, _, text := ask(
			t,
			http.MethodPost,
			s.AdminURL()+"/api/packs",
			"{}",
			"Authorization",
			"Bearer "+token,
		); status != want {
			t.Errorf("%q got %d %s, want %d", token, status, text, want)
		}
	}
	check(old, http.StatusOK)
	s.WriteSecret(t, console.TokenSecret, next)
	check(old, http.StatusUnauthorized)
	check(next, http.StatusOK)

	s.WriteSecret(t, console.TokenSecret, "")
	check("", http.StatusServiceUnavailable)
	s.WriteSecret(t, console.TokenSecret, "short")
	check("short", http.StatusServiceUnavailable)
	if _, err := console.LoadToken(
		secret.Source{Dir: s.Config.Secrets},
		t.TempDir(),
	); err == nil ||
		!strings.Contains(err.Error(), "at least 16") {
		t.Errorf("a start with a short token got %v", err)
	}
}
