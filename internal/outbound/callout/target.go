package callout

import (
	"bytes"
	"errors"
	"fmt"
	"net/url"
	"strings"

	"github.com/sluice/sluice/internal/pack/formula"
)

// A target is the template of a path, and of the query written after it.
type target struct {
	text        *formula.Text
	path, query []formula.Part
}

func compileTarget(source string, names []string) (target, error) {
	text, err := formula.CompileText(source, names...)
	if err != nil {
		return target{}, err
	}
	t := target{text: text}
	parts := &t.path
	for _, part := range text.Parts() {
		if before, after, found := strings.Cut(part.Literal, "?"); found && parts == &t.path {
			t.path = append(t.path, formula.Part{Literal: escapeLiteral(before)})
			parts, part.Literal = &t.query, after
		}
		part.Literal = escapeLiteral(part.Literal)
		*parts = append(*parts, part)
	}
	return t, nil
}

// escapeLiteral escapes what a request line cannot hold. The rest of the
// pack's own text keeps its meaning.
func escapeLiteral(text string) string {
	var escaped strings.Builder
	for _, b := range []byte(text) {
		if b <= ' ' || b > '~' || strings.IndexByte("\"#<>\\^`{|}", b) >= 0 {
			fmt.Fprintf(&escaped, "%%%02X", b)
		} else {
			escaped.WriteByte(b)
		}
	}
	return escaped.String()
}

func (t target) fill(req *request, scope formula.Scope) (err error) {
	var filled []int // where data begins
	for _, part := range t.path {
		if part.Formula != nil {
			filled = append(filled, len(req.path))
		}
		req.path, err = appendPart(req.path, part, scope)
		if err != nil {
			return err
		}
	}
	for _, at := range filled {
		if err := checkSegment(req.path, at); err != nil {
			return err
		}
	}
	for _, part := range t.query {
		req.query, err = appendPart(req.query, part, scope)
		if err != nil {
			return err
		}
	}
	return nil
}

func appendPart(dst []byte, part formula.Part, scope formula.Scope) ([]byte, error) {
	if part.Formula == nil {
		return append(dst, part.Literal...), nil
	}
	text, err := part.Formula.Text(scope)
	return append(dst, escapeData(text)...), err
}

// checkSegment refuses the segment of path around at if it would name another
// resource, also for a server that unescapes a path before it resolves it.
func checkSegment(path []byte, at int) error {
	escaped, _, _ := bytes.Cut(path[bytes.LastIndexByte(path[:at], '/')+1:], []byte("/"))
	segment, err := url.PathUnescape(string(escaped))
	if err != nil {
		return errors.New("the path holds a stray %")
	}
	named := false
	for step := range strings.FieldsFuncSeq(segment, func(r rune) bool { return r == '/' || r == '\\' }) {
		if name, _, _ := strings.Cut(step, ";"); name == "." || name == ".." {
			return errors.New("a value would climb out of its path segment")
		}
		named = true
	}
	if !named {
		return errors.New("a value leaves its path segment empty")
	}
	return nil
}
