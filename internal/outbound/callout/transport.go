package callout

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"sync"

	"github.com/sluice/sluice/pipeline"
)

var errReplyTooLarge = pipeline.GiveUp(fmt.Errorf("the reply is larger than %d MiB", MaxReplySize>>20))

// A transport sends each request once, and follows no redirect.
//
// Direct calls are the hot path, and use pools of our own. Whatever needs
// more than that, a proxy or a replaced network, goes through net/http.
type transport struct {
	standard http.RoundTripper
	replaced bool
	proxy    func(*http.Request) (*url.URL, error)
	tls      *tls.Config

	mu    sync.RWMutex
	pools map[origin]*pool // nil for an origin behind a proxy
}

func newTransport(replacement http.RoundTripper) *transport {
	t := &transport{
		standard: replacement,
		replaced: replacement != nil,
		proxy:    http.ProxyFromEnvironment,
		tls:      &tls.Config{MinVersion: tls.VersionTLS12, ClientSessionCache: tls.NewLRUClientSessionCache(0)},
		pools:    map[origin]*pool{},
	}
	if replacement == nil {
		t.standard = &http.Transport{
			Proxy:               func(r *http.Request) (*url.URL, error) { return t.proxy(r) },
			TLSClientConfig:     t.tls,
			MaxIdleConnsPerHost: 1024,
			IdleConnTimeout:     idleTimeout,
		}
	}
	return t
}

// client returns a client on the standard transport.
func (t *transport) client() *http.Client {
	return &http.Client{
		Transport:     t.standard,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
}

func (t *transport) roundTrip(ctx context.Context, req *request) (reply *Reply, err error) {
	if p := t.pool(req.address.origin); p != nil {
		reply, err = p.roundTrip(ctx, req)
	} else {
		reply, err = t.standardTrip(ctx, req)
	}
	if err != nil {
		if failure, ok := errors.AsType[net.Error](err); ok && failure.Timeout() {
			err = fmt.Errorf("no reply within %s", req.timeout)
		}
		return nil, cmp.Or(ctx.Err(), err)
	}
	if len(reply.Body) > 0 && strings.EqualFold(reply.Header("Content-Encoding"), "gzip") {
		zipped, err := gzip.NewReader(bytes.NewReader(reply.Body))
		if err != nil {
			return nil, err
		}
		reply.Body, err = readCapped(zipped)
		return reply, err
	}
	return reply, nil
}

// pool returns nil if calls to o go through net/http.
func (t *transport) pool(o origin) *pool {
	t.mu.RLock()
	p, known := t.pools[o]
	t.mu.RUnlock()
	if known || t.replaced {
		return p
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if p, known = t.pools[o]; !known {
		if proxy, err := t.proxy(&http.Request{URL: &url.URL{Scheme: o.scheme, Host: o.host}}); proxy == nil && err == nil {
			p = &pool{origin: o, tls: t.tls}
		}
		t.pools[o] = p
	}
	return p
}

func (t *transport) standardTrip(ctx context.Context, req *request) (*Reply, error) {
	ctx, cancel := context.WithTimeout(ctx, req.timeout)
	defer cancel()
	address := req.appendTarget([]byte(req.address.scheme + "://" + req.address.host))
	// The body is copied, since a RoundTripper may read it after it returns.
	out, err := http.NewRequestWithContext(ctx, req.method, string(address), strings.NewReader(string(req.body)))
	if err != nil {
		return nil, pipeline.GiveUp(errors.New("the address is not a valid URL")) // err would repeat it.
	}
	// When a connection breaks, net/http sends a request again unless it has a
	// body that cannot be had twice.
	if out.GetBody = nil; !req.declaresBody() {
		out.Body = io.NopCloser(strings.NewReader(""))
	}
	out.Header.Set("Accept-Encoding", "gzip")
	for _, h := range req.headers {
		out.Header.Set(h.Name, h.Value)
	}
	in, err := t.standard.RoundTrip(out)
	if err != nil {
		return nil, err
	}
	defer in.Body.Close()
	reply := &Reply{Status: in.StatusCode}
	for name, values := range in.Header {
		for _, value := range values {
			reply.head = reply.head.with([]byte(name), []byte(value))
		}
	}
	reply.Body, err = readCapped(in.Body)
	return reply, err
}

func readCapped(r io.Reader) ([]byte, error) {
	body, err := io.ReadAll(io.LimitReader(r, MaxReplySize+1))
	if len(body) > MaxReplySize {
		return nil, errReplyTooLarge
	}
	return body, err
}

func (t *transport) close() {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, p := range t.pools {
		if p != nil {
			p.close()
		}
	}
	t.client().CloseIdleConnections()
}
