package mapping

import (
	"errors"
	"regexp"
	"slices"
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
type compiler struct {
	err error
	// shared holds the fields and texts that many events have in common. It is
	// set only while an event id is compiled.
	shared map[string]bool
}

func (c *compiler) note(err error) { c.err = errors.Join(c.err, err) }

func (c *compiler) selector(s pack.Selector, j join) selector {
	switch {
	case !s.Field.IsZero():
		return field(s.Field)
	case s.Parts != nil:
		return c.composite(s.Parts, j, false)
	case s.All != nil:
		return c.composite(s.All, j, true)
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

// eventID compiles an envelope's event id. Where missing parts would leave only
// the event's kind, account or object, it gives no id: an event that runs twice
// is better than all of an object's events taken for one.
func (c *compiler) eventID(e *pack.Envelope) selector {
	sources := slices.Concat(sourcesOf(e.EventKind), sourcesOf(e.Account))
	for _, r := range e.Rules {
		sources = slices.Concat(sources, sourcesOf(r.ObjectKind), sourcesOf(r.SourceID))
	}
	c.shared = map[string]bool{}
	defer func() { c.shared = nil }()
	for _, source := range sources {
		c.shared[source] = true
	}
	return c.selector(e.EventID, asID)
}

// isShared reports whether s is a part of an event id that tells no events apart.
func (c *compiler) isShared(s pack.Selector) bool {
	return c.shared != nil && !slices.ContainsFunc(sourcesOf(s), func(source string) bool { return !c.shared[source] })
}

// sourcesOf lists the fields and formulas that s reads, as they are written.
func sourcesOf(s pack.Selector) (sources []string) {
	switch {
	case !s.Field.IsZero():
		return []string{s.Field.String()}
	case s.From != nil:
		return sourcesOf(*s.From)
	case s.Text != "" && !s.IsLiteral():
		return []string{s.Text}
	}
	for _, part := range slices.Concat(s.Parts, s.All, s.First) {
		sources = append(sources, sourcesOf(part)...)
	}
	return sources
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

// composite joins parts. With some of them absent it is absent too, if it needs
// all or if only shared ones are left.
func (c *compiler) composite(declared []pack.Selector, j join, needsAll bool) selector {
	parts, suffices := c.selectors(declared, j), make([]bool, len(declared))
	for i, part := range declared {
		suffices[i] = !needsAll && !c.isShared(part)
	}
	return func(it *item) string {
		joined, present, enough := make([]byte, 0, 128), 0, false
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
				enough = enough || suffices[i]
			}
			if j == asID {
				text = idEscaper.Replace(text)
			}
			joined = append(joined, text...)
		}
		if !enough && present < len(parts) {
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
