package callout

import (
	"cmp"
	"slices"
	"strings"

	"github.com/sluice/sluice/internal/pack"
	"github.com/sluice/sluice/pipeline"
)

// An address is where calls go, before a request's own path and query.
type address struct {
	scheme      string
	host        string // as in the Host header
	path, query string // escaped
}

func parseAddress(text string) (address, error) {
	u, err := pack.ParseAddress(text)
	if err != nil {
		return address{}, err
	}
	return address{u.Scheme, u.Host, u.EscapedPath(), u.RawQuery}, nil
}

// down lays err to a's host as a whole, and not to one call.
func (a address) down(err error) error {
	return &pipeline.DownError{Destination: strings.ToLower(a.host), Err: err}
}

// A Header is one line of a request's head.
type Header struct{ Name, Value string }

// A request is a call with its formulas filled in, and everything escaped.
type request struct {
	address     address
	method      string
	path, query []byte
	headers     []Header
	body        []byte
}

// set adds headers. One that is there already, in any letter case, gets the new value.
func (r *request) set(headers ...Header) {
	for _, h := range headers {
		at := slices.IndexFunc(r.headers, func(old Header) bool { return strings.EqualFold(old.Name, h.Name) })
		if at < 0 {
			r.headers = append(r.headers, h)
		} else {
			r.headers[at].Value = h.Value
		}
	}
}

func (r *request) url() string {
	path := cmp.Or(r.address.path, "/")
	if len(r.path) > 0 {
		path = strings.TrimSuffix(r.address.path, "/") + string(r.path)
	}
	query := r.address.query
	if query != "" && len(r.query) > 0 {
		query += "&"
	}
	query += string(r.query)
	if query != "" {
		path += "?" + query
	}
	return r.address.scheme + "://" + r.address.host + path
}

// fitsHeader says whether value can stand in a header without ending its line.
func fitsHeader(value string) bool {
	return !strings.ContainsFunc(value, func(r rune) bool { return r < ' ' && r != '\t' || r == 0x7f })
}
