package callout

import (
	"cmp"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/sluice/sluice/internal/pack"
	"github.com/sluice/sluice/pipeline"
)

// An address is where calls go, before a request's own path and query.
type address struct {
	origin
	path, query string // escaped
}

// An origin is a scheme, host and port.
type origin struct {
	scheme string
	host   string // as in the Host header
	dial   string // always with a port
}

// down lays err to o as a whole, and not to one call.
func (o origin) down(err error) error {
	return &pipeline.DownError{Destination: strings.ToLower(o.host), Err: err}
}

func parseAddress(text string) (address, error) {
	u, err := pack.ParseAddress(text)
	if err != nil {
		return address{}, err
	}
	port := "80"
	if u.Scheme == "https" {
		port = "443"
	}
	dial := net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), port))
	return address{origin{u.Scheme, u.Host, dial}, u.EscapedPath(), u.RawQuery}, nil
}

// A request is a call with its formulas filled in, and everything escaped.
type request struct {
	address     address
	method      string
	path, query []byte
	headers     []Header
	body        []byte
	timeout     time.Duration
}

var requests = sync.Pool{New: func() any { return new(request) }}

func (r *request) recycle() {
	const largestKept = 64 << 10
	if cap(r.body) <= largestKept {
		clear(r.headers)
		*r = request{path: r.path[:0], query: r.query[:0], headers: r.headers[:0], body: r.body[:0]}
		requests.Put(r)
	}
}

// set adds headers, in place of any with the same names.
func (r *request) set(headers []Header) {
	for _, h := range headers {
		r.headers = slices.DeleteFunc(r.headers, func(old Header) bool { return strings.EqualFold(old.Name, h.Name) })
		r.headers = append(r.headers, h)
	}
}

// appendTarget appends the path and query that the request line holds.
func (r *request) appendTarget(dst []byte) []byte {
	if len(r.path) > 0 {
		dst = append(append(dst, strings.TrimSuffix(r.address.path, "/")...), r.path...)
	} else {
		dst = append(dst, cmp.Or(r.address.path, "/")...)
	}
	separator := byte('?')
	if r.address.query != "" {
		dst, separator = append(append(dst, separator), r.address.query...), '&'
	}
	if len(r.query) > 0 {
		dst = append(append(dst, separator), r.query...)
	}
	return dst
}

// declaresBody says whether servers expect to be told the body's length.
func (r *request) declaresBody() bool {
	return len(r.body) > 0 || r.method == http.MethodPost || r.method == http.MethodPut || r.method == http.MethodPatch
}

// fitsHeader says whether value can stand in a header without ending its line.
func fitsHeader(value string) bool {
	return !strings.ContainsFunc(value, func(r rune) bool { return r < ' ' && r != '\t' || r == 0x7f })
}
