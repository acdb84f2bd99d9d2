package pass

import (
	"slices"

	"github.com/octane/octane/internal/graph"
	"github.com/octane/octane/internal/ops"
	"github.com/octane/octane/internal/tensor"
)

// FlattenChannelsLast reorders the weights of each Dense that reads flattened images, so that it
// takes them as they lie in memory and needs no copy. It comes after quantisation, which follows channels by their order.
func FlattenChannelsLast(g *graph.Graph) (*graph.Graph, error) {
	return rewrite(g, func(r *graph.Rewriter, node *graph.Node, in []*graph.Value) *graph.Value {
		if _, ok := node.Op.(ops.Dense); !ok {
			return nil
		}
		flat, weights := in[ops.InData], in[ops.InWeights].Const
		if _, ok := graph.ProducedBy[ops.Reshaper](flat); !ok || weights == nil || len(flat.Shape) != 2 {
			return nil
		}
		images := flat.Node.Inputs[0]
		if len(images.Shape) != 4 || !convolved(images) || images.Shape[1:].Size() != weights.Shape()[1] || images.Shape[2:].Size() == 1 {
			return nil
		}
		order := []int{0, 2, 3, 1}
		weights = weights.Select(tensor.RowMajor(images.Shape.With(0, weights.Shape()[0])).Permute(order)).Select(tensor.RowMajor(weights.Shape()))
		flat = r.Add(ops.Reshape{ZeroCopies: true}, transpose(r.Builder, images, order), r.Ints(0, weights.Shape()[1]))
		return r.Add(node.Op, append([]*graph.Value{flat, r.Const(weights)}, in[ops.InBias:]...)...)
	})
}

// convolved reports whether v is stored channels-last.
func convolved(v *graph.Value) bool {
	if v.Node == nil {
		return false
	}
	switch v.Node.Op.(type) {
	case ops.Conv, ops.Pool, ops.RegionPool:
		return true
	case ops.Map, ops.Concat:
		data := slices.IndexFunc(v.Node.Inputs, computed)
		return data >= 0 && convolved(v.Node.Inputs[data])
	}
	return false
}
