package callout_test

import (
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/sluice/sluice/internal/outbound/callout"
	"github.com/sluice/sluice/pipeline"
)

func get(t *testing.T, engine *callout.Engine, address string) (*callout.Reply, error) {
	t.Helper()
	return compile(t, engine, `url: "`+address+`"`, "").Do(t.Context(), callout.Call{})
}

// raw answers with text as it is, and hangs up.
func raw(text string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		if conn, _, err := http.NewResponseController(w).Hijack(); err == nil {
			_, _ = io.WriteString(conn, text)
			conn.Close()
		}
	}
}

func zipped(size int) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Encoding", "gzip")
		zipper := gzip.NewWriter(w)
		_, _ = zipper.Write(bytes.Repeat([]byte("z"), size))
		zipper.Close()
	}
}

func TestRepliesInEveryFraming(t *testing.T) {
	engine := newEngine(t, callout.Options{Secrets: operator})
	for name, handler := range map[string]http.HandlerFunc{
		"gzip":         zipped(2),
		"chunked":      raw("HTTP/1.1 200 OK\r\nConnection: close\r\nTransfer-Encoding: chunked\r\n\r\n1\r\nz\r\n1\r\nz\r\n0\r\n\r\n"),
		"until close":  raw("HTTP/1.0 200 OK\r\n\r\nzz"),
		"bare LF":      raw("HTTP/1.1 200 OK\nContent-Length: 2\n\nzz"),
		"length twice": raw("HTTP/1.0 200 OK\r\nContent-Length: 2\r\nContent-Length: 2\r\n\r\nzz"),
		"long head":    raw("HTTP/1.0 200 OK\r\nX-A: " + strings.Repeat("a", 100_000) + "\r\n\r\nzz"),
		"early hints":  raw("HTTP/1.1 103 Early Hints\r\n\r\nHTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: 2\r\n\r\nzz"),
	} {
		if reply, err := get(t, engine, serve(t, handler).URL); err != nil || string(reply.Body) != "zz" {
			t.Errorf("%s: %+v, %v", name, reply, err)
		}
	}
	server := serve(t, http.HandlerFunc(answer(200, "", "Content-Length: 5", "Set-Cookie: session=1", "X-A: b")))
	reply, err := compile(t, engine, `method: HEAD, url: "`+server.URL+`"`, "").Do(t.Context(), callout.Call{})
	if err != nil || reply.Header("x-a") != "b" || reply.Header("Set-Cookie") != "" {
		t.Errorf("HEAD: %+v, %v", reply, err)
	}
}

func TestBadRepliesFailClearly(t *testing.T) {
	engine := newEngine(t, callout.Options{Secrets: operator})
	elsewhere := serve(t, func(http.ResponseWriter, *http.Request) { t.Error("a redirect was followed") })
	for name, c := range map[string]struct {
		handler http.HandlerFunc
		want    string
	}{
		"redirect":   {http.HandlerFunc(answer(307, "", "Location: "+elsewhere.URL)), "dead"},
		"too large":  {http.HandlerFunc(answer(200, strings.Repeat("z", callout.MaxReplySize+1))), "dead"},
		"gzip bomb":  {zipped(callout.MaxReplySize + 1), "dead"},
		"bad gzip":   {http.HandlerFunc(answer(200, "plain text, and no gzip", "Content-Encoding: gzip")), "retry"},
		"bad header": {raw("HTTP/1.1 200 OK\r\n" + planted[:9] + "\r\n\r\n"), "down"},
		"cut short":  {raw("HTTP/1.1 200 OK\r\nContent-Length: 5\r\n\r\nzz"), "down"},
		"cut chunk":  {raw("HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n1\r\nz\r\n"), "down"},
		"not HTTP":   {raw("HTTP/1.1 " + planted + "\r\n\r\n"), "down"},
	} {
		endpoint := compile(t, engine, `credential: api, url: "`+serve(t, c.handler).URL+`/planted"`, "bearer: TOKEN")
		if _, err := endpoint.Do(
			t.Context(),
			callout.Call{},
		); meaning(err) != c.want ||
			strings.Contains(err.Error(), "planted") {
			t.Errorf("%s: %s (%v), want %s", name, meaning(err), err, c.want)
		}
	}
}

func TestCancellationAndTimeOutAbortTheCall(t *testing.T) {
	engine := newEngine(t, callout.Options{Secrets: operator})
	ctx, cancel := context.WithCancel(t.Context())
	aborted := make(chan struct{})
	server := serve(t, func(_ http.ResponseWriter, r *http.Request) {
		cancel()
		<-r.Context().Done()
		aborted <- struct{}{}
	})
	if _, err := compile(
		t,
		engine,
		`url: "`+server.URL+`"`,
		"",
	).Do(
		ctx,
		callout.Call{},
	); !errors.Is(
		err,
		context.Canceled,
	) {
		t.Errorf("cancelled: %v", err)
	}
	<-aborted
	_, err := compile(t, engine, `timeout: 300ms, url: "`+server.URL+`"`, "").Do(t.Context(), callout.Call{})
	if meaning(err) != "down" || !strings.Contains(err.Error(), "no reply within 300ms") {
		t.Errorf("timed out: %v", err)
	}
	<-aborted
}

