package mapping

import (
	"github.com/tidwall/gjson"

	"github.com/sluice/sluice/internal/pack"
	"github.com/sluice/sluice/internal/pack/formula"
)

// A node is the body, or an element of one of its arrays.
type node struct {
	json   string
	parent *node
	// seen keeps what items have looked up in the node, or each of them would
	// scan past all the others.
	seen map[pack.Path]gjson.Result
}

func (n *node) get(path pack.Path) gjson.Result {
	value, ok := n.seen[path]
	if !ok {
		value = path.In(n.json)
		if n.seen == nil {
			n.seen = map[pack.Path]gjson.Result{}
		}
		n.seen[path] = value
	}
	return value
}

// An item is the part of a request that is being mapped. One value serves all
// the items of a body in turn.
type item struct {
	view   View
	json   string
	parent *node // nil if the item is the whole body
	// members indexes the item's top level, so that it is scanned once however
	// many selectors look at it. It is nil if the item is not indexed.
	members index
	room    [12]member
	// err is the first formula that failed on the item.
	err error
}

type member struct{ key, json string }

// An index lists an object's members. It implements [formula.Fields].
type index []member

// find returns a member's JSON, or nothing.
func (x *index) find(key string) string {
	for _, m := range *x {
		if m.key == key {
			return m.json
		}
	}
	return ""
}

func (x *index) Lookup(key string) formula.Value { return formula.JSON(asBytes(x.find(key))) }

func (x *index) Names() []string {
	names := make([]string, len(*x))
	for i, m := range *x {
		names[i] = m.key
	}
	return names
}

// mostMembers keeps the index of an odd item from outgrowing the item.
const mostMembers = 256

// moveTo makes json the current item.
func (it *item) moveTo(json string, parent *node) {
	if it.members == nil {
		it.members = it.room[:]
	}
	it.json, it.parent, it.members, it.err = json, parent, it.members[:0], nil
	if object := gjson.Parse(json); object.IsObject() {
		object.ForEach(func(key, value gjson.Result) bool {
			it.members = append(it.members, member{key.Str, value.Raw})
			return len(it.members) < mostMembers
		})
	}
	if len(it.members) == 0 || len(it.members) == mostMembers {
		it.members = nil
	}
}

// A reader finds one value for an item.
type reader func(*item) gjson.Result

// newReader compiles a field that is in the body.
func newReader(field pack.Field) reader {
	key, rest := field.Path.Cut()
	return func(it *item) gjson.Result {
		if field.Up > 0 || field.Origin == pack.InBody && it.parent != nil {
			return it.above(field)
		}
		if key == "" || it.members == nil {
			return field.Path.In(it.json)
		}
		if json := it.members.find(key); json != "" {
			return rest.In(json)
		}
		return gjson.Result{}
	}
}

// above reads a field of the item's ancestors.
func (it *item) above(field pack.Field) gjson.Result {
	for n, up := it.parent, 1; n != nil; n, up = n.parent, up+1 {
		if up == field.Up || field.Origin == pack.InBody && n.parent == nil {
			return n.get(field.Path)
		}
	}
	return gjson.Result{}
}

// Lookup implements [formula.Scope] for [pack.ItemNames].
func (it *item) Lookup(name string) formula.Value {
	switch {
	case name != "payload":
		return it.view.Lookup(name)
	case it.members == nil:
		return formula.JSON(asBytes(it.json))
	default:
		return formula.Map(&it.members)
	}
}

func (it *item) fail(err error) {
	if it.err == nil {
		it.err = err
	}
}
