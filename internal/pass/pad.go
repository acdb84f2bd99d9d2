package pass

import (
	"slices"

	"github.com/octane/octane/internal/graph"
	"github.com/octane/octane/internal/ops"
)

// foldPad lets a convolution supply the zeros that a Pad puts around its data.
func foldPad(r *graph.Rewriter, node *graph.Node, in []*graph.Value) *graph.Value {
	conv, ok := node.Op.(ops.Conv)
	if !ok || conv.Padding != ops.PadExplicit || conv.Ceil || conv.Fill != nil {
		return nil
	}
	if _, ok := graph.ProducedBy[ops.Pad](in[ops.InData]); !ok {
		return nil
	}
	pad := in[ops.InData].Node.Inputs
	if fill, ok := uniform(pad[2]); !ok || fill != 0 || pad[1].Const == nil {
		return nil
	}
	widths := pad[1].Const.Ints()
	before, after := widths[:len(widths)/2], widths[len(widths)/2:]
	if slices.Min(widths) < 0 || max(before[0], before[1], after[0], after[1]) > 0 {
		return nil
	}
	pads := slices.Concat(before[2:], after[2:])
	for i, own := range conv.Pads {
		pads[i] += own
	}
	conv.Pads = pads
	return r.Add(conv, slices.Concat(pad[:1], in[1:])...)
}
