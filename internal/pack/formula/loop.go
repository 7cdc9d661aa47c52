package formula

import (
	"fmt"
	"iter"
	"slices"

	"github.com/expr-lang/expr/ast"
)

// A loop reduces a list's items, each paired with the body's value for it.
type loop struct {
	reduce func(e *evaluation, pairs iter.Seq2[Value, Value]) (Value, error)
	// tests says that the body is a condition.
	tests bool
}

var loops = map[string]loop{
	"map":    {reduce: mapItems},
	"sum":    {reduce: sumItems},
	"sortBy": {reduce: sortItems},
	"filter": {reduce: filterItems, tests: true},
	"find":   {reduce: findItem, tests: true},
	"count":  {reduce: countItems, tests: true},
	"any":    {reduce: quantifier(true, true), tests: true},
	"none":   {reduce: quantifier(true, false), tests: true},
	"all":    {reduce: quantifier(false, false), tests: true},
}

func (c *compiler) loop(name string, l loop, args []ast.Node) node {
	if len(args) > 2 {
		return c.failf("too many arguments for %s, which takes 2", name)
	}
	source, body := c.node(args[0]), c.pointer("")
	if predicate, ok := args[len(args)-1].(*ast.PredicateNode); ok {
		c.loops++
		body = c.node(predicate.Node)
		c.loops--
	}
	return apply(func(e *evaluation, args []Value) (Value, error) {
		if !slices.Contains(aList, args[0].kind) {
			return Value{}, fmt.Errorf("%s needs a list, not %v", name, args[0].kind)
		}
		return l.run(e, args[0], body)
	}, source)
}

func (l loop) run(e *evaluation, list Value, body node) (Value, error) {
	outerItem, outerIndex := e.item, e.index
	defer func() { e.item, e.index = outerItem, outerIndex }()
	var failure error
	result, err := l.reduce(e, func(yield func(item, v Value) bool) {
		e.index = 0
		for item := range list.Items() {
			e.item = item
			var v Value
			v, failure = l.step(e, body)
			if failure != nil || !yield(item, v) {
				return
			}
			e.index++
		}
	})
	if failure != nil {
		return Value{}, failure
	}
	return result, err
}

func (l loop) step(e *evaluation, body node) (Value, error) {
	if err := e.spend(0); err != nil {
		return Value{}, err
	}
	if !l.tests {
		return body(e)
	}
	ok, err := e.holds(body)
	return Bool(ok), err
}

func mapItems(e *evaluation, pairs iter.Seq2[Value, Value]) (Value, error) {
	var list builder
	for _, v := range pairs {
		if err := e.add(&list, v); err != nil {
			return Value{}, err
		}
	}
	return list.asList(), nil
}

func filterItems(e *evaluation, pairs iter.Seq2[Value, Value]) (Value, error) {
	return mapItems(e, func(yield func(_, kept Value) bool) {
		for item, keep := range pairs {
			if keep.IsTrue() && !yield(item, item) {
				return
			}
		}
	})
}

func findItem(_ *evaluation, pairs iter.Seq2[Value, Value]) (Value, error) {
	for item, found := range pairs {
		if found.IsTrue() {
			return item, nil
		}
	}
	return Value{}, nil
}

func countItems(_ *evaluation, pairs iter.Seq2[Value, Value]) (Value, error) {
	var n int64
	for _, counts := range pairs {
		if counts.IsTrue() {
			n++
		}
	}
	return Int(n), nil
}

// quantifier gives verdict at the first item whose condition is decisive, and else the opposite.
func quantifier(decisive, verdict bool) func(*evaluation, iter.Seq2[Value, Value]) (Value, error) {
	return func(_ *evaluation, pairs iter.Seq2[Value, Value]) (Value, error) {
		for _, v := range pairs {
			if v.IsTrue() == decisive {
				return Bool(verdict), nil
			}
		}
		return Bool(!verdict), nil
	}
}

func sumItems(e *evaluation, pairs iter.Seq2[Value, Value]) (total Value, err error) {
	total, add := Int(0), arithmetic(exact.Add)
	for _, v := range pairs {
		total, err = add(e, total, v)
		if err != nil {
			return Value{}, err
		}
	}
	return total, nil
}

func sortItems(e *evaluation, pairs iter.Seq2[Value, Value]) (Value, error) {
	type keyed struct{ item, key Value }
	var all []keyed
	for item, key := range pairs {
		if err := e.reserve(2 * valueSize); err != nil {
			return Value{}, err
		}
		all = append(all, keyed{item, key})
	}
	var failure error
	slices.SortStableFunc(all, func(a, b keyed) (order int) {
		if failure == nil {
			order, failure = e.compare(a.key, b.key)
		}
		return order
	})
	if failure != nil {
		return Value{}, failure
	}
	items := make([]Value, len(all))
	for i, k := range all {
		items[i] = k.item
	}
	return e.list(items)
}
