package general

import (
	"slices"

	"github.com/octane/octane/internal/cuda/kernel"
	"github.com/octane/octane/internal/plan"
	"github.com/octane/octane/internal/tensor"
)

// relayout returns the views with other layouts.
func relayout(views []plan.View, change func(tensor.Layout) tensor.Layout) []plan.View {
	changed := make([]plan.View, len(views))
	for i, v := range views {
		changed[i] = v.With(change(v.Layout))
	}
	return changed
}

// arrange keeps the given axes in the given order, and merges those that it can within each group.
// It returns the number of axes that are left of each group, which is at least one.
func arrange(views []plan.View, groups ...[]int) ([]plan.View, []int) {
	arranged := relayout(views, func(l tensor.Layout) tensor.Layout { return tensor.Layout{Offset: l.Offset} })
	ranks := make([]int, len(groups))
	for g, axes := range groups {
		parts := make([]tensor.Layout, len(views))
		for i, v := range views {
			parts[i] = v.Permute(axes)
		}
		for i, part := range tensor.Coalesce(parts...) {
			if len(part.Shape) == 0 {
				part.Shape, part.Strides = tensor.Shape{1}, []int{0}
			}
			v := &arranged[i]
			v.Shape, v.Strides, ranks[g] = append(v.Shape, part.Shape...), append(v.Strides, part.Strides...), len(part.Shape)
		}
	}
	return arranged, ranks
}

// vectorize cuts an axis into vectors, whose elements become a new last axis.
func vectorize(views []plan.View, axis, width int) []plan.View {
	return relayout(views, func(l tensor.Layout) tensor.Layout {
		cut := l.Slice(axis, 0, l.Shape[axis]/width, width)
		cut.Shape, cut.Strides = append(cut.Shape, width), append(cut.Strides, l.Strides[axis])
		return cut
	})
}

// widestVector is the longest that divides an axis, up to a limit. A very short axis is one vector.
func widestVector(size, limit int) int {
	if size < narrowVector {
		return size
	}
	return min(size&-size, limit)
}

// narrowVector is the shortest that is faster than a longer one, if the work is small.
const narrowVector = 4

// widths lists the lengths of vector to try for an axis. Shorter ones are of use only where they are compiled already.
func widths(size, limit int, target kernel.Target) []int {
	all := []int{widestVector(size, limit)}
	for width := all[0]; width > narrowVector || width > 1 && target.Wanted != nil; {
		width /= 2
		all = append(all, width)
	}
	return all
}

// innerAxis is the axis along which a view's elements are closest. It is -1 if the view has one element.
func innerAxis(v plan.View) int {
	for _, axis := range slices.Backward(v.MemoryOrder()) {
		if v.Shape[axis] > 1 && v.Strides[axis] != 0 {
			return axis
		}
	}
	return -1
}
