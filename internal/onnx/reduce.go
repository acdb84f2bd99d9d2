package onnx

import (
	"fmt"

	"github.com/octane/octane/internal/compose"
	"github.com/octane/octane/internal/expr"
	"github.com/octane/octane/internal/ops"
	"github.com/octane/octane/internal/tensor"
)

// reducer combines elements along the node's axes, which keep a size of one.
type reducer func(x value, kind ops.Reduction) value

// reduction is an operator of the Reduce family.
func reduction(formula func(x value, reduce reducer) value) translator {
	return single(func(n *node) value {
		x, axes := n.in(0), n.parameter("axes", 1)
		keep, noop := n.int("keepdims", 1) != 0, n.flag("noop_with_empty_axes")
		if !axes.Given() || n.length(axes) == 0 {
			if axes = n.Vector(ops.Count(x.Rank())); noop {
				axes = n.Vector()
			}
		}
		y := formula(x, func(x value, kind ops.Reduction) value { return n.reduce(x, kind, axes) })
		if keep {
			return y
		}
		return n.squeezeAxes(y, axes)
	})
}

func (n *node) reduce(x value, kind ops.Reduction, axes value) value {
	switch {
	case axes.Shape[0] == 0:
		return x
	case axes.Const != nil:
		return x.Reduce(kind, n.axes(axes.Const.Ints(), x.Rank())...)
	case kind == ops.Mean:
		count := x.AllDims().Gather(0, axes).Reduce(ops.Prod, 0).Scalar()
		return n.reduce(x, ops.Sum, axes).Div(count.Cast(x.DType))
	}
	chosen := n.axisMask(axes, x.Rank())
	for axis := range x.Rank() {
		x = n.If(chosen.At(0, axis), func() []value { return []value{x.Reduce(kind, axis)} }, func() []value { return []value{x} })[0]
	}
	return x
}

// axisMask says of each axis whether it is among some that are only known at run time.
func (n *node) axisMask(axes value, rank int) value {
	return n.Zeros(tensor.Bool, rank).Scatter(0, "", n.Scalar(tensor.Bool, 1).Expand(n.length(axes)), axes)
}

// withAxis applies a function to an axis that may only be known at run time.
func (n *node) withAxis(axis value, rank int, apply func(axis int) value) value {
	if axis = axis.Scalar(); axis.Const != nil {
		return apply(n.axis(int(axis.Const.Int(0)), rank))
	}
	var from func(candidate int) []value
	from = func(candidate int) []value {
		chosen := axis.Equal(candidate).Or(axis.Equal(candidate - rank))
		if candidate >= rank-1 {
			return []value{apply(n.axis(candidate, rank)).Assert(chosen, fmt.Sprintf("the axis is out of range for rank %d", rank))}
		}
		return n.If(chosen, func() []value { return []value{apply(candidate)} }, func() []value { return from(candidate + 1) })
	}
	return from(0)[0]
}

func plain(kind ops.Reduction) translator {
	return reduction(func(x value, reduce reducer) value { return reduce(x, kind) })
}

// inFloats applies a function that needs floats to numbers of any type.
func inFloats(x value, apply func(value) value) value {
	if x.DType.IsFloat() {
		return apply(x)
	}
	return apply(x.Cast(tensor.Float64)).Cast(x.DType)
}

func reduceL1(x value, reduce reducer) value { return reduce(x.Map(abs), ops.Sum) }

func reduceSumSquare(x value, reduce reducer) value { return reduce(x.Map(square), ops.Sum) }

func reduceL2(x value, reduce reducer) value {
	return inFloats(x, func(x value) value { return reduceSumSquare(x, reduce).Map(sqrt) })
}

func reduceLogSum(x value, reduce reducer) value {
	return inFloats(x, func(x value) value { return reduce(x, ops.Sum).Map(log) })
}

func reduceLogSumExp(x value, reduce reducer) value {
	return inFloats(x, func(x value) value {
		shift := reduce(x, ops.Max).Map(finiteOrZero)
		return reduce(x.Sub(shift).Map(exp), ops.Sum).Map(log).Add(shift)
	})
}

func finiteOrZero(x *expr.Expr) *expr.Expr {
	return x.Like(negativeInfinity).Less(neg(abs(x))).Select(x, x.Like(0))
}

func argExtreme(kind ops.Reduction) translator {
	return single(func(n *node) value {
		x := n.in(0)
		axis := n.axis(n.int("axis", 0), x.Rank())
		y := x.Reduce(kind, axis)
		if n.flag("select_last_index") {
			y = x.Dim(axis).Sub(1).Sub(x.Reverse(axis).Reduce(kind, axis))
		}
		if n.int("keepdims", 1) == 0 {
			y = y.Squeeze(axis)
		}
		return y
	})
}

func cumulative(kind ops.Reduction, neutral int) translator {
	return single(func(n *node) value {
		x, exclusive, reverse := n.in(0), n.flag("exclusive"), n.flag("reverse")
		return n.withAxis(n.in(1), x.Rank(), func(axis int) value {
			y := x
			if reverse {
				y = y.Reverse(axis)
			}
			if exclusive {
				y = y.PadAxis(axis, neutral, 1, 0).Slice(axis, 0, -1)
			}
			if y = y.Accumulate(kind, axis); reverse {
				y = y.Reverse(axis)
			}
			return y
		})
	})
}

func topK(n *node) []value {
	n.ignore("sorted") // any order will do without it
	x, count := n.in(0), n.optional(1)
	if n.opset < 10 {
		count = n.Vector(n.count("k", 0))
	}
	count = n.Vector(n.required(count, "k"))
	axis := n.axis(n.int("axis", -1), x.Rank())
	indices := n.Add(ops.Rank{Axis: axis, Ascending: n.int("largest", 1) == 0}, x, count)
	return []value{x.Gather(0, indices.IndicesAlong(axis)...), indices}
}

func negativeLogLikelihoodLoss(n *node) value {
	return n.likelihoodLoss(n.ranked(0, 2, tensor.MaxRank))
}

func softmaxCrossEntropyLoss(n *node) []value {
	logs := n.in(0).LogSoftmax(1)
	return []value{n.likelihoodLoss(logs), logs}
}

func (n *node) likelihoodLoss(logs value) value {
	targets := n.ranked(1, logs.Rank()-1, logs.Rank()-1).Cast(tensor.Int64)
	ignored := targets.Equal(n.int("ignore_index", compose.End))
	targets = ignored.Select(0, targets)
	weights := n.Scalar(logs.DType, 1)
	if n.has(2) {
		weights = n.in(2).Gather(0, targets)
	}
	picked := logs.Gather(0, targets.Unsqueeze(1).IndicesAlong(1)...).Squeeze(1)
	losses, all := ignored.Select(0, picked.Neg().Mul(weights)), ops.Count(targets.Rank())
	switch n.choice("reduction", "mean", "sum", "none") {
	case "mean":
		return losses.Sum(all...).Div(ignored.Select(0, weights).Sum(all...))
	case "sum":
		return losses.Sum(all...)
	}
	return losses
}
