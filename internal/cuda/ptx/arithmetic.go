package ptx

import "math/bits"

// apply emits an instruction whose operands and result all have v's type.
func (v Value) apply(op opcode, others ...any) Value {
	operands := []any{v}
	for _, x := range others {
		operands = append(operands, operand(v.Type, x))
	}
	return v.b.define(v.Type, op, operands...)
}

// arithmetic picks the float or the integer spelling. An explicit rounding
// mode keeps the assembler from fusing a multiplication with an addition.
func (v Value) arithmetic(float, integer string, others ...any) Value {
	if v.Type.IsFloat() {
		return v.apply(opcode{float, v.Type}, others...)
	}
	return v.apply(opcode{integer, v.Type}, others...)
}

// Add is v + x.
func (v Value) Add(x any) Value { return v.arithmetic("add.rn", "add", x) }

// Sub is v - x.
func (v Value) Sub(x any) Value { return v.arithmetic("sub.rn", "sub", x) }

// Mul is v * x.
func (v Value) Mul(x any) Value { return v.arithmetic("mul.rn", "mul.lo", x) }

// MulAdd is v*x + y; for floats, rounded once.
func (v Value) MulAdd(x, y any) Value { return v.arithmetic("fma.rn", "mad.lo", x, y) }

// MulHigh is the upper half of the integer product v * x.
func (v Value) MulHigh(x any) Value { return v.apply(opcode{"mul.hi", v.Type}, x) }

// Div is v / x, correctly rounded or truncated. It is slow: for indices, use DivMod or a Divisor.
func (v Value) Div(x any) Value { return v.arithmetic("div.rn", "div", x) }

// Rem is the remainder of the integer division v / x.
func (v Value) Rem(x any) Value { return v.apply(opcode{"rem", v.Type}, x) }

// Min is the lesser of v and x. It ignores a NaN.
func (v Value) Min(x any) Value { return v.apply(opcode{"min", v.Type}, x) }

// Max is the greater of v and x. It ignores a NaN.
func (v Value) Max(x any) Value { return v.apply(opcode{"max", v.Type}, x) }

// MinNaN is Min, but NaN if either operand is.
func (v Value) MinNaN(x any) Value { return v.extremeNaN("min", x) }

// MaxNaN is Max, but NaN if either operand is.
func (v Value) MaxNaN(x any) Value { return v.extremeNaN("max", x) }

func (v Value) extremeNaN(op string, x any) Value {
	switch {
	case !v.Type.IsFloat():
		return v.apply(opcode{op, v.Type}, x)
	case v.Type == F32 && v.b.Arch >= Ampere:
		return v.apply(opcode{op, "NaN", v.Type}, x)
	}
	return v.compare("nan", x).Select(v.Add(x), v.apply(opcode{op, v.Type}, x))
}

// Neg is -v.
func (v Value) Neg() Value { return v.signed("neg") }

// Abs is the magnitude of a float or a signed integer.
func (v Value) Abs() Value { return v.signed("abs") }

func (v Value) signed(op string) Value {
	if v.Type.IsFloat() {
		return v.apply(opcode{op, v.Type})
	}
	return v.apply(opcode{op, "s" + v.Type[1:]})
}

// Sqrt is the correctly rounded square root.
func (v Value) Sqrt() Value { return v.apply(opcode{"sqrt.rn", v.Type}) }

// Function is a function of one float32 that the hardware approximates.
type Function string

// The approximate functions, good to about 2^-22. They flush subnormal numbers to zero.
const (
	Exp2           Function = "ex2"
	Log2           Function = "lg2"
	Reciprocal     Function = "rcp"
	ReciprocalSqrt Function = "rsqrt"
	Sin            Function = "sin"
	Cos            Function = "cos"
)

// Approx applies an approximate function.
func (v Value) Approx(f Function) Value { return v.apply(opcode{f, "approx.ftz", F32}) }

// And is the bitwise or logical v & x.
func (v Value) And(x any) Value { return v.apply(opcode{"and", v.Type.bits()}, x) }

