package onnx

import (
	"slices"

	"github.com/octane/octane/internal/compose"
	"github.com/octane/octane/internal/expr"
	"github.com/octane/octane/internal/ops"
	"github.com/octane/octane/internal/tensor"
)

// affine is x*scale + shift, where the shift may be left out.
func affine(x, scale, shift value) value {
	if !shift.Given() {
		return x.Mul(scale.Cast(x.DType))
	}
	return x.Apply(expr.OpFMA, scale.Cast(x.DType), shift.Cast(x.DType))
}

func (n *node) normalize(x value, axes []int) value {
	return n.Add(ops.Normalize{Axes: axes, Epsilon: float32(n.float("epsilon", 1e-5))}, x)
}

// moments gives the mean and the variance along some axes, which keep a size of one.
func moments(x value, axes []int) (mean, variance value) {
	mean = x.Reduce(ops.Mean, axes...)
	return mean, x.Sub(mean).Map(square).Reduce(ops.Mean, axes...)
}

func batchNormalization(n *node) []value {
	n.ignore("spatial", "is_test") // the parameters' shape says the same
	x, momentum := n.ranked(0, 2, tensor.MaxRank), n.float("momentum", 0.9)
	mean, variance := n.in(3).Cast(x.DType), n.in(4).Cast(x.DType)
	var running []value
	if n.flag("training_mode") {
		axes := slices.Delete(ops.Count(x.Rank()), 1, 2)
		m, v := moments(x, axes)
		blend := func(old, fresh value) value { return old.Mul(momentum).Add(fresh.Mul(1 - momentum)) }
		running = []value{blend(mean, m.Squeeze(axes...)), blend(variance, v.Squeeze(axes...))}
		mean, variance = m.Squeeze(axes...), v.Squeeze(axes...)
	}
	scale := n.in(1).Cast(x.DType).Div(variance.Add(n.float("epsilon", 1e-5)).Map(sqrt))
	shift := n.in(2).Cast(x.DType).Sub(mean.Mul(scale))
	return append([]value{affine(x, scale.Along(1, x.Rank()), shift.Along(1, x.Rank()))}, running...)
}

func instanceNormalization(n *node) value {
	x := n.spatial(0)
	return affine(n.normalize(x, compose.Axes(2, x.Rank())), n.in(1).Along(1, x.Rank()), n.in(2).Along(1, x.Rank()))
}

func groupNormalization(n *node) value {
	n.ignore("stash_type") // statistics are never narrower than float32
	x, groups := n.ranked(0, 2, tensor.MaxRank), n.count("num_groups", 0)
	y := n.normalize(x.Split(1, groups, x.Dim(1).Div(groups)), compose.Axes(2, x.Rank()+1))
	scaled := func(y value) value { return affine(y, n.in(1).Along(1, y.Rank()), n.in(2).Along(1, y.Rank())) }
	if n.opset < 21 { // one scale for each group, not for each channel
		return scaled(y).Merge(1, 3)
	}
	return scaled(y.Merge(1, 3))
}

// trailingAxes are those from the axis attribute on.
func (n *node) trailingAxes(x value) []int {
	n.ignore("stash_type")
	return compose.Axes(n.axis(n.int("axis", -1), x.Rank()), x.Rank())
}

func layerNormalization(n *node) []value {
	x := n.in(0)
	op := ops.Normalize{Axes: n.trailingAxes(x), Epsilon: float32(n.float("epsilon", 1e-5))}
	mean, variance := moments(x, op.Axes)
	inverse := variance.Add(float64(op.Epsilon)).Map(sqrt).Map(reciprocal)
	return []value{affine(n.Add(op, x), n.in(1), n.optional(2)), mean.Cast(tensor.Float32), inverse.Cast(tensor.Float32)}
}

func rmsNormalization(n *node) value {
	x := n.in(0)
	op := ops.Normalize{Axes: n.trailingAxes(x), Epsilon: float32(n.float("epsilon", 1e-5)), RMS: true}
	return affine(n.Add(op, x), n.in(1), value{})
}

func meanVarianceNormalization(n *node) value {
	x, axes := n.in(0), n.ints("axes")
	if axes == nil {
		axes = []int{0, 2, 3}
	}
	mean, variance := moments(x, n.axes(axes, x.Rank()))
	return x.Sub(mean).Div(variance.Map(sqrt).Add(n.float("epsilon", 1e-9)))
}

func lpNormalization(n *node) value {
	x := n.in(0)
	axis := n.axis(n.int("axis", -1), x.Rank())
	norm := n.norm(x, func(powers value) value { return powers.Reduce(ops.Sum, axis) })
	return norm.Equal(0).Select(0, x.Div(norm))
}

// norm takes the p-th root of a sum of p-th powers.
func (n *node) norm(x value, sum func(powers value) value) value {
	switch p := n.count("p", 2); p {
	case 1:
		return sum(x.Map(abs))
	case 2:
		return sum(x.Map(square)).Map(sqrt)
	default:
		return sum(x.Map(abs).Apply(expr.OpPow, p)).Apply(expr.OpPow, 1/float64(p))
	}
}

func lrn(n *node) value {
	const maxSize = 1024 // it costs a node for each channel of the window
	size := n.count("size", 0)
	if size > maxSize {
		n.failf("size is %d; the limit is %d", size, maxSize)
	}
	return n.spatial(0).LRN(size, n.float("alpha", 1e-4), n.float("beta", 0.75), n.float("bias", 1))
}

// alongAxis applies Softmax or its kin. Before opset 13 they work on all the axes from theirs on, as one.
func alongAxis(apply func(n *node, x value, axis int) value) translator {
	return single(func(n *node) value {
		x := n.in(0)
		if n.opset >= 13 {
			return apply(n, x, n.axis(n.int("axis", -1), x.Rank()))
		}
		axis := n.axis(n.int("axis", min(1, x.Rank()-1)), x.Rank())
		if x.Shape[axis+1:].Size() == 1 {
			return apply(n, x, axis)
		}
		return apply(n, x.Merge(axis, x.Rank()), axis).Split(axis, x.Dims(axis, x.Rank()))
	})
}

func softmax(n *node, x value, axis int) value { return n.Add(ops.Softmax{Axis: axis}, x) }

func logSoftmax(_ *node, x value, axis int) value { return x.LogSoftmax(axis) }

func hardmax(_ *node, x value, axis int) value {
	return x.Reduce(ops.ArgMax, axis).Equal(x.Positions(axis)).Cast(x.DType)
}
