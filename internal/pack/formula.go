package pack

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"github.com/sluice/sluice/internal/pack/formula"
)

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
