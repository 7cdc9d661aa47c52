package pack

import (
	"encoding/json"
	"maps"
	"os"
	"regexp"
	"slices"

	"github.com/sluice/sluice/internal/pack/yamldoc"
)

var (
	varName = regexp.MustCompile(`^[A-Za-z_]\w*$`)
	varUse  = regexp.MustCompile(`\$?\$\{[A-Za-z_]\w*\}`)
)

// A substitution writes the values of vars into a pack's text.
type substitution struct {
	vars      map[string]*yamldoc.Node
	defaulted []string
	room      int // how many more bytes the values may add
	mistakes  yamldoc.Mistakes
}

// substituteVars replaces each ${NAME} by the environment's value or the
// declared default, and leaves the chosen values under vars. It returns the
// names of those that took their default, sorted.
func substituteVars(root *yamldoc.Node) (defaulted []string, _ yamldoc.Mistakes) {
	s := substitution{vars: map[string]*yamldoc.Node{}, room: yamldoc.MaxBytes}
	declared := root.Member("vars")
	if declared != nil && declared.Kind == yamldoc.Map {
		for _, v := range declared.Children {
			s.declare(v)
		}
	}
	for _, member := range root.Children {
		if member != declared {
			s.apply(member)
		}
	}
	if s.room < 0 {
		s.mistakes.Addf(declared, nil, "the vars add more than the limit of %d KiB to the pack", yamldoc.MaxBytes>>10)
	}
	slices.Sort(s.defaulted)
	return s.defaulted, s.mistakes
}

func (s *substitution) declare(v *yamldoc.Node) {
	s.vars[v.Key] = v
	switch override := os.Getenv(v.Key); {
	case !varName.MatchString(v.Key):
		s.mistakes.Addf(v, yamldoc.Place{"vars", v.Key}, "name a var as an environment variable: letters, digits and _")
	case override != "":
		// Text stays text, so that an id of digits does not turn into a number.
		v.Text = override
		if v.Kind != yamldoc.String {
			v.Kind = yamldoc.ScalarKind(override)
		}
	case v.Kind == yamldoc.Null:
		s.mistakes.Addf(v, yamldoc.Place{"vars", v.Key}, "has no default, and the environment does not set it")
	default:
		s.defaulted = append(s.defaulted, v.Key)
	}
}

func (s *substitution) apply(n *yamldoc.Node) {
	for _, child := range n.Children {
		s.apply(child)
	}
	if n.Kind != yamldoc.String {
		return
	}
	written := n.Text
	n.Text = varUse.ReplaceAllStringFunc(written, func(use string) string {
		if use[1] == '$' {
			return use[1:]
		}
		name := use[len("${") : len(use)-len("}")]
		v := s.vars[name]
		if v == nil {
			s.mistakes.Addf(n, nil, "%s is not declared under vars%s", use, yamldoc.Suggest(name, maps.Keys(s.vars)))
		}
		if v == nil || v.Kind == yamldoc.Null {
			n.Refuse()
			return use
		}
		s.room -= len(v.Text)
		if s.room < 0 {
			n.Refuse()
			return use
		}
		if use == written && v.Kind < yamldoc.String {
			n.Kind = v.Kind
		}
		return v.Text
	})
}

// LostVars returns the vars for which p has taken its default, although a stored
// pack was given another value. Where that pack does not say which of its values
// were defaults, as none stored by 0.1.0 does, all count as given.
func (p *Pack) LostVars(stored []byte) (lost []string) {
	var old struct {
		Vars      map[string]string
		Defaulted []string
	}
	_ = json.Unmarshal(stored, &old) // of a pack that is unreadable, the vars may still be had
	for _, name := range p.defaulted {
		if value, had := old.Vars[name]; had && value != p.Vars[name] && !slices.Contains(old.Defaulted, name) {
			lost = append(lost, name)
		}
	}
	return lost
}

// EscapeVars doubles the $ of each ${NAME} in text, so that it loads as written.
func EscapeVars(text []byte) []byte { return varUse.ReplaceAll(text, []byte("$$$0")) }
