package formula

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/expr-lang/expr/ast"
	"github.com/expr-lang/expr/file"
	"github.com/expr-lang/expr/parser"
)

const maxSource = 16 << 10

// A compiler turns expr's syntax tree into nodes. Only the syntax is expr's:
// its own evaluator would decode payloads and compute in float64.
type compiler struct {
	formula *Formula
	runes   []rune // the source, as the tree's locations count it
	names   []string
	lets    []binding
	loops   int
	err     error // the first mistake
}

type binding struct {
	name string
	slot int
}

func compile(src string, names []string) (*Formula, error) {
	if len(src) > maxSource {
		return nil, fmt.Errorf("a formula may be %d KiB long at most", maxSource>>10)
	}
	f := &Formula{source: strings.TrimSpace(src)}
	tree, err := parser.Parse(f.source)
	if err != nil {
		return nil, fmt.Errorf("%v: %w", f, syntaxError(f.source, err))
	}
	c := compiler{formula: f, runes: []rune(f.source), names: names}
	f.root = c.node(tree.Node)
	if c.err != nil {
		return nil, fmt.Errorf("%v: %w", f, c.err)
	}
	return f, nil
}

// mapAsBody matches the start of a map written as a loop's body, where the
// parser takes the brace for a block.
var mapAsBody = regexp.MustCompile(`[,(]\s*\{\s*["']?[\w-]+["']?\s*$`)

// syntaxError puts the parser's error on one line.
func syntaxError(src string, err error) error {
	located, ok := errors.AsType[*file.Error](err)
	if !ok {
		return err
	}
	runes := []rune(src)
	if before := runes[:min(max(located.From, 0), len(runes))]; mapAsBody.MatchString(string(before)) {
		return fmt.Errorf("%s; in a loop, put a map in parentheses: map(ids, ({id: #}))", located.Message)
	}
	return fmt.Errorf("%s at character %d", located.Message, located.From+1)
}

func (c *compiler) failf(format string, args ...any) node {
	if c.err == nil {
		c.err = fmt.Errorf(format, args...)
	}
	return nil
}

func (c *compiler) node(tree ast.Node) node {
	switch n := tree.(type) {
	case *ast.NilNode:
		return constant(Value{})
	case *ast.BoolNode:
		return constant(Bool(n.Value))
	case *ast.IntegerNode:
		return constant(Int(int64(n.Value)))
	case *ast.FloatNode:
		return c.decimal(n)
	case *ast.StringNode:
		return constant(String(n.Value))
	case *ast.IdentifierNode:
		return c.name(n.Value)
	case *ast.PointerNode:
		return c.pointer(n.Name)
	case *ast.ChainNode:
		return c.node(n.Node) // every member access is already null-safe
	case *ast.MemberNode:
		return c.member(n)
	case *ast.SliceNode:
		return apply(slice, c.node(n.Node), c.optional(n.From), c.optional(n.To))
	case *ast.ArrayNode:
		return apply((*evaluation).list, c.nodes(n.Nodes)...)
	case *ast.MapNode:
		return c.mapLiteral(n)
	case *ast.UnaryNode:
		return c.unary(n)
	case *ast.BinaryNode:
		return c.binary(n)
	case *ast.ConditionalNode:
		return c.conditional(n)
	case *ast.VariableDeclaratorNode:
		return c.let(n)
	case *ast.BuiltinNode:
		return c.call(n.Name, n.Arguments)
	case *ast.CallNode:
		if name, ok := n.Callee.(*ast.IdentifierNode); ok {
			return c.call(name.Value, n.Arguments)
		}
		return c.failf("values have no methods; write upper(x), not x.upper()")
	default:
		return c.failf("%v is not supported", tree)
	}
}

func (c *compiler) nodes(trees []ast.Node) []node {
	nodes := make([]node, len(trees))
	for i, tree := range trees {
		nodes[i] = c.node(tree)
	}
	return nodes
}

func (c *compiler) optional(tree ast.Node) node {
	if tree == nil {
		return constant(Value{})
	}
	return c.node(tree)
}

func constant(v Value) node {
	return func(*evaluation) (Value, error) { return v, nil }
}

// apply returns a node that calls fn with the values of args, and pays for reading them.
func apply(fn func(*evaluation, []Value) (Value, error), args ...node) node {
	return func(e *evaluation) (Value, error) {
		values, err := e.evalAll(args)
		if err != nil {
			return Value{}, err
		}
		for _, v := range values {
			if err := e.spend(len(v.text)); err != nil {
				return Value{}, err
			}
		}
		return fn(e, values)
	}
}

