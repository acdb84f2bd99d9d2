package pass

import (
	"github.com/octane/octane/internal/graph"
	"github.com/octane/octane/internal/ops"
	"github.com/octane/octane/internal/tensor"
)

// sliceGather makes a view of a Gather whose indices are constant and rise evenly.
func sliceGather(r *graph.Rewriter, node *graph.Node, in []*graph.Value) *graph.Value {
	op, ok := node.Op.(ops.Gather)
	if !ok || len(in) != 2 || in[1].Const == nil || len(in[1].Shape) > 1 || in[1].Const.Len() == 0 {
		return nil
	}
	indices, size, step := in[1].Const.Ints(), in[0].Shape[op.Axis], 1
	if size == tensor.Unknown && len(in[1].Shape) == 0 && indices[0] == 0 {
		size = 1 // the Squeeze refuses an empty axis
	}
	for i, index := range indices {
		at, err := ops.ResolveIndex(int64(index), size)
		if indices[i] = at; i == 1 {
			step = at - indices[0]
		}
		if err != nil || step < 1 || at != indices[0]+i*step {
			return nil
		}
	}
	v := r.Add(ops.Slice{Axes: []int{op.Axis}, Steps: []int{step}}, in[0], r.Ints(indices[0]), r.Ints(indices[len(indices)-1]+1))
	if len(in[1].Shape) == 0 {
		return r.Add(ops.Squeeze{Axes: []int{op.Axis}}, v)
	}
	return v
}
