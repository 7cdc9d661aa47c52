package flow

import (
	"slices"

	"github.com/sluice/sluice/internal/pack/formula"
)

// spareBytes is how much of a named step's result is kept beyond what later
// steps read, in case an edit of the pack comes to need it.
const spareBytes = 4 << 10

// parts names some parts of a value. Nil is none of it.
type parts []formula.Path

// whole is all of a value.
var whole = parts{{}}

// covers reports whether all that is at path is among p.
func (p parts) covers(path formula.Path) bool {
	return slices.ContainsFunc(p, func(part formula.Path) bool {
		return len(part) <= len(path) && slices.Equal(part, path[:len(part)])
	})
}

func (p parts) isWhole() bool { return p.covers(nil) }

// with returns p and more, less the paths that earlier ones cover.
func (p parts) with(more ...formula.Path) parts {
	p = slices.Clip(p)
	for _, path := range more {
		if !p.covers(path) {
			p = append(p, path)
		}
	}
	return p
}

// shared returns the parts that are among both p and q.
func (p parts) shared(q parts) parts {
	if q.isWhole() {
		return p
	}
	var both parts
	for _, path := range slices.Concat(p, q) {
		if p.covers(path) && q.covers(path) {
			both = both.with(path)
		}
	}
	return both
}

// under returns the parts of what is at key.
func (p parts) under(key string) parts {
	if p.isWhole() {
		return whole
	}
	var inner parts
	for _, path := range p {
		if path[0] == key {
			inner = append(inner, path[1:])
		}
	}
	return inner
}

// ofItems returns the parts of each item, if p are those of a list.
func (p parts) ofItems() parts {
	if slices.ContainsFunc(p, func(path formula.Path) bool { return len(path) > 0 && path[0] != formula.AnyItem }) {
		return whole
	}
	return p.under(formula.AnyItem)
}

// of returns a value that has the same as v in the parts p, and little else.
func (p parts) of(v formula.Value) formula.Value {
	switch {
	case p.isWhole():
	case v.Kind() == formula.KindList:
		ofItems := p.ofItems()
		var items []formula.Value
		for item := range v.Items() {
			items = append(items, ofItems.of(item))
		}
		return formula.List(items...)
	case v.Kind() == formula.KindMap && p.under(formula.AnyItem) == nil:
		fields := formula.Vars{}
		for _, path := range p {
			key := path[0]
			if _, done := fields[key]; !done {
				fields[key] = p.under(key).of(v.Get(key))
			}
		}
		return formula.Map(fields)
	}
	return v
}

// A result is what a step or loop item gave, or the parts of it that were kept.
// The zero result has none.
type result struct {
	value formula.Value
	has   parts
}

// lacks returns the first of needs that r does not have.
func (r result) lacks(needs parts) (path formula.Path, ok bool) {
	i := slices.IndexFunc(needs, func(path formula.Path) bool { return !r.has.covers(path) })
	if i < 0 {
		return nil, false
	}
	return needs[i], true
}

// trim returns the parts of r that are needed, and up to spare bytes of others.
func (r result) trim(needs parts, spare int) result {
	if r.has == nil || len(r.value.String()) <= spare {
		return r
	}
	small, _ := smallFields(r.value, nil, spare)
	var keep parts
	for _, path := range slices.Concat(needs, small) {
		if r.has.covers(path) {
			keep = keep.with(path)
		}
	}
	if keep == nil {
		return result{}
	}
	return result{keep.of(r.value), keep}
}

// smallFields returns the fields of v, at any depth of maps, that fit in room,
// and the room that is left. So an id is kept beside a large document.
func smallFields(v formula.Value, at formula.Path, room int) (fields parts, left int) {
	const deepest = 4
	for key, field := range v.Entries() {
		path := slices.Concat(at, formula.Path{key})
		size := len(key) + len(field.String())
		for _, step := range path { // The path is stored too.
			size += len(step) + len(`"",`)
		}
		switch {
		case key == formula.AnyItem: // A path cannot name it.
		case size <= room:
			fields = append(fields, path)
			room -= size
		case len(path) < deepest:
			var inner parts
			inner, room = smallFields(field, path, room)
			fields = append(fields, inner...)
		}
	}
	return fields, room
}
