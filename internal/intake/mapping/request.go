// Package mapping turns a request's body into events, as a pack's envelope
// describes. It finds values in the body's own bytes and decodes nothing else,
// so payloads pass through untouched and numbers keep their digits.
package mapping

import (
	"net/url"
	"strings"
	"unsafe"

	"github.com/tidwall/gjson"

	"github.com/sluice/sluice/internal/pack"
	"github.com/sluice/sluice/internal/pack/formula"
)

// A Request is a webhook as it arrived. A producer's message has only a Body.
type Request struct {
	Method string
	// URL is the address that the vendor called, with its query.
	URL    string
	Header Header
	Body   []byte
}

// A Header finds a request's headers by name, as [net/http.Header] does.
type Header interface {
	Get(name string) string
}

// A View reads the fields of one request, and decodes its body and its query at
// most once. What it returns may share memory with the request.
type View struct {
	Request

	formField string
	json      string
	jsonErr   error
	query     url.Values
}

// JSON returns the body as valid JSON. A form becomes an object of its fields.
func (v *View) JSON() (string, error) {
	if v.json == "" && v.jsonErr == nil {
		v.json, v.jsonErr = decodeBody(v.Body, v.header("Content-Type"), v.formField)
	}
	return v.json, v.jsonErr
}

// Text returns the value of a field, with the whole body as its item. It is
// empty if the request has no such value.
func (v *View) Text(field pack.Field) string {
	switch field.Origin {
	case pack.InHeader:
		return v.header(field.Name)
	case pack.InQuery:
		return v.parameters().Get(field.Name)
	default:
		body, _ := v.JSON() // an unreadable body has no fields
		return Text(field.Path.In(body))
	}
}

// Lookup implements [formula.Scope] for [pack.ItemNames].
func (v *View) Lookup(name string) formula.Value {
	switch name {
	case "payload":
		body, _ := v.JSON() // an unreadable body is null
		return formula.JSON(asBytes(body))
	case "header":
		return formula.Map(byName(v.header))
	case "query":
		return formula.Map(byName(v.parameters().Get))
	default:
		return formula.Value{}
	}
}

func (v *View) header(name string) string {
	if v.Header == nil {
		return ""
	}
	return v.Header.Get(name)
}

func (v *View) parameters() url.Values {
	if v.query == nil {
		_, query, _ := strings.Cut(v.URL, "?")
		v.query, _ = url.ParseQuery(query) // the parameters that are well formed still count
	}
	return v.query
}

// byName is a map that can be asked for a key, but not listed.
type byName func(name string) string

func (get byName) Names() []string { return nil }

func (get byName) Lookup(name string) formula.Value {
	if value := get(name); value != "" {
		return formula.String(value)
	}
	return formula.Value{}
}

// Text returns a JSON string's text, or a number or boolean as it was written.
// It is empty for any other value.
func Text(value gjson.Result) string {
	switch value.Type {
	case gjson.String:
		return value.Str
	case gjson.Number, gjson.True, gjson.False:
		return value.Raw
	default:
		return ""
	}
}

// asString and asBytes share memory, which is sound because this package never
// writes to a body, and copies every string that it hands out in an Event.

func asString(b []byte) string { return unsafe.String(unsafe.SliceData(b), len(b)) } //nolint:gosec // see above

func asBytes(s string) []byte { return unsafe.Slice(unsafe.StringData(s), len(s)) } //nolint:gosec // see above
