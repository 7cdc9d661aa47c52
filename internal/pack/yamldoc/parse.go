package yamldoc

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v4"
)

// MaxBytes bounds a file, and also its content once aliases are expanded.
const MaxBytes = 768 << 10

// maxDepth bounds the nesting of maps and lists.
const maxDepth = 64

const quoteFormula = `put quotes around text that holds a formula, as in "{!payload}": bare braces start a YAML map`

var jsonNumber = regexp.MustCompile(`^-?(0|[1-9]\d*)(\.\d+)?([eE][+-]?\d+)?$`)

// ReadFile reads a file for [Parse], but no more of it than Parse needs to
// refuse one that is too large.
func ReadFile(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(io.LimitReader(file, MaxBytes+1))
}

// Parse reads one YAML document, and expands its aliases and merge keys. The
// node is nil if a mistake leaves nothing to go on with.
func Parse(file string, data []byte) (*Node, Mistakes) {
	if len(data) > MaxBytes {
		message := fmt.Sprintf("the file is larger than the limit of %d KiB", MaxBytes>>10)
		return nil, Mistakes{{File: file, Message: message}}
	}
	var documents []*yaml.Node
	for decoder := yaml.NewDecoder(bytes.NewReader(data)); ; {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return nil, Mistakes{syntaxMistake(file, data, err)}
		}
		if len(document.Content) > 0 && document.Content[0].ShortTag() != "!!null" {
			documents = append(documents, document.Content[0])
		}
	}
	switch {
	case len(documents) == 0:
		return nil, Mistakes{{File: file, Message: "the file is empty"}}
	case len(documents) > 1:
		const message = "a second document starts here; give it a file of its own"
		return nil, Mistakes{{File: file, Line: documents[1].Line, Message: message}}
	}
	b := builder{file: file, room: MaxBytes}
	root := b.build(documents[0], 0)
	if b.room < 0 {
		return nil, Mistakes{{File: file, Message: fmt.Sprintf(
			"with its aliases expanded, the file passes the limit of %d KiB or %d levels", MaxBytes>>10, maxDepth)}}
	}
	return root, b.mistakes
}

// syntaxMistake adds advice to the parser's complaint where the line shows a
// common cause.
func syntaxMistake(file string, data []byte, err error) Mistake {
	failure, ok := errors.AsType[*yaml.LoadError](err)
	if !ok {
		return Mistake{File: file, Message: err.Error()}
	}
	mistake := Mistake{File: file, Line: failure.Mark.Line, Message: "not valid YAML: " + failure.Message}
	if failure.Stage == yaml.ReaderStage {
		mistake.Message += "; save the file as UTF-8"
	}
	lines := strings.Split(string(data), "\n")
	if mistake.Line < 1 || mistake.Line > len(lines) {
		return mistake
	}
	switch line := lines[mistake.Line-1]; {
	case bareFormula.MatchString(line):
		mistake.Message = quoteFormula
	case strings.HasPrefix(strings.TrimLeft(line, " "), "\t"):
		mistake.Message += "; indent with spaces, not tabs"
	case bytes.ContainsRune(data, '\u00a0'):
		before, _, _ := bytes.Cut(data, []byte("\u00a0"))
		mistake.Message += fmt.Sprintf("; line %d has a no-break space, which YAML does not take for a space",
			1+bytes.Count(before, []byte("\n")))
	case bareSymbol.MatchString(line):
		mistake.Message += `; put quotes around text that starts with * or holds ${…} or [], as in "*.created"`
	}
	return mistake
}

var (
	bareFormula = regexp.MustCompile(`^([^"']|"[^"]*"|'[^']*')*\{!`)
	bareSymbol  = regexp.MustCompile(`^([^"']|"[^"]*"|'[^']*')*([ \[]\*|\$\{|\w\[)`)
)

// A builder turns the parser's graph, in which an alias may lead anywhere,
// into a tree of bounded size.
type builder struct {
	file     string
	room     int // negative once a limit is passed
	mistakes Mistakes
}

func (b *builder) build(from *yaml.Node, depth int) *Node {
	n := &Node{File: b.file, Line: from.Line}
	if from.Kind == yaml.AliasNode {
		from = from.Alias
	}
	b.room -= 1 + len(from.Value)
	if depth > maxDepth {
		b.room = -1
	}
	switch {
	case b.room < 0:
	case from.Kind == yaml.MappingNode && len(from.Content) > 0 && hasOwnTag(from.Content[0]):
		b.refuse(n, quoteFormula)
	case hasOwnTag(from):
		b.refuse(n, fmt.Sprintf("YAML reads %s as a tag; put quotes around text that starts with !", from.Tag))
	case from.Kind == yaml.MappingNode:
		n.Kind, n.Children = Map, b.members(from, depth+1)
	case from.Kind == yaml.SequenceNode:
		n.Kind = List
		for _, item := range from.Content {
			n.Children = append(n.Children, b.build(item, depth+1))
		}
	default:
		n.Kind, n.Text = scalar(from)
	}
	return n
}

func (b *builder) refuse(n *Node, message string) {
	b.mistakes.Addf(n, nil, "%s", message)
	n.Refuse()
}

// members builds a map's own members, and then those of its merge keys that
// it does not override.
func (b *builder) members(from *yaml.Node, depth int) []*Node {
	var own, merged []*Node
	seen := map[string]*Node{}
	for i := 0; i+1 < len(from.Content); i += 2 {
		key, value := b.build(from.Content[i], depth), b.build(from.Content[i+1], depth)
		value.Key, value.Line = key.Text, key.Line
		switch first := seen[key.Text]; {
		case from.Content[i].ShortTag() == "!!merge":
			merged = append(merged, b.merged(value)...)
		case key.Kind >= List:
			b.mistakes.Addf(key, nil, "a key must be text, not %s", key.Kind)
		case first != nil:
			b.mistakes.Addf(key, nil, "%q is already set on line %d", key.Text, first.Line)
		default:
			seen[key.Text], own = value, append(own, value)
		}
	}
	for _, member := range merged {
		if seen[member.Key] == nil {
			seen[member.Key], own = member, append(own, member)
		}
	}
	return own
}

// merged returns the members that the value of a merge key brings in.
func (b *builder) merged(value *Node) (members []*Node) {
	switch value.Kind {
	case Map:
		return value.Children
	case List:
		for _, item := range value.Children {
			members = append(members, b.merged(item)...)
		}
	default:
		b.mistakes.Addf(value, nil, "<< takes a map, not %s", value.Kind)
	}
	return members
}

func hasOwnTag(n *yaml.Node) bool {
	return n.Tag == "!" || n.Style&yaml.TaggedStyle != 0 && !strings.HasPrefix(n.Tag, "!!")
}

// scalar keeps what JSON would not call a number, such as 007 or a date, as
// the text that was written.
func scalar(from *yaml.Node) (Kind, string) {
	switch from.ShortTag() {
	case "!!null":
		return Null, from.Value
	case "!!bool":
		text := strings.ToLower(from.Value)
		return ScalarKind(text), text
	case "!!int", "!!float":
		return ScalarKind(from.Value), from.Value
	default:
		return String, from.Value
	}
}
