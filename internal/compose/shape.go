package compose

import (
	"math"
	"slices"

	"github.com/octane/octane/internal/graph"
	"github.com/octane/octane/internal/ops"
	"github.com/octane/octane/internal/tensor"
)

// End is the end of any axis, for Slice.
const End = math.MaxInt64

// Axes lists the integers from one number up to another.
func Axes(from, to int) []int { return ops.Count(max(from, to))[from:] }

// Dims is the int64 vector of the dimensions along the axes from one up to another.
func (v Value) Dims(from, to int) Value { return v.b.Add(ops.Dims{Start: from, End: to}, v) }

// AllDims is the shape as an int64 vector.
func (v Value) AllDims() Value { return v.Dims(0, v.Rank()) }

// Dim is one dimension as an int64 scalar.
func (v Value) Dim(axis int) Value { return v.Dims(axis, axis+1).Squeeze(0) }

// Count is the product of the dimensions along the axes from one up to another, as an int64 scalar.
func (v Value) Count(from, to int) Value {
	if to-from == 1 {
		return v.Dim(from)
	}
	return v.Dims(from, to).Reduce(ops.Prod, 0).Squeeze(0)
}

// Reshape gives the elements another shape, in which -1 stands for what remains.
func (v Value) Reshape(dims ...Operand) Value {
	return v.b.Add(ops.Reshape{}, v, v.b.Vector(dims...))
}

// Regroup replaces the axes from one up to another by axes with the given dimensions.
func (v Value) Regroup(from, to int, dims ...Operand) Value {
	rest := v.b.Vector(v.b.Vector(dims...), v.Dims(to, v.Rank()))
	if rest.Const != nil && !slices.Contains(rest.Const.Ints(), 0) {
		// Not asking for the leading dimensions leaves v with one reader, so that its producer can fuse.
		return v.b.Add(ops.Reshape{ZeroCopies: true}, v, v.b.Vector(make([]int, from), rest))
	}
	return v.Reshape(v.Dims(0, from), rest)
}

// Merge makes one axis of those from one up to another.
func (v Value) Merge(from, to int) Value {
	if to-from == 1 {
		return v
	}
	return v.Regroup(from, to, v.Count(from, to))
}

// Split makes several axes of one.
func (v Value) Split(axis int, dims ...Operand) Value { return v.Regroup(axis, axis+1, dims...) }

// Flat is the vector of all elements.
func (v Value) Flat() Value { return v.Reshape(-1) }

// Scalar is the only element.
func (v Value) Scalar() Value { return v.Squeeze(ops.Count(v.Rank())...) }

// Squeeze removes axes of size one.
func (v Value) Squeeze(axes ...int) Value { return v.unless(len(axes) == 0, ops.Squeeze{Axes: axes}) }

// Unsqueeze adds axes of size one, at the given axes of the result.
func (v Value) Unsqueeze(axes ...int) Value {
	return v.unless(len(axes) == 0, ops.Unsqueeze{Axes: axes})
}

func (v Value) unless(idle bool, op graph.Op) Value {
	if idle {
		return v
	}
	return v.b.Add(op, v)
}

// Along adds axes after those of v so that, in broadcasting, they begin at the given axis of a tensor of the given rank.
func (v Value) Along(axis, rank int) Value {
	if v.Rank() == 0 {
		return v
	}
	return v.Unsqueeze(Axes(v.Rank(), rank-axis)...)
}

// Raise adds leading axes of size one until there are rank axes.
func (v Value) Raise(rank int) Value { return v.Unsqueeze(Axes(0, rank-v.Rank())...) }

// Expand broadcasts v against a shape.
func (v Value) Expand(dims ...Operand) Value { return v.b.Add(ops.Expand{}, v, v.b.Vector(dims...)) }

// Transpose makes axis i of the result from axis perm[i].
func (v Value) Transpose(perm ...int) Value {
	return v.unless(slices.Equal(perm, ops.Count(v.Rank())), ops.Transpose{Perm: perm})
}

// Move takes one axis to another place, and keeps the others in order.
func (v Value) Move(from, to int) Value {
	if min(from, to) < 0 || max(from, to) >= v.Rank() {
		v.b.Failf("shape %v lacks axis %d or %d", v.Shape, from, to)
	}
	return v.Transpose(slices.Insert(slices.Delete(ops.Count(v.Rank()), from, from+1), to, from)...)
}

// T swaps the last two axes.
func (v Value) T() Value { return v.Move(v.Rank()-1, v.Rank()-2) }

// Slice is v[from:to] along an axis.
func (v Value) Slice(axis int, from, to Operand) Value { return v.Stride(axis, from, to, 1) }

// Stride is v[from:to:step] along an axis.
func (v Value) Stride(axis int, from, to Operand, step int) Value {
	return v.b.Add(ops.Slice{Axes: []int{axis}, Steps: []int{step}}, v, v.b.Vector(from), v.b.Vector(to))
}

// Reverse turns an axis round.
func (v Value) Reverse(axis int) Value { return v.Stride(axis, -1, -End, -1) }

// At is v[i] along an axis, which it removes.
func (v Value) At(axis, i int) Value {
	to := i + 1
	if to == 0 {
		to = End
	}
	return v.Slice(axis, i, to).Squeeze(axis)
}

// Pad surrounds v with a number. The widths are those before each axis, then those after each.
func (v Value) Pad(fill Operand, widths ...Operand) Value {
	return v.b.Add(ops.Pad{}, v, v.b.Vector(widths...), v.b.Scalar(v.DType, fill))
}

// PadAxis pads one axis with a number.
func (v Value) PadAxis(axis int, fill, before, after Operand) Value {
	leading, trailing := make([]int, axis), make([]int, v.Rank()-axis-1)
	return v.Pad(fill, leading, before, trailing, leading, after, trailing)
}

// Positions numbers the positions along an axis, in a shape that broadcasts against v.
func (v Value) Positions(axis int) Value { return v.b.Iota(v.Dim(axis)).Along(axis, v.Rank()) }

// Gather is v[:, ..., i, j, ...], where the indices address the axes from the given one on.
func (v Value) Gather(axis int, indices ...Value) Value {
	return v.b.Add(ops.Gather{Axis: axis}, append([]Value{v}, asIndices(indices)...)...)
}

// Scatter is a copy of v in which the places that Gather would read are updated.
func (v Value) Scatter(axis int, kind ops.Reduction, updates Value, indices ...Value) Value {
	return v.b.Add(ops.Scatter{Axis: axis, Kind: kind}, append([]Value{v, updates}, asIndices(indices)...)...)
}

func asIndices(values []Value) []Value {
	indices := slices.Clone(values)
	for i, v := range values {
		if v.DType != tensor.Int32 && v.DType.IsInteger() {
			indices[i] = v.Cast(tensor.Int64)
		}
	}
	return indices
}

// IndicesAlong completes the indices along one axis, as NumPy's take_along_axis
// has them, with the positions along the others. The result is for axis zero on.
func (v Value) IndicesAlong(axis int) []Value {
	indices := make([]Value, v.Rank())
	for other := range indices {
		if indices[other] = v; other != axis {
			indices[other] = v.Positions(other)
		}
	}
	return indices
}
