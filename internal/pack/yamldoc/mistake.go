package yamldoc

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// A Place leads from the top of a document to one value, by map keys (strings)
// and list positions (ints).
type Place []any

// At returns a place below p.
func (p Place) At(steps ...any) Place { return slices.Concat(p, steps) }

func (p Place) String() string {
	var text strings.Builder
	for i, step := range p {
		if index, ok := step.(int); ok {
			fmt.Fprintf(&text, "[%d]", index)
			continue
		}
		if i > 0 {
			text.WriteByte('.')
		}
		fmt.Fprint(&text, step)
	}
	return text.String()
}

// A Mistake is one thing that an author has to mend.
type Mistake struct {
	File    string
	Line    int // zero if the mistake is in no one line
	Place   Place
	Message string
}

func (m Mistake) String() string {
	var parts []string
	switch {
	case m.Line > 0:
		parts = append(parts, fmt.Sprintf("%s:%d", m.File, m.Line))
	case m.File != "":
		parts = append(parts, m.File)
	}
	if len(m.Place) > 0 {
		parts = append(parts, m.Place.String())
	}
	return strings.Join(append(parts, m.Message), ": ")
}

// Mistakes is an error that prints one mistake to a line.
type Mistakes []Mistake //nolint:errname // mostly used as a list

// Addf adds a mistake that was made in n.
func (ms *Mistakes) Addf(n *Node, place Place, format string, args ...any) {
	*ms = append(*ms, Mistake{n.File, n.Line, place, fmt.Sprintf(format, args...)})
}

// Err returns the mistakes in reading order, or nil if there are none.
func (ms Mistakes) Err() error {
	if len(ms) == 0 {
		return nil
	}
	slices.SortStableFunc(ms, func(a, b Mistake) int {
		return cmp.Or(cmp.Compare(a.File, b.File), cmp.Compare(a.Line, b.Line))
	})
	return ms
}

func (ms Mistakes) Error() string {
	lines := make([]string, len(ms))
	for i, m := range ms {
		lines[i] = m.String()
	}
	return strings.Join(lines, "\n")
}
