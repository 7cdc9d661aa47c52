package formula

import (
	"errors"
	"fmt"
)

// Work is counted rather than timed, so that a formula passes or fails alike
// on a busy machine and an idle one. Its unit is one byte of JSON scanned.
const (
	maxWork  = 1 << 30
	stepWork = 64 // one operator, call or list item
	slowWork = 16 // per byte, for what is slower than a scan
	maxBuilt = 128 << 20
)

var (
	errTooSlow  = errors.New("past the limit of one formula: it does too much work")
	errTooLarge = fmt.Errorf("past the limit of one formula: it builds more than %d MiB", maxBuilt>>20)
)

// A node is a compiled piece of an expression.
type node func(e *evaluation) (Value, error)

// An evaluation is the state and the budget of one Eval, Render or Append.
type evaluation struct {
	scope Scope
	slots []slot
	item  Value // # in the innermost loop
	index int   // #index
	work  int
	built int
}

// A slot holds a let variable, or a path that a loop looks up only once.
type slot struct {
	value Value
	known bool
}

// spend accounts for one step that scans size bytes.
func (e *evaluation) spend(size int) error {
	e.work += stepWork + size
	if e.work > maxWork {
		return errTooSlow
	}
	return nil
}

// reserve accounts for size bytes of new memory.
func (e *evaluation) reserve(size int) error {
	e.built += size
	if e.built > maxBuilt {
		return errTooLarge
	}
	return e.spend(size)
}

// add appends item to a list under construction, within the budget.
func (e *evaluation) add(list *builder, item Value) error {
	before := len(list.text)
	list.add(item)
	return e.reserve(len(list.text) - before)
}

// set appends an entry to a map under construction, within the budget.
func (e *evaluation) set(m *builder, key string, field Value) error {
	before := len(m.text)
	m.set(key, field)
	return e.reserve(len(m.text) - before)
}

// valueSize is about the memory that one Value takes in a slice or a map.
const valueSize = 48

// collect returns a list's items, within the budget.
func (e *evaluation) collect(list Value) ([]Value, error) {
	var items []Value
	for item := range list.Items() {
		if err := e.reserve(valueSize); err != nil {
			return nil, err
		}
		items = append(items, item)
	}
	return items, nil
}

// list builds a list of items, within the budget.
func (e *evaluation) list(items []Value) (Value, error) {
	var list builder
	for _, item := range items {
		if err := e.add(&list, item); err != nil {
			return Value{}, err
		}
	}
	return list.asList(), nil
}

// evalAll evaluates nodes in order.
func (e *evaluation) evalAll(nodes []node) ([]Value, error) {
	values := make([]Value, len(nodes))
	for i, n := range nodes {
		v, err := n(e)
		if err != nil {
			return nil, err
		}
		values[i] = v
	}
	return values, nil
}

// holds evaluates a condition.
func (e *evaluation) holds(condition node) (bool, error) {
	v, err := condition(e)
	if err != nil {
		return false, err
	}
	return truth(v)
}
