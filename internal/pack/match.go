package pack

import (
	"slices"
	"strings"
)

// Match reports whether pattern, in which * stands for any text, matches the
// whole of eventKind.
func Match(pattern, eventKind string) bool {
	literal, pattern, wild := strings.Cut(pattern, "*")
	if !wild {
		return literal == eventKind
	}
	rest, ok := strings.CutPrefix(eventKind, literal)
	for ok {
		if literal, pattern, wild = strings.Cut(pattern, "*"); !wild {
			return strings.HasSuffix(rest, literal)
		}
		_, rest, ok = strings.Cut(rest, literal)
	}
	return false
}

// MatchAny reports whether one of patterns matches text.
func MatchAny(patterns []string, text string) bool {
	return slices.ContainsFunc(patterns, func(pattern string) bool { return Match(pattern, text) })
}

// Patterns is a list of patterns that finds those without * at once. Its zero
// value is empty.
type Patterns struct {
	all   []string
	exact map[string][]int
	wild  []int
}

// Add appends a pattern.
func (p *Patterns) Add(pattern string) {
	if p.exact == nil {
		p.exact = map[string][]int{}
	}
	if strings.Contains(pattern, "*") {
		p.wild = append(p.wild, len(p.all))
	} else {
		p.exact[pattern] = append(p.exact[pattern], len(p.all))
	}
	p.all = append(p.all, pattern)
}

// Matching returns the positions of the patterns that match text, in order.
func (p *Patterns) Matching(text string) []int {
	found := slices.Clone(p.exact[text])
	for _, i := range p.wild {
		if Match(p.all[i], text) {
			found = append(found, i)
		}
	}
	slices.Sort(found)
	return found
}
