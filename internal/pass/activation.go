package pass

import (
	"math"
	"slices"

	"github.com/octane/octane/internal/expr"
	"github.com/octane/octane/internal/graph"
	"github.com/octane/octane/internal/tensor"
)

// activations gives the cheapest spelling of the functions that exporters build around a primitive.
var activations = map[expr.Prim]func(*expr.Expr) *expr.Expr{
	expr.OpErf: expr.Gelu, expr.OpTanh: expr.GeluTanh, expr.OpExp: expr.Silu,
}

// respellActivations finds activations by their values, which are the same however the formula
// is arranged. That is sound because it only looks through smooth primitives.
func respellActivations(r *graph.Rewriter, node *graph.Node, in []*graph.Value) *graph.Value {
	return rewriteMap(r, node, in, respell)
}

func respell(top *expr.Expr) *expr.Expr {
	if top.Type != tensor.Float32 || !slices.Contains([]expr.Prim{expr.OpMul, expr.OpDiv, expr.OpAdd, expr.OpFMA}, top.Op) {
		return top
	}
	for _, core := range top.Nodes() {
		activation := activations[core.Op]
		if activation == nil {
			continue
		}
		for _, x := range core.Args[0].Nodes() {
			if x.Type == tensor.Float32 && x.Op != expr.OpConst && isFunction(top, x, activation) {
				return activation(x)
			}
		}
	}
	return top
}

// isFunction reports whether top is a smooth function of x alone, and agrees with f.
func isFunction(top, x *expr.Expr, f func(*expr.Expr) *expr.Expr) bool {
	variable := expr.Arg(0, tensor.Float32)
	isolated := map[*expr.Expr]*expr.Expr{x: variable}
	for _, node := range top.Nodes() {
		args := make([]*expr.Expr, len(node.Args))
		for i, arg := range node.Args {
			args[i] = isolated[arg]
		}
		if node != x && smooth(node) && !slices.Contains(args, nil) {
			isolated[node] = &expr.Expr{Op: node.Op, Type: node.Type, Args: args, Bits: node.Bits}
		}
	}
	if isolated[top] == nil {
		return false
	}
	difference := isolated[top].Sub(f(variable)).Flatten().Evaluator()
	for _, at := range []float64{-0.9, 0.1, -0.3, 0.7, 1.3, -1.7, 2.3, -2.9, 4.1, -6.1, 50, -50} {
		if gap := tensor.Float32.Float(difference([]tensor.Bits{tensor.Float32.FromFloat(at)})); !(math.Abs(gap) <= 1e-6*math.Abs(at)) {
			return false
		}
	}
	return true
}

func smooth(node *expr.Expr) bool {
	switch node.Op {
	case expr.OpConst, expr.OpAdd, expr.OpSub, expr.OpMul, expr.OpDiv, expr.OpFMA, expr.OpNeg, expr.OpPow:
		return true
	}
	return activations[node.Op] != nil
}
