package signature

import (
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"

	"github.com/sluice/sluice/internal/intake/mapping"
	"github.com/sluice/sluice/internal/pack"
	"github.com/sluice/sluice/internal/pack/formula"
)

// A signing is what a scheme's signed text is made from.
type signing struct {
	view                   *mapping.View
	url, timestamp, secret string
	form                   []byte
}

// Lookup implements [formula.Scope] for [pack.SignedNames].
func (s *signing) Lookup(name string) formula.Value {
	switch name {
	case "body":
		return formula.Bytes(s.view.Body)
	case "method":
		return formula.String(s.view.Method)
	case "url":
		return formula.String(s.url)
	case "timestamp":
		return formula.String(s.timestamp)
	case "form":
		return formula.Bytes(s.form)
	case "secret":
		return formula.String(s.secret)
	default:
		return s.view.Lookup(name)
	}
}

// A signedText is a compiled template for the text that is signed.
type signedText struct {
	parts    []signedPart
	usesForm bool
}

type signedPart struct {
	literal []byte
	formula *formula.Formula
	isBody  bool
}

func compileSigned(source string) (signedText, error) {
	template, err := formula.CompileText(source, pack.SignedNames()...)
	if err != nil {
		return signedText{}, err
	}
	text := signedText{usesForm: template.Uses("form")}
	for _, part := range template.Parts() {
		text.parts = append(text.parts, signedPart{
			literal: []byte(part.Literal),
			formula: part.Formula,
			isBody:  part.Formula != nil && part.Formula.String() == "{!body}",
		})
	}
	return text, nil
}

// render takes its signing by value, so that only a text with real formulas
// pays for moving one to the heap.
func (t signedText) render(from signing) (message, error) {
	var scope *signing
	m := make(message, len(t.parts))
	for i, part := range t.parts {
		switch {
		case part.isBody:
			m[i] = from.view.Body
		case part.formula == nil:
			m[i] = part.literal
		default:
			if scope == nil {
				scope = new(from)
			}
			text, err := part.formula.Text(scope)
			if errors.Is(err, formula.ErrNull) {
				return nil, refuse(MissingField, "the signed text needs %v, which the request lacks", part.formula)
			} else if err != nil {
				return nil, refuse(MissingField, "the signed text cannot be made: %v", err)
			}
			m[i] = []byte(text)
		}
	}
	return m, nil
}

// sortedForm returns each name and distinct value of a form, decoded, sorted
// and run together.
func sortedForm(body []byte) ([]byte, error) {
	form, err := url.ParseQuery(string(body))
	if err != nil { // or the fields that were skipped would go unsigned
		return nil, refuse(MissingField, "the signed text needs a form, and the body is not one")
	}
	text := make([]byte, 0, len(body))
	for _, name := range slices.Sorted(maps.Keys(form)) {
		slices.Sort(form[name])
		for _, value := range slices.Compact(form[name]) {
			text = append(append(text, name...), value...)
		}
	}
	return text, nil
}

// newUnescaper decodes the percent escapes of the given characters alone.
func newUnescaper(characters string) *strings.Replacer {
	var pairs []string
	for _, c := range []byte(characters) {
		pairs = append(pairs, fmt.Sprintf("%%%02X", c), string(c), fmt.Sprintf("%%%02x", c), string(c))
	}
	return strings.NewReplacer(pairs...)
}

// togglePort drops an address's port, or adds the usual one if it has none. It
// leaves every other byte as it is.
func togglePort(address string) string {
	u, err := url.Parse(address)
	if err != nil || u.Host == "" {
		return address
	}
	host := strings.TrimSuffix(u.Host, ":"+u.Port())
	if u.Port() == "" && u.Scheme == "http" {
		host += ":80"
	} else if u.Port() == "" {
		host += ":443"
	}
	return strings.Replace(address, u.Host, host, 1)
}
