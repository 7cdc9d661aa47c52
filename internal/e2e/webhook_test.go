package e2e

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/internal/intake/mapping"
	"github.com/sluice/sluice/internal/intake/webhook"
	"github.com/sluice/sluice/testenv"
)

func sign(body string) string {
	mac := hmac.New(sha256.New, []byte(signingSecret))
	mac.Write([]byte(body))
	return hex.EncodeToString(mac.Sum(nil))
}

func zipped(body string) string {
	var buffer bytes.Buffer
	w := gzip.NewWriter(&buffer)
	must(io.WriteString(w, body))
	w.Close()
	return buffer.String()
}

type request struct {
	method, suffix string
	body, signed   string // signed defaults to body
	header         http.Header
	chunked        bool
}

func (r request) do(t *testing.T, w *world) (status int, header http.Header, answer string) {
	t.Helper()
	var body io.Reader = strings.NewReader(r.body)
	if r.chunked {
		body = io.MultiReader(body)
	}
	method := cmp.Or(r.method, http.MethodPost)
	req := must(http.NewRequestWithContext(t.Context(), method, w.WebhookURL("crm")+r.suffix, body))
	maps.Copy(req.Header, r.header)
	req.Header.Set("X-Signature", sign(cmp.Or(r.signed, r.body)))
	req.Close = true
	response := must(http.DefaultClient.Do(req))
	defer response.Body.Close()
	return response.StatusCode, response.Header, string(must(io.ReadAll(response.Body)))
}

func TestUntidyWebhooksArriveLikeCleanOnes(t *testing.T) {
	t.Parallel()
	w := start(t, "", testenv.Options{})
	gz := http.Header{"Content-Encoding": {"gzip"}}
	for i, untidy := range []func(body string) request{
		func(b string) request { return request{body: b} }, // no Content-Type
		func(b string) request { return request{body: b, suffix: "/"} },
		func(b string) request { return request{body: b, suffix: "?from=vendor"} },
		func(b string) request { return request{body: b, chunked: true} },
		func(b string) request { return request{body: "\ufeff" + b + "\r\n"} },
		func(b string) request { return request{body: zipped(b), signed: b, header: gz} },
		func(b string) request { return request{body: zipped(b), header: gz, chunked: true} },
		func(b string) request {
			latin1 := http.Header{"Content-Type": {"application/json; charset=ISO-8859-1"}}
			return request{body: strings.Replace(b, "ë", "\xeb", 1), header: latin1}
		},
	} {
		body := change(i, "Zoë")
		if status, _, answer := untidy(body).do(t, w); status != http.StatusOK || answer != "" {
			t.Fatalf("form %d: %d %s", i, status, answer)
		}
		if got := w.Await(t, i+1)[i].Body; got != body {
			t.Errorf("form %d arrived as %s", i, got)
		}
	}
}

func TestDataStaysExact(t *testing.T) {
	t.Parallel()
	w := start(t, "", testenv.Options{})
	for i, id := range []string{
		`9007199254740993`, `9007199254740992`, `"a.b c"`, `"*"`, `">"`, `"東京/x?y#z"`, `"{!payload}"`,
	} {
		body := fmt.Sprintf("{ \"eventId\": %s, \"type\": \"contact.* >\", \"objectId\": %[1]s,\n"+
			"\"price\": 19.10, \"note\": \"<b>&\\u00eb\" }", id)
		w.sender.Send(t, body)
		got := w.Await(t, i+1)[i]
		path := must(url.PathUnescape(got.Path))
		if got.Body != body || path != "/"+strings.Trim(id, `"`) || strings.Count(got.Path, "/") != 1 {
			t.Errorf("got %s at %s", got.Body, got.Path)
		}
	}
}

