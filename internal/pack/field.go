package pack

import (
	"fmt"
	"net/http"
	"strings"
)

// A Field names one value in a request:
//
//	.a.b         a path in the item
//	^.a.b        a path in the item's parent; ^^.a.b goes one level further up
//	$.a.b        a path in the whole body
//	header:Name  a header
//	query:name   a query parameter
type Field struct {
	Origin Origin
	// Name is the name of the header or query parameter.
	Name string
	// Up counts the steps from the item to the ancestor that Path starts in.
	Up   int
	Path Path
}

// An Origin is the part of a request that a Field is in.
type Origin int

// The origins. The zero Field has none.
const (
	InItem Origin = iota + 1
	InBody
	InHeader
	InQuery
)

// isField tells a field from literal text.
func isField(text string) bool {
	kind, _, hasColon := strings.Cut(strings.ToLower(text), ":")
	return strings.IndexAny(text, ".$^") == 0 || hasColon && (kind == "header" || kind == "query")
}

// IsZero reports whether the field was left out.
func (f Field) IsZero() bool { return f.Origin == 0 }

func (f Field) String() string {
	switch f.Origin {
	case InHeader:
		return "header:" + f.Name
	case InQuery:
		return "query:" + f.Name
	case InBody:
		return "$" + f.Path.String()
	default:
		return strings.Repeat("^", f.Up) + f.Path.String()
	}
}

// MarshalText implements [encoding.TextMarshaler].
func (f Field) MarshalText() ([]byte, error) { return []byte(f.String()), nil }

// UnmarshalText implements [encoding.TextUnmarshaler].
func (f *Field) UnmarshalText(data []byte) (err error) {
	text := string(data)
	kind, name, _ := strings.Cut(text, ":")
	switch name = strings.TrimSpace(name); {
	case strings.EqualFold(kind, "header") && headerNamePattern.MatchString(name):
		*f = Field{Origin: InHeader, Name: http.CanonicalHeaderKey(name)}
	case strings.EqualFold(kind, "query") && name != "":
		*f = Field{Origin: InQuery, Name: name}
	case strings.HasPrefix(text, "$."):
		*f = Field{Origin: InBody}
		f.Path, err = parsePath(text[1:])
	case strings.HasPrefix(strings.TrimLeft(text, "^"), "."):
		*f = Field{Origin: InItem, Up: strings.Index(text, ".")}
		f.Path, err = parsePath(text[f.Up:])
	default:
		err = fmt.Errorf("%q is not a field such as .data.id, ^.id, $.id, header:X-Event or query:token", text)
	}
	return err
}
