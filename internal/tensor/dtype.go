package tensor

import (
	"fmt"
	"math"

	"github.com/x448/float16"
)

// DType is the type of a tensor's elements.
type DType uint8

// The element types.
const (
	Float32 DType = iota + 1
	Float16
	BFloat16
	Float64
	Int8
	Int16
	Int32
	Int64
	Uint8
	Uint16
	Uint32
	Uint64
	Bool
)

var dtypes = [...]struct {
	name string
	size int
}{
	{"invalid", 0},
	Float32: {"float32", 4}, Float16: {"float16", 2}, BFloat16: {"bfloat16", 2}, Float64: {"float64", 8},
	Int8: {"int8", 1}, Int16: {"int16", 2}, Int32: {"int32", 4}, Int64: {"int64", 8},
	Uint8: {"uint8", 1}, Uint16: {"uint16", 2}, Uint32: {"uint32", 4}, Uint64: {"uint64", 8},
	Bool: {"bool", 1},
}

// Valid reports whether t is one of the element types.
func (t DType) Valid() bool { return t >= Float32 && t <= Bool }

// Size is the number of bytes in one element.
func (t DType) Size() int { return dtypes[t].size }

// IsFloat reports whether t is a floating-point type.
func (t DType) IsFloat() bool { return t >= Float32 && t <= Float64 }

// IsHalf reports whether t is a 16-bit float. These only store values: arithmetic on them is float32.
func (t DType) IsHalf() bool { return t == Float16 || t == BFloat16 }

// IsInteger reports whether t is a signed or unsigned integer type.
func (t DType) IsInteger() bool { return t >= Int8 && t <= Uint64 }

// IsSigned reports whether t is a signed integer type.
func (t DType) IsSigned() bool { return t >= Int8 && t <= Int64 }

// IsQuantized reports whether t is one of the two 8-bit integer types.
func (t DType) IsQuantized() bool { return t == Int8 || t == Uint8 }

// Limits returns the least and the greatest value of an integer type.
func (t DType) Limits() (lo int64, hi uint64) {
	bits := 8 * t.Size()
	if t.IsSigned() {
		return -1 << (bits - 1), 1<<(bits-1) - 1
	}
	return 0, math.MaxUint64 >> (64 - bits)
}

func (t DType) String() string {
	if !t.Valid() {
		return dtypes[0].name
	}
	return dtypes[t].name
}

// MarshalText returns the type's name.
func (t DType) MarshalText() ([]byte, error) { return []byte(t.String()), nil }

// UnmarshalText reads a type's name.
func (t *DType) UnmarshalText(text []byte) error {
	for d := Float32; d <= Bool; d++ {
		if d.String() == string(text) {
			*t = d
			return nil
		}
	}
	return fmt.Errorf("unknown element type %q", text)
}

// Half is an IEEE 754 binary16 number.
type Half = float16.Float16

// Brain is a bfloat16 number: the upper half of a float32.
type Brain uint16

// BrainOf rounds f to the nearest bfloat16, ties to even.
func BrainOf(f float32) Brain {
	bits := math.Float32bits(f)
	if f != f {
		return Brain(bits>>16 | 0x40)
	}
	return Brain((bits + 0x7fff + bits>>16&1) >> 16)
}

// Float32 widens b exactly.
func (b Brain) Float32() float32 { return math.Float32frombits(uint32(b) << 16) }

// Element lists the Go types that hold tensor elements.
type Element interface {
	float32 | Half | Brain | float64 | int8 | int16 | int32 | int64 | uint8 | uint16 | uint32 | uint64 | bool
}

// TypeOf returns the element type that T holds.
func TypeOf[T Element]() DType {
	switch any((*T)(nil)).(type) {
	case *float32:
		return Float32
	case *Half:
		return Float16
	case *Brain:
		return BFloat16
	case *float64:
		return Float64
	case *int8:
		return Int8
	case *int16:
		return Int16
	case *int32:
		return Int32
	case *int64:
		return Int64
	case *uint8:
		return Uint8
	case *uint16:
		return Uint16
	case *uint32:
		return Uint32
	case *uint64:
		return Uint64
	}
	return Bool
}
