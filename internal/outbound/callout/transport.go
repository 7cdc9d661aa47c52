package callout

import (
	"bytes"
	"compress/flate"
	"compress/gzip"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"strings"
	"sync/atomic"
	"time"

	"github.com/sluice/sluice/pipeline"
)

const (
	idleTimeout = 30 * time.Second
	// connectTimeout bounds a dial and a TLS handshake, which outlive the call
	// that started them.
	connectTimeout = 30 * time.Second
	// pingAfter finds a dead HTTP/2 connection, on which every call would hang.
	pingAfter   = 10 * time.Second
	maxHeadSize = 256 << 10
)

var (
	errReplyTooLarge = pipeline.GiveUp(fmt.Errorf("the reply is larger than %d MiB", MaxReplySize>>20))
	errBadURL        = pipeline.GiveUp(errors.New("the address is not a valid URL"))
	errBadGzip       = errors.New("the reply says that it is gzipped, but cannot be unzipped")
	// errStale says that a connection which had served earlier calls ended with
	// no reply. Most likely the server had just closed it for being idle.
	errStale = errors.New("the server closed the connection without a reply")
)

// A transport sends requests through net/http, once each, and follows no redirect.
type transport struct {
	// pooled keeps its connections for later calls, and fresh makes one for each.
	pooled, fresh http.RoundTripper
}

func newTransport(proxy func(*http.Request) (*url.URL, error), security *tls.Config) transport {
	pooled := &http.Transport{
		Proxy:                  onceOnly(proxy),
		DialContext:            (&net.Dialer{Timeout: connectTimeout}).DialContext,
		TLSClientConfig:        security,
		TLSHandshakeTimeout:    connectTimeout,
		ForceAttemptHTTP2:      true,
		HTTP2:                  &http.HTTP2Config{SendPingTimeout: pingAfter, PingTimeout: pingAfter},
		MaxIdleConnsPerHost:    pipeline.DefaultConcurrency,
		IdleConnTimeout:        idleTimeout,
		MaxResponseHeaderBytes: maxHeadSize,
	}
	fresh := pooled.Clone()
	fresh.DisableKeepAlives = true
	return transport{pooled, fresh}
}

// A trip is what is known of one request on its way through net/http.
type trip struct {
	begun atomic.Bool
	// exposed says that it is on a connection that was used before, and that no
	// byte of a reply has come.
	exposed atomic.Bool
}

type tripKey struct{}

// onceOnly keeps net/http from repeating a request whose connection broke. It
// would try one idle connection after another, so a request that crashes its
// handler would arrive hundreds of times, past any rate limit. The choice of a
// proxy is the one hook that can refuse each try.
func onceOnly(proxy func(*http.Request) (*url.URL, error)) func(*http.Request) (*url.URL, error) {
	return func(r *http.Request) (*url.URL, error) {
		if t, ok := r.Context().Value(tripKey{}).(*trip); ok {
			repeated := t.begun.Swap(true)
			if repeated {
				return nil, errStale
			}
		}
		return proxy(r)
	}
}

// exchange sends req through via, and reads the whole reply before ctx ends.
func exchange(ctx context.Context, via http.RoundTripper, req *request) (*Reply, error) {
	t := new(trip)
	ctx = httptrace.WithClientTrace(context.WithValue(ctx, tripKey{}, t), &httptrace.ClientTrace{
		GotConn:              func(conn httptrace.GotConnInfo) { t.exposed.Store(conn.Reused) },
		GotFirstResponseByte: func() { t.exposed.Store(false) },
	})
	out, err := http.NewRequestWithContext(ctx, req.method, req.url(), bytes.NewReader(req.body))
	if err != nil {
		return nil, errBadURL // err would repeat the address, which may be a secret.
	}
	values := make([]string, len(req.headers))
	for i, h := range req.headers {
		values[i] = h.Value
		out.Header[h.Name] = values[i : i+1] // Some servers want a name in the pack's own letter case.
	}

	in, err := via.RoundTrip(out)
	if err != nil {
		if t.exposed.Load() || errors.Is(err, errStale) {
			return nil, errStale
		}
		return nil, reword(err)
	}
	body, err := readBody(in)
	if err != nil {
		return nil, err
	}
	in.Header.Del("Set-Cookie") // A session is a secret, and of no use to a flow.
	return &Reply{Status: in.StatusCode, Body: body, headers: replyHeaders(in.Header)}, nil
}

// readBody reads and closes the body of in, which net/http unzips.
func readBody(in *http.Response) ([]byte, error) {
	defer in.Body.Close()
	if in.Body == http.NoBody {
		return nil, nil
	}
	body, err := io.ReadAll(io.LimitReader(in.Body, MaxReplySize+1))
	_, corrupt := errors.AsType[flate.CorruptInputError](err)
	switch {
	case corrupt, errors.Is(err, gzip.ErrHeader), errors.Is(err, gzip.ErrChecksum):
		return nil, errBadGzip
	case err != nil:
		return nil, reword(err)
	case len(body) > MaxReplySize:
		return nil, errReplyTooLarge
	}
	return withoutByteOrderMark(body), nil
}

// reword puts a failure of net/http in words that are safe to store.
func reword(err error) error {
	_, ofNetwork := errors.AsType[*net.OpError](err)
	_, ofCertificate := errors.AsType[*tls.CertificateVerificationError](err)
	switch {
	case ofNetwork, ofCertificate:
		return err
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
		return errors.New("the server closed the connection before its reply was whole")
	}
	// The parser quotes the bytes that it cannot read, which may echo a secret.
	text, _, _ := strings.Cut(err.Error(), `"`)
	return errors.New(strings.TrimRight(text, ": "))
}

func (t transport) close() {
	for _, via := range []http.RoundTripper{t.pooled, t.fresh} {
		(&http.Client{Transport: via}).CloseIdleConnections()
	}
}
