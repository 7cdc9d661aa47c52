package pack

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/tidwall/gjson"
)

// A Path leads to one value in a JSON document: .a.b, .a[0] or .a["b.c"].
// A lone dot is the document itself. The zero Path leads nowhere.
type Path struct {
	text  string
	query string // in gjson's syntax; empty for the document itself
	key   string // the first step, unescaped
}

var pathStep = regexp.MustCompile(`^(?:\.([^.\[\]\s"]+)|\.?\[(\d+)\]|\.?\["([^"]+)"\])`)

// parsePath reads a path as packs write it.
func parsePath(text string) (Path, error) {
	if text == "." {
		return Path{text: text}, nil
	}
	var keys, escaped []string
	for rest := text; rest != "" || keys == nil; {
		step := pathStep.FindStringSubmatch(rest)
		if step == nil || text[0] != '.' {
			return Path{}, fmt.Errorf(`%q is not a path such as .data.id, .items[0] or .a["b.c"]`, text)
		}
		key := step[1] + step[2] + step[3]
		keys, escaped = append(keys, key), append(escaped, gjson.Escape(key))
		rest = rest[len(step[0]):]
	}
	return Path{text: text, query: strings.Join(escaped, "."), key: keys[0]}, nil
}

// In returns the value at p in the JSON text doc, without copying it. The
// result's Index is its offset in doc.
func (p Path) In(doc string) gjson.Result {
	switch {
	case p.query != "":
		return gjson.Get(doc, p.query)
	case p.text != "":
		return gjson.Parse(doc)
	}
	return gjson.Result{}
}

// Cut splits off the first key, for a caller that has indexed a document's
// members. The rest is for [Path.In] alone. Key is empty for a lone dot.
func (p Path) Cut() (key string, rest Path) {
	return p.key, Path{text: p.text, query: strings.TrimPrefix(p.query[len(gjson.Escape(p.key)):], ".")}
}

// Query returns the path in gjson's syntax. It is empty for a lone dot.
func (p Path) Query() string { return p.query }

// IsZero reports whether the path was left out.
func (p Path) IsZero() bool { return p.text == "" }

func (p Path) String() string { return p.text }

// MarshalText implements [encoding.TextMarshaler].
func (p Path) MarshalText() ([]byte, error) { return []byte(p.text), nil }

// UnmarshalText implements [encoding.TextUnmarshaler].
func (p *Path) UnmarshalText(text []byte) (err error) {
	*p, err = parsePath(string(text))
	return err
}
