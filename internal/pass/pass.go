// Package pass simplifies graphs. Each pass takes time in proportion to the
// graph's size, works while dimensions are unknown, and leaves a name only on a
// tensor that has the values it had in the model.
package pass

import (
	"fmt"

	"github.com/octane/octane/internal/graph"
	"github.com/octane/octane/internal/tensor"
)

type pass struct {
	name string
	run  func(*graph.Graph) (*graph.Graph, error)
}

// passes run in this order. The builder checks every node that they make.
var passes = []pass{
	{"drop identities", rewriting(dropIdentity)},
	{"tidy maps", rewriting(tidyMap)},
	{"share subexpressions", shareSubexpressions},
	{"make dense", makeDense},
	{"sink transposes", rewriting(sinkTranspose)}, // brings convolutions next to what they absorb
	{"fold padding", rewriting(foldPad)},
	{"fold scale and shift", rewriting(foldAffine)}, // before fusion hides them in larger expressions
	{"fuse maps", FuseMaps},
}

// Simplify returns a graph that computes what g does, apart from rounding, with less work.
func Simplify(g *graph.Graph) (*graph.Graph, error) {
	for _, p := range passes {
		var err error
		if g, err = p.run(g); err != nil {
			return nil, fmt.Errorf("pass %q: %w", p.name, err)
		}
	}
	return g, nil
}

// rule is a graph.Rule for nodes that have one output. It returns nil to keep the node.
type rule func(r *graph.Rewriter, node *graph.Node, in []*graph.Value) *graph.Value

func rewrite(g *graph.Graph, apply rule) (*graph.Graph, error) {
	return graph.Rewrite(g, func(r *graph.Rewriter, node *graph.Node, in []*graph.Value) []*graph.Value {
		if v := apply(r, node, in); v != nil {
			return []*graph.Value{v}
		}
		return nil
	})
}

func rewriting(apply rule) func(*graph.Graph) (*graph.Graph, error) {
	return func(g *graph.Graph) (*graph.Graph, error) { return rewrite(g, apply) }
}

// stretched reports whether broadcasting shape to result is known to repeat elements.
func stretched(shape, result tensor.Shape) bool {
	for axis, d := range result {
		if d != 1 && alignedDim(shape, len(result), axis) == 1 {
			return true
		}
	}
	return false
}

// alignedDim is the dimension that shape has along an axis once it is broadcast to the given rank.
func alignedDim(shape tensor.Shape, rank, axis int) int {
	if axis -= rank - len(shape); axis >= 0 {
		return shape[axis]
	}
	return 1
}

// uniform returns the value of a constant whose elements are all the same.
func uniform(v *graph.Value) (tensor.Bits, bool) {
	if v.Const == nil || v.Const.Len() == 0 {
		return 0, false
	}
	first := v.Const.Bits(0)
	for i := range v.Const.Len() {
		if v.Const.Bits(i) != first {
			return 0, false
		}
	}
	return first, true
}

// count lists the integers from zero up to n.
func count(n int) []int {
	numbers := make([]int, n)
	for i := range numbers {
		numbers[i] = i
	}
	return numbers
}
