package pass

import (
	"slices"

	"github.com/octane/octane/internal/expr"
	"github.com/octane/octane/internal/graph"
	"github.com/octane/octane/internal/ops"
	"github.com/octane/octane/internal/tensor"
)

// sinkExpand computes a Map before its inputs are broadcast, and not after. Attention
// masks are made that way: one that is the same for every query then stays a row.
func sinkExpand(r *graph.Rewriter, node *graph.Node, in []*graph.Value) *graph.Value {
	if !isMap(node) {
		return nil
	}
	v := r.Add(node.Op, in...)
	x := wildcard(0)
	for _, b := range match(v, expr.Apply(expr.OpLe, x.Like(0), x)) {
		if _, counts := graph.ProducedBy[ops.Iota](viewed(b.at(x))); counts {
			return expandLike(r.Builder, r.Const(tensor.Scalar(true)), v)
		}
	}
	narrow, everyInput := make([]*graph.Value, len(in)), true
	for i, operand := range in {
		narrow[i] = unexpanded(operand)
		everyInput = everyInput && (narrow[i] != operand || operand.Const != nil)
	}
	if slices.Equal(narrow, in) || !everyInput && v.DType != tensor.Bool {
		return v
	}
	return expandLike(r.Builder, r.Add(node.Op, narrow...), v)
}

func expandLike(b *graph.Builder, v, like *graph.Value) *graph.Value {
	return b.Add(ops.Expand{}, v, b.Add(ops.Dims{End: len(like.Shape)}, like))
}

// viewed returns the value at the start of a chain of views.
func viewed(v *graph.Value) *graph.Value {
	for {
		if _, ok := graph.ProducedBy[ops.Viewer](v); !ok {
			return v
		}
		v = v.Node.Inputs[0]
	}
}

// unexpanded returns the least value that is known to broadcast to v.
func unexpanded(v *graph.Value) *graph.Value {
	if source := viewed(v); source.Const != nil && len(source.Shape) == 0 {
		return source
	}
	if _, ok := graph.ProducedBy[ops.Expand](v); ok {
		return unexpanded(v.Node.Inputs[0])
	}
	return v
}
