package signature

import (
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"
	"github.com/tidwall/sjson"

	"github.com/sluice/sluice/internal/intake/mapping"
	"github.com/sluice/sluice/internal/pack"
)

// ErrPublicKey says that only the vendor can sign: the secret is a public key.
var ErrPublicKey = errors.New("the secret is a public key, so only the vendor can sign")

// A Draft is an outgoing request, which [SignatureVerifier.Sign] completes.
type Draft struct {
	Method string
	// URL is the public address, with its query.
	URL    string
	Header http.Header
	Body   []byte
}

// Request returns the draft as it would arrive.
func (d *Draft) Request() mapping.Request {
	return mapping.Request{Method: d.Method, URL: d.URL, Header: d.Header, Body: d.Body}
}

// Sign signs d as the vendor would at now, with the first scheme that can. It
// writes the timestamp, digest and signature wherever the scheme has them: in
// a header, the query or the body. Other signed headers are the caller's to set.
func (v *SignatureVerifier) Sign(d *Draft, now time.Time) error {
	var failure error
	for _, s := range v.schemes {
		signed := Draft{d.Method, d.URL, http.Header{}, d.Body}
		if d.Header != nil {
			signed.Header = d.Header.Clone()
		}
		err := s.sign(&signed, now)
		if err == nil {
			*d = signed
			return nil
		}
		if failure == nil || errors.Is(failure, errOtherScheme) && !errors.Is(err, errOtherScheme) {
			failure = err
		}
	}
	return failure
}

func (s *scheme) sign(d *Draft, now time.Time) error {
	k, err := s.firstKey()
	if s.Algorithm.UsesPublicKey() && !errors.Is(err, errOtherScheme) {
		return ErrPublicKey
	} else if err != nil {
		return err
	}
	if s.signed.usesForm && gjson.ValidBytes(d.Body) {
		return errors.New("the scheme signs forms, and the body is JSON")
	}
	if err := s.prepare(d, now); err != nil {
		return err
	}
	view := &mapping.View{Request: d.Request()}
	from, err := s.signing(view)
	if err != nil {
		return err
	}
	from.secret = k.secret
	m, err := s.signed.render(from)
	if err != nil {
		return err
	}
	signature := s.Prefix + encode(s.Encoding, k.key.(sharedKey)(m))
	if s.Timestamp != nil && s.Timestamp.From == s.From {
		signature = view.Text(s.From) + s.Separator + signature
	}
	if s.Each.IsZero() {
		return d.set(s.From, signature)
	}
	for i := range s.Each.In(string(d.Body)).Array() {
		if err := d.setInBody(signature, s.Each.Query(), fmt.Sprint(i), s.From.Path.Query()); err != nil {
			return err
		}
	}
	return nil
}

// prepare writes the fields that are signed along with the rest.
func (s *scheme) prepare(d *Draft, now time.Time) error {
	if stamp := s.Timestamp; stamp != nil {
		if err := d.set(stamp.From, stamp.Prefix+formatTime(stamp.Format, now)); err != nil {
			return err
		}
	}
	if s.BodyDigest.IsZero() {
		return nil
	}
	return d.set(s.BodyDigest, bodyDigest(d.Body))
}

func (d *Draft) set(field pack.Field, value string) error {
	switch field.Origin {
	case pack.InHeader:
		d.Header.Set(field.Name, value)
	case pack.InQuery:
		address, query, _ := strings.Cut(d.URL, "?")
		name := url.QueryEscape(field.Name) + "="
		others := slices.DeleteFunc(strings.Split(query, "&"), func(pair string) bool {
			return pair == "" || strings.HasPrefix(pair, name)
		})
		d.URL = address + "?" + strings.Join(append(others, name+url.QueryEscape(value)), "&")
	default:
		return d.setInBody(value, field.Path.Query())
	}
	return nil
}

// setInBody writes a string, unless it replaces a number with a number.
func (d *Draft) setInBody(value string, queries ...string) (err error) {
	if !gjson.ValidBytes(d.Body) {
		return errors.New("the scheme signs inside the body, which must be JSON")
	}
	query := strings.Join(slices.DeleteFunc(queries, func(q string) bool { return q == "" }), ".")
	if gjson.GetBytes(d.Body, query).Type == gjson.Number && strings.Trim(value, "0123456789") == "" {
		d.Body, err = sjson.SetRawBytes(d.Body, query, []byte(value))
	} else {
		d.Body, err = sjson.SetBytes(d.Body, query, value)
	}
	return err
}
