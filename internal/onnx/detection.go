package onnx

import (
	"github.com/octane/octane/internal/ops"
	"github.com/octane/octane/internal/tensor"
)

func nonMaxSuppression(n *node) value {
	boxes, scores := n.ranked(0, 3, 3), n.ranked(1, 3, 3)
	a, b := boxes.Slice(2, 0, 2), boxes.Slice(2, 2, 4)
	if n.flag("center_point_box") {
		a, b = a.Sub(b.Div(2)), a.Add(b.Div(2))
	}
	scalar := func(i int, dtype tensor.DType) value {
		if n.has(i) && n.in(i).Shape.Size() != 0 {
			return n.in(i).Scalar()
		}
		return n.Scalar(dtype, 0)
	}
	if n.has(4) {
		scores = scores.Greater(n.in(4).Scalar()).Select(scores, negativeInfinity)
	}
	corners := n.Concat(2, a.Min(b), a.Max(b)).Unsqueeze(1)
	kept := n.Add(ops.SuppressAll{}, corners, scores, scalar(2, tensor.Int64), scalar(3, tensor.Float32))
	places := n.positionsOf(kept.AtLeast(0))
	rows := coordinates(places, kept)
	return n.Stack(1, rows[0], rows[1], kept.Flat().Gather(0, places).Cast(tensor.Int64))
}

func maxRoiPool(n *node) value {
	bins := n.ints("pooled_shape")
	if len(bins) != 2 {
		n.failf("pooled_shape must be a height and a width")
	}
	return n.Add(ops.RegionPool{Height: bins[0], Width: bins[1], Scale: float32(n.float("spatial_scale", 1))}, n.in(0), n.in(1))
}
