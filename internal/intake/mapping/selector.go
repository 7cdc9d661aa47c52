package mapping

import (
	"errors"
	"regexp"
	"strings"
	"unicode/utf8"

	"github.com/sluice/sluice/internal/pack"
	"github.com/sluice/sluice/internal/pack/formula"
)

// A selector gives an item's text for one field of its event. Empty is absent.
type selector func(*item) string

// A join says how the parts of a composite become one text.
type join int

const (
	// asKind puts dots between the parts that are present.
	asKind join = iota
	// asID puts colons between all parts and escapes theirs, so that different
	// parts never give the same text.
	asID
)

// A compiler keeps its errors to the end, so that building reads straight.
type compiler struct{ err error }

func (c *compiler) note(err error) { c.err = errors.Join(c.err, err) }

func (c *compiler) selector(s pack.Selector, j join) selector {
	switch {
	case !s.Field.IsZero():
		return field(s.Field)
	case s.Parts != nil:
		return composite(c.selectors(s.Parts, j), j, false)
	case s.All != nil:
		return composite(c.selectors(s.All, j), j, true)
	case s.First != nil:
		return first(c.selectors(s.First, j))
	case s.From != nil:
		return c.transform(s, c.selector(*s.From, j))
	case strings.Contains(s.Text, "{!"):
		return c.template(s.Text)
	default:
		return func(*item) string { return s.Text }
	}
}

func (c *compiler) selectors(list []pack.Selector, j join) []selector {
	compiled := make([]selector, len(list))
	for i, s := range list {
		compiled[i] = c.selector(s, j)
	}
	return compiled
}

func field(f pack.Field) selector {
	if f.Origin == pack.InHeader || f.Origin == pack.InQuery {
		return func(it *item) string { return clip(it.view.Text(f)) }
	}
	read := newReader(f)
	return func(it *item) string { return clip(Text(read(it))) }
}

// clip leaves just enough of an overlong text to show that it is. Every item
// may select the same huge value from a parent.
func clip(text string) string { return text[:min(len(text), MaxIDBytes+1)] }

func first(choices []selector) selector {
	return func(it *item) string {
		for _, choice := range choices {
			if text := choice(it); text != "" {
				return text
			}
		}
		return ""
	}
}

var idEscaper = strings.NewReplacer(`\`, `\\`, ":", `\:`)

func composite(parts []selector, j join, needsAll bool) selector {
	return func(it *item) string {
		joined, present := make([]byte, 0, 128), 0
		for i, part := range parts {
			text := part(it)
			switch {
			case j == asID && i > 0:
				joined = append(joined, ':')
			case j == asKind && present > 0 && text != "":
				joined = append(joined, '.')
			}
			if text != "" {
				present++
			}
			if j == asID {
				text = idEscaper.Replace(text)
			}
			joined = append(joined, text...)
		}
		if present == 0 || needsAll && present < len(parts) {
			return ""
		}
		return string(joined)
	}
}

func (c *compiler) transform(s pack.Selector, from selector) selector {
	pattern, err := regexp.Compile(s.Pattern)
	c.note(err)
	return func(it *item) string {
		text := from(it)
		if text == "" || len(text) > MaxIDBytes {
			return text
		}
		if s.Pattern != "" {
			groups := pattern.FindStringSubmatch(text)
			if groups == nil {
				return ""
			}
			text = groups[min(1, len(groups)-1)]
		}
		if s.Lower && utf8.ValidString(text) { // ToLower would hide the fault
			text = strings.ToLower(text)
		}
		if s.Table != nil {
			text = s.Table[text]
		}
		return text
	}
}

// template selects text with formulas. It is absent if one of them is null.
func (c *compiler) template(source string) selector {
	template, err := formula.CompileText(source, pack.ItemNames()...)
	c.note(err)
	return func(it *item) string {
		text, err := template.Render(it)
		if err != nil && !errors.Is(err, formula.ErrNull) {
			it.fail(err)
		}
		return clip(text)
	}
}
