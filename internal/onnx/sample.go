package onnx

import (
	"slices"

	"github.com/octane/octane/internal/compose"
	"github.com/octane/octane/internal/expr"
	"github.com/octane/octane/internal/ops"
	"github.com/octane/octane/internal/tensor"
)

// tap is one neighbour, along one axis, of each of many positions.
type tap struct{ index, weight value }

// neighbours lists the taps that a filter of some radius has around positions. Their indices are floats, and may be out of range.
func neighbours(positions value, radius int, filter formula) (taps []tap) {
	for offset := 1 - radius; offset <= radius; offset++ {
		index := positions.Apply(expr.OpFloor).Add(offset)
		taps = append(taps, tap{index, index.Sub(positions).Map(filter)})
	}
	return taps
}

// within brings taps into an axis of the given size. Those that were outside count as zero if zeros is set.
func within(taps []tap, size value, zeros bool) []tap {
	for i, t := range taps {
		index := t.index.Cast(tensor.Int32)
		taps[i].index = index.Clamp(0, size.Cast(tensor.Int32).Sub(1))
		if zeros {
			taps[i].weight = taps[i].index.Equal(index).Select(t.weight, 0)
		}
	}
	return taps
}

// weighTaps gathers and weighs each combination of the axes' taps. The channels of x are its
// last axis; its first axes are addressed by the leading indices.
func weighTaps(x value, leading []value, axes [][]tap) (terms []value) {
	counts := make(tensor.Shape, len(axes))
	for i, taps := range axes {
		counts[i] = len(taps)
	}
	for _, choice := range counts.Indices() {
		indices, weights := slices.Clone(leading), make([]value, len(axes))
		for axis, i := range choice {
			indices, weights[axis] = append(indices, axes[axis][i].index), axes[axis][i].weight
		}
		weight := combine(expr.OpMul, weights)
		terms = append(terms, x.Gather(0, indices...).Mul(weight.Unsqueeze(weight.Rank()).Cast(x.DType)))
	}
	return terms
}

func gridSample(n *node) value {
	x := n.ranked(0, 3, 5)
	grid, last := n.ranked(1, x.Rank(), x.Rank()), x.Rank()-1
	mode := n.choice("mode", "linear", "bilinear", "nearest", "cubic", "bicubic")
	padding, corners := n.choice("padding_mode", "zeros", "border", "reflection"), n.flag("align_corners")
	var axes [][]tap
	for axis := 2; axis <= last; axis++ {
		size := x.Dim(axis).Cast(grid.DType)
		lo, length := -0.5, size
		if corners {
			lo, length = 0, size.Sub(1)
		}
		at := grid.At(last, last-axis).Add(1).Div(2).Mul(length).Add(lo)
		var taps []tap
		switch mode {
		case "nearest":
			taps = []tap{{at.Apply(expr.OpRound), n.Scalar(grid.DType, 1)}}
		case "cubic", "bicubic":
			taps = neighbours(at, 2, func(x *expr.Expr) *expr.Expr { return cubicFilter(x, -0.75) })
		default:
			taps = neighbours(at, 1, linearFilter)
		}
		for i := range taps {
			if padding == "reflection" {
				taps[i].index = reflect(taps[i].index.Sub(lo), length).Add(lo)
			}
		}
		axes = append(axes, within(taps, size, padding == "zeros"))
	}
	return inFloats(x, func(x value) value {
		batch := n.Iota(x.Dim(0)).Along(0, last)
		return combine(expr.OpAdd, weighTaps(x.Move(1, last), []value{batch}, axes)).Move(last, 1)
	})
}

// reflect folds positions back and forth into the range from zero to length.
func reflect(at, length value) value {
	period := length.Mul(2)
	at = at.Map(abs).Rem(period.Max(1))
	return at.Min(period.Sub(at))
}

func affineGrid(n *node) value {
	theta, dims, corners := n.ranked(0, 3, 3), n.in(1), n.flag("align_corners")
	axes := n.length(dims) - 2
	if axes != 2 && axes != 3 {
		n.failf("the size must have 4 or 5 elements")
	}
	column := func(i int) value { return theta.At(2, i).Unsqueeze(compose.Axes(1, 1+axes)...) }
	grid := column(axes)
	for i := range axes {
		size := dims.At(0, 2+i).Cast(theta.DType)
		at := n.Iota(size).Cast(theta.DType).Mul(2)
		if corners {
			at = at.Div(size.Sub(1).Max(1))
		} else {
			at = at.Add(1).Div(size)
		}
		grid = grid.Add(column(axes - 1 - i).Mul(at.Sub(1).Along(1+i, axes+2)))
	}
	return grid
}

// regionAxis is one axis of RoiAlign's regions. The tensors broadcast to regions x height x width.
type regionAxis struct {
	starts, step, samples value // each bin's start, the distance between its samples and their number
	size                  value
}

