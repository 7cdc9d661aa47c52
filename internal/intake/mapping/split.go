package mapping

import (
	"slices"

	"github.com/tidwall/gjson"

	"github.com/sluice/sluice/internal/pack"
)

// A hop leads from a node to an array of smaller ones. An envelope's item
// paths make a tree of hops.
type hop struct {
	path pack.Path
	next []hop
}

// addHops returns hops with one more item path in its tree.
func addHops(hops []hop, paths []pack.Path) []hop {
	if len(paths) == 0 {
		return hops
	}
	i := slices.IndexFunc(hops, func(h hop) bool { return h.path == paths[0] })
	if i < 0 {
		i, hops = len(hops), append(hops, hop{path: paths[0]})
	}
	hops[i].next = addHops(hops[i].next, paths[1:])
	return hops
}

// A visit is given each item in order, and returns false to stop.
type visit func(json string, parent *node) bool

// splitBody visits the items of a whole body.
func splitBody(json string, hops []hop, each visit) {
	if json[0] == '[' {
		splitArray(gjson.Parse(json), &node{json: json}, hops, each)
	} else {
		split(json, nil, hops, each)
	}
}

// split visits the items in json. A value in which no hop leads anywhere is
// itself an item, so a shape that the pack did not foresee is kept, not lost.
func split(json string, parent *node, hops []hop, each visit) bool {
	var self *node
	for _, h := range hops {
		inner := h.path.In(json)
		if inner.Type != gjson.JSON {
			continue
		}
		if self == nil {
			self = &node{json: json, parent: parent}
		}
		if !splitArray(inner, self, h.next, each) {
			return false
		}
	}
	return self != nil || each(json, parent)
}

// splitArray takes an object for an array of one.
func splitArray(array gjson.Result, parent *node, hops []hop, each visit) (more bool) {
	if !array.IsArray() {
		return split(array.Raw, parent, hops, each)
	}
	more = true
	array.ForEach(func(_, element gjson.Result) bool {
		more = split(element.Raw, parent, hops, each)
		return more
	})
	return more
}
