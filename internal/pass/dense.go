package pass

import (
	"slices"

	"github.com/octane/octane/internal/graph"
	"github.com/octane/octane/internal/ops"
	"github.com/octane/octane/internal/tensor"
)

// makeDense turns each product with a constant matrix into a Dense. Layers that shared weights still do.
func makeDense(g *graph.Graph) (*graph.Graph, error) {
	transposed := map[*tensor.Tensor]*tensor.Tensor{}
	return rewrite(g, func(r *graph.Rewriter, node *graph.Node, in []*graph.Value) *graph.Value {
		if _, ok := node.Op.(ops.MatMul); !ok || in[1].Const == nil || !in[1].DType.IsFloat() {
			return nil
		}
		x, w, rank := in[0], in[1].Const, len(in[1].Shape)
		if rank > len(x.Shape) || w.Shape()[:rank-2].Size() != 1 {
			return nil
		}
		matrix := w.Shape()[rank-2:]
		if transposed[w] == nil {
			transposed[w] = w.Select(tensor.RowMajor(matrix).Permute([]int{1, 0}))
		}
		bias := tensor.New(ops.Wide(w.DType()), matrix[1:])
		return r.Add(ops.Dense{}, x, r.Const(transposed[w]), r.Const(bias))
	})
}

// unflattenDense undoes the flattening of rows around a Dense, which exporters need for a Gemm.
func unflattenDense(r shaper, node *graph.Node, in []*graph.Value) *graph.Value {
	if _, ok := node.Op.(ops.Reshaper); !ok || !r.SoleUse(in[0]) {
		return nil
	}
	if _, ok := graph.ProducedBy[ops.Dense](in[0]); !ok {
		return nil
	}
	layer, v := in[0].Node, r.Add(node.Op, in...)
	data := layer.Inputs[ops.InData]
	if _, flattened := graph.ProducedBy[ops.Reshaper](data); !flattened || len(v.Shape) == 0 {
		return v
	}
	dims, last := slices.Clone(r.of(v)), len(v.Shape)-1
	if !dims[last].is(layer.Inputs[ops.InBias].Shape[0]) || startAt(dims, v) {
		return v
	}
	dims[last] = fixed(layer.Inputs[ops.InWeights].Shape[1])
	r.NodeName = layer.Name
	return r.Add(layer.Op, append([]*graph.Value{r.reshape(data, dims...)}, layer.Inputs[1:]...)...)
}