func TestRefusedWebhooksSayWhyAndQueueNothing(t *testing.T) {
	t.Parallel()
	w := start(t, "", testenv.Options{})
	huge := strings.Repeat(" ", webhook.MaxBody) + change("refused", 1)
	for _, c := range []struct {
		request
		status int
		says   string
	}{
		{request{body: change("refused", 1), signed: "another"}, 401, ""},
		{request{body: change("refused", 1), suffix: "x"}, 404, "namespace"},
		{request{body: change("refused", 1), suffix: "/deeper"}, 404, "namespace"},
		{request{method: http.MethodGet}, 405, "POST"},
		{request{body: `{"eventId":`}, 400, "JSON"},
		{request{body: "no gzip", header: http.Header{"Content-Encoding": {"gzip"}}}, 400, "unreadable"},
		{request{body: "x", header: http.Header{"Content-Encoding": {"br"}}}, 400, "gzip"},
		{request{body: strings.Repeat("[", 100_000)}, 400, "nests"},
		{request{body: "[" + strings.Repeat("{},", mapping.MaxItems) + "{}]"}, 400, fmt.Sprint(mapping.MaxItems)},
		{request{body: huge, header: http.Header{"Expect": {"100-continue"}}}, 413, "25 MiB"},
		{request{body: huge, chunked: true}, 413, "25 MiB"},
		{request{body: zipped(huge), header: http.Header{"Content-Encoding": {"gzip"}}}, 413, "25 MiB"},
		{request{body: "[]"}, 200, ""},
	} {
		status, _, answer := c.do(t, w)
		if status != c.status || !strings.Contains(answer, c.says) || (answer == "") != (c.says == "") {
			t.Errorf("%.40q: got %d %q, want %d %q", c.body, status, answer, c.status, c.says)
		}
	}
	w.sender.Send(t, change("good", 1))
	wantEvents(t, w.Await(t, 1), "good")
}

func TestBrokenRequestsGetAStatusThatSaysSo(t *testing.T) {
	t.Parallel()
	w := start(t, "", testenv.Options{})
	const head = "POST /hooks/crm HTTP/1.1\r\nHost: x\r\n"
	for sent, want := range map[string]string{
		head + "Content-Length: 100\r\n\r\n{":                                  "408",
		head + "Content-Length: 100000\r\n\r\n" + strings.Repeat(" ", 50_000):  "408",
		head + "Content-Length: 1000000\r\n\r\n" + strings.Repeat(" ", 50_000): "408",
		head + "Transfer-Encoding: chunked\r\n\r\n5\r\n{}":                     "408",
		head + "X-Long: " + strings.Repeat("x", 16<<10-len(head+"X-Long: ")):   "431",
		head + "Transfer-Encoding: chunked\r\n\r\n2\r\n{}\r\n":                 "408",
		"no HTTP\r\n\r\n": "400",
	} {
		conn := must(net.Dial("tcp", must(url.Parse(w.WebhookURL("crm"))).Host)).(*net.TCPConn)
		must(io.WriteString(conn, sent))
		if err := conn.CloseWrite(); err != nil {
			t.Fatal(err)
		}
		if got := string(must(io.ReadAll(conn))); !strings.HasPrefix(got, "HTTP/1.1 "+want) {
			t.Errorf("%.70q: got %q, want %s", sent, got, want)
		}
		conn.Close()
	}
}

func TestOnlyThePublicURLIsTrusted(t *testing.T) {
	t.Parallel()
	const public = "https://hooks.example.com:8443"
	pack := strings.Replace(forward("http://127.0.0.1:1", ""),
		"encoding: hex", `encoding: hex, signed: "{!url}{!body}"`, 1)
	w := start(t, "", testenv.Options{Pack: pack, Config: sluice.Config{PublicURL: public}})
	forwarded := http.Header{"X-Forwarded-Host": {"other.example"}, "X-Forwarded-Proto": {"https"}}
	for base, want := range map[string]int{
		public: http.StatusOK, "https://other.example": http.StatusUnauthorized,
	} {
		signed := request{body: "[]", suffix: "?a=%2F", signed: base + "/hooks/crm?a=%2F[]", header: forwarded}
		if status, _, _ := signed.do(t, w); status != want {
			t.Errorf("signed for %s: got %d", base, status)
		}
	}
}

