package simd

import (
	"fmt"
	"math"
	"math/bits"
	"unsafe"

	"github.com/octane/octane/internal/expr"
	"github.com/octane/octane/internal/tensor"
)

// Block describes the work of a kernel that goes row by row over matrices of
// one shape, which is not empty. Strides are in bytes; one of zero repeats a row.
type Block struct {
	Rows, Columns                        int
	Dst, A, B, C                         unsafe.Pointer
	DstStride, AStride, BStride, CStride int
	Table                                unsafe.Pointer
	Factor, Lo, Hi                       float32
}

// Kernel computes a Block's Dst, which may be one of the operands if its elements are as large.
type Kernel = func(*Block)

// Named returns a fused function, which not every set has, or one of the statistics of rows.
func (s *Set) Named(name string) Kernel { return s.blocks[name] }

// Chain returns the kernel that applies c to A, with the residual in B, or nil. Its
// constants are the Block's, whose bounds must lie within the range of a quantised result.
func (s *Set) Chain(c expr.Chain) Kernel {
	if c.Residual == 0 {
		return s.blocks[fmt.Sprintf("chain_%v", c.Type)]
	}
	return s.blocks[fmt.Sprintf("chain_%v_%v", c.Type, c.ResidualType)]
}

// Scale returns the kernel that multiplies A by Factor and then ends as a Chain does, or nil.
func (s *Set) Scale(from, to tensor.DType) Kernel {
	return s.blocks[fmt.Sprintf("scale_%v_%v", to, from)]
}

// Cast returns the kernel that converts A.
func (s *Set) Cast(from, to tensor.DType) Kernel {
	if from == to {
		return s.Copy(to.Size())
	}
	cast := s.Primitive(expr.OpCast, to, from)
	if to == tensor.Int16 {
		return inWords(s.blocks["widen_"+from.String()], cast, 2, s.Lanes)
	}
	return cast
}

// Primitive returns the kernel that applies op to operands of the given types.
func (s *Set) Primitive(op expr.Prim, result tensor.DType, operands ...tensor.DType) Kernel {
	var vector Kernel
	switch last := operands[len(operands)-1]; {
	case op == expr.OpBitcast:
		return s.Copy(result.Size())
	case op == expr.OpCast:
		vector = s.blocks[fmt.Sprintf("cast_%v_%v", last, result)]
	case last == tensor.Float32 && (op == expr.OpSin || op == expr.OpCos):
		vector = forNearAngles(s.blocks["near_"+op.String()], scalarPrimitive(op, result, operands))
	case last == tensor.Float32, op == expr.OpSelect && last.Size() == 4:
		vector = s.blocks[op.String()]
	case last == tensor.Int32:
		vector = s.blocks[op.String()+"_int32"]
	}
	if vector != nil {
		return vector
	}
	return scalarPrimitive(op, result, operands)
}

// forNearAngles gives a block to one kernel if all its angles are within that one's reach, and otherwise to the other.
func forNearAngles(near, far Kernel) Kernel {
	if near == nil {
		return far
	}
	return func(b *Block) {
		for i := range b.Rows {
			for _, bits := range row[uint32](b.A, i*b.AStride, b.Columns) {
				if bits&math.MaxInt32 > math.Float32bits(expr.MaxNearAngle) {
					far(b)
					return
				}
			}
		}
		near(b)
	}
}

// Copy returns the kernel that moves A's elements, of the given size.
func (s *Set) Copy(size int) Kernel {
	const longRow = 1024 // from here on, the runtime's copy is as fast
	words := s.blocks["cast_float32_float32"]
	return func(b *Block) {
		bytes := b.Columns * size
		if words != nil && bytes%4 == 0 && bytes < longRow {
			columns := b.Columns
			b.Columns = bytes / 4
			words(b)
			b.Columns = columns
			return
		}
		for i := range b.Rows {
			copy(row[byte](b.Dst, i*b.DstStride, bytes), row[byte](b.A, i*b.AStride, bytes))
		}
	}
}

// Flip returns the kernel that inverts the top bit of each byte, which moves codes between int8 and uint8.
func (s *Set) Flip() Kernel {
	return inWords(s.blocks["flip"], unary(func(x uint8) uint8 { return x ^ 0x80 }), 4, 1)
}

// inWords gives a kernel whose columns are words as many bytes of A as make a multiple of unit words, and the other kernel the rest.
func inWords(words, rest Kernel, perWord, unit int) Kernel {
	if words == nil {
		return rest
	}
	shift := bits.TrailingZeros(uint(perWord))
	return func(b *Block) {
		columns, dst, src := b.Columns, b.Dst, b.A
		whole := columns >> shift &^ (unit - 1)
		if b.Columns = whole; whole > 0 {
			words(b)
		}
		if b.Columns = columns - whole*perWord; b.Columns > 0 {
			b.Dst, b.A = unsafe.Add(dst, 4*whole), unsafe.Add(src, whole*perWord)
			rest(b)
		}
		b.Columns, b.Dst, b.A = columns, dst, src
	}
}

func row[T any](base unsafe.Pointer, offset, count int) []T {
	return unsafe.Slice((*T)(unsafe.Add(base, offset)), count)
}
