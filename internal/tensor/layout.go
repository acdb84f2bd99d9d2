package tensor

import "slices"

// Layout places a tensor's elements in linear memory: the element at an index
// lies at Offset plus the dot product of that index and Strides. All are
// counted in elements. A stride is zero along a broadcast axis and negative
// along a reversed one.
type Layout struct {
	Shape   Shape
	Strides []int
	Offset  int
}

// RowMajor is the layout of a Tensor of the given shape.
func RowMajor(shape Shape) Layout { return Layout{Shape: shape, Strides: shape.Strides()} }

// At is the position of the element at index.
func (l Layout) At(index []int) int {
	position := l.Offset
	for axis, i := range index {
		position += i * l.Strides[axis]
	}
	return position
}

// IsRowMajor reports whether the elements follow one another, in order, from Offset on.
func (l Layout) IsRowMajor() bool {
	step := 1
	for axis, size := range slices.Backward(l.Shape) {
		if size > 1 && l.Strides[axis] != step {
			return false
		}
		step *= size
	}
	return true
}

// Span returns the lowest position of any element and one past the highest.
func (l Layout) Span() (from, to int) {
	if l.Shape.Size() == 0 {
		return l.Offset, l.Offset
	}
	from, to = l.Offset, l.Offset+1
	for axis, d := range l.Shape {
		reach := (d - 1) * l.Strides[axis]
		from, to = from+min(reach, 0), to+max(reach, 0)
	}
	return from, to
}

// Permute reorders the axes: axis i of the result is axis perm[i] of l.
func (l Layout) Permute(perm []int) Layout {
	out := Layout{make(Shape, len(perm)), make([]int, len(perm)), l.Offset}
	for i, axis := range perm {
		out.Shape[i], out.Strides[i] = l.Shape[axis], l.Strides[axis]
	}
	return out
}

// Slice keeps count elements along an axis, from start on and step apart.
func (l Layout) Slice(axis, start, count, step int) Layout {
	out := Layout{l.Shape.With(axis, count), slices.Clone(l.Strides), l.Offset + start*l.Strides[axis]}
	out.Strides[axis] *= step
	return out
}

// Broadcast stretches l to a shape that it broadcasts to.
func (l Layout) Broadcast(shape Shape) Layout {
	out := Layout{shape, make([]int, len(shape)), l.Offset}
	added := len(shape) - len(l.Shape)
	for axis, d := range l.Shape {
		if d != 1 {
			out.Strides[added+axis] = l.Strides[axis]
		}
	}
	return out
}

// Reshape gives the same elements, in row-major order, another shape. It
// fails where axes would have to merge that are not evenly spaced in memory.
func (l Layout) Reshape(shape Shape) (Layout, bool) {
	out := Layout{shape, shape.Strides(), l.Offset}
	if shape.Size() == 0 {
		return out, true
	}
	runs := Coalesce(l)[0]
	run, left, step := len(runs.Shape), 1, 1
	for axis := len(shape) - 1; axis >= 0; axis-- {
		if left == 1 && shape[axis] > 1 {
			run--
			left, step = runs.Shape[run], runs.Strides[run]
		}
		if left%shape[axis] != 0 {
			return Layout{}, false
		}
		out.Strides[axis] = step
		left, step = left/shape[axis], step*shape[axis]
	}
	return out, true
}

// MemoryOrder lists the axes from the widest stride to the narrowest.
func (l Layout) MemoryOrder() []int {
	order := make([]int, len(l.Shape))
	for axis := range order {
		order[axis] = axis
	}
	width := func(axis int) int { return max(l.Strides[axis], -l.Strides[axis]) }
	slices.SortStableFunc(order, func(a, b int) int { return width(b) - width(a) })
	return order
}

// Coalesce rewrites layouts of one shape with as few axes as will do: it drops
// axes of size one and merges neighbours that are evenly spaced in every layout.
func Coalesce(layouts ...Layout) []Layout {
	rank, out := len(layouts[0].Shape), make([]Layout, len(layouts))
	room := make([]int, rank*(len(layouts)+1))
	shape := Shape(room[:0:rank])
	for i := range out {
		out[i].Strides = room[(i+1)*rank:][:0:rank]
	}
	for axis, d := range layouts[0].Shape {
		if d == 1 {
			continue
		}
		last := len(shape) - 1
		merges := last >= 0
		for i, l := range layouts {
			merges = merges && out[i].Strides[last] == d*l.Strides[axis]
		}
		if merges {
			shape[last] *= d
		} else {
			shape = append(shape, d)
		}
		for i, l := range layouts {
			out[i].Strides = append(out[i].Strides[:len(shape)-1], l.Strides[axis])
		}
	}
	for i, l := range layouts {
		out[i] = Layout{slices.Clip(shape), slices.Clip(out[i].Strides), l.Offset}
	}
	return out
}
