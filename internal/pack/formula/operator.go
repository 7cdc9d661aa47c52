package formula

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/expr-lang/expr/ast"
	"github.com/tidwall/gjson"
)

// An operator computes a value from two others.
type operator func(e *evaluation, a, b Value) (Value, error)

var operators = map[string]operator{
	"==":         equality(true),
	"!=":         equality(false),
	"<":          ordering(func(c int) bool { return c < 0 }),
	"<=":         ordering(func(c int) bool { return c <= 0 }),
	">":          ordering(func(c int) bool { return c > 0 }),
	">=":         ordering(func(c int) bool { return c >= 0 }),
	"+":          plus,
	"-":          arithmetic(exact.Sub),
	"*":          arithmetic(exact.Mul),
	"/":          arithmetic(divide),
	"%":          arithmetic(exact.Rem),
	"in":         in,
	"contains":   func(e *evaluation, whole, part Value) (Value, error) { return in(e, part, whole) },
	"startsWith": textTest(strings.HasPrefix),
	"endsWith":   textTest(strings.HasSuffix),
}

// combine returns a node that applies op to two others, and pays for reading them.
func combine(op operator, left, right node) node {
	return func(e *evaluation) (Value, error) {
		a, err := left(e)
		if err != nil {
			return Value{}, err
		}
		b, err := right(e)
		if err != nil {
			return Value{}, err
		}
		if err := e.spend(len(a.text) + len(b.text)); err != nil {
			return Value{}, err
		}
		return op(e, a, b)
	}
}

func (c *compiler) unary(n *ast.UnaryNode) node {
	operand := c.node(n.Node)
	if n.Operator == "-" || n.Operator == "+" {
		return combine(operators[n.Operator], constant(Int(0)), operand)
	}
	return func(e *evaluation) (Value, error) {
		ok, err := e.holds(operand)
		return Bool(!ok), err
	}
}

func (c *compiler) binary(n *ast.BinaryNode) node {
	if chained, ok := n.Left.(*ast.BinaryNode); ok {
		// The parser shares b between the halves of a < b < c, so nested
		// chains would take exponential time to compile.
		if next, ok := n.Right.(*ast.BinaryNode); ok && sharesOperand(chained, next) {
			return c.failf("write a < b && b < c, not a < b < c")
		}
	}
	left, right := c.node(n.Left), c.node(n.Right)
	switch n.Operator {
	case "&&", "and":
		return shortCircuit(false, left, right)
	case "||", "or":
		return shortCircuit(true, left, right)
	case "??":
		return func(e *evaluation) (Value, error) {
			if v, err := left(e); err != nil || !v.IsNull() {
				return v, err
			}
			return right(e)
		}
	case "matches":
		return combine(c.matcher(n.Right), left, right)
	}
	op, ok := operators[n.Operator]
	if !ok {
		return c.failf("the operator %s is not supported", n.Operator)
	}
	return combine(op, left, right)
}

func sharesOperand(left, right *ast.BinaryNode) bool {
	last, ok := left.Right.(*ast.BinaryNode)
	return left.Right == right.Left || ok && last.Right == right.Left
}

// shortCircuit returns a node that stops at the first operand whose truth is decisive.
func shortCircuit(decisive bool, left, right node) node {
	return func(e *evaluation) (Value, error) {
		ok, err := e.holds(left)
		if err == nil && ok != decisive {
			ok, err = e.holds(right)
		}
		return Bool(ok), err
	}
}

func (c *compiler) matcher(tree ast.Node) operator {
	pattern, ok := tree.(*ast.StringNode)
	if !ok {
		c.failf("the pattern of matches must be written in quotes, so that data never becomes one")
		return nil
	}
	re, err := regexp.Compile(pattern.Value)
	if err != nil {
		c.failf("%w", err)
	}
	test := textTest(func(s, _ string) bool { return re.MatchString(s) })
	return func(e *evaluation, a, b Value) (Value, error) {
		if err := e.spend(slowWork * len(a.text)); err != nil {
			return Value{}, err
		}
		return test(e, a, b)
	}
}

// member is a.b and a[b]. What is not there is null.
func member(_ *evaluation, whole, key Value) (Value, error) {
	if whole.kind != KindList || key.kind != KindNumber {
		if !isScalar(key) {
			return Value{}, nil
		}
		return whole.Get(key.text), nil
	}
	index, err := integer(key)
	if err != nil {
		return Value{}, err
	}
	if index < 0 {
		index += length(whole)
	}
	return fromResult(gjson.Get(whole.text, strconv.Itoa(index))), nil
}

