package database

import (
	"regexp"
	"slices"
	"strconv"
	"strings"
)

var (
	sqlToken = regexp.MustCompile(`(?s)--[^\n]*|/\*.*?\*/|'[^']*'|"[^"]*"|` + "`[^`]*`" +
		`|\d[\w.]*|[\pL\w$]+|->>?|[<>=!]+|\|\||\S`)
	sqlName   = regexp.MustCompile("^[\\pL_\"`\\]]")
	sqlNumber = regexp.MustCompile(`^\d`)

	equalities  = []string{"=", "==", "!=", "<>", "is"}
	comparisons = []string{"=", "!=", "<>", "<", "<=", ">", ">="}
)

// sqlText is a statement's tokens, in lower case and without comments. It is no
// parse, but enough to tell what a parameter stands next to. A number has no
// one type in either database, so that decides how it is bound.
type sqlText []string

func splitSQL(sql string) sqlText {
	return slices.DeleteFunc(sqlToken.FindAllString(strings.ToLower(sql), -1), func(token string) bool {
		return strings.HasPrefix(token, "--") || strings.HasPrefix(token, "/*")
	})
}

// at returns "" past either end.
func (t sqlText) at(i int) string {
	if i < 0 || i >= len(t) {
		return ""
	}
	return t[i]
}

func (t sqlText) indexOf(parameter int) int { return slices.Index(t, "$"+strconv.Itoa(parameter)) }

// isOperator reports whether token i is a sign that joins two values.
func (t sqlText) isOperator(i int) bool {
	return t.at(i) != "" && strings.ContainsAny(t[i][:1], "+-*/%<>=!|&~:#@^?")
}

// takesDigits reports whether a parameter is, as a whole, stored in a column,
// tested for equality with one, or made into text.
func (t sqlText) takesDigits(parameter int) bool {
	i := t.indexOf(parameter)
	return i >= 0 && t.spanTakesDigits(i, i)
}

func (t sqlText) spanTakesDigits(first, last int) bool {
	before, after := t.at(first-1), t.at(last+1)
	switch {
	case before == "||", after == "||":
		return true
	case slices.Contains(equalities, before):
		return sqlName.MatchString(t.at(first-2)) && !t.isOperator(first-3) && !t.isOperator(last+1)
	case slices.Contains(equalities, after):
		return sqlName.MatchString(t.at(last+2)) && t.at(last+3) != "(" &&
			!t.isOperator(first-1) && !t.isOperator(last+3)
	case t.isOperator(last + 1), slices.Contains([]string{"between", "in", "not"}, after),
		!slices.Contains([]string{"(", ",", "select", "distinct"}, before):
		return false
	}

	// It is a whole item of a list. What is that list for?
	opening := t.enclosing(first, -1)
	if opening < 0 {
		return slices.Contains(t[:first], "into") && !slices.Contains(t[:first], "returning")
	}
	switch t.at(opening - 1) {
	case "cast":
		return true
	case "in":
		return sqlName.MatchString(t.at(opening - 2))
	case "coalesce", "ifnull":
		return t.spanTakesDigits(opening-1, t.enclosing(last, +1))
	case "values", ",", "=": // a row
		return t.enclosing(opening, -1) < 0 && !t.isOperator(t.enclosing(last, +1)+1)
	}
	return false
}

// enclosing returns the index of the bracket around token i, going in the
// direction of step. If there is none, the index is past that end.
func (t sqlText) enclosing(i, step int) int {
	depth := 0
	for i += step; t.at(i) != ""; i += step {
		switch t[i] {
		case "(":
			depth += step
		case ")":
			depth -= step
		}
		if depth < 0 {
			break
		}
	}
	return i
}

// comparedWith returns the token that a parameter alone is compared with, or "".
func (t sqlText) comparedWith(parameter int) string {
	i := t.indexOf(parameter)
	for _, step := range []int{-1, +1} {
		if i >= 0 && slices.Contains(comparisons, t.at(i+step)) && !t.isOperator(i-step) && !t.isOperator(i+3*step) {
			return t.at(i + 2*step)
		}
	}
	return ""
}
