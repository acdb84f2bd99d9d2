package tensor

import (
	"math"

	"github.com/x448/float16"
)

// Bits is one element of any type, as its bit pattern zero-extended to 64 bits.
type Bits uint64

// Float returns the value of an element of type t.
func (t DType) Float(b Bits) float64 {
	switch t {
	case Float32:
		return float64(math.Float32frombits(uint32(b)))
	case Float16:
		return float64(float16.Frombits(uint16(b)).Float32())
	case BFloat16:
		return float64(Brain(b).Float32())
	case Float64:
		return math.Float64frombits(uint64(b))
	case Uint64:
		return float64(b)
	}
	return float64(t.Int(b))
}

// Int returns the value of an element of type t; floats are truncated.
func (t DType) Int(b Bits) int64 {
	switch {
	case t.IsFloat():
		return int64(Int64.FromFloat(t.Float(b)))
	case t.IsSigned():
		unused := 64 - 8*t.Size()
		return int64(b) << unused >> unused
	}
	return int64(b)
}

// FromFloat converts v to type t. Floats round to nearest even. Integers
// truncate and saturate, and NaN becomes zero.
func (t DType) FromFloat(v float64) Bits {
	switch t {
	case Float32:
		return Bits(math.Float32bits(float32(v)))
	case Float16:
		return Bits(float16.Fromfloat32(float32(v)).Bits())
	case BFloat16:
		return Bits(BrainOf(float32(v)))
	case Float64:
		return Bits(math.Float64bits(v))
	case Bool:
		return BoolBits(v != 0)
	}
	switch lo, hi := t.Limits(); {
	case math.IsNaN(v):
		return 0
	case v <= float64(lo):
		return t.FromInt(lo)
	case v >= float64(hi):
		return Bits(hi)
	case v > 0:
		return Bits(v)
	}
	return t.FromInt(int64(v))
}

// FromInt converts v to type t. Integers wrap.
func (t DType) FromInt(v int64) Bits {
	switch {
	case t == Float32: // directly: by way of float64 it would be rounded twice
		return Bits(math.Float32bits(float32(v)))
	case t.IsFloat():
		return t.FromFloat(float64(v))
	case t == Bool:
		return BoolBits(v != 0)
	}
	return Bits(v) & (math.MaxUint64 >> (64 - 8*t.Size()))
}

// Convert converts an element of type from to type t, by the rules of FromFloat and FromInt.
func (t DType) Convert(from DType, b Bits) Bits {
	if from.IsFloat() || from == Uint64 && t.IsFloat() {
		return t.FromFloat(from.Float(b))
	}
	return t.FromInt(from.Int(b))
}

// BoolBits is the stored form of v.
func BoolBits(v bool) Bits {
	if v {
		return 1
	}
	return 0
}
