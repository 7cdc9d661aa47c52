package letters

import (
	"regexp"
	"strings"

	"github.com/sluice/sluice/pipeline"
)

var (
	words = regexp.MustCompile(`[A-Za-z0-9]+`)
	// These three match what stands just before a word.
	codeLabel = regexp.MustCompile(
		`(?i)(?:code|status|sqlstate|errno|err|error|errors|answered|step|http)[^a-z0-9,]{1,6}$|\(#$`)
	idLabel = regexp.MustCompile(
		`(?:(?:\b|_)(?i:id|ids|uuid|guid|sha|token|line|column|position|offset|index|row)|[a-z](?:Id|ID)s?)` +
			`[\\"' :=\[(]{1,6}$`)
	limitLabel = regexp.MustCompile(`(?i)\b(?:least|most|than|max|min|maximum|minimum|limit|to|of|is|be|and|between) $`)
	// idSequel matches what is said of an object, just after its id.
	idSequel = regexp.MustCompile(`^[\\"']* (?:was not|not found|does not|doesn't|already|is|has|cannot|could not)\b`)
	// syllables cuts a word where its case changes, or its digits begin or end.
	syllables = regexp.MustCompile(`[A-Z]?[a-z]+|[A-Z]+|[0-9]+`)
	// A lower-case prefix, as in cus_ or order-, often leads an id.
	idPrefix = regexp.MustCompile(`\b[a-z]+(?:_test|_live)?[_-]$`)
)

// A word is a run of letters and digits, with a little of the text on each side.
type word struct{ before, text, after string }

// maskIDs masks the ids in an error about an object.
func maskIDs(text string, about pipeline.Object) string {
	const reach = 24
	for _, id := range []string{about.SourceID, about.Account} {
		// An id of one word is told from a code or a limit by what stands around it.
		if len(id) > 3 && words.FindString(id) != id {
			text = strings.ReplaceAll(text, id, mask)
		}
	}
	var masked strings.Builder
	end := 0
	for _, at := range words.FindAllStringIndex(text, -1) {
		w := word{text[max(at[0]-reach, 0):at[0]], text[at[0]:at[1]], text[at[1]:min(at[1]+reach, len(text))]}
		// What follows an id in a list is one too.
		gap := text[end:at[0]]
		listed := end > 0 && strings.Trim(gap, `\"' `) == "," && countFunc(w.text, isDigit) > 0
		if listed || w.isID(about) {
			masked.WriteString(gap + mask)
			end = at[1]
		}
	}
	return masked.String() + text[end:]
}

func (w word) isID(about pipeline.Object) bool {
	digits := countFunc(w.text, isDigit)
	own := w.text == about.SourceID || w.text == about.Account
	switch {
	case digits == 0 && !own:
		return w.isRandom()
	case codeLabel.MatchString(w.before) && (digits == len(w.text) || len(w.text) < 12):
		return false
	case own:
		return len(w.text) > 3 || !limitLabel.MatchString(w.before)
	case idLabel.MatchString(w.before):
		return true
	case digits == len(w.text):
		return w.isNumberAnID(about.Kind)
	}
	return w.isRandom()
}

// isNumberAnID judges a number that has no label. Short ones are mostly limits
// and codes, and long ones ids and times.
func (w word) isNumberAnID(objectKind string) bool {
	before := strings.ToLower(w.before)
	inPath := strings.HasSuffix(before, "/") && !strings.HasSuffix(before, "http/")
	inProse := strings.HasSuffix(before, " ") && !strings.HasSuffix(before, ": ")
	switch {
	case len(w.text) >= 7, inPath, strings.HasSuffix(before, " #"), strings.HasSuffix(before, mask+"."):
		return true
	case limitLabel.MatchString(before):
		return false
	case objectKind != "" && strings.HasSuffix(strings.TrimRight(before, ` "'\`), strings.ToLower(objectKind)):
		return true
	case idPrefix.MatchString(w.before):
		return len(w.text) >= 3
	}
	return inProse && (len(w.text) >= 5 || idSequel.MatchString(w.after))
}

// isRandom tells a token such as NffrFeUfNV2Hib from a name such as
// address1Line2, by how much of it can be pronounced.
func (w word) isRandom() bool {
	const shortest = 8
	digits, upper := countFunc(w.text, isDigit), countFunc(w.text, isUpper)
	if len(w.text) < shortest || digits == 0 && (upper == 0 || upper == len(w.text)) {
		return false
	}
	if strings.Trim(strings.ToLower(w.text), "0123456789abcdef") == "" && digits > 1 {
		return true
	}
	// A name may end in a small number.
	name := strings.TrimRight(w.text, "0123456789")
	if len(w.text)-len(name) > 3 {
		return true
	}
	spoken, parts := 0, syllables.FindAllString(name, -1)
	for _, part := range parts {
		isWord := len(part) >= 3 && strings.ContainsAny(part, "aeiouyAEIOUY")
		if isWord && (len(parts) == 1 || countFunc(part, isUpper) <= 1) {
			spoken += len(part)
		}
	}
	// Digits or a prefix make an id likely, so the word must then be clearly a name.
	if digits > 0 || len(name) >= 14 && idPrefix.MatchString(w.before) {
		return 5*spoken < 4*len(name) || len(parts) > max(len(name)/4, 3)
	}
	return len(name) >= 12 && 2*spoken < len(name)
}

func isDigit(c byte) bool { return '0' <= c && c <= '9' }
func isUpper(c byte) bool { return 'A' <= c && c <= 'Z' }

func countFunc(text string, is func(byte) bool) (n int) {
	for _, c := range []byte(text) {
		if is(c) {
			n++
		}
	}
	return n
}