func TestSecretIsLookedUpAtEachUse(t *testing.T) {
	t.Parallel()
	w := start(t, "", testenv.Options{})
	old := request{body: change(1, 1)}
	w.WriteSecret(t, "CRM_SECRET", "rotated\n")
	if status, _, _ := old.do(t, w); status != http.StatusUnauthorized {
		t.Errorf("the old secret got %d", status)
	}
	w.sender.Send(t, change(2, 1))
	if err := os.Remove(filepath.Join(w.Config.Secrets, "CRM_SECRET")); err != nil {
		t.Fatal(err)
	}
	status, header, _ := old.do(t, w)
	if status != http.StatusServiceUnavailable || header.Get("Retry-After") != "10" {
		t.Errorf("with no secret: %d, Retry-After %q", status, header.Get("Retry-After"))
	}
}

func TestSlowSendersKeepNoGoodRequestOut(t *testing.T) {
	t.Parallel()
	w := start(t, "", testenv.Options{})
	address := must(url.Parse(w.WebhookURL("crm"))).Host
	// Between them they announce many times the memory that bodies may have.
	for i := range 400 {
		conn := must(net.Dial("tcp", address))
		defer conn.Close()
		length := []int{256 << 10, 256 << 10, 256 << 10, webhook.MaxBody}[i%4]
		must(fmt.Fprintf(conn, "POST /hooks/crm HTTP/1.1\r\nHost: x\r\nContent-Length: %d\r\n\r\n{", length))
	}
	w.sender.Send(t, change("small", 1))
	w.sender.Send(t, strings.Repeat(" ", 20<<20)+change("large", 1))
	wantEvents(t, w.Await(t, 2), "small", "large")
}

func TestWhatCannotBeStoredGets503(t *testing.T) {
	t.Parallel()
	server := testenv.NATS(t)
	w := start(t, "", testenv.Options{Config: sluice.Config{NATS: server.URL()}})
	ready := func() bool {
		response := must(http.Get(w.AdminURL() + "/readyz"))
		defer http.DefaultClient.CloseIdleConnections()
		defer response.Body.Close()
		return response.StatusCode == http.StatusOK
	}
	testenv.Eventually(t, "it is ready", ready)
	server.Stop()
	three := request{body: array(change(1, 1), change(2, 1), change(3, 1))}
	status, header, _ := three.do(t, w)
	if status != http.StatusServiceUnavailable || header.Get("Retry-After") != "10" {
		t.Fatalf("got %d, Retry-After %q", status, header.Get("Retry-After"))
	}
	testenv.Eventually(t, "it says that it is not ready", func() bool { return !ready() })
	server.Start(t)
	testenv.Eventually(t, "the resend is accepted", func() bool {
		status, _, _ := three.do(t, w)
		return status == http.StatusOK
	})
	w.sender.Send(t, change(4, 1))
	wantEvents(t, w.Await(t, 4), "1", "2", "3", "4")
}

func TestANamespaceFullOfDeadLettersGets503AndTheOthersGoOn(t *testing.T) {
	t.Parallel()
	destination, packs := testenv.NewDestination(t), t.TempDir()
	for _, namespace := range []string{"crm", "shop"} {
		pack := strings.Replace(forward(destination.URL, ""), "crm", namespace, 1)
		if err := os.WriteFile(filepath.Join(packs, namespace+".yaml"), []byte(pack), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	s := testenv.Start(t, testenv.Options{
		Config:       sluice.Config{Packs: packs, MaxStore: 64 << 20},
		SecretValues: map[string]string{"CRM_SECRET": signingSecret},
	})
	w, probe := &world{Sluice: s}, request{body: `{"type":"unmapped"}`}
	// Its share is under a quarter of the store. With no sourceId the event is dead at once.
	s.Sender(t, "crm").Send(t, fmt.Sprintf(`{"type":"contact.changed","text":%q}`, strings.Repeat("x", 16<<20)))
	s.AwaitDead(t, 1)
	testenv.Eventually(t, "the namespace is refused", func() bool {
		status, header, _ := probe.do(t, w)
		return status == http.StatusServiceUnavailable && header.Get("Retry-After") == "10"
	})
	s.Sender(t, "shop").Send(t, change("other", 1))
	wantEvents(t, destination.Await(t, 1), "other")

	s.Control(t, "dlq.discard", `{"namespace":"crm"}`)
	testenv.Eventually(t, "it is open again", func() bool {
		status, _, _ := probe.do(t, w)
		return status == http.StatusOK
	})
}