func isScalar(v Value) bool {
	return v.kind == KindString || v.kind == KindNumber || v.kind == KindBool
}

func equality(want bool) operator {
	return func(e *evaluation, a, b Value) (Value, error) {
		same, err := e.equal(a, b)
		return Bool(same == want), err
	}
}

// equal compares by content: 1.0 equals 1, and the order of a map's keys does not count.
func (e *evaluation) equal(a, b Value) (bool, error) {
	if err := e.spend(len(a.text) + len(b.text)); err != nil || a.kind != b.kind {
		return false, err
	}
	if a.fields == nil && b.fields == nil && a.text == b.text {
		return true, nil
	}
	switch a.kind {
	case KindNumber:
		order, err := e.compare(a, b)
		return order == 0, err
	case KindList:
		return e.equalLists(a, b)
	case KindMap:
		return e.equalMaps(a, b)
	default:
		return false, nil
	}
}

func (e *evaluation) equalLists(a, b Value) (bool, error) {
	others, err := e.collect(b)
	if err != nil {
		return false, err
	}
	for item := range a.Items() {
		if len(others) == 0 {
			return false, nil
		}
		if same, err := e.equal(item, others[0]); !same {
			return false, err
		}
		others = others[1:]
	}
	return len(others) == 0, nil
}

func (e *evaluation) equalMaps(a, b Value) (bool, error) {
	_, ours, err := e.gather(a)
	if err != nil {
		return false, err
	}
	_, others, err := e.gather(b)
	if err != nil || len(ours) != len(others) {
		return false, err
	}
	for key, field := range ours {
		other, ok := others[key]
		if same, err := e.equal(field, other); !ok || !same {
			return false, err
		}
	}
	return true, nil
}

// ordering is false when either side is null, so that a condition on a
// missing field does not hold, and does not fail.
func ordering(holds func(order int) bool) operator {
	return func(e *evaluation, a, b Value) (Value, error) {
		if a.IsNull() || b.IsNull() {
			return Bool(false), nil
		}
		order, err := e.compare(a, b)
		return Bool(holds(order)), err
	}
}

func (e *evaluation) compare(a, b Value) (int, error) {
	switch {
	case a.kind == KindString && b.kind == KindString:
		return strings.Compare(a.text, b.text), e.spend(min(len(a.text), len(b.text)))
	case a.kind == KindNumber && b.kind == KindNumber:
		x, y, err := e.decimals(a, b)
		if err != nil {
			return 0, err
		}
		return x.Cmp(y), nil
	default:
		return 0, fmt.Errorf("cannot order %v and %v", a.kind, b.kind)
	}
}

func plus(e *evaluation, a, b Value) (Value, error) {
	switch {
	case a.kind != KindString && b.kind != KindString:
		return arithmetic(exact.Add)(e, a, b)
	case a.kind != b.kind:
		return Value{}, fmt.Errorf(
			"cannot add %v and %v; convert with string() or number(), or give a default with ??", a.kind, b.kind)
	}
	if err := e.reserve(len(a.text) + len(b.text)); err != nil {
		return Value{}, err
	}
	return String(a.text + b.text), nil
}

// in looks for an item in a list, a key in a map, or a piece of a text.
func in(e *evaluation, part, whole Value) (Value, error) {
	switch whole.kind {
	case KindList:
		for item := range whole.Items() {
			if same, err := e.equal(part, item); same || err != nil {
				return Bool(same), err
			}
		}
		return Bool(false), nil
	case KindMap:
		for key := range whole.Entries() {
			if isScalar(part) && key == part.text {
				return Bool(true), nil
			}
		}
		return Bool(false), e.spend(len(whole.text))
	default:
		return textTest(strings.Contains)(e, whole, part)
	}
}

var errNeedsText = errors.New("this test needs text on both sides; convert with string()")

// textTest is false when either side is null, as [ordering] is.
func textTest(test func(s, part string) bool) operator {
	return func(_ *evaluation, a, b Value) (Value, error) {
		switch {
		case a.IsNull() || b.IsNull():
			return Bool(false), nil
		case a.kind != KindString || b.kind != KindString:
			return Value{}, errNeedsText
		default:
			return Bool(test(a.text, b.text)), nil
		}
	}
}
