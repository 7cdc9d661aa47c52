package pack

import (
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/sluice/sluice/internal/pack/formula"
	"github.com/sluice/sluice/internal/pack/yamldoc"
)

// A checker reports mistakes at one place in a pack. Checks go on after a
// mistake, so that an author sees all of them at once.
type checker struct {
	pack  *Pack
	place yamldoc.Place
	found *yamldoc.Mistakes
}

// at returns a checker for a value below c's. A key that the author left out
// is reported on the line of the nearest value above it.
func (c checker) at(steps ...any) checker {
	c.place = c.place.At(steps...)
	return c
}

// failf reports a mistake. The report names the place, so the message need not.
func (c checker) failf(format string, args ...any) {
	*c.found = append(*c.found, yamldoc.Mistake{Place: c.place, Message: fmt.Sprintf(format, args...)})
}

// checkChoice reports a value that is set, but to none of choices.
func checkChoice[T ~string](c checker, value T, choices ...T) {
	if value == "" || slices.Contains(choices, value) {
		return
	}
	names := make([]string, len(choices))
	for i, choice := range choices {
		names[i] = string(choice)
	}
	c.failf("unknown value %q%s", value, yamldoc.Suggest(string(value), slices.Values(names)))
}

// outline returns a template's own text, with mark in place of each formula.
func outline(template string, names []string, mark string) (string, error) {
	text, err := formula.CompileText(template, names...)
	if err != nil {
		return "", err
	}
	var shape strings.Builder
	for _, part := range text.Parts() {
		shape.WriteString(part.Literal)
		if part.Formula != nil {
			shape.WriteString(mark)
		}
	}
	return shape.String(), nil
}

// checkFormula checks an expression that may be left out.
func checkFormula(c checker, src string, names []string) {
	if src == "" {
		return
	}
	if _, err := formula.Compile(src, names...); err != nil {
		c.failf("%v", err)
	}
}

func checkDocument(c checker, document json.RawMessage, names []string) {
	if _, err := formula.CompileJSON(document, names...); err != nil {
		c.failf("%v", err)
	}
}

func checkTemplates(c checker, templates map[string]string, names []string) {
	for _, key := range slices.Sorted(maps.Keys(templates)) {
		checkTemplate(c.at(key), templates[key], names)
	}
}

func checkTemplate(c checker, template string, names []string) {
	if _, err := formula.CompileText(template, names...); err != nil {
		c.failf("%v", err)
	}
}

var secretNamePattern = regexp.MustCompile(`^[A-Za-z_][\w.-]*$`)

func checkSecretNames(c checker, names []string) {
	if len(names) == 0 {
		c.failf("is required: the name of the environment variable or file that holds the secret")
	}
	for i, name := range names {
		checkSecretName(c.at(i), name)
	}
}

// checkSecretName never repeats a bad name, which may be the secret itself.
func checkSecretName(c checker, name string) {
	if !secretNamePattern.MatchString(name) {
		c.failf("must be the name of a secret, such as MY_SECRET, and never its value")
	}
}

// checkOptionalSecrets checks those of the names, by their keys, that are given.
func checkOptionalSecrets(c checker, names map[string]string) {
	for _, key := range slices.Sorted(maps.Keys(names)) {
		if names[key] != "" {
			checkSecretName(c.at(key), names[key])
		}
	}
}
