package pass

import (
	"slices"

	"github.com/octane/octane/internal/graph"
	"github.com/octane/octane/internal/ops"
)

// dropIdentity bypasses nodes that leave their input as it is, and reshapes that only feed a reshape.
func dropIdentity(r *graph.Rewriter, node *graph.Node, in []*graph.Value) *graph.Value {
	if len(in) == 0 {
		return nil
	}
	x, shape := in[0], node.Outputs[0].Shape
	unchanged := false
	switch op := node.Op.(type) {
	case ops.Reshaper:
		return shortenReshape(r, in, node.Outputs[0])
	case ops.Expand:
		unchanged = shape.Static() && shape.Equal(x.Shape)
	case ops.Slice:
		unchanged = shape.Static() && shape.Equal(x.Shape) && !slices.ContainsFunc(op.Steps, negative)
	case ops.Pad:
		width, same := uniform(in[1])
		unchanged = same && width == 0
	case ops.Concat:
		unchanged = len(in) == 1
	}
	if unchanged {
		return x
	}
	return nil
}

func shortenReshape(r *graph.Rewriter, in []*graph.Value, result *graph.Value) *graph.Value {
	if !result.Shape.Static() {
		return nil
	}
	source := in[0]
	if _, ok := graph.ProducedBy[ops.Reshaper](source); ok {
		source = source.Node.Inputs[0]
	}
	switch {
	case in[0].Shape.Equal(result.Shape):
		return in[0]
	case source.Shape.Equal(result.Shape):
		return source
	case source != in[0]:
		return r.Add(ops.Reshape{}, source, r.Ints(result.Shape...))
	}
	return nil
}

func negative(n int) bool { return n < 0 }
