package caffe

import (
	"slices"

	"github.com/octane/octane/internal/compose"
	"github.com/octane/octane/internal/ops"
	"github.com/octane/octane/internal/tensor"
)

func inputLayer(l *layer) (tops []value) {
	shapes := shapesOf(l.message("input_param").messages("shape"))
	if len(shapes) != 1 && len(shapes) != len(l.tops) {
		l.Failf("the layer has %d tops, but %d shapes", len(l.tops), len(shapes))
	}
	for i, name := range l.tops {
		tops = append(tops, l.input(name, shapes[i%len(shapes)]))
	}
	return tops
}

func silence(*layer) []value { return nil }

func split(l *layer) []value { return slices.Repeat(l.bottoms, len(l.tops)) }

func concat(l *layer) value {
	p := l.message("concat_param")
	return l.Concat(l.axis(p, "axis", p.int("concat_dim", 1)), l.bottoms...)
}

func slice(l *layer) (tops []value) {
	p, x := l.message("slice_param"), l.bottoms[0]
	axis, points := l.axis(p, "axis", p.int("slice_dim", 1)), p.ints("slice_point")
	size, count := x.Shape[axis], len(l.tops)
	edges := []compose.Operand{0}
	for i := 1; i < count && len(points) == 0; i++ {
		edges = append(edges, x.Dim(axis).Div(count).Mul(i))
	}
	for i, point := range points {
		if point < 1 || i > 0 && point <= points[i-1] || size >= 0 && point >= size {
			l.Failf("cannot cut axis %d of shape %v at %v", axis, x.Shape, points)
		}
		edges = append(edges, point)
	}
	if len(edges) != count || len(points) == 0 && size > 0 && size%count != 0 {
		l.Failf("cannot cut axis %d of shape %v into %d tops with %d slice points", axis, x.Shape, count, len(points))
	}
	edges = append(edges, compose.End)
	for i := range count {
		tops = append(tops, x.Slice(axis, edges[i], edges[i+1]))
	}
	return tops
}

func flatten(l *layer) value {
	p := l.message("flatten_param")
	first, last := l.axis(p, "axis", 1), l.axis(p, "end_axis", -1)
	if last < first {
		l.Failf("end_axis comes before axis")
	}
	return l.bottoms[0].Merge(first, last+1)
}

// reshape replaces some axes. Among their new dimensions, 0 copies the old one and -1 takes what remains.
func reshape(l *layer) value {
	p, x := l.message("reshape_param"), l.bottoms[0]
	first, count := p.int("axis", 0), p.int("num_axes", -1)
	if first < 0 {
		first += x.Rank() + 1
	}
	if count == -1 {
		count = x.Rank() - first
	}
	if first < 0 || count < 0 || first+count > x.Rank() {
		l.Failf("shape %v does not have %d axes from axis %d on", x.Shape, count, first)
	}
	dims := l.Vector(make([]int, first), p.message("shape").ints("dim"), x.Dims(first+count, x.Rank()))
	return l.Add(ops.Reshape{ZeroCopies: true}, x, dims)
}

// permute leaves the axes that are not listed in their order, behind the others.
func permute(l *layer) value {
	order, x := l.message("permute_param").ints("order"), l.bottoms[0]
	for axis := range x.Rank() {
		if !slices.Contains(order, axis) {
			order = append(order, axis)
		}
	}
	return x.Transpose(order...)
}

func crop(l *layer) value {
	p, x, like := l.message("crop_param"), l.bottoms[0], l.bottoms[1]
	first, offsets := l.axis(p, "axis", 2), p.ints("offset")
	if len(offsets) <= 1 {
		offsets = slices.Repeat(append(offsets, 0)[:1], x.Rank()-first)
	}
	if like.Rank() != x.Rank() || len(offsets) != x.Rank()-first || slices.Min(offsets) < 0 {
		l.Failf("cannot crop shape %v to %v from axis %d on at the offsets %v", x.Shape, like.Shape, first, offsets)
	}
	for i, offset := range offsets {
		end := like.Dim(first + i).Add(offset)
		x = x.Assert(end.AtMost(x.Dim(first+i)), "the crop reaches beyond its first bottom").Slice(first+i, offset, end)
	}
	return x
}

func tile(l *layer) value {
	p, x := l.message("tile_param"), l.bottoms[0]
	axis := l.axis(p, "axis", 1)
	return x.Unsqueeze(axis).Expand(p.positive("tiles", 0), slices.Repeat([]int{1}, x.Rank()-axis)).Merge(axis, axis+2)
}

func batchReindex(l *layer) value {
	return l.bottoms[0].Gather(0, l.bottoms[1].Flat().Cast(tensor.Int32))
}

// filter keeps the rows for which the last bottom is not zero.
func filter(l *layer) (tops []value) {
	last := len(l.bottoms) - 1
	chosen := l.bottoms[last].Flat().Cast(tensor.Bool)
	for _, x := range l.bottoms[:last] {
		tops = append(tops, x.Rows(chosen))
	}
	return tops
}
