package callout_test

import (
	"bufio"
	"io"
	"net"
	"runtime"
	"strings"
	"testing"

	"github.com/valyala/fasthttp"

	"github.com/sluice/sluice/internal/outbound/callout"
	"github.com/sluice/sluice/internal/pack/formula"
)

// BenchmarkPost sends 1 KB from 256 goroutines. The figure includes the server's share.
func BenchmarkPost(b *testing.B) {
	listener, err := new(net.ListenConfig).Listen(b.Context(), "tcp", "127.0.0.1:0")
	if err != nil {
		b.Fatal(err)
	}
	defer listener.Close()
	go acknowledge(listener)
	address := "http://" + listener.Addr().String() + "/in"
	body := []byte(`{"text":"` + strings.Repeat("z", 1012) + `"}`)
	endpoint := compile(b, newEngine(b, callout.Options{}), `json: "{!v}", url: "`+address+`"`, "")
	call := callout.Call{Scope: formula.Vars{"v": formula.JSON(body)}, IdempotencyKey: "key"}
	b.ReportAllocs()
	b.SetParallelism(256 / runtime.GOMAXPROCS(0))
	b.RunParallel(func(pb *testing.PB) {
		for pb.Next() {
			if _, err := endpoint.Do(b.Context(), call); err != nil {
				b.Error(err)
				return
			}
		}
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
				_, _ = io.WriteString(
					conn,
					"HTTP/1.1 200 OK\r\nDate: Sat, 02 Jan 2027 03:05:00 GMT\r\nContent-Length: 0\r\n\r\n",
				)
			}
		}()
	}
}
