package expr

import (
	"math"

	"github.com/octane/octane/internal/tensor"
)

// Evaluator returns a function that computes p for one set of operands. It is
// the definition of every primitive, and is not safe for concurrent use.
func (p Program) Evaluator() func(args []tensor.Bits) tensor.Bits {
	values := make([]tensor.Bits, len(p))
	return func(args []tensor.Bits) tensor.Bits {
		for i, instr := range p {
			switch instr.Op {
			case OpArg:
				values[i] = args[instr.Bits]
			case OpConst:
				values[i] = instr.Bits
			default:
				a := instr.Args
				values[i] = Compute(instr.Op, instr.Type, p[a[0]].Type, values[a[0]], values[a[1]], values[a[2]])
			}
		}
		return values[len(p)-1]
	}
}

// Compute applies a primitive whose first operand has type operand. Surplus operands are ignored.
func Compute(op Prim, result, operand tensor.DType, a, b, c tensor.Bits) tensor.Bits {
	switch {
	case op == OpCast:
		return result.Convert(operand, a)
	case op == OpBitcast:
		return a
	case op == OpSelect && a != 0:
		return b
	case op == OpSelect:
		return c
	case op == OpFMA && operand == tensor.Float32:
		narrow := func(bits tensor.Bits) float32 { return math.Float32frombits(uint32(bits)) }
		return tensor.Bits(math.Float32bits(FMA32(narrow(a), narrow(b), narrow(c))))
	case operand.IsFloat():
		// Rounding a float64 result again is exact for float32 + - * / and sqrt.
		return result.FromFloat(computeFloat(op, operand.Float(a), operand.Float(b), operand.Float(c)))
	case operand == tensor.Bool && op == OpNot:
		return a ^ 1
	case operand.IsSigned():
		return result.FromInt(computeInt(op, operand.Int(a), operand.Int(b)))
	}
	return result.FromInt(int64(computeInt(op, uint64(a), uint64(b))))
}

var unaryFloat = [...]func(float64) float64{
	OpSqrt: math.Sqrt, OpFloor: math.Floor, OpCeil: math.Ceil, OpRound: math.RoundToEven,
	OpExp: math.Exp, OpLog: math.Log, OpTanh: math.Tanh, OpErf: math.Erf,
	OpSin: math.Sin, OpCos: math.Cos, OpAtan: math.Atan, OpAbs: math.Abs,
}

func computeFloat(op Prim, a, b, c float64) float64 {
	switch op {
	case OpDiv:
		return a / b
	case OpRem:
		return math.Mod(a, b)
	case OpFMA:
		return math.FMA(a, b, c)
	case OpPow:
		return math.Pow(a, b)
	}
	if int(op) < len(unaryFloat) && unaryFloat[op] != nil {
		return unaryFloat[op](a)
	}
	return computeNumber(op, a, b)
}

func computeInt[T int64 | uint64](op Prim, a, b T) T {
	switch op {
	case OpDiv, OpRem:
		if b == 0 {
			return 0
		}
		if op == OpDiv {
			return a / b
		}
		return a % b
	case OpAbs:
		if a < 0 {
			return -a
		}
		return a
	case OpAnd:
		return a & b
	case OpOr:
		return a | b
	case OpXor:
		return a ^ b
	case OpNot:
		return ^a
	case OpShl:
		return a << uint64(b)
	case OpShr:
		return a >> uint64(b)
	}
	return computeNumber(op, a, b)
}

func computeNumber[T float64 | int64 | uint64](op Prim, a, b T) T {
	switch op {
	case OpAdd:
		return a + b
	case OpSub:
		return a - b
	case OpMul:
		return a * b
	case OpMin:
		return min(a, b)
	case OpMax:
		return max(a, b)
	case OpNeg:
		return -a
	case OpEq:
		return T(tensor.BoolBits(a == b))
	case OpLt:
		return T(tensor.BoolBits(a < b))
	case OpLe:
		return T(tensor.BoolBits(a <= b))
	}
	panic("expr: " + op.String() + " on operands that Check refuses")
}

// FMA32 is a*b + c, rounded once to float32.
func FMA32(a, b, c float32) float32 {
	// The product is exact in float64. Rounding the sum to odd keeps what the final rounding needs.
	product, addend := float64(float64(a)*float64(b)), float64(c)
	sum := product + addend
	part := sum - product
	lost := (product - (sum - part)) + (addend - part)
	if (lost < 0 || lost > 0) && math.Float64bits(sum)&1 == 0 {
		sum = math.Nextafter(sum, math.Copysign(math.Inf(1), lost))
	}
	return float32(sum)
}
