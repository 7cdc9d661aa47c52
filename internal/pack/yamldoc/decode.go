package yamldoc

import (
	"encoding/json"
	"errors"
	"reflect"
	"slices"
	"strings"
)

// Decode fills the struct that into points to. A value that does not fit is
// reported and left zero, so that the caller can go on to check the rest.
//
// It is lenient where nothing is ambiguous: text takes any scalar, a list takes
// a lone value, and a member without a value is left out.
func Decode(root *Node, into any) Mistakes {
	var d decoder
	fitted := d.fit(nil, root, reflect.TypeOf(into), nil)
	if err := json.Unmarshal(fitted, into); err != nil {
		d.refuse(nil, root, nil, err.Error())
	}
	return d.mistakes
}

type decoder struct{ mistakes Mistakes }

// fit appends n as JSON that unmarshals into t.
func (d *decoder) fit(dst []byte, n *Node, t reflect.Type, place Place) []byte {
	for t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	start := len(dst)
	switch want := kindOf(t); {
	case n.Kind == Null || n.refused:
		return append(dst, "null"...)
	case n.Kind == Map && fieldsOf(t) != nil:
		return d.fitStruct(dst, n, fieldsOf(t), place)
	case n.Kind == List && fieldsOf(t) != nil && unmarshal([]byte("[]"), t) == nil:
		// The struct has a shorthand: a list of its own kind.
		return d.fitList(dst, n, t, place)
	case readsJSON(t) || t.Kind() == reflect.Interface:
		dst = n.appendJSON(dst)
	case readsText(t) || want == String:
		if n.Kind >= List {
			return d.refuse(dst, n, place, "must be text, not "+n.Kind.String())
		}
		dst = appendString(dst, n.Text)
	case want == List && n.Kind != List:
		return append(d.fit(append(dst, '['), n, t.Elem(), place), ']')
	case want != n.Kind:
		return d.refuse(dst, n, place, "must be "+want.String()+", not "+n.Kind.String())
	case want == List:
		return d.fitList(dst, n, t.Elem(), place)
	case want == Map:
		return appendChildren(dst, Map, n.Children, func(dst []byte, i int) []byte {
			return d.fit(dst, n.Children[i], t.Elem(), place.At(n.Children[i].Key))
		})
	default:
		dst = n.appendJSON(dst)
	}
	if err := unmarshal(dst[start:], t); err != nil {
		return d.refuse(dst[:start], n, place, err.Error())
	}
	return dst
}

func (d *decoder) fitList(dst []byte, n *Node, item reflect.Type, place Place) []byte {
	return appendChildren(dst, List, n.Children, func(dst []byte, i int) []byte {
		return d.fit(dst, n.Children[i], item, place.At(i))
	})
}

// fitStruct reads a misspelt key as the key that was meant, so that it does
// not count as missing too.
func (d *decoder) fitStruct(dst []byte, n *Node, fields []field, place Place) []byte {
	keys := make([]string, len(fields))
	for i, f := range fields {
		keys[i] = f.key
	}
	var members []*Node
	for _, member := range n.Children {
		if !slices.Contains(keys, member.Key) {
			if len(place) == 0 && strings.HasPrefix(member.Key, spareKeyPrefix) {
				continue
			}
			d.mistakes.Addf(member, place, "unknown key %q%s", member.Key, Suggest(member.Key, slices.Values(keys)))
			meant, ok := nearest(member.Key, keys)
			if !ok || n.Member(meant) != nil {
				continue
			}
			member.Key = meant
		}
		members = append(members, member)
	}
	return appendChildren(dst, Map, members, func(dst []byte, i int) []byte {
		key := members[i].Key
		return d.fit(dst, members[i], fields[slices.Index(keys, key)].typ, place.At(key))
	})
}

// spareKeyPrefix marks the top-level keys that exist only to hold anchors.
const spareKeyPrefix = "x-"

func (d *decoder) refuse(dst []byte, n *Node, place Place, message string) []byte {
	d.mistakes.Addf(n, place, "%s", message)
	n.Refuse()
	return append(dst, "null"...)
}

// unmarshal returns the reason, if any, why value is not a t.
func unmarshal(value []byte, t reflect.Type) error {
	err := json.Unmarshal(value, reflect.New(t).Interface())
	if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		if kindOf(mismatch.Type) == Number {
			return errors.New("must be a whole number")
		}
		return errors.New("must be " + kindOf(mismatch.Type).String())
	}
	return err
}
