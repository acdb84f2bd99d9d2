package ptx

// Rounding is a way to round a float to a whole number.
type Rounding string

// The roundings.
const (
	ToEven Rounding = "rni"
	ToZero Rounding = "rzi"
	Down   Rounding = "rmi"
	Up     Rounding = "rpi"
)

// Convert changes v's type. Floats round to nearest even, or truncate and saturate
// to an integer type; integers wrap. A narrow integer comes back extended to 32 bits.
func (v Value) Convert(to Type) Value {
	rounding := ""
	switch {
	case to == v.Type:
		return v
	case v.Type.IsFloat() && !to.IsFloat():
		return v.Round(ToZero, to)
	case to.IsFloat() && (!v.Type.IsFloat() || to.Bytes() < v.Type.Bytes()):
		rounding = "rn"
	}
	return v.b.define(to.inRegister(), opcode{"cvt", rounding, to, v.Type}, v)
}

// Round rounds a float to a whole number of its own type or, saturating, of an integer type.
func (v Value) Round(mode Rounding, to Type) Value {
	return v.b.define(to.inRegister(), opcode{"cvt", mode, to, v.Type}, v)
}

// Join makes one register of two of half its size, v being the low half.
func (v Value) Join(high Value) Value {
	wide := U32
	if v.Type.Bytes() == 4 {
		wide = U64
	}
	return v.b.define(wide, opcode{"mov", wide.bits()}, vector{v, high})
}

// Split takes a register apart into halves of type t.
func (v Value) Split(t Type) (low, high Value) {
	halves := v.b.Registers(t, 2)
	v.b.emit(opcode{"mov", v.Type.bits()}, vector(halves), v)
	return halves[0], halves[1]
}

// PackHalves rounds two float32 values to float16 and joins them.
func PackHalves(low, high Value) Value {
	if low.b.Arch < Ampere {
		return low.Convert(F16).Join(high.Convert(F16))
	}
	return low.b.define(U32, opcode{"cvt.rn.f16x2.f32"}, high, low)
}

// PackBytes joins the low bytes of four integers.
func PackBytes(v []Value) Value {
	return v[0].Permute(v[1], 0x40).Permute(v[2].Permute(v[3], 0x40), 0x5410).As(U32)
}

// PackSaturated saturates four int32 values to U8 or S8 and joins them. From
// sm_86 on, the assembler fuses this with the rounding that made them.
func PackSaturated(to Type, v []Value) Value {
	b := v[0].b
	if b.Arch < Turing {
		least := 0
		if to == S8 {
			least = -128
		}
		clamped := make([]Value, 4)
		for i := range clamped {
			clamped[i] = v[i].Max(least).Min(least + 255)
		}
		return PackBytes(clamped)
	}
	pack := opcode{"cvt.pack.sat", to, "s32.b32"}
	return b.define(U32, pack, v[1], v[0], b.define(U32, pack, v[3], v[2], 0))
}
