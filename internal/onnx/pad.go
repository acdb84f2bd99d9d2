package onnx

import (
	"github.com/octane/octane/internal/compose"
	"github.com/octane/octane/internal/ops"
)

func pad(n *node) value {
	x, widths := n.in(0), n.required(n.parameter("pads", 1), "pads")
	rank := x.Rank()
	if n.has(3) {
		axes := n.Vector(n.in(3))
		count := n.length(axes)
		widths = n.Vector(n.spread(widths.Slice(0, 0, count), axes, rank, 0), n.spread(widths.Slice(0, count, compose.End), axes, rank, 0))
	}
	if n.length(widths) != 2*rank {
		n.failf("has %d widths for shape %v", n.length(widths), x.Shape)
	}
	var fill compose.Operand = n.float("value", 0)
	if n.has(2) && n.in(2).Shape.Size() != 0 {
		fill = n.in(2).Scalar()
	}
	mode := n.choice("mode", "constant", "reflect", "edge", "wrap")
	if mode == "constant" {
		return x.Pad(fill, widths)
	}
	for axis := range rank {
		if known := widths.Known(); known[axis] != 0 || known[rank+axis] != 0 {
			x = n.extend(x, axis, widths.At(0, axis), widths.At(0, rank+axis), mode)
		}
	}
	return x
}

// extend pads an axis with its own elements.
func (n *node) extend(x value, axis int, before, after value, mode string) value {
	first := before.Neg().Max(0)
	kept := x.Dim(axis).Sub(first).Add(after.Min(0))
	at := n.Iota(x.Dim(axis).Add(before).Add(after)).Sub(before.Max(0))
	switch mode {
	case "edge":
		at = at.Clamp(0, kept.Sub(1))
	case "wrap":
		at = at.Rem(kept).Add(kept).Rem(kept)
	default:
		at = reflect(at, kept.Sub(1))
	}
	return x.Gather(axis, at.Add(first))
}

func centerCropPad(n *node) value {
	x, axes := n.in(0), n.ints("axes")
	if axes == nil {
		axes = ops.Count(x.Rank())
	}
	excess := n.spread(n.Vector(n.in(1)).Sub(x.AllDims().Gather(0, n.Vector(axes))), n.Vector(axes), x.Rank(), 0)
	return x.Pad(0, excess.Div(2), excess.Sub(excess.Div(2)))
}