// openIdle leaves n idle connections to a server that answers /idle once all n have asked.
func openIdle(t *testing.T, engine *callout.Engine, address string, n int) {
	t.Helper()
	var calls sync.WaitGroup
	for range n {
		calls.Go(func() {
			if _, err := get(t, engine, address+"/idle"); err != nil {
				t.Error(err)
			}
		})
	}
	calls.Wait()
}

func TestABrokenIdleConnectionCostsOneRepeatOnANewOne(t *testing.T) {
	const idle = 8
	for _, request := range []string{"method: GET", "method: POST", "json: 1"} {
		for drops, want := range map[int64]string{1: "done", idle: "down"} {
			var together sync.WaitGroup
			together.Add(idle)
			var calls atomic.Int64
			server := serve(t, func(w http.ResponseWriter, r *http.Request) {
				if r.URL.Path == "/idle" {
					together.Done()
					together.Wait()
					return
				}
				call := calls.Add(1)
				if call == 2 && !r.Close {
					t.Errorf("%s was repeated on a connection of the pool", request)
				}
				if call <= drops {
					raw("")(w, r)
				}
			})
			engine := newEngine(t, callout.Options{})
			openIdle(t, engine, server.URL, idle)
			endpoint := compile(t, engine, request+`, url: "`+server.URL+`"`, "")
			_, err := endpoint.Do(t.Context(), callout.Call{IdempotencyKey: "key"})
			if meaning(err) != want || calls.Load() != 2 {
				t.Errorf("%s: %s (%v) after %d calls, want %s after 2", request, meaning(err), err, calls.Load(), want)
			}
		}
	}
}

func TestAServerThatClosesEveryConnectionUnannouncedFailsNoCall(t *testing.T) {
	server := serve(t, raw("HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n"))
	endpoint := compile(t, newEngine(t, callout.Options{}), `json: 1, url: "`+server.URL+`"`, "")
	for i := range 300 {
		if _, err := endpoint.Do(t.Context(), callout.Call{}); err != nil {
			t.Fatalf("call %d: %v", i, err)
		}
	}
}

func TestADropOnANewConnectionIsNotRepeatedAndNamesItsHostAsDown(t *testing.T) {
	var calls atomic.Int64
	server := serve(t, func(w http.ResponseWriter, r *http.Request) {
		calls.Add(1)
		raw("")(w, r)
	})
	_, err := get(t, newEngine(t, callout.Options{}), server.URL)
	down, ok := errors.AsType[*pipeline.DownError](err)
	if !ok || down.Destination != server.Listener.Addr().String() || calls.Load() != 1 {
		t.Errorf("got %#v after %d calls", err, calls.Load())
	}
}

func TestHTTP2IsSpokenWhereItIsOffered(t *testing.T) {
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.WriteString(w, r.Proto)
	}))
	server.EnableHTTP2 = true
	server.StartTLS()
	t.Cleanup(server.Close)
	engine := newEngine(t, callout.Options{})
	engine.Trust(server.Certificate())
	for range 20 {
		if reply, err := get(t, engine, server.URL); err != nil || string(reply.Body) != "HTTP/2.0" {
			t.Fatalf("%+v, %v", reply, err)
		}
		server.CloseClientConnections()
	}
}

func TestJSONBehindAByteOrderMarkIsReadLikeAnyOther(t *testing.T) {
	const rule = `, outcomes: [{when: "body.a == 'é'", then: fail}]`
	for _, body := range []string{
		"\xef\xbb\xbf" + `{"a":"é"}`,
		"\xff\xfe{\x00\"\x00a\x00\"\x00:\x00\"\x00\xe9\x00\"\x00}\x00",
		"\xfe\xff\x00{\x00\"\x00a\x00\"\x00:\x00\"\x00\xe9\x00\"\x00}",
	} {
		engine := newEngine(t, callout.Options{Transport: answer(200, body)})
		if _, err := compile(t, engine, apiURL+rule, "").Do(t.Context(), callout.Call{}); meaning(err) != "dead" {
			t.Errorf("%q slipped past the rule: %v", body, err)
		}
	}
	const binary = "\xff\xfe\x01"
	reply, err := get(t, newEngine(t, callout.Options{Transport: answer(200, binary)}), "http://api.test")
	if err != nil || string(reply.Body) != binary {
		t.Errorf("a body that is not JSON was changed: %+v, %v", reply, err)
	}
}

