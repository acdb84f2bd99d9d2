package tensor

import (
	"fmt"
	"iter"
	"slices"
	"strconv"
	"strings"
)

// Unknown stands for a dimension whose size is only settled at run time.
const Unknown = -1

// Limits on shapes, set far above real use, which keep every size calculation from overflowing.
const (
	MaxRank     = 16
	MaxElements = 1 << 36
)

// Shape lists a tensor's dimensions, outermost first. A scalar has none.
type Shape []int

// Static reports whether every dimension is known.
func (s Shape) Static() bool { return !slices.Contains(s, Unknown) }

// Size is the number of elements, or Unknown.
func (s Shape) Size() int {
	if !s.Static() {
		return Unknown
	}
	size := 1
	for _, d := range s {
		size *= d
	}
	return size
}

// Check refuses negative dimensions other than Unknown, and shapes past the limits.
func (s Shape) Check() error {
	if len(s) > MaxRank {
		return fmt.Errorf("a shape has %d dimensions; the limit is %d", len(s), MaxRank)
	}
	size := 1
	for _, d := range s {
		if d < Unknown {
			return fmt.Errorf("shape %v has a negative dimension", s)
		}
		if d > MaxElements/size {
			return fmt.Errorf("shape %v has more than %d elements", s, MaxElements)
		}
		size *= max(d, 1)
	}
	return nil
}

// Equal reports whether s and other have the same dimensions.
func (s Shape) Equal(other Shape) bool { return slices.Equal(s, other) }

// Compatible reports whether s and other could be equal once their dimensions are known.
func (s Shape) Compatible(other Shape) bool {
	return slices.EqualFunc(s, other, func(a, b int) bool { return a == b || a == Unknown || b == Unknown })
}

// With returns a copy of s in which the given axis has the given size.
func (s Shape) With(axis, size int) Shape {
	changed := slices.Clone(s)
	changed[axis] = size
	return changed
}

// Strides returns the distance in elements between neighbours along each axis of a row-major tensor.
func (s Shape) Strides() []int {
	strides, step := make([]int, len(s)), 1
	for axis := len(s) - 1; axis >= 0; axis-- {
		strides[axis] = step
		step *= s[axis]
	}
	return strides
}

// Indices visits every position in row-major order. The index slice is reused.
func (s Shape) Indices() iter.Seq2[int, []int] {
	return func(yield func(int, []int) bool) {
		index := make([]int, len(s))
		for flat := range s.Size() {
			if !yield(flat, index) {
				return
			}
			for axis := len(s) - 1; axis >= 0; axis-- {
				if index[axis]++; index[axis] < s[axis] {
					break
				}
				index[axis] = 0
			}
		}
	}
}

// String writes a shape the way the command line takes it: 1x3x224x224, with ? for Unknown.
func (s Shape) String() string {
	if len(s) == 0 {
		return "scalar"
	}
	parts := make([]string, len(s))
	for i, d := range s {
		if parts[i] = strconv.Itoa(d); d == Unknown {
			parts[i] = "?"
		}
	}
	return strings.Join(parts, "x")
}

// Broadcast returns the shape to which NumPy's rules stretch all of shapes.
func Broadcast(shapes ...Shape) (Shape, error) {
	var out Shape
	for _, s := range shapes {
		for len(out) < len(s) {
			out = slices.Insert(out, 0, 1)
		}
		tail := out[len(out)-len(s):]
		for i, d := range s {
			switch {
			case d == 1 || d == tail[i]:
			case tail[i] == 1 || tail[i] == Unknown:
				tail[i] = d
			case d != Unknown:
				return nil, fmt.Errorf("shapes %v do not broadcast", shapes)
			}
		}
	}
	return out, nil
}
