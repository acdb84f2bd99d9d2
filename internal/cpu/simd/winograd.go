package simd

import (
	"fmt"
	"unsafe"

	"github.com/octane/octane/internal/tensor"
)

// Transform describes a step of Winograd's convolution, which maps one square of vectors to another.
// It is repeated along Bytes of adjacent vectors, for each of some tiles. Strides are in bytes.
type Transform struct {
	Src, Dst                   unsafe.Pointer
	SrcRow, SrcColumn, SrcTile int
	DstRow, DstColumn, DstTile int
	Tiles, Bytes               int
	Scale, Bias                unsafe.Pointer // of a result, as in a Product
	Spare                      unsafe.Pointer // TransformSpareBytes
}

// TransformSpareBytes holds the largest square of the longest vectors.
const TransformSpareBytes = 6 * 6 * 64

// Winograd is the transforms of a 3x3 convolution that yields Outputs x Outputs pixels at once.
type Winograd struct {
	Outputs              int
	Data, Filter, Result func(*Transform)
	// Limit bounds the sums for which the form Pairs is exact.
	Limit int
}

// Winograd returns the transforms for 2 or 4 outputs, and the form Floats or Pairs.
func (s *Set) Winograd(outputs int, form Form) (Winograd, bool) {
	operands, sums := tensor.Float32, tensor.Float32
	if form == Pairs {
		operands, sums = tensor.Int16, tensor.Int32
	}
	find := func(part string, t tensor.DType) func(*Transform) {
		return s.transforms[fmt.Sprintf("winograd%d_%s_%v", outputs, part, t)]
	}
	w := Winograd{outputs, find("data", operands), find("filter", operands), find("result", sums), map[int]int{2: 1 << 29, 4: 1 << 25}[outputs]}
	return w, w.Data != nil && (form != Pairs || !s.SignedQuads) // Arm's quads are eight times as fast as its pairs
}