func TestATokenIsReadBehindAByteOrderMarkAndAWrongLabel(t *testing.T) {
	network := offline(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/token" {
			answer(200, "\xef\xbb\xbf"+`{"access_token":"new"}`, "Content-Type: text/plain")(w, r)
		} else {
			answer(200, r.Header.Get("Authorization"))(w, r)
		}
	})
	engine := newEngine(t, callout.Options{Secrets: operator, Accounts: &memoryTokens{}, Transport: network})
	endpoint := compile(
		t,
		engine,
		"credential: api",
		`baseUrl: "http://api.test", oauth2: {tokenUrl: /token, clientId: USER}`,
	)
	if reply, err := endpoint.Do(t.Context(), callout.Call{}); err != nil || string(reply.Body) != "Bearer new" {
		t.Errorf("%+v, %v", reply, err)
	}
}

func TestEveryValueOfARepeatedHeaderCanBeRead(t *testing.T) {
	network := answer(200, "", "Link: <a>; rel=prev", "link: <b>; rel=next", "X-Left: 0", "X-Left: 0")
	reply, err := get(t, newEngine(t, callout.Options{Transport: network}), "http://api.test")
	if err != nil {
		t.Fatal(err)
	}
	headers := reply.Lookup("headers")
	if headers.Get("link").String() != "<a>; rel=prev, <b>; rel=next" || headers.Get("x-left").String() != "0" {
		t.Errorf("got %v", headers)
	}
}

func TestConnectionsAreReusedReplacedAndClosed(t *testing.T) {
	for _, start := range []func(*httptest.Server){(*httptest.Server).Start, (*httptest.Server).StartTLS} {
		var opened atomic.Int64
		closed := make(chan struct{}, 3)
		server := httptest.NewUnstartedServer(http.HandlerFunc(echo))
		server.Config.ConnState = func(_ net.Conn, state http.ConnState) {
			if state == http.StateNew {
				opened.Add(1)
			}
			if state == http.StateClosed {
				closed <- struct{}{}
			}
		}
		start(server)
		t.Cleanup(server.Close)
		engine := newEngine(t, callout.Options{})
		if server.TLS != nil {
			engine.Trust(server.Certificate())
		}
		endpoint := compile(t, engine, `json: "{!v}", url: "`+server.URL+`"`, "")
		for i, size := range []int{1, 1 << 20, 1, 1} {
			if i == 2 {
				server.CloseClientConnections()
				<-closed
			}
			if reply, err := endpoint.Do(
				t.Context(),
				with(strings.Repeat("z", size)),
			); err != nil ||
				bytes.Count(reply.Body, []byte("z")) != size {
				t.Fatalf("call %d: %v", i, err)
			}
		}
		if opened.Load() > 3 { // A call that meets the closed one takes a connection of its own.
			t.Errorf("%d connections were opened", opened.Load())
		}
		engine.Close()
		<-closed
	}
}

func TestRefusalBeforeTheWholeBodyIsRead(t *testing.T) {
	server := serve(t, http.HandlerFunc(answer(413, "too large")))
	endpoint := compile(t, newEngine(t, callout.Options{}), `json: "{!v}", url: "`+server.URL+`"`, "")
	if _, err := endpoint.Do(
		t.Context(),
		with(strings.Repeat("z", 20<<20)),
	); !strings.Contains(
		fmt.Sprint(err),
		"413",
	) {
		t.Errorf("got %v", err)
	}
}

func TestCertificatesAreVerified(t *testing.T) {
	server := httptest.NewUnstartedServer(http.HandlerFunc(echo))
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	t.Cleanup(server.Close)
	engine := newEngine(t, callout.Options{})
	if _, err := get(
		t,
		engine,
		server.URL,
	); meaning(err) != "down" ||
		!strings.Contains(fmt.Sprint(err), "unknown authority") {
		t.Errorf("an unknown issuer: %v", err)
	}
	engine.Trust(server.Certificate())
	if _, err := get(
		t,
		engine,
		strings.Replace(server.URL, "127.0.0.1", "localhost", 1),
	); !strings.Contains(
		fmt.Sprint(err),
		"not localhost",
	) {
		t.Errorf("another name: %v", err)
	}
}

func TestProxyCarriesTheCall(t *testing.T) {
	proxy := serve(
		t,
		(&httputil.ReverseProxy{Rewrite: func(r *httputil.ProxyRequest) { r.Out.Header.Set("X-V", "proxied") }}).ServeHTTP,
	)
	engine := newEngine(t, callout.Options{})
	engine.UseProxy(&url.URL{Scheme: "http", Host: proxy.Listener.Addr().String()})
	if reply, err := get(
		t,
		engine,
		serve(t, echo).URL+"/a%2Fb",
	); err != nil ||
		string(reply.Body) != "GET /a%2Fb proxied" {
		t.Errorf("%+v, %v", reply, err)
	}
}
