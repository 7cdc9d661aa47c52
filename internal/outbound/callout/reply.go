package callout

import (
	"bytes"
	"encoding/json"
	"iter"
	"net/url"
	"slices"
	"strings"
	"unicode"

	"github.com/tidwall/gjson"

	"github.com/sluice/sluice/internal/pack"
	"github.com/sluice/sluice/internal/pack/formula"
)

// MaxReplySize is the most bytes that a reply's body may have, once unzipped.
const MaxReplySize = 16 << 20

const redacted = "[redacted]"

// A Reply is an API's answer. As [formula.Fields] it has status, headers and body.
type Reply struct {
	Status int
	// Body has any echo of the call's credential replaced, except in JSON's numbers.
	Body []byte
	head replyHead
	body formula.Value // once asked for
}

// Header returns the first header of that name, or "".
func (r *Reply) Header(name string) string { return r.head.get(name) }

// Names implements [formula.Fields].
func (r *Reply) Names() []string { return pack.ReplyNames() }

// Lookup implements [formula.Scope]. A body that is not JSON is text.
func (r *Reply) Lookup(name string) formula.Value {
	switch name {
	case "status":
		return formula.Int(int64(r.Status))
	case "headers":
		return formula.Map(r.head)
	case "body":
		if r.body.IsNull() && len(r.Body) > 0 {
			if r.body = formula.Bytes(r.Body); json.Valid(r.Body) {
				r.body = formula.JSON(bytes.TrimSpace(r.Body))
			}
		}
		return r.body
	}
	return formula.Value{}
}

// redact removes echoes of secrets. In JSON it changes only strings: a number
// that has a secret's digits cannot be told from data.
func (r *Reply) redact(secrets []string) {
	var echoes []string
	for _, secret := range secrets {
		echoes = append(echoes, spellings(secret)...)
	}
	echoed := func(text []byte) bool {
		return slices.ContainsFunc(echoes, func(echo string) bool { return bytes.Contains(text, []byte(echo)) })
	}
	if echoed(r.head) {
		r.head = replyHead(scrub(string(r.head), secrets))
	}
	if !echoed(r.Body) {
		return
	}
	if !json.Valid(r.Body) {
		r.Body = []byte(scrub(string(r.Body), secrets))
		return
	}
	r.Body = mapStrings(r.Body, func(quoted []byte) []byte {
		if !echoed(quoted) {
			return quoted
		}
		// It is decoded first, since a match may begin inside an escape.
		return gjson.AppendJSONString(nil, scrub(gjson.ParseBytes(quoted).Str, secrets))
	})
}

// mapStrings returns valid JSON with each string, quotes included, passed through change.
func mapStrings(text []byte, change func(quoted []byte) []byte) []byte {
	changed := make([]byte, 0, len(text))
	for {
		start := bytes.IndexByte(text, '"')
		if start < 0 {
			return append(changed, text...)
		}
		end := start + 1
		for ; text[end] != '"'; end++ {
			if text[end] == '\\' {
				end++
			}
		}
		changed, text = append(append(changed, text[:start]...), change(text[start:end+1])...), text[end+1:]
	}
}

// spellings lists the ways in which a server may echo secret.
func spellings(secret string) []string {
	quoted := string(gjson.AppendJSONString(nil, secret))
	return slices.Compact([]string{secret, quoted[1 : len(quoted)-1], strings.ReplaceAll(secret, "/", `\/`), url.QueryEscape(secret)})
}

// scrub removes every echo of secrets from text.
func scrub(text string, secrets []string) string {
	for _, secret := range secrets {
		for _, spelling := range spellings(secret) {
			text = strings.ReplaceAll(text, spelling, redacted)
		}
	}
	return text
}

// excerpt returns the start of body, to follow an error's text.
func excerpt(body []byte, secrets []string) string {
	const longest = 300
	text := scrub(string(body), secrets)
	if len(text) > longest {
		text = text[:longest] + "…"
	}
	words := strings.FieldsFunc(strings.ToValidUTF8(text, ""), func(r rune) bool { return r == ' ' || !unicode.IsPrint(r) })
	if len(words) == 0 {
		return ""
	}
	return ": " + strings.Join(words, " ")
}

// A replyHead holds headers as "name:value\n" lines. Most replies' headers are
// never read, so they are not worth a map.
type replyHead []byte

func (h replyHead) with(name, value []byte) replyHead {
	if bytes.EqualFold(name, []byte("Set-Cookie")) {
		return h // A session is a secret, and of no use to a flow.
	}
	return append(append(append(append(h, name...), ':'), value...), '\n')
}

func (h replyHead) all() iter.Seq2[[]byte, []byte] {
	return func(yield func(name, value []byte) bool) {
		for line := range bytes.Lines(h) {
			name, value, _ := bytes.Cut(line[:len(line)-1], []byte(":"))
			if !yield(name, value) {
				return
			}
		}
	}
}

func (h replyHead) get(wanted string) string {
	for name, value := range h.all() {
		if bytes.EqualFold(name, []byte(wanted)) {
			return string(value)
		}
	}
	return ""
}

// Lookup implements [formula.Scope].
func (h replyHead) Lookup(name string) formula.Value {
	if value := h.get(name); value != "" {
		return formula.String(value)
	}
	return formula.Value{}
}

// Names implements [formula.Fields].
func (h replyHead) Names() []string {
	var names []string
	for name := range h.all() {
		names = append(names, strings.ToLower(string(name)))
	}
	slices.Sort(names)
	return slices.Compact(names)
}
