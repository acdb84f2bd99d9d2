package pass

import (
	"slices"

	"github.com/octane/octane/internal/graph"
	"github.com/octane/octane/internal/ops"
)

// raiseAverage pools before a 1x1 convolution and not after it, which leaves it fewer pixels.
func raiseAverage(r *graph.Rewriter, node *graph.Node, in []*graph.Value) *graph.Value {
	pool, ok := node.Op.(ops.Pool)
	if !ok || !pool.Average || pads(pool.Window) || !slices.ContainsFunc(pool.Strides, aboveOne) || !r.SoleUse(in[0]) {
		return nil
	}
	conv, ok := graph.ProducedBy[ops.Conv](in[0])
	if _, isFloat := weightedAxis(in[0]); !ok || !isFloat || pads(conv.Window) || slices.ContainsFunc(slices.Concat(conv.Kernel, conv.Strides), aboveOne) {
		return nil
	}
	layer := in[0].Node
	pooled := r.Add(pool, layer.Inputs[ops.InData])
	r.NodeName = layer.Name
	return r.Add(conv, append([]*graph.Value{pooled}, layer.Inputs[1:]...)...)
}

func pads(w ops.Window) bool {
	return w.Padding != ops.PadExplicit || slices.ContainsFunc(w.Pads, func(pad int) bool { return pad > 0 })
}

func aboveOne(n int) bool { return n > 1 }
