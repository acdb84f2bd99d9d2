package sim

import (
	"iter"
	"slices"

	"github.com/octane/octane/internal/cuda/driver"
)

// EncodeTensorMap implements driver.Device. The result holds the position of the description in a table.
func (d *Device) EncodeTensorMap(t driver.TensorMapSpec) (m driver.TensorMap, err error) {
	if err := t.Check(); err != nil {
		return m, err
	}
	for _, list := range []*[]int{&t.Dims, &t.Strides, &t.Steps, &t.Box, &t.Lower, &t.Upper} {
		*list = slices.Clone(*list)
	}
	if t.Steps == nil {
		t.Steps = slices.Repeat([]int{1}, len(t.Dims))
	}
	err = d.call(func() {
		d.tensorMaps = append(d.tensorMaps, t)
		little.PutUint64(m[:], uint64(len(d.tensorMaps)))
	})
	return m, err
}

func (d *Device) tensorMap(encoded []byte) driver.TensorMapSpec {
	i := little.Uint64(encoded) - 1
	if i >= uint64(len(d.tensorMaps)) {
		fail("the parameter is not a tensor map")
	}
	return d.tensorMaps[i]
}

// box is the part of a tensor that one bulk copy moves.
type box struct {
	driver.TensorMapSpec
	start, offsets []int
	rowBytes       int
}

func newBox(t driver.TensorMapSpec, start, offsets []int) *box {
	b := &box{t, start, offsets, t.Channels * t.ElementSize}
	if t.Box != nil {
		b.rowBytes = t.Box[0] * t.ElementSize
	}
	switch {
	case len(start) != len(t.Dims) || len(offsets) != len(t.Lower):
		fail("the instruction's rank or mode is not the tensor map's")
	case start[0]*t.ElementSize%chunkBytes != 0:
		fail("the innermost coordinate, %d, is misaligned: a box starts at a multiple of %d bytes", start[0], chunkBytes)
	case t.Swizzle != 0 && b.rowBytes != t.Swizzle || t.Steps[0] != 1:
		fail("rows narrower than their swizzle, and steps along a row, are not simulated")
	}
	for i, lower := range t.Lower {
		if x := start[i+1]; x < lower || x >= t.Dims[i+1]+t.Upper[i] {
			fail("the coordinates %v are outside the bounding box", start)
		}
	}
	return b
}

// row is the part of a box's row that lies within the tensor.
type row struct {
	address        uint64
	skipped, bytes int
}

func (b *box) rows() iter.Seq[row] {
	return func(yield func(row) bool) {
		at := slices.Clone(b.start)
		for count := 1; yield(b.rowAt(at)); count++ {
			if count == b.Pixels || !b.step(at) {
				return
			}
		}
	}
}

// step moves on to the next row, if there is one. An im2col copy runs on across lines and images.
func (b *box) step(at []int) bool {
	for i := 1; i < len(at); i++ {
		at[i] += b.Steps[i]
		switch {
		case b.Box != nil && at[i] >= b.start[i]+b.Box[i]:
			at[i] = b.start[i]
		case i <= len(b.Lower) && at[i] >= b.Dims[i]+b.Upper[i-1]:
			at[i] = b.Lower[i-1]
		default:
			return true
		}
	}
	return false
}

func (b *box) rowAt(at []int) row {
	first := at[0] * b.ElementSize
	from, to := max(first, 0), min(first+b.rowBytes, b.Dims[0]*b.ElementSize)
	if to <= from {
		return row{}
	}
	offset := from
	for i, x := range at[1:] {
		if i < len(b.offsets) {
			x += b.offsets[i]
		}
		if x < 0 || x >= b.Dims[i+1] {
			return row{}
		}
		offset += x * b.Strides[i]
	}
	return row{uint64(b.Base) + uint64(offset), from - first, to - from}
}
