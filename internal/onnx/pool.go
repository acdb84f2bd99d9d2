package onnx

import (
	"math"
	"slices"

	"github.com/octane/octane/internal/compose"
	"github.com/octane/octane/internal/ops"
	"github.com/octane/octane/internal/tensor"
)

func (n *node) poolWindow() ops.Window {
	n.require("kernel_shape")
	w := n.window(nil)
	w.Ceil = n.flag("ceil_mode")
	return w
}

func averagePool(n *node) value {
	return n.Add(ops.Pool{Window: n.poolWindow(), Average: true, CountPadding: n.flag("count_include_pad")}, n.in(0))
}

func maxPool(n *node) []value {
	x, window, columnMajor := n.in(0), n.poolWindow(), n.flag("storage_order")
	y := n.Add(ops.Pool{Window: window}, x)
	if !n.wants(1) {
		return []value{y}
	}
	axes := len(window.Kernel)
	taps := n.taps(window, x.Dims(2, x.Rank()), y.Dims(2, y.Rank()))
	// The first tap that holds the maximum gives the index.
	found := x.Gather(2, taps.clamped...).Equal(y.Along(0, 2+2*axes)).And(taps.inside)
	first := found.Cast(tensor.Uint8).Merge(2+axes, 2+2*axes).Reduce(ops.ArgMax, 2+axes)
	order := ops.Count(axes)
	if columnMajor {
		slices.Reverse(order)
	}
	place := n.Scalar(tensor.Int64, 0)
	for _, i := range order {
		place = place.Mul(x.Dim(2 + i)).Add(taps.clamped[i])
	}
	within := place.Merge(axes, 2*axes).Gather(0, first.IndicesAlong(2 + axes)[2:]...).Squeeze(2 + axes)
	plane := y.Positions(0).Mul(y.Dim(1)).Add(y.Positions(1))
	return []value{y, plane.Mul(x.Count(2, x.Rank())).Add(within)}
}

// windowTaps locates what a window reads, in tensors that broadcast to outputs... x kernel....
type windowTaps struct {
	positions, clamped []value // along each axis of the input
	inside             value
}

// taps traces a window over spatial dimensions.
func (n *node) taps(w ops.Window, inputs, outputs value) windowTaps {
	axes := len(w.Kernel)
	t := windowTaps{inside: n.Scalar(tensor.Bool, 1)}
	for i, s := range n.sweeps(w, 2+axes) {
		size := inputs.At(0, i)
		before, _ := n.padding(w, s, size)
		start := n.Iota(outputs.At(0, i)).Mul(s.Stride).Sub(before).Along(i, 2*axes)
		position := start.Add(n.Iota(s.Kernel).Mul(s.Dilation).Along(axes+i, 2*axes)).Raise(2 * axes)
		clamped := position.Clamp(0, size.Sub(1))
		t.positions, t.clamped, t.inside = append(t.positions, position), append(t.clamped, clamped), t.inside.And(position.Equal(clamped))
	}
	return t
}

// padding is that of a window along an axis whose size may not be known yet.
func (n *node) padding(w ops.Window, s ops.Sweep, size value) (before, after value) {
	if w.Padding == ops.PadExplicit {
		return n.Scalar(tensor.Int64, s.Before), n.Scalar(tensor.Int64, s.After)
	}
	total := size.CeilDiv(s.Stride).Sub(1).Mul(s.Stride).Add(s.Extent()).Sub(size).Max(0)
	if before = total.Div(2); w.Padding == ops.PadSameLower {
		before = total.Sub(before)
	}
	return before, total.Sub(before)
}

func maxUnpool(n *node) value {
	n.require("kernel_shape")
	x := n.spatial(0)
	dims := []compose.Operand{x.Dims(0, 2)}
	for i, s := range n.sweeps(n.window(nil), x.Rank()) {
		dims = append(dims, x.Dim(2+i).Sub(1).Mul(s.Stride).Add(s.Kernel-s.Before-s.After))
	}
	shape := n.Vector(dims...)
	if n.has(2) {
		shape = n.in(2)
	}
	return n.Zeros(x.DType, shape).Flat().Scatter(0, "", x, n.in(1)).Reshape(shape)
}

func lpPool(n *node) value {
	x, window := n.spatial(0), n.poolWindow()
	n.sweeps(window, x.Rank())
	return n.norm(x, func(powers value) value {
		ones := n.Scalar(x.DType, 1).Expand(1, 1, window.Kernel)
		return powers.Merge(0, 2).Unsqueeze(1).Conv(window, 1, ones, value{}).Regroup(0, 2, x.Dims(0, 2))
	})
}

func globalPool(kind ops.Reduction) translator {
	return single(func(n *node) value {
		x := n.ranked(0, 2, tensor.MaxRank)
		return x.Reduce(kind, compose.Axes(2, x.Rank())...)
	})
}

func globalLpPool(n *node) value {
	x := n.spatial(0)
	return n.norm(x, func(powers value) value { return powers.Reduce(ops.Sum, compose.Axes(2, x.Rank())...) })
}

func col2Im(n *node) value {
	x, image, block := n.ranked(0, 3, 3), n.ranked(1, 1, 1), n.ranked(2, 1, 1)
	axes := n.length(image)
	window := ops.Window{Kernel: slices.Repeat([]int{1}, axes), Strides: n.ints("strides"), Dilations: n.ints("dilations"), Pads: n.ints("pads")}
	var counts []compose.Operand
	var positions []value
	inside := n.Scalar(tensor.Bool, 1)
	for i, s := range n.sweeps(window, 2+axes) {
		size, kernel := image.At(0, i), block.At(0, i)
		count := size.Add(s.Before + s.After - 1).Sub(kernel.Sub(1).Mul(s.Dilation)).Div(s.Stride).Add(1)
		position := n.Iota(kernel).Mul(s.Dilation).Along(i, 2*axes).Add(n.Iota(count).Mul(s.Stride).Sub(s.Before).Along(axes+i, 2*axes))
		clamped := position.Clamp(0, size.Sub(1))
		counts, positions, inside = append(counts, count), append(positions, clamped), inside.And(position.Equal(clamped))
	}
	channels := x.Dim(1).Div(block.Reduce(ops.Prod, 0))
	columns := x.Reshape(x.Dim(0), channels, block, n.Vector(counts...))
	return n.Zeros(x.DType, x.Dim(0), channels, image).Scatter(2, ops.Sum, inside.Select(columns, 0), positions...)
}

var negativeInfinity = math.Inf(-1)
