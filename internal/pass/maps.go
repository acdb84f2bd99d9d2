package pass

import (
	"github.com/octane/octane/internal/expr"
	"github.com/octane/octane/internal/graph"
	"github.com/octane/octane/internal/ops"
	"github.com/octane/octane/internal/tensor"
)

// tidyMap puts a Map in the form that a formula gives it.
func tidyMap(r *graph.Rewriter, node *graph.Node, in []*graph.Value) *graph.Value {
	return rewriteMap(r, node, in, func(e *expr.Expr) *expr.Expr { return e })
}

// rewriteMap tidies a Map after applying a rule to each node of its expression.
func rewriteMap(r *graph.Rewriter, node *graph.Node, in []*graph.Value, rule func(*expr.Expr) *expr.Expr) *graph.Value {
	m, ok := node.Op.(ops.Map)
	if !ok {
		return nil
	}
	var f formula
	args := make([]*expr.Expr, len(in))
	for i, v := range in {
		args[i] = f.operand(v)
	}
	return f.add(r.Builder, m.Expr.Bind(args...).Rewrite(rule))
}

// formula gathers the inputs of a Map that is being written.
type formula struct {
	inputs  []*graph.Value
	numbers map[*graph.Value]int
}

// operand returns what stands for v in the expression. A scalar constant stands for itself.
func (f *formula) operand(v *graph.Value) *expr.Expr {
	if _, ok := f.numbers[v]; !ok {
		if f.numbers == nil {
			f.numbers = map[*graph.Value]int{}
		}
		f.numbers[v], f.inputs = len(f.inputs), append(f.inputs, v)
	}
	if bits, ok := uniform(v); ok {
		return expr.Const(v.DType, bits)
	}
	return expr.Arg(f.numbers[v], v.DType)
}

// add makes the Map. Its inputs are those that the simplified expression reads,
// in the order in which it does, and then any that only give the result its shape.
func (f *formula) add(b *graph.Builder, e *expr.Expr) *graph.Value {
	var inputs []*graph.Value
	var shape tensor.Shape
	renumbered := make([]*expr.Expr, len(f.inputs))
	keep := func(i int) {
		v := f.inputs[i]
		renumbered[i], inputs = expr.Arg(len(inputs), v.DType), append(inputs, v)
		shape, _ = tensor.Broadcast(shape, v.Shape) // the builder reports a failure
	}
	e = e.Simplify()
	for _, node := range e.Nodes() {
		if node.Op == expr.OpArg {
			keep(int(node.Bits))
		}
	}
	for i, v := range f.inputs {
		if renumbered[i] == nil && !covers(shape, v.Shape) {
			keep(i)
		}
	}
	if e.Op == expr.OpArg && len(inputs) == 1 {
		return inputs[0]
	}
	return b.Add(ops.Map{Expr: e.Bind(renumbered...)}, inputs...)
}

// covers reports whether broadcasting against other is certain to leave shape as it is.
func covers(shape, other tensor.Shape) bool {
	for axis, d := range shape {
		if alignedDim(other, len(shape), axis) != 1 && (d == 1 || d == tensor.Unknown) {
			return false
		}
	}
	return len(other) <= len(shape)
}