// decimal reads a literal from the source, since the tree holds it as a float64.
func (c *compiler) decimal(n *ast.FloatNode) node {
	at := n.Location()
	v, err := parseNumber(strings.ReplaceAll(string(c.runes[at.From:at.To]), "_", ""))
	if err != nil {
		return c.failf("%w", err)
	}
	return constant(v)
}

func (c *compiler) name(name string) node {
	if let, ok := c.bound(name); ok {
		return func(e *evaluation) (Value, error) { return e.slots[let.slot].value, nil }
	}
	if name == "null" {
		return constant(Value{})
	}
	if !slices.Contains(c.names, name) {
		if len(c.names) == 0 {
			return c.failf("unknown name %s; there are no names here", name)
		}
		return c.failf("unknown name %s; the names here are %s", name, strings.Join(c.names, ", "))
	}
	c.formula.uses = append(c.formula.uses, name)
	return func(e *evaluation) (Value, error) { return e.scope.Lookup(name), nil }
}

func (c *compiler) bound(name string) (binding, bool) {
	for _, let := range slices.Backward(c.lets) {
		if let.name == name {
			return let, true
		}
	}
	return binding{}, false
}

func (c *compiler) pointer(name string) node {
	switch name {
	case "":
		return func(e *evaluation) (Value, error) { return e.item, nil }
	case "index":
		return func(e *evaluation) (Value, error) { return Int(int64(e.index)), nil }
	default:
		return c.failf("unknown name #%s; a loop has # and #index", name)
	}
}

func (c *compiler) newSlot() int {
	c.formula.slots++
	return c.formula.slots - 1
}

func (c *compiler) let(n *ast.VariableDeclaratorNode) node {
	value, at := c.node(n.Value), c.newSlot()
	c.lets = append(c.lets, binding{n.Name, at})
	body := c.node(n.Expr)
	c.lets = c.lets[:len(c.lets)-1]
	return func(e *evaluation) (Value, error) {
		v, err := value(e)
		if err != nil {
			return Value{}, err
		}
		e.slots[at].value = v
		return body(e)
	}
}

func (c *compiler) member(n *ast.MemberNode) node {
	lookup := combine(member, c.node(n.Node), c.node(n.Property))
	if c.loops == 0 || !c.isFixedPath(n) {
		return lookup
	}
	// A loop that scanned the payload again for each item would be quadratic.
	at := c.newSlot()
	return func(e *evaluation) (Value, error) {
		if !e.slots[at].known {
			v, err := lookup(e)
			if err != nil {
				return Value{}, err
			}
			e.slots[at] = slot{value: v, known: true}
		}
		return e.slots[at].value, nil
	}
}

// isFixedPath reports whether tree is like payload.a[0].b, which no loop can change.
func (c *compiler) isFixedPath(tree ast.Node) bool {
	switch n := tree.(type) {
	case *ast.IdentifierNode:
		_, isLet := c.bound(n.Value)
		return !isLet
	case *ast.MemberNode:
		return c.isFixedPath(n.Node) && c.isFixedPath(n.Property)
	case *ast.StringNode, *ast.IntegerNode:
		return true
	default:
		return false
	}
}

func (c *compiler) mapLiteral(n *ast.MapNode) node {
	var keysAndFields []node
	for _, tree := range n.Pairs {
		if pair, ok := tree.(*ast.PairNode); ok {
			keysAndFields = append(keysAndFields, c.node(pair.Key), c.node(pair.Value))
		}
	}
	return apply(func(e *evaluation, values []Value) (Value, error) {
		var m builder
		for pair := range slices.Chunk(values, 2) {
			if !isScalar(pair[0]) {
				return Value{}, fmt.Errorf("a map's key must be text, not %v", pair[0].kind)
			}
			if err := e.set(&m, pair[0].text, pair[1]); err != nil {
				return Value{}, err
			}
		}
		return m.asMap(), nil
	}, keysAndFields...)
}

func (c *compiler) conditional(n *ast.ConditionalNode) node {
	if n.Cond == n.Exp1 {
		return c.failf("write a ?? b for a default, not a ?: b")
	}
	condition, then, otherwise := c.node(n.Cond), c.node(n.Exp1), c.node(n.Exp2)
	return func(e *evaluation) (Value, error) {
		switch ok, err := e.holds(condition); {
		case err != nil:
			return Value{}, err
		case ok:
			return then(e)
		default:
			return otherwise(e)
		}
	}
}
