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
	"sync/atomic"
	"testing"

	"github.com/sluice/sluice/internal/outbound/callout"
)

// bothWays runs a test on direct connections, and on the path that proxies take.
func bothWays(t *testing.T, test func(t *testing.T, engine *callout.Engine)) {
	t.Run("direct", func(t *testing.T) { test(t, newEngine(t, callout.Options{Secrets: operator})) })
	t.Run("standard", func(t *testing.T) {
		test(t, newEngine(t, callout.Options{Secrets: operator, Transport: &http.Transport{}}))
	})
}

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
	bothWays(t, func(t *testing.T, engine *callout.Engine) {
		for name, handler := range map[string]http.HandlerFunc{
			"gzip":        zipped(2),
			"chunked":     raw("HTTP/1.1 200 OK\r\nConnection: close\r\nTransfer-Encoding: chunked\r\n\r\n1\r\nz\r\n1\r\nz\r\n0\r\n\r\n"),
			"until close": raw("HTTP/1.0 200 OK\r\n\r\nzz"),
			"early hints": raw("HTTP/1.1 103 Early Hints\r\n\r\nHTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: 2\r\n\r\nzz"),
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
	})
}

func TestBadRepliesFailClearly(t *testing.T) {
	bothWays(t, func(t *testing.T, engine *callout.Engine) {
		elsewhere := serve(t, func(http.ResponseWriter, *http.Request) { t.Error("a redirect was followed") })
		for name, c := range map[string]struct {
			handler http.HandlerFunc
			want    string
		}{
			"redirect":  {http.HandlerFunc(answer(307, "", "Location: "+elsewhere.URL)), "dead"},
			"too large": {http.HandlerFunc(answer(200, strings.Repeat("z", callout.MaxReplySize+1))), "dead"},
			"gzip bomb": {zipped(callout.MaxReplySize + 1), "dead"},
			"cut short": {raw("HTTP/1.1 200 OK\r\nContent-Length: 5\r\n\r\nzz"), "down"},
			"cut chunk": {raw("HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n1\r\nz\r\n"), "down"},
			"not HTTP":  {raw("HTTP/1.1 " + planted + "\r\n\r\n"), "down"},
		} {
			endpoint := compile(t, engine, `credential: api, url: "`+serve(t, c.handler).URL+`/planted"`, "bearer: TOKEN")
			if _, err := endpoint.Do(t.Context(), callout.Call{}); meaning(err) != c.want || strings.Contains(err.Error(), "planted") {
				t.Errorf("%s: %s (%v), want %s", name, meaning(err), err, c.want)
			}
		}
	})
}

func TestCancellationAndTimeOutAbortTheCall(t *testing.T) {
	bothWays(t, func(t *testing.T, engine *callout.Engine) {
		ctx, cancel := context.WithCancel(t.Context())
		aborted := make(chan struct{})
		server := serve(t, func(_ http.ResponseWriter, r *http.Request) {
			cancel()
			<-r.Context().Done()
			aborted <- struct{}{}
		})
		if _, err := compile(t, engine, `url: "`+server.URL+`"`, "").Do(ctx, callout.Call{}); !errors.Is(err, context.Canceled) {
			t.Errorf("cancelled: %v", err)
		}
		<-aborted
		_, err := compile(t, engine, `timeout: 300ms, url: "`+server.URL+`"`, "").Do(t.Context(), callout.Call{})
		if meaning(err) != "down" || !strings.Contains(err.Error(), "no reply within 300ms") {
			t.Errorf("timed out: %v", err)
		}
		<-aborted
	})
}

func TestNothingIsSentTwice(t *testing.T) {
	bothWays(t, func(t *testing.T, engine *callout.Engine) {
		for _, request := range []string{"method: GET", "json: 1"} {
			var calls atomic.Int64
			server := serve(t, func(w http.ResponseWriter, r *http.Request) {
				if calls.Add(1) == 2 {
					raw("")(w, r) // It has the request, on a connection used before, and dies.
				}
			})
			endpoint := compile(t, engine, request+`, url: "`+server.URL+`"`, "")
			for _, want := range []string{"done", "down"} {
				if _, err := endpoint.Do(t.Context(), callout.Call{IdempotencyKey: "key"}); meaning(err) != want {
					t.Errorf("%s: %s (%v), want %s", request, meaning(err), err, want)
				}
			}
		}
	})
}

func TestConnectionsAreReusedReplacedAndClosed(t *testing.T) {
	for _, start := range []func(*httptest.Server){(*httptest.Server).Start, (*httptest.Server).StartTLS} {
		var opened atomic.Int64
		closed := make(chan struct{}, 2)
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
			if reply, err := endpoint.Do(t.Context(), with(strings.Repeat("z", size))); err != nil || bytes.Count(reply.Body, []byte("z")) != size {
				t.Fatalf("call %d: %v", i, err)
			}
		}
		if opened.Load() != 2 {
			t.Errorf("%d connections were opened", opened.Load())
		}
		engine.AgeConnections()
		<-closed
	}
}

func TestRefusalBeforeTheWholeBodyIsRead(t *testing.T) {
	server := serve(t, http.HandlerFunc(answer(413, "too large")))
	endpoint := compile(t, newEngine(t, callout.Options{}), `json: "{!v}", url: "`+server.URL+`"`, "")
	if _, err := endpoint.Do(t.Context(), with(strings.Repeat("z", 20<<20))); !strings.Contains(fmt.Sprint(err), "413") {
		t.Errorf("got %v", err)
	}
}

func TestCertificatesAreVerified(t *testing.T) {
	server := httptest.NewUnstartedServer(http.HandlerFunc(echo))
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	t.Cleanup(server.Close)
	engine := newEngine(t, callout.Options{})
	if _, err := get(t, engine, server.URL); !strings.Contains(fmt.Sprint(err), "unknown authority") {
		t.Errorf("an unknown issuer: %v", err)
	}
	engine.Trust(server.Certificate())
	if _, err := get(t, engine, strings.Replace(server.URL, "127.0.0.1", "localhost", 1)); !strings.Contains(fmt.Sprint(err), "not localhost") {
		t.Errorf("another name: %v", err)
	}
}

func TestProxyCarriesTheCall(t *testing.T) {
	proxy := serve(t, (&httputil.ReverseProxy{Rewrite: func(r *httputil.ProxyRequest) { r.Out.Header.Set("X-V", "proxied") }}).ServeHTTP)
	engine := newEngine(t, callout.Options{})
	engine.UseProxy(&url.URL{Scheme: "http", Host: proxy.Listener.Addr().String()})
	if reply, err := get(t, engine, serve(t, echo).URL+"/a%2Fb"); err != nil || string(reply.Body) != "GET /a%2Fb proxied" {
		t.Errorf("%+v, %v", reply, err)
	}
}
