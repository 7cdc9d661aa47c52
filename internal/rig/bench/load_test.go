package bench

import (
	"bytes"
	"cmp"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"flag"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tidwall/gjson"
	"github.com/valyala/fasthttp"
)

var loadFor = flag.Duration("load", 3*time.Second, "how long each throughput benchmark sends")

// A load is a stream of generated events. Its zero value is 1 KB events, one
// to a request, on 64 connections, each for an object of its own.
type load struct {
	size, perBody, connections           int
	objects, accounts, kinds, namespaces int
	// events, if set, is how many to send, however long that takes.
	events   int
	duration time.Duration
}

// filler is ordinary nested JSON of about size bytes.
func filler(size int) []byte {
	var fields []byte
	for i := 0; len(fields) < size; i++ {
		fields = fmt.Appendf(fields, `"p%d":{"label":"Some \"text\" %x","amount":%d.%02d},`,
			i, rand.Uint32(), rand.IntN(1000), rand.IntN(100))
	}
	return fields
}

func (l load) appendEvent(body []byte, n int, fields []byte) []byte {
	body = fmt.Appendf(body, `{"n":%d,"type":"kind%d","account":"a%d","object":%d,`,
		n, rand.IntN(max(l.kinds, 1)), rand.IntN(max(l.accounts, 1)), n%cmp.Or(l.objects, n+1))
	return append(append(body, fields...), `"end":true}`...)
}

// A transport sends bodies on one connection, and reports whether each was accepted.
type transport func(namespace string, body []byte) bool

// run sends the load, and returns how many events were accepted and how many refused.
func (l load) run(dial func() transport) (accepted, refused int) {
	var next, good, bad atomic.Int64
	var senders sync.WaitGroup
	perBody, fields, began := max(l.perBody, 1), filler(cmp.Or(l.size, 1000)-100), time.Now()
	for range cmp.Or(l.connections, 64) {
		senders.Go(func() {
			send, body := dial(), []byte(nil)
			for l.events > 0 || time.Since(began) < cmp.Or(l.duration, *loadFor) {
				first := int(next.Add(int64(perBody))) - perBody
				if l.events > 0 && first >= l.events {
					return
				}
				body = append(body[:0], '[')
				for n := first; n < first+perBody; n++ {
					body = append(l.appendEvent(body, n, fields), ',')
				}
				body[len(body)-1] = ']'
				whole, namespace := body, "crm"
				if perBody == 1 {
					whole = body[1 : len(body)-1]
				}
				if l.namespaces > 0 {
					namespace += strconv.Itoa(rand.IntN(l.namespaces))
				}
				if send(namespace, whole) {
					good.Add(int64(perBody))
				} else {
					bad.Add(int64(perBody))
					time.Sleep(100 * time.Millisecond)
				}
			}
		})
	}
	senders.Wait()
	return int(good.Load()), int(bad.Load())
}

// rate returns events a second, from the first request until arrived counts them all.
func (l load) rate(b *testing.B, dial func() transport, arrived func() int) float64 {
	began := time.Now()
	accepted, refused := l.run(dial)
	if refused > 0 {
		b.Fatalf("%d events were refused", refused)
	}
	await(b, accepted, arrived)
	return float64(accepted) / time.Since(began).Seconds()
}

func signature(body []byte) string {
	mac := hmac.New(sha256.New, []byte(signingSecret))
	mac.Write(body)
	return hex.EncodeToString(mac.Sum(nil))
}

// webhooks uses a lean client, which leaves the CPU to what is measured.
func webhooks(baseURL string) func() transport {
	return func() transport {
		client := &fasthttp.HostClient{Addr: baseURL[len("http://"):], MaxIdleConnDuration: time.Second}
		return func(namespace string, body []byte) bool {
			request, response := fasthttp.AcquireRequest(), fasthttp.AcquireResponse()
			defer fasthttp.ReleaseRequest(request)
			defer fasthttp.ReleaseResponse(response)
			request.SetRequestURI(baseURL + "/hooks/" + namespace)
			request.Header.SetMethod(http.MethodPost)
			request.Header.SetContentType("application/json")
			request.Header.Set("X-Signature", signature(body))
			request.SetBodyRaw(body)
			return client.Do(request, response) == nil && response.StatusCode() == http.StatusOK
		}
	}
}

// A sink counts the distinct events that reach it.
type sink struct {
	url string
	// onArrival, if set, sees each request's body before the answer.
	onArrival func(body []byte)

	mu    sync.Mutex
	seen  []bool
	count int
}

func newSink(b *testing.B) *sink {
	s := &sink{}
	buffers := sync.Pool{New: func() any { return new(bytes.Buffer) }}
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body := buffers.Get().(*bytes.Buffer)
		defer buffers.Put(body)
		body.Reset()
		if _, err := io.Copy(body, r.Body); err != nil {
			return
		}
		if s.onArrival != nil {
			s.onArrival(body.Bytes())
		}
		s.note(gjson.GetBytes(body.Bytes(), "n"))
	}))
	b.Cleanup(server.Close)
	s.url = server.URL
	return s
}

func (s *sink) note(id gjson.Result) {
	s.mu.Lock()
	defer s.mu.Unlock()
	n := int(id.Int())
	if n >= len(s.seen) {
		s.seen = append(s.seen, make([]bool, n+1)...)
	}
	if id.Exists() && !s.seen[n] {
		s.seen[n] = true
		s.count++
	}
}

func (s *sink) arrived() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.count
}
