package pass

import (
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