// Or is the bitwise or logical v | x.
func (v Value) Or(x any) Value { return v.apply(opcode{"or", v.Type.bits()}, x) }

// Xor is the bitwise or logical v ^ x.
func (v Value) Xor(x any) Value { return v.apply(opcode{"xor", v.Type.bits()}, x) }

// Not is the bitwise or logical complement.
func (v Value) Not() Value { return v.apply(opcode{"not", v.Type.bits()}) }

// Shl is v << count.
func (v Value) Shl(count any) Value {
	return v.b.define(v.Type, opcode{"shl", v.Type.bits()}, v, operand(U32, count))
}

// Shr is v >> count, arithmetic if v is signed.
func (v Value) Shr(count any) Value {
	return v.b.define(v.Type, opcode{"shr", v.Type}, v, operand(U32, count))
}

// Field extracts bits of a 32-bit integer, and extends their sign if v is signed.
func (v Value) Field(from, length int) Value { return v.apply(opcode{"bfe", v.Type}, from, length) }

// Permute makes each byte of the result from the byte that a nibble of selector names: 0 to 3 in v, 4 to 7 in high.
func (v Value) Permute(high, selector any) Value { return v.apply(opcode{"prmt.b32"}, high, selector) }

func (v Value) compare(relation string, x any) Value {
	return v.b.define(Pred, opcode{"setp", relation, v.Type}, v, operand(v.Type, x))
}

// Eq is v == x.
func (v Value) Eq(x any) Value { return v.compare("eq", x) }

// Ne is v != x. Like every comparison, it fails for NaN.
func (v Value) Ne(x any) Value { return v.compare("ne", x) }

// Lt is v < x. On an unsigned type, it also catches an index that went below zero.
func (v Value) Lt(x any) Value { return v.compare("lt", x) }

// Le is v <= x.
func (v Value) Le(x any) Value { return v.compare("le", x) }

// Gt is v > x.
func (v Value) Gt(x any) Value { return v.compare("gt", x) }

// Ge is v >= x.
func (v Value) Ge(x any) Value { return v.compare("ge", x) }

// Select is yes where the condition v holds, and no elsewhere.
func (v Value) Select(yes Value, no any) Value {
	if yes.Type == Pred {
		return v.And(yes).Or(v.Not().And(no))
	}
	return v.b.define(yes.Type, opcode{"selp", yes.Type.bits()}, yes, operand(yes.Type, no), v)
}

// Index is the 64-bit address v + index*stride, for a 32-bit index that is signed if its type is.
func (v Value) Index(index Value, stride any) Value {
	return v.b.define(U64, opcode{"mad.wide", index.Type}, index, operand(index.Type, stride), v)
}

// Magic returns the numbers with which a Divisor divides by d, which is positive.
func Magic(d int) (multiplier, shift int) {
	shift = bits.Len(uint(d - 1))
	return (1<<shift-d)<<32/d + 1, shift
}

// Divisor divides without the slow division instruction. Its fields are Values or ints.
type Divisor struct{ D, Multiplier, Shift any }

// DivMod divides x, which is below 2^31.
func (d Divisor) DivMod(x Value) (quotient, remainder Value) {
	quotient = x.MulHigh(d.Multiplier).Add(x).Shr(d.Shift)
	return quotient, x.Sub(quotient.Mul(d.D))
}

// DivMod divides v, which is below 2^31, by a constant. The assembler would emit the general sequence even for 1.
func (v Value) DivMod(d int) (quotient, remainder Value) {
	multiplier, shift := Magic(d)
	if d == 1<<shift {
		return v.Shr(shift), v.And(d - 1)
	}
	return Divisor{d, multiplier, shift}.DivMod(v)
}

// AddProduct adds x*y to the float v in place, rounding once.
func (v Value) AddProduct(x, y Value) { v.b.emit(opcode{"fma.rn", v.Type}, v, x, y, v) }
