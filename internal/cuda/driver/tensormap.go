package driver

import (
	"fmt"
	"slices"
	"unsafe"
)

var (
	cuTensorMapEncodeTiled  = declare("cuTensorMapEncodeTiled")
	cuTensorMapEncodeIm2col = declare("cuTensorMapEncodeIm2col")
)

const (
	maxTensorRank = 5
	l2Promote128  = 2 // CU_TENSOR_MAP_L2_PROMOTION_L2_128B
)

// The positions in these lists are the values of CUtensorMapDataType and CUtensorMapSwizzle.
var (
	elementSizes = []int{1, 2, 4}
	swizzles     = []int{0, 32, 64, 128}
)

// Check returns the limit of the copy engine that the description breaks, where the driver would say only "invalid value".
func (t TensorMapSpec) Check() error {
	rank, tiled := len(t.Dims), t.Box != nil
	within := func(low, high int, values ...int) bool {
		return !slices.ContainsFunc(values, func(v int) bool { return v < low || v > high })
	}
	row, corner := t.Channels*t.ElementSize, map[int]int{3: 1 << 15, 4: 1 << 7, 5: 1 << 4}[rank]
	if len(t.Box) > 0 {
		row = t.Box[0] * t.ElementSize
	}
	var broken string
	switch {
	case !within(1, maxTensorRank, rank) || len(t.Strides) != rank-1 || t.Steps != nil && len(t.Steps) != rank:
		broken = "it needs 1 to 5 dimensions, a step for each, and a stride for each but the first"
	case !slices.Contains(elementSizes, t.ElementSize) || !slices.Contains(swizzles, t.Swizzle):
		broken = "unknown element size or swizzle"
	case t.Base%16 != 0 || slices.ContainsFunc(t.Strides, func(s int) bool { return s%16 != 0 }):
		broken = "the base and strides must be multiples of 16 bytes"
	case !within(1, 1<<32, t.Dims...) || !within(0, 1<<40-1, t.Strides...) || !within(1, 8, t.Steps...):
		broken = "a dimension, stride or step is out of range"
	case tiled && (len(t.Box) != rank || !within(1, 256, t.Box...)):
		broken = "the box needs 1 to 256 elements along each dimension"
	case !tiled && (len(t.Lower) != rank-2 || len(t.Upper) != rank-2 || rank < 3):
		broken = "im2col needs 1 to 3 spatial dimensions, with two corners for each"
	case !tiled && !within(-corner, corner-1, slices.Concat(t.Lower, t.Upper)...):
		broken = "a corner is out of range"
	case !tiled && (!within(1, 256, t.Channels) || !within(1, 1024, t.Pixels)):
		broken = "im2col moves 1 to 256 channels of 1 to 1024 pixels"
	case row%16 != 0 || t.Swizzle != 0 && row > t.Swizzle:
		broken = "a row must be a multiple of 16 bytes, and no wider than the swizzle"
	default:
		for i := range t.Lower {
			if t.Dims[i+1]+t.Upper[i] <= t.Lower[i] {
				broken = "the bounding box is empty"
			}
		}
	}
	if broken != "" {
		return fmt.Errorf("tensor map %+v: %s", t, broken)
	}
	return nil
}

func (d *gpu) EncodeTensorMap(t TensorMapSpec) (TensorMap, error) {
	if err := t.Check(); err != nil {
		return TensorMap{}, err
	}
	steps := t.Steps
	if steps == nil {
		steps = slices.Repeat([]int{1}, len(t.Dims))
	}
	m := new(TensorMap) // the heap aligns an object of this size to the 64 bytes required
	kind, swizzle := uintptr(slices.Index(elementSizes, t.ElementSize)), uintptr(slices.Index(swizzles, t.Swizzle))
	var err error
	if t.Box != nil {
		err = d.call(cuTensorMapEncodeTiled, uintptr(unsafe.Pointer(m)), kind, uintptr(len(t.Dims)), uintptr(t.Base),
			uintptr(cArray[uint64](t.Dims)), uintptr(cArray[uint64](t.Strides)), uintptr(cArray[int32](t.Box)),
			uintptr(cArray[int32](steps)), 0, swizzle, l2Promote128, 0)
	} else {
		err = d.call(cuTensorMapEncodeIm2col, uintptr(unsafe.Pointer(m)), kind, uintptr(len(t.Dims)), uintptr(t.Base),
			uintptr(cArray[uint64](t.Dims)), uintptr(cArray[uint64](t.Strides)),
			uintptr(cArray[int32](t.Lower)), uintptr(cArray[int32](t.Upper)), uintptr(t.Channels), uintptr(t.Pixels),
			uintptr(cArray[int32](steps)), 0, swizzle, l2Promote128, 0)
	}
	if err != nil {
		return TensorMap{}, fmt.Errorf("tensor map %+v: %w", t, err)
	}
	return *m, nil
}

func cArray[T int32 | uint64](values []int) unsafe.Pointer {
	array := new([maxTensorRank]T)
	for i, v := range values {
		array[i] = T(v)
	}
	return unsafe.Pointer(array)
}
