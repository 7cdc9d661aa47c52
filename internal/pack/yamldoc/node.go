// Package yamldoc reads YAML that people write by hand into Go structs, and
// reports every mistake in it with a file, a line and a suggestion.
//
// Structs are described by their json tags, so one set of types serves the
// written form, the stored form and the JSON Schema.
package yamldoc

import (
	"bytes"
	"encoding/json"
	"slices"
)

// A Kind is one of JSON's six kinds of value.
type Kind int

// The kinds of Node.
const (
	Null Kind = iota
	Bool
	Number
	String
	List
	Map
)

func (k Kind) String() string {
	return [...]string{"nothing", "true or false", "a number", "text", "a list", "a map"}[k]
}

// A Node is a value that remembers where it was written.
type Node struct {
	Kind Kind
	// Text is a scalar as it was written, so a number keeps its digits.
	Text string
	// Children are a list's items or a map's members, in order.
	Children []*Node
	// Key is the node's name in the map that holds it.
	Key  string
	File string
	Line int

	refused bool
}

// Member returns the member of a map that has the given key, or nil.
func (n *Node) Member(key string) *Node {
	if n.Kind == Map {
		for _, member := range n.Children {
			if member.Key == key {
				return member
			}
		}
	}
	return nil
}

// Remove takes a member out of a map.
func (n *Node) Remove(member *Node) {
	n.Children = slices.DeleteFunc(n.Children, func(child *Node) bool { return child == member })
}

// Refuse marks a node whose mistake has been reported. [Decode] leaves it out.
func (n *Node) Refuse() { n.refused = true }

// Find follows place from n as far as it exists. It reports false if a value on
// the way was refused, so that one mistake is not reported twice.
func (n *Node) Find(place Place) (*Node, bool) {
	for _, step := range place {
		var next *Node
		switch step := step.(type) {
		case string:
			next = n.Member(step)
		case int:
			if n.Kind != List {
				next = n // a lone value stands for a list of one
			} else if step < len(n.Children) {
				next = n.Children[step]
			}
		}
		if next == nil || n.refused {
			break
		}
		n = next
	}
	return n, !n.refused
}

// appendJSON appends the node as it stands.
func (n *Node) appendJSON(dst []byte) []byte {
	switch n.Kind {
	case Null:
		return append(dst, "null"...)
	case String:
		return appendString(dst, n.Text)
	case List, Map:
		return appendChildren(dst, n.Kind, n.Children, func(dst []byte, i int) []byte {
			return n.Children[i].appendJSON(dst)
		})
	default:
		return append(dst, n.Text...)
	}
}

// appendChildren appends a JSON array or object, whose values come from value.
func appendChildren(dst []byte, kind Kind, children []*Node, value func(dst []byte, i int) []byte) []byte {
	brackets := "[]"
	if kind == Map {
		brackets = "{}"
	}
	dst = append(dst, brackets[0])
	for i, child := range children {
		if i > 0 {
			dst = append(dst, ',')
		}
		if kind == Map {
			dst = append(appendString(dst, child.Key), ':')
		}
		dst = value(dst, i)
	}
	return append(dst, brackets[1])
}

func appendString(dst []byte, text string) []byte {
	buffer := bytes.NewBuffer(dst)
	encoder := json.NewEncoder(buffer)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(text) // a string always encodes
	return bytes.TrimSuffix(buffer.Bytes(), []byte("\n"))
}

// ScalarKind returns the kind of text when it is written without quotes.
func ScalarKind(text string) Kind {
	switch {
	case text == "true" || text == "false":
		return Bool
	case jsonNumber.MatchString(text):
		return Number
	default:
		return String
	}
}
