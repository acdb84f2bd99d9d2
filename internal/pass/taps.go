package pass

import (
	"slices"

	"github.com/octane/octane/internal/graph"
	"github.com/octane/octane/internal/ops"
	"github.com/octane/octane/internal/tensor"
)

// dropIdleTaps crops the taps of a convolution that only ever meet padding, as
// most of a widely dilated one's do on a small feature map.
func dropIdleTaps(r *graph.Rewriter, node *graph.Node, in []*graph.Value) *graph.Value {
	conv, ok := node.Op.(ops.Conv)
	if !ok || conv.Ceil || conv.Fill != nil || in[ops.InWeights].Const == nil || !in[ops.InData].Shape[2:].Static() {
		return nil
	}
	sweeps, _ := conv.Sweeps(in[ops.InData].Shape) // the builder has checked them
	weights := in[ops.InWeights].Const
	kept, pads := tensor.RowMajor(weights.Shape()), make([]int, 2*len(sweeps))
	for i, s := range sweeps {
		// The last output reaches furthest right with its first taps, and the first furthest left with its last.
		first := max(0, s.Before-(s.Out-1)*s.Stride+s.Dilation-1) / s.Dilation
		last := min(s.Kernel-1, (s.In-1+s.Before)/s.Dilation)
		pads[i], pads[len(sweeps)+i] = s.Before-first*s.Dilation, s.After-(s.Kernel-1-last)*s.Dilation
		if last < first || min(pads[i], pads[len(sweeps)+i]) < 0 {
			return nil
		}
		kept = kept.Slice(2+i, first, last-first+1, 1)
	}
	if kept.Shape.Equal(weights.Shape()) {
		return nil
	}
	conv.Kernel, conv.Pads, conv.Padding = slices.Clone(kept.Shape[2:]), pads, ops.PadExplicit
	return r.Add(conv, slices.Concat(in[:ops.InWeights], []*graph.Value{r.Const(weights.Select(kept))}, in[ops.InBias:])...)
}
