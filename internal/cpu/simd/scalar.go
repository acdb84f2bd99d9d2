package simd

import (
	"math"
	"unsafe"

	"github.com/octane/octane/internal/expr"
	"github.com/octane/octane/internal/tensor"
)

type number interface {
	float32 | float64 | int8 | uint8 | int16 | int32 | int64
}

// scalarPrimitive is a primitive in Go: typed loops for the common ones, and the definition for the rest.
func scalarPrimitive(op expr.Prim, result tensor.DType, operands []tensor.DType) Kernel {
	var typed Kernel
	switch operands[len(operands)-1] {
	case tensor.Float32:
		if typed = floatPrimitive(op, result); typed == nil && op != expr.OpCast {
			typed = numberPrimitive[float32](op, result)
		}
	case tensor.Int8:
		typed = integerPrimitive[int8](op, result)
	case tensor.Uint8, tensor.Bool:
		typed = integerPrimitive[uint8](op, result)
	case tensor.Int32:
		typed = integerPrimitive[int32](op, result)
	case tensor.Int64:
		typed = integerPrimitive[int64](op, result)
	}
	if typed != nil {
		return typed
	}
	return defined(op, result, operands)
}

func floatPrimitive(op expr.Prim, result tensor.DType) Kernel {
	switch {
	case op == expr.OpDiv:
		return binary(func(a, b float32) float32 { return a / b })
	case op == expr.OpFMA:
		return ternary(expr.FMA32)
	case op == expr.OpRound:
		return unary(func(x float32) float32 { return float32(math.RoundToEven(float64(x))) })
	case op == expr.OpCast && result.IsQuantized():
		return unary(func(x float32) uint8 { return uint8(result.FromFloat(float64(x))) })
	}
	return nil
}

func integerPrimitive[T int8 | uint8 | int32 | int64](op expr.Prim, result tensor.DType) Kernel {
	switch op {
	case expr.OpAnd:
		return binary(func(a, b T) T { return a & b })
	case expr.OpOr:
		return binary(func(a, b T) T { return a | b })
	case expr.OpXor:
		return binary(func(a, b T) T { return a ^ b })
	case expr.OpShl:
		return binary(func(a, b T) T { return a << uint64(b) })
	case expr.OpShr:
		return binary(func(a, b T) T { return a >> uint64(b) })
	}
	return numberPrimitive[T](op, result)
}

func numberPrimitive[T number](op expr.Prim, result tensor.DType) Kernel {
	switch op {
	case expr.OpCast:
		return castFrom[T](result)
	case expr.OpAdd:
		return binary(func(a, b T) T { return a + b })
	case expr.OpSub:
		return binary(func(a, b T) T { return a - b })
	case expr.OpMul:
		return binary(func(a, b T) T { return a * b })
	case expr.OpMin:
		return binary(func(a, b T) T { return min(a, b) })
	case expr.OpMax:
		return binary(func(a, b T) T { return max(a, b) })
	case expr.OpEq:
		return binary(func(a, b T) bool { return a == b })
	case expr.OpLt:
		return binary(func(a, b T) bool { return a < b })
	case expr.OpLe:
		return binary(func(a, b T) bool { return a <= b })
	case expr.OpSelect:
		return ternary(func(holds bool, yes, no T) T {
			if holds {
				return yes
			}
			return no
		})
	}
	return nil
}

// castFrom converts integers.
func castFrom[T number](to tensor.DType) Kernel {
	switch to {
	case tensor.Float32:
		return unary(func(x T) float32 { return float32(x) })
	case tensor.Int8, tensor.Uint8:
		return unary(func(x T) int8 { return int8(x) })
	case tensor.Int16:
		return unary(func(x T) int16 { return int16(x) })
	case tensor.Int32:
		return unary(func(x T) int32 { return int32(x) })
	case tensor.Int64:
		return unary(func(x T) int64 { return int64(x) })
	case tensor.Bool:
		return unary(func(x T) bool { return x != 0 })
	}
	return nil
}

func unary[T, R any](f func(T) R) Kernel {
	return func(b *Block) {
		for i := range b.Rows {
			dst := row[R](b.Dst, i*b.DstStride, b.Columns)
			for j, x := range row[T](b.A, i*b.AStride, len(dst)) {
				dst[j] = f(x)
			}
		}
	}
}

func binary[T, R any](f func(T, T) R) Kernel {
	return func(b *Block) {
		for i := range b.Rows {
			dst, y := row[R](b.Dst, i*b.DstStride, b.Columns), row[T](b.B, i*b.BStride, b.Columns)
			for j, x := range row[T](b.A, i*b.AStride, len(dst)) {
				dst[j] = f(x, y[j])
			}
		}
	}
}

func ternary[First, T, R any](f func(First, T, T) R) Kernel {
	return func(b *Block) {
		for i := range b.Rows {
			dst, y, z := row[R](b.Dst, i*b.DstStride, b.Columns), row[T](b.B, i*b.BStride, b.Columns), row[T](b.C, i*b.CStride, b.Columns)
			for j, x := range row[First](b.A, i*b.AStride, len(dst)) {
				dst[j] = f(x, y[j], z[j])
			}
		}
	}
}

func defined(op expr.Prim, result tensor.DType, operands []tensor.DType) Kernel {
	return func(b *Block) {
		starts, strides := [...]unsafe.Pointer{b.A, b.B, b.C}, [...]int{b.AStride, b.BStride, b.CStride}
		for i := range b.Rows {
			for j := range b.Columns {
				var x [3]tensor.Bits
				for k, t := range operands {
					x[k] = Read(unsafe.Add(starts[k], i*strides[k]+j*t.Size()), t.Size())
				}
				Write(unsafe.Add(b.Dst, i*b.DstStride+j*result.Size()), result.Size(), expr.Compute(op, result, operands[0], x[0], x[1], x[2]))
			}
		}
	}
}

// Read returns the element of the given size at p.
func Read(p unsafe.Pointer, size int) tensor.Bits {
	switch size {
	case 1:
		return tensor.Bits(*(*uint8)(p))
	case 2:
		return tensor.Bits(*(*uint16)(p))
	case 4:
		return tensor.Bits(*(*uint32)(p))
	}
	return *(*tensor.Bits)(p)
}

// Write stores an element of the given size at p.
func Write(p unsafe.Pointer, size int, bits tensor.Bits) {
	switch size {
	case 1:
		*(*uint8)(p) = uint8(bits)
	case 2:
		*(*uint16)(p) = uint16(bits)
	case 4:
		*(*uint32)(p) = uint32(bits)
	default:
		*(*tensor.Bits)(p) = bits
	}
}
