package pass

import (
	"github.com/octane/octane/internal/expr"
	"github.com/octane/octane/internal/graph"
	"github.com/octane/octane/internal/ops"
	"github.com/octane/octane/internal/tensor"
)

// A pattern is an expression whose operands are wildcards. It matches across the Maps that
// compute a value, with the operands of commutative primitives in either order.

// bindings gives the value that each wildcard stands for, by its operand number.
type bindings [8]*graph.Value

func wildcard(number int) *expr.Expr { return expr.Arg(number, tensor.Float32) }

func (b bindings) at(wildcard *expr.Expr) *graph.Value { return b[wildcard.Bits] }

// site is a value, or else a node within the expression of a Map that has the given inputs.
type site struct {
	value  *graph.Value
	node   *expr.Expr
	inputs []*graph.Value
}

func siteOf(node *expr.Expr, inputs []*graph.Value) site {
	switch node.Op {
	case expr.OpArg:
		return site{value: inputs[node.Bits]}
	case expr.OpConst:
		scalar := tensor.New(node.Type, nil)
		scalar.SetBits(0, node.Bits)
		return site{value: &graph.Value{Info: graph.InfoOf(scalar)}}
	}
	return site{node: node, inputs: inputs}
}

// match lists the ways in which any of the patterns fits v.
func match(v *graph.Value, patterns ...*expr.Expr) []bindings {
	var all []bindings
	for _, pattern := range patterns {
		all = append(all, site{value: v}.match(pattern, bindings{})...)
	}
	return all
}

func (s site) match(pattern *expr.Expr, bound bindings) []bindings {
	if want, ok := pattern.Constant(); ok {
		if got, ok := scalar(s.value); ok && got == want {
			return []bindings{bound}
		}
		return nil
	}
	if pattern.Op == expr.OpArg {
		if earlier := bound.at(pattern); s.value == nil || earlier != nil && !same(earlier, s.value) {
			return nil
		}
		bound[pattern.Bits] = s.value
		return []bindings{bound}
	}
	if s.value != nil {
		m, ok := graph.ProducedBy[ops.Map](s.value)
		if !ok || m.Expr.Op != pattern.Op || !readsAll(m.Expr, len(s.value.Node.Inputs)) {
			return nil
		}
		s = site{node: m.Expr, inputs: s.value.Node.Inputs}
	}
	if s.node.Op != pattern.Op {
		return nil
	}
	found := s.matchOperands(pattern, bound, []int{0, 1, 2})
	if pattern.Op.Commutes() {
		found = append(found, s.matchOperands(pattern, bound, []int{1, 0, 2})...)
	}
	return found
}

func (s site) matchOperands(pattern *expr.Expr, bound bindings, order []int) []bindings {
	found := []bindings{bound}
	for i, operand := range pattern.Args {
		var next []bindings
		for _, b := range found {
			next = append(next, siteOf(s.node.Args[order[i]], s.inputs).match(operand, b)...)
		}
		found = next
	}
	return found
}

func same(a, b *graph.Value) bool {
	x, aIsScalar := scalar(a)
	y, bIsScalar := scalar(b)
	return a == b || aIsScalar && bIsScalar && x == y
}

// readsAll reports whether no input of a tidy Map is there only to give the result its shape.
func readsAll(e *expr.Expr, inputs int) bool {
	for _, instr := range e.Flatten() {
		if instr.Op == expr.OpArg {
			inputs--
		}
	}
	return inputs == 0
}

// scalar returns the value of a constant of rank zero.
func scalar(v *graph.Value) (float64, bool) {
	if v == nil || v.Const == nil || len(v.Shape) > 0 {
		return 0, false
	}
	return v.Const.Float(0), true
}

// scaled takes apart a product or a quotient of a value and a scalar constant.
func scaled(v *graph.Value) (_ *graph.Value, factor float64, ok bool) {
	x, c := wildcard(0), wildcard(1)
	for _, b := range match(v, x.Mul(c)) {
		if factor, ok := scalar(b.at(c)); ok {
			return b.at(x), factor, true
		}
	}
	for _, b := range match(v, x.Div(c)) {
		if divisor, ok := scalar(b.at(c)); ok && divisor != 0 {
			return b.at(x), 1 / divisor, true
		}
	}
	return v, 1, false
}
