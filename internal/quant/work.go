package quant

import (
	"github.com/octane/octane/internal/graph"
	"github.com/octane/octane/internal/ops"
	"github.com/octane/octane/internal/tensor"
)

// sizes holds the shape of each value, as far as it is known.
type sizes map[*graph.Value]tensor.Shape

// shapesAt works the shapes out for inputs of the given ones. Those that do not suit the graph leave it open.
func (n *network) shapesAt(inputs []tensor.Shape) sizes {
	found := sizes{}
	for _, v := range n.values() {
		found[v] = v.Shape
	}
	if inputs == nil {
		return found
	}
	_, _ = graph.Build(func(b *graph.Builder) {
		fixed := make([]*graph.Value, len(inputs))
		for i, in := range n.Inputs {
			fixed[i], found[in.Value] = b.Input(in.Name, in.DType, inputs[i]), inputs[i]
		}
		b.Inline(n.Graph, fixed, func(r *graph.Rewriter, node *graph.Node, in []*graph.Value) []*graph.Value {
			out := r.AddN(node.Op, in...)
			for i, v := range out {
				found[node.Outputs[i]] = v.Shape
			}
			return out
		})
	})
	return found
}

// elements counts an open dimension as one.
func (s sizes) elements(v *graph.Value) int {
	count := 1
	for axis := range v.Shape {
		count *= s.dim(v, axis)
	}
	return count
}

func (s sizes) dim(v *graph.Value, axis int) int {
	if shape, ok := s[v]; ok {
		return max(shape[axis], 1)
	}
	return max(v.Shape[axis], 1)
}

func (s sizes) multiplyAdds(node *graph.Node) int {
	switch out, in := node.Outputs[0], node.Inputs; node.Op.(type) {
	case ops.Conv, ops.Dense:
		return s.elements(out) * in[ops.InWeights].Shape[1:].Size()
	case ops.Recur:
		return s.elements(out) * in[ops.InRecurWeights].Shape[0]
	case ops.MatMul:
		return s.elements(out) * s.dim(in[0], len(in[0].Shape)-1)
	case ops.Attention:
		return (s.elements(in[ops.InQueries]) + s.elements(out)) * s.dim(in[ops.InKeys], 1)
	}
	return 0
}
