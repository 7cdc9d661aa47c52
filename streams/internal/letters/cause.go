package letters

import (
	"encoding/hex"
	"math/bits"
	"regexp"
	"slices"
	"strings"

	"github.com/sluice/sluice/pipeline"
)

const (
	// groupingVersion must rise whenever a letter would get another cause.
	groupingVersion = 2
	causeIDBytes    = 6
	// mask stands for whatever differs from event to event.
	mask = "\x00"
	// clipMark ends a text that was cut short.
	clipMark = "…"
)

// causeOf returns the id of a letter's cause. It is lower-case hex, which no
// shell or flag parser minds.
func causeOf(letter *pipeline.DeadLetter) string {
	text := gist(letter.LastError, letter.Envelope.Object())
	digest := pipeline.DigestOf(letter.Namespace, letter.Flow, string(letter.Reason), text)
	return hex.EncodeToString(digest[:causeIDBytes])
}

const (
	clock = `\d\d?:\d\d:\d\d(?:[.,]\d+)?(?: ?(?:Z|[+-]\d\d(?::?\d\d)?|[AP]M|UTC|GMT)\b)*`
	month = `(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)[a-z]*`
	day   = `(?:(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun)[a-z]*,? )?`
)

// values are what its shape alone gives away as data, in the order in which they
// are masked. A text without a shape's sign is spared the search, which is slow.
var values = []struct {
	sign  func(text string) bool
	shape *regexp.Regexp
}{
	// A database's key or row, and a place in a loop.
	{has(")=("), regexp.MustCompile(`\)=\(.*\)`)},
	{has("Failing row"), regexp.MustCompile(`Failing row contains \(.*\)`)},
	{has("item "), regexp.MustCompile(`item \d+ of \d+`)},
	// An e-mail address.
	{has("@", "%40", `\u0040`), regexp.MustCompile(`[\pL\pN._%+'-]+(?:@|%40|\\u0040)[\pL\pN-]+(?:\.[\pL\pN-]+)+`)},
	// A UUID, and other ids in groups.
	{has("-"), regexp.MustCompile(`[[:xdigit:]]{8}(?:-[[:xdigit:]]{4}){3}-[[:xdigit:]]{12}`)},
	{joins(':'), regexp.MustCompile(`\b[[:xdigit:]]{4,}(?::[[:xdigit:]]{2,}){3,}\b`)},
	// Dates and times.
	{joins('-'), regexp.MustCompile(`\d{4}-\d\d-\d\d(?:[T ](?:` + clock + `|\d\d:\d\d))?`)},
	{has(" 20"), regexp.MustCompile(day + `(?:\d\d? ` + month + `|` + month + ` +\d\d?,?)(?: ` + clock + `)? 20\d\d`)},
	{joins('/'), regexp.MustCompile(`\b\d\d?/\d\d?/\d{4}\b`)},
	{joins(':'), regexp.MustCompile(clock)},
	// An address of the network.
	{joins('.'), regexp.MustCompile(`\b\d{1,3}(?:\.\d{1,3}){3}(?::\d+)?\b`)},
	// A duration.
	{
		has(" in ", " after ", " took ", " for "),
		regexp.MustCompile(`\b(?:[\d.]+(?:ms|µs|h|m|s| (?:milli)?seconds))+\b`),
	},
}

func has(signs ...string) func(string) bool {
	return func(text string) bool {
		return slices.ContainsFunc(signs, func(sign string) bool { return strings.Contains(text, sign) })
	}
}

// joins finds a separator between two hexadecimal digits.
func joins(separator byte) func(string) bool {
	isHex := func(c byte) bool { return strings.IndexByte("0123456789abcdefABCDEF", c) >= 0 }
	return func(text string) bool {
		for i := 1; i < len(text)-1; i++ {
			if text[i] == separator && isHex(text[i-1]) && isHex(text[i+1]) {
				return true
			}
		}
		return false
	}
}

// masks matches a list of them, which may be of any length.
var masks = regexp.MustCompile(mask + `(?:[-"', ]*` + mask + `)+`)

// gist returns an error without what differs from event to event: ids, addresses
// and times. All else stays, since "discard this cause" must never take another
// with it. So where a word may be a code or a name, it counts as one.
func gist(text string, about pipeline.Object) string {
	text, clipped := strings.CutSuffix(text, clipMark)
	for _, value := range values {
		if value.sign(text) {
			text = value.shape.ReplaceAllLiteralString(text, mask)
		}
	}
	text = masks.ReplaceAllLiteralString(maskIDs(text, about), mask)
	if !clipped {
		return text
	}
	// Values of different lengths move the cut, so the end says nothing. Keeping
	// the top three bits of the length drops it, and at most a fifth of the text.
	whole := strings.LastIndexAny(text, ` ,"`) + 1
	step := 1 << max(bits.Len(uint(whole))-3, 0)
	return text[:whole/step*step]
}