func (n *node) regionAxes(x, regions value) (axes [2]regionAxis) {
	modes := []string{"half_pixel", "output_half_pixel"}
	if n.opset < 16 {
		slices.Reverse(modes)
	}
	halfPixel, ratio := n.choice("coordinate_transformation_mode", modes...) == "half_pixel", n.int("sampling_ratio", 0)
	regions = regions.Mul(n.float("spatial_scale", 1))
	for i, bins := range []int{n.count("output_height", 1), n.count("output_width", 1)} {
		start := regions.At(1, 1-i).Along(0, 3)
		length := regions.At(1, 3-i).Along(0, 3).Sub(start)
		if halfPixel {
			start = start.Sub(0.5)
		} else {
			length = length.Max(1)
		}
		bin, samples := length.Div(bins), n.Scalar(x.DType, ratio)
		if ratio <= 0 {
			samples = bin.Apply(expr.OpCeil).Max(0)
		}
		starts := start.Add(n.Iota(bins).Cast(x.DType).Along(1+i, 3).Mul(bin))
		axes[i] = regionAxis{starts, bin.Div(samples.Max(1)), samples, x.Dim(2 + i).Cast(x.DType)}
	}
	return axes
}

// taps are those of each bin's sample of a given number, and whether the bin has that sample.
func (a regionAxis) taps(number value) (_ []tap, exists value) {
	number = number.Cast(a.step.DType)
	at := a.starts.Add(number.Add(0.5).Mul(a.step))
	taps := within(neighbours(at.Clamp(0, a.size.Sub(1)), 1, linearFilter), a.size, false)
	for i, t := range taps {
		taps[i].weight = at.AtLeast(-1).And(at.AtMost(a.size)).Select(t.weight, 0)
	}
	return taps, number.Less(a.samples)
}

// roiAlign takes one sample of every bin at a time, which bounds the memory.
func roiAlign(n *node) value {
	const maxSamples = 1 << 20
	x, batch, average := n.ranked(0, 4, 4), n.ranked(2, 1, 1).Along(0, 3), n.choice("mode", "avg", "max") == "avg"
	axes := n.regionAxes(x, n.ranked(1, 2, 2))
	most := func(a regionAxis) value {
		return a.samples.Flat().Reduce(ops.Max, 0).Scalar().Clamp(0, maxSamples).Cast(tensor.Int64)
	}
	columns := most(axes[1])
	turns := most(axes[0]).Mul(columns)
	turns = turns.Assert(turns.Less(maxSamples), "a region is too large to sample")
	op, neutral := expr.OpMax, negativeInfinity
	if average {
		op, neutral = expr.OpAdd, 0
	}
	pixels := x.Move(1, 3)
	initial := n.Scalar(x.DType, neutral).Expand(batch.Dim(0), axes[0].starts.Dim(1), axes[1].starts.Dim(2), x.Dim(1))
	last, _ := n.Repeat(turns, []value{initial}, func(turn value, carried []value) (next, _ []value) {
		down, hasRow := axes[0].taps(turn.Div(columns))
		across, hasColumn := axes[1].taps(turn.Rem(columns))
		sample := combine(op, weighTaps(pixels, []value{batch}, [][]tap{down, across}))
		return []value{hasRow.And(hasColumn).Along(0, 4).Select(carried[0].Apply(op, sample), carried[0])}, nil
	})
	count := axes[0].samples.Mul(axes[1].samples).Along(0, 4)
	if average {
		last[0] = last[0].Div(count)
	}
	return count.Equal(0).Select(0, last[0]).Move(3, 1)
}

// deformConv samples what each tap reads into a channel of its own, and then convolves with a kernel of one.
func deformConv(n *node) value {
	x := n.ranked(0, 3, 5)
	weights, offsets := n.ranked(1, x.Rank(), x.Rank()), n.ranked(2, x.Rank(), x.Rank())
	window, sets, axes := n.window(weights.Shape[2:]), n.count("offset_group", 1), x.Rank()-2
	outputs := offsets.Dims(2, x.Rank())
	grid := n.taps(window, x.Dims(2, x.Rank()), outputs)
	area := tensor.Shape(window.Kernel).Size()
	offsets = offsets.Split(1, sets, area, axes)
	taps := make([][]tap, axes)
	for i, position := range grid.positions {
		regular := position.Expand(outputs, window.Kernel).Merge(axes, 2*axes).Move(axes, 0)
		taps[i] = within(neighbours(offsets.At(3, i).Add(regular.Cast(x.DType)), 1, linearFilter), x.Dim(2+i), true)
	}
	rank := 3 + axes // batch, set, tap and the outputs
	leading := []value{n.Iota(x.Dim(0)).Along(0, rank), n.Iota(sets).Along(1, rank)}
	columns := combine(expr.OpAdd, weighTaps(x.Split(1, sets, x.Dim(1).Div(sets)).Move(2, rank-1), leading, taps))
	if n.has(4) {
		columns = columns.Mul(n.spatial(4).Split(1, sets, area).Unsqueeze(rank))
	}
	point := ops.Window{Kernel: slices.Repeat([]int{1}, axes)}
	return columns.Move(rank, 2).Merge(1, 4).Conv(point, n.count("group", 1), weights.Regroup(1, weights.Rank(), -1, point.Kernel), n.optional(3))
}
