// Package pass simplifies graphs. Each pass takes time in proportion to the
// graph's size, works while dimensions are unknown, and leaves a name only on a
// tensor that has the values it had in the model.
package pass

import (
	"fmt"
	"slices"

	"github.com/octane/octane/internal/expr"
	"github.com/octane/octane/internal/graph"
	"github.com/octane/octane/internal/ops"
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
	{"sink expands", rewriting(sinkExpand)},
	{"fold shapes", shaping(foldShapes)},
	{"tidy maps again", rewriting(tidyMap)},
	{"shorten views", shaping(shortenViews)},
	{"share subexpressions", shareSubexpressions}, // patterns tell values apart by identity
	{"find normalizations", shaping(findNormalize)},
	{"find log-softmax", rewriting(findLogSoftmax)},
	{"find attention", shaping(findAttention)},
	{"make dense", makeDense},
	{"fold biases", rewriting(foldAffine)},
	{"fold shapes again", shaping(foldShapes)}, // attention has tied dimensions together
	{"unflatten dense", shaping(unflattenDense)},
	{"shorten views again", shaping(shortenViews)},
	{"sink transposes", rewriting(sinkTranspose)}, // brings convolutions next to what they absorb
	{"raise maps", raiseMaps},
	{"fold padding", rewriting(foldPad)},
	{"drop idle taps", rewriting(dropIdleTaps)},
	{"fold scale and shift", rewriting(foldAffine)}, // before fusion hides them in larger expressions
	{"raise averages", rewriting(raiseAverage)},
	{"share subexpressions again", shareSubexpressions},
	{"merge siblings", mergeSiblings},
	{"raise slices", raiseSlices},
	{"nest concatenations", nestConcats},
	{"fuse maps", FuseMaps},
	{"respell activations", rewriting(respellActivations)},
}

// Simplify returns a graph that computes what g does, apart from rounding, with less work.
func Simplify(g *graph.Graph) (*graph.Graph, error) {
	g, err := simplifyBodies(g)
	if err != nil {
		return nil, err
	}
	for _, p := range passes {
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

func computed(v *graph.Value) bool { return v.Const == nil }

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

// without lists the axes of a rank, apart from some.
func without(rank int, axes []int) []int {
	return slices.DeleteFunc(ops.Count(rank), func(axis int) bool { return slices.Contains(axes, axis) })
}

// primitive adds a Map of one primitive.
func primitive(b *graph.Builder, op expr.Prim, in ...*graph.Value) *graph.Value {
	return ops.Elementwise(b, func(x ...*expr.Expr) *expr.Expr { return expr.Apply(op, x...) }, in...)
}
