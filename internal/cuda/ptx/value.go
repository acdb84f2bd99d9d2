package ptx

import (
	"fmt"
	"math"
)

// Type is the type of a value, or of an element in memory.
type Type string

// The types. The 8- and 16-bit integers exist in memory only: loading widens them to 32 bits.
const (
	Pred Type = "pred"
	U8   Type = "u8"
	S8   Type = "s8"
	U16  Type = "u16"
	S16  Type = "s16"
	U32  Type = "u32"
	S32  Type = "s32"
	U64  Type = "u64"
	S64  Type = "s64"
	F16  Type = "f16"
	F32  Type = "f32"
	F64  Type = "f64"
)

// Bytes is the size of the type in memory.
func (t Type) Bytes() int {
	switch t {
	case U8, S8:
		return 1
	case U16, S16, F16:
		return 2
	case U32, S32, F32:
		return 4
	case U64, S64, F64:
		return 8
	}
	return 0
}

// IsFloat reports whether t is a floating-point type.
func (t Type) IsFloat() bool { return t[0] == 'f' }

// IsSigned reports whether t is a signed integer type.
func (t Type) IsSigned() bool { return t[0] == 's' }

// bits names the untyped register class of t.
func (t Type) bits() Type {
	if t == Pred {
		return Pred
	}
	return Type(fmt.Sprint("b", 8*t.Bytes()))
}

// inRegister is the type that an element of type t has once it is loaded.
func (t Type) inRegister() Type {
	switch t {
	case U8, U16:
		return U32
	case S8, S16:
		return S32
	}
	return t
}

// Value is a virtual register. Its methods emit an instruction and return a new one.
// Their operands are Values of the same size, or Go numbers and bools, which become immediates.
type Value struct {
	Type Type
	b    *Builder
	id   int
}

// Valid reports whether v is a register, and not the zero Value.
func (v Value) Valid() bool { return v.b != nil }

// Builder is the builder that made v.
func (v Value) Builder() *Builder { return v.b }

// As reads the same register as another type of its size.
func (v Value) As(t Type) Value {
	if t.Bytes() != v.Type.Bytes() {
		panic(fmt.Sprintf("ptx: %s read as %s", v.Type, t))
	}
	return Value{t, v.b, v.id}
}

// Bits is an immediate given by its bit pattern.
type Bits uint64

// The operands of an instruction, besides Values and Addresses.
type (
	immediate struct {
		of   Type
		bits uint64
	}
	symbol  string // a special register, a label or a variable
	vector  []Value
	bracket []any // a tensor map with its coordinates
)

// operand checks x against the type t that an instruction takes.
func operand(t Type, x any) any {
	switch x := x.(type) {
	case Value:
		if x.Type.Bytes() == t.Bytes() && x.Type.IsFloat() == t.IsFloat() {
			return x
		}
	case Bits:
		return immediate{t, uint64(x)}
	case bool:
		if x {
			return immediate{t, 1}
		}
		return immediate{t, 0}
	case int:
		if t.IsFloat() {
			return operand(t, float64(x))
		}
		return immediate{t, uint64(x)}
	case float32:
		return operand(t, float64(x))
	case float64:
		switch t {
		case F32:
			return immediate{t, uint64(math.Float32bits(float32(x)))}
		case F64:
			return immediate{t, math.Float64bits(x)}
		}
	}
	panic(fmt.Sprintf("ptx: %#v where %s is needed", x, t))
}
