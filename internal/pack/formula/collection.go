package formula

import (
	"errors"
	"fmt"
	"slices"
	"unicode/utf8"

	"github.com/tidwall/gjson"
)

// length counts a text's characters, a list's items or a map's keys.
func length(v Value) (n int) {
	switch v.kind {
	case KindString:
		return utf8.RuneCountInString(v.text)
	case KindList:
		return int(gjson.Get(v.text, "#").Int())
	default:
		for range v.Entries() {
			n++
		}
		return n
	}
}

func size(_ *evaluation, args []Value) (Value, error) { return Int(int64(length(args[0]))), nil }

func itemAt(index int64) implementation {
	return func(e *evaluation, args []Value) (Value, error) { return member(e, args[0], Int(index)) }
}

// slice is x[from:to], over a list's items or a text's characters.
func slice(e *evaluation, args []Value) (Value, error) {
	whole := args[0]
	if whole.IsNull() {
		return whole, nil
	}
	if whole.kind != KindString && whole.kind != KindList {
		return Value{}, fmt.Errorf("cannot slice %v", whole.kind)
	}
	n := length(whole)
	bounds := [2]int{0, n}
	for i, given := range args[1:] {
		if given.IsNull() {
			continue
		}
		at, err := integer(given)
		if err != nil {
			return Value{}, err
		}
		if at < 0 {
			at += n
		}
		bounds[i] = min(max(at, 0), n)
	}
	from, to := min(bounds[0], bounds[1]), bounds[1]
	if whole.kind == KindString {
		return String(whole.text[offset(whole.text, from):offset(whole.text, to)]), nil
	}
	items, err := e.collect(whole)
	if err != nil {
		return Value{}, err
	}
	return e.list(items[from:to])
}

// offset returns where in s the character at index starts.
func offset(s string, index int) int {
	for at := range s {
		if index == 0 {
			return at
		}
		index--
	}
	return len(s)
}

// concat joins lists. An argument that is not a list, which only flatten passes, is one item.
func concat(e *evaluation, lists []Value) (Value, error) {
	var joined builder
	for _, list := range lists {
		items := list.Items()
		if !slices.Contains(aList, list.kind) {
			items = slices.Values([]Value{list})
		}
		for item := range items {
			if err := e.add(&joined, item); err != nil {
				return Value{}, err
			}
		}
	}
	return joined.asList(), nil
}

func flatten(e *evaluation, args []Value) (Value, error) {
	lists, err := e.collect(args[0])
	if err != nil {
		return Value{}, err
	}
	return concat(e, lists)
}

// uniq keeps the first of the items that are written alike.
func uniq(e *evaluation, args []Value) (Value, error) {
	items, err := e.collect(args[0])
	if err != nil {
		return Value{}, err
	}
	seen := make(map[Value]bool)
	return e.list(slices.DeleteFunc(items, func(item Value) bool {
		repeat := seen[item]
		seen[item] = true
		return repeat
	}))
}

func sorted(e *evaluation, args []Value) (Value, error) {
	return loop{reduce: sortItems}.run(e, args[0], func(e *evaluation) (Value, error) { return e.item, nil })
}

func reverse(e *evaluation, args []Value) (Value, error) {
	items, err := e.collect(args[0])
	if err != nil {
		return Value{}, err
	}
	slices.Reverse(items)
	return e.list(items)
}

// entriesAs returns the function that lists a map's entries, each as item makes it.
func entriesAs(item func(key string, field Value) Value) implementation {
	return func(e *evaluation, args []Value) (Value, error) {
		var list builder
		for key, field := range args[0].Entries() {
			if err := e.add(&list, item(key, field)); err != nil {
				return Value{}, err
			}
		}
		return list.asList(), nil
	}
}

// gather returns the entries of maps. A key keeps its first place and its last value.
func (e *evaluation) gather(maps ...Value) (keys []string, fields Vars, err error) {
	fields = Vars{}
	for _, m := range maps {
		for key, field := range m.Entries() {
			if err := e.reserve(2 * valueSize); err != nil {
				return nil, nil, err
			}
			if _, ok := fields[key]; !ok {
				keys = append(keys, key)
			}
			fields[key] = field
		}
	}
	return keys, fields, nil
}

func merge(e *evaluation, maps []Value) (Value, error) {
	keys, fields, err := e.gather(maps...)
	if err != nil {
		return Value{}, err
	}
	var merged builder
	for _, key := range keys {
		if err := e.set(&merged, key, fields[key]); err != nil {
			return Value{}, err
		}
	}
	return merged.asMap(), nil
}

func fromPairs(e *evaluation, args []Value) (Value, error) {
	var m builder
	for item := range args[0].Items() {
		pair, err := e.collect(item)
		if err != nil {
			return Value{}, err
		}
		if len(pair) != 2 || !isScalar(pair[0]) {
			return Value{}, errors.New("each item must be a list of a key and a value")
		}
		if err := e.set(&m, pair[0].text, pair[1]); err != nil {
			return Value{}, err
		}
	}
	return merge(e, []Value{m.asMap()}) // drops repeated keys
}

// selectKeys returns pick or omit.
func selectKeys(named bool) implementation {
	return func(e *evaluation, args []Value) (Value, error) {
		var m builder
		for key, field := range args[0].Entries() {
			err := e.spend(len(args))
			if err == nil && slices.Contains(args[1:], String(key)) == named {
				err = e.set(&m, key, field)
			}
			if err != nil {
				return Value{}, err
			}
		}
		return m.asMap(), nil
	}
}
