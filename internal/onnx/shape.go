package onnx

import (
	"slices"

	"github.com/octane/octane/internal/compose"
	"github.com/octane/octane/internal/ops"
	"github.com/octane/octane/internal/tensor"
)

func shape(n *node) value {
	x := n.in(0)
	clamp := func(axis int) int {
		if axis < 0 {
			axis += x.Rank()
		}
		return min(max(axis, 0), x.Rank())
	}
	start, end := clamp(n.int("start", 0)), clamp(n.int("end", x.Rank()))
	return x.Dims(start, max(start, end))
}

func size(n *node) value { return n.in(0).Count(0, n.in(0).Rank()) }

func reshape(n *node) value {
	return n.Add(ops.Reshape{ZeroCopies: !n.flag("allowzero")}, n.in(0), n.in(1))
}

func flatten(n *node) value {
	x := n.in(0)
	axis := n.int("axis", 1)
	if axis != x.Rank() {
		axis = n.axis(axis, x.Rank())
	}
	return x.Merge(axis, x.Rank()).Merge(0, axis)
}

func squeeze(n *node) value {
	x, axes := n.in(0), n.parameter("axes", 1)
	if axes.Given() && n.length(axes) > 0 {
		return n.squeezeAxes(x, axes)
	}
	// The rank is settled before a run, so an axis of open size stays.
	return x.Squeeze(slices.DeleteFunc(ops.Count(x.Rank()), func(axis int) bool { return x.Shape[axis] != 1 })...)
}

func (n *node) squeezeAxes(x, axes value) value {
	if axes.Const != nil {
		return x.Squeeze(n.axes(axes.Const.Ints(), x.Rank())...)
	}
	return x.Reshape(x.AllDims().Gather(0, n.otherAxes(axes, x.Rank())))
}

// otherAxes lists, in order, the axes that are not among some that are only known at run time.
func (n *node) otherAxes(axes value, rank int) value {
	return n.Add(ops.Rank{Ascending: true}, n.axisMask(axes, rank).Cast(tensor.Int32), n.Vector(rank-n.length(axes)))
}

func unsqueeze(n *node) value {
	x, axes := n.in(0), n.required(n.parameter("axes", 1), "axes")
	rank := x.Rank() + n.length(axes)
	if axes.Const != nil {
		return x.Unsqueeze(n.axes(axes.Const.Ints(), rank)...)
	}
	return x.Reshape(n.spread(x.AllDims(), n.otherAxes(axes, rank), rank, 1))
}

func (n *node) required(v value, name string) value {
	if !v.Given() {
		n.failf("%s is missing", name)
	}
	return v
}

// spread makes a vector with an element for every axis of one that has elements for some. Axes that are left out stand for the first ones.
func (n *node) spread(values, axes value, rank int, others compose.Operand) value {
	if !axes.Given() {
		axes = n.Iota(n.length(values))
	}
	return n.Scalar(values.DType, others).Expand(rank).Scatter(0, "", values, axes)
}

func transpose(n *node) value {
	x, perm := n.in(0), n.ints("perm")
	if perm == nil {
		perm = ops.Count(x.Rank())
		slices.Reverse(perm)
	}
	return n.Add(ops.Transpose{Perm: n.axes(perm, x.Rank())}, x)
}

func concat(n *node) value {
	n.require("axis")
	parts := n.all()
	rank := slices.MaxFunc(parts, func(a, b value) int { return a.Rank() - b.Rank() }).Rank()
	// PyTorch lets an empty vector stand for nothing, whatever the rank.
	parts = slices.DeleteFunc(parts, func(v value) bool { return v.Rank() != rank && v.Shape.Equal(tensor.Shape{0}) })
	return n.Concat(n.axis(n.int("axis", 0), rank), parts...)
}

