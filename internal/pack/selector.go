package pack

import (
	"encoding/json"
	"errors"
	"regexp"
	"strings"
)

// A Selector gives a piece of text for each item, or nothing. It is written as
// a [Field], as text that may hold formulas, as a list of parts, or as a map.
type Selector struct {
	// Field is set if the selector is a field.
	Field Field `json:"-"`
	// Text is set if the selector is literal text, or text with formulas.
	Text string `json:"-"`
	// Parts is set if the selector is a list: a composite of the parts that are present.
	Parts []Selector `json:"-"`

	First   []Selector        `json:"first,omitempty" doc:"The first of these that is present."`
	All     []Selector        `json:"all,omitempty" doc:"A composite that is present only if every part is."`
	From    *Selector         `json:"from,omitempty" doc:"The value that pattern, lower and table work on, in that order."`
	Pattern string            `json:"pattern,omitempty" doc:"A regular expression. Gives its first group, or its whole match; nothing if it does not match."`
	Lower   bool              `json:"lower,omitempty" doc:"Turns the value to lower case."`
	Table   map[string]string `json:"table,omitempty" doc:"Gives the entry for the value; nothing if there is none."`
}

// ItemNames lists what the formulas of selectors, rules and handshakes see.
func ItemNames() []string { return []string{"payload", "header", "query"} }

// selectorMap is a Selector without its shorthands.
type selectorMap Selector

// IsZero reports whether the selector was left out.
func (s Selector) IsZero() bool {
	return s.Field.IsZero() && s.Text == "" && s.Parts == nil && s.First == nil && s.All == nil && s.From == nil
}

// MarshalJSON implements [json.Marshaler].
func (s Selector) MarshalJSON() ([]byte, error) {
	switch {
	case !s.Field.IsZero():
		return json.Marshal(s.Field)
	case s.Text != "":
		return json.Marshal(s.Text)
	case s.Parts != nil:
		return json.Marshal(s.Parts)
	default:
		return json.Marshal(selectorMap(s))
	}
}

// UnmarshalJSON implements [json.Unmarshaler].
func (s *Selector) UnmarshalJSON(data []byte) error {
	switch data[0] {
	case 'n':
		return nil
	case '{':
		return unmarshalStrictly(data, (*selectorMap)(s))
	case '[':
		return json.Unmarshal(data, &s.Parts)
	case '"':
		var text string
		if err := json.Unmarshal(data, &text); err != nil || !isField(text) {
			s.Text = text
			return err
		}
		return s.Field.UnmarshalText([]byte(text))
	default:
		return errors.New("must be a field such as .id, text, a list or a map")
	}
}

func (s Selector) check(c checker) {
	forms := 0
	for _, set := range []bool{s.First != nil, s.All != nil, s.From != nil} {
		if set {
			forms++
		}
	}
	switch transforms := s.Pattern != "" || s.Lower || s.Table != nil; {
	case transforms && s.From == nil:
		c.at("from").failf("is required with pattern, lower or table")
	case s.IsZero():
		c.failf("is required: a field such as .id or header:X-Event, or text")
	case forms > 1:
		c.failf("give only one of first, all and from")
	case s.From != nil:
		s.From.check(c.at("from"))
	case strings.Contains(s.Text, "{!"):
		checkTemplate(c, s.Text, ItemNames())
	}
	if _, err := regexp.Compile(s.Pattern); err != nil {
		c.at("pattern").failf("%v", err)
	}
	checkSelectors(c, s.Parts)
	checkSelectors(c.at("first"), s.First)
	checkSelectors(c.at("all"), s.All)
}

func checkSelectors(c checker, selectors []Selector) {
	if selectors != nil && len(selectors) == 0 {
		c.failf("cannot be an empty list")
	}
	for i, selector := range selectors {
		selector.check(c.at(i))
	}
}

// IsLiteral reports whether the selector gives the same text for every item.
func (s Selector) IsLiteral() bool { return s.Text != "" && !strings.Contains(s.Text, "{!") }
