package callout_test

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/valyala/fasthttp"

	"github.com/sluice/sluice/internal/outbound/callout"
	"github.com/sluice/sluice/internal/pack/formula"
)

// BenchmarkPost sends 1 KB from 256 goroutines, beside two bare clients. Each
// figure includes the server's share, which is the same for all.
func BenchmarkPost(b *testing.B) {
	listener, err := new(net.ListenConfig).Listen(b.Context(), "tcp", "127.0.0.1:0")
	if err != nil {
		b.Fatal(err)
	}
	defer listener.Close()
	go acknowledge(listener)
	address := "http://" + listener.Addr().String() + "/in"
	body := []byte(`{"text":"` + strings.Repeat("z", 1012) + `"}`)
	run := func(name string, post func(context.Context) error) {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			b.SetParallelism(256 / runtime.GOMAXPROCS(0))
			b.RunParallel(func(pb *testing.PB) {
				for pb.Next() {
					if err := post(b.Context()); err != nil {
						b.Error(err)
						return
					}
				}
			})
		})
	}

	endpoint := compile(b, newEngine(b, callout.Options{}), `json: "{!v}", url: "`+address+`"`, "")
	call := callout.Call{Scope: formula.Vars{"v": formula.JSON(body)}, IdempotencyKey: "key"}
	run("callout", func(ctx context.Context) error {
		_, err := endpoint.Do(ctx, call)
		return err
	})

	standard := &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 256}}
	defer standard.CloseIdleConnections()
	run("net/http", func(ctx context.Context) error {
		req, err := http.NewRequestWithContext(ctx, http.MethodPost, address, bytes.NewReader(body))
		if err != nil {
			return err
		}
		req.Header.Set("Content-Type", "application/json")
		req.Header.Set("Idempotency-Key", "key")
		resp, err := standard.Do(req)
		if err != nil {
			return err
		}
		_, err = io.Copy(io.Discard, resp.Body)
		return errors.Join(err, resp.Body.Close())
	})

	fast := &fasthttp.HostClient{Addr: listener.Addr().String(), MaxConns: 512, MaxIdleConnDuration: 100 * time.Millisecond}
	fast.Dial = func(addr string) (net.Conn, error) { return new(net.Dialer).DialContext(b.Context(), "tcp", addr) }
	defer fast.CloseIdleConnections()
	run("fasthttp", func(context.Context) error {
		req, resp := fasthttp.AcquireRequest(), fasthttp.AcquireResponse()
		defer fasthttp.ReleaseRequest(req)
		defer fasthttp.ReleaseResponse(resp)
		req.SetRequestURI(address)
		req.Header.SetMethod(http.MethodPost)
		req.Header.SetContentType("application/json")
		req.Header.Set("Idempotency-Key", "key")
		req.SetBodyRaw(body)
		return fast.DoTimeout(req, resp, time.Minute)
	})
}

// acknowledge answers 200 to every request, as cheaply as it can.
func acknowledge(listener net.Listener) {
	for {
		conn, err := listener.Accept()
		if err != nil {
			return
		}
		go func() {
			defer conn.Close()
			var req fasthttp.Request
			for reader := bufio.NewReader(conn); req.Read(reader) == nil; {
				_, _ = io.WriteString(conn, "HTTP/1.1 200 OK\r\nDate: Sat, 02 Jan 2027 03:05:00 GMT\r\nContent-Length: 0\r\n\r\n")
			}
		}()
	}
}