func split(n *node) []value {
	x, sizes, count := n.in(0), n.parameter("split", 1), len(n.proto.Outputs)
	axis := n.axis(n.int("axis", 0), x.Rank())
	if n.int("num_outputs", count) != count || sizes.Given() && !sizes.Shape.Compatible(tensor.Shape{count}) {
		n.failf("num_outputs or the sizes do not suit %d outputs", count)
	}
	if !sizes.Given() {
		return n.cut(x, axis, count, func(int) compose.Operand { return x.Dim(axis).CeilDiv(count) })
	}
	x = x.Assert(sizes.Sum(0).Equal(x.Dim(axis)), "the sizes of the parts do not add up to that of the axis")
	return n.cut(x, axis, count, func(i int) compose.Operand { return sizes.At(0, i) })
}

// cut takes consecutive parts along an axis.
func (n *node) cut(x value, axis, count int, size func(part int) compose.Operand) (parts []value) {
	from := n.Scalar(tensor.Int64, 0)
	for i := range count {
		to := from.Add(size(i))
		parts, from = append(parts, x.Slice(axis, from, to)), to
	}
	return parts
}

func slice(n *node) value {
	x, axes, steps := n.in(0), n.parameter("axes", 3), n.parameter("steps", 4)
	starts, ends := n.required(n.parameter("starts", 1), "starts"), n.required(n.parameter("ends", 2), "ends")
	if !axes.Given() {
		axes = n.Iota(n.length(starts))
	}
	if !steps.Given() {
		steps = n.Scalar(tensor.Int64, 1).Expand(n.length(starts))
	}
	if axes.Const != nil && steps.Const != nil {
		return n.Add(ops.Slice{Axes: n.axes(axes.Const.Ints(), x.Rank()), Steps: steps.Const.Ints()}, x, starts, ends)
	}
	rank := x.Rank()
	dims := x.AllDims()
	steps = n.spread(steps, axes, rank, 1)
	backwards := steps.Less(0).Cast(tensor.Int64)
	clamp := func(i value, least compose.Operand) value {
		return i.Less(0).Select(i.Add(dims), i).Clamp(least, dims.Sub(backwards))
	}
	first := clamp(n.spread(starts, axes, rank, 0), 0)
	counts := stepCount(first, clamp(n.spread(ends, axes, rank, compose.End), backwards.Neg()), steps)
	for axis := range rank {
		x = x.Gather(axis, n.Iota(counts.At(0, axis)).Mul(steps.At(0, axis)).Add(first.At(0, axis)))
	}
	return x
}

// stepCount is how many integers lie from start up to end, step apart. It is negative where the step leads away.
func stepCount(start, end, step value) value {
	distance := end.Sub(start)
	whole, rest := distance.Div(step), distance.Rem(step)
	return whole.Add(rest.Map(sign).Equal(step.Map(sign)).Cast(whole.DType))
}

func expand(n *node) value { return n.in(0).Expand(n.in(1)) }

func tile(n *node) value {
	x, repeats := n.in(0), n.ranked(1, 1, 1)
	if n.length(repeats) != x.Rank() {
		n.failf("has %d repeats for shape %v", n.length(repeats), x.Shape)
	}
	var added []int
	var stretched, dims []compose.Operand
	for axis := range x.Rank() {
		times := repeats.At(0, axis).Cast(tensor.Int64)
		added, stretched, dims = append(added, 2*axis), append(stretched, times, 1), append(dims, times.Mul(x.Dim(axis)))
	}
	return x.Unsqueeze(added...).Expand(stretched...).Reshape(dims...)
}

func depthToSpace(n *node) value {
	x, block := n.ranked(0, 4, 4), n.count("blocksize", 0)
	channels := x.Dim(1).Div(block * block)
	if n.choice("mode", "DCR", "CRD") == "DCR" {
		return x.Interleave(1, channels, []int{block, block})
	}
	return x.Interleave(channels, 1, []int{block, block})
}

func spaceToDepth(n *node) value {
	x, block := n.ranked(0, 4, 4), n.count("blocksize", 0)
	blocks := x.Regroup(2, 4, x.Dim(2).Div(block), block, x.Dim(3).Div(block), block)
	if n.choice("mode", "DCR", "CRD") == "DCR" {
		return blocks.Transpose(0, 3, 5, 1, 2, 4).Merge(1, 4)
	}
	return blocks.Transpose(0, 1, 3, 5, 2, 4).Merge(1, 4)
}
