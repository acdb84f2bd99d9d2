package main

import (
	"fmt"
	"math"

	"github.com/octane/octane/internal/cpu/simd/fused"
	"github.com/octane/octane/internal/expr"
	"github.com/octane/octane/internal/tensor"
)

const signBit = 1 << 31

var (
	floatOperations = map[expr.Prim]operation{
		expr.OpAdd: add, expr.OpSub: sub, expr.OpMul: mul, expr.OpDiv: div, expr.OpFMA: fma,
		expr.OpMin: minimum, expr.OpMax: maximum, expr.OpSqrt: sqrt,
		expr.OpFloor: floor, expr.OpCeil: ceil, expr.OpRound: round,
		expr.OpEq: isEqual, expr.OpLt: isLess, expr.OpLe: isLessOrEqual, expr.OpSelect: choose,
	}
	intOperations = map[expr.Prim]operation{
		expr.OpAdd: addInt, expr.OpSub: subInt, expr.OpMul: mulInt, expr.OpMin: minInt, expr.OpMax: maxInt,
		expr.OpAnd: and, expr.OpOr: or, expr.OpXor: xor, expr.OpCast: toFloat,
	}
	// cheaperWithConstant serve where the second operand is a constant.
	cheaperWithConstant = map[expr.Prim]operation{expr.OpMin: atMost, expr.OpMax: atLeast}
	shifts              = map[expr.Prim]operation{expr.OpShl: shiftLeft, expr.OpShr: shiftRight}
)

// primitives emits the float32 primitives of package expr, under their names there, and the fused functions.
func (b *builder) primitives() {
	x := []*expr.Expr{expr.Arg(0, tensor.Float32), expr.Arg(1, tensor.Float32), expr.Arg(2, tensor.Float32)}
	for _, op := range []expr.Prim{
		expr.OpAdd, expr.OpSub, expr.OpMul, expr.OpDiv, expr.OpFMA, expr.OpMin, expr.OpMax, expr.OpNeg, expr.OpAbs, expr.OpSqrt,
		expr.OpFloor, expr.OpCeil, expr.OpRound, expr.OpEq, expr.OpLt, expr.OpLe,
	} {
		b.function(op.String(), expr.Apply(op, x[:op.Arity()]...))
	}
	b.elementwise("select", []element{f32, b8, f32, f32}, func(x ...vector) vector {
		return b.Apply(choose, b.Apply(isEqual, b.Apply(toFloat, x[0]), b.Bits(0)), x[2], x[1])
	})
	b.function("log", expr.Apply(expr.OpLog, x[0]))
	b.function("near_sin", expr.NearSine(x[0], 0))
	b.function("near_cos", expr.NearSine(x[0], 0.5))
	b.bundling(func() {
		for _, op := range []expr.Prim{expr.OpExp, expr.OpTanh, expr.OpErf} {
			b.function(op.String(), expr.Apply(op, x[0]))
		}
		for _, f := range fused.Functions {
			b.function(f.Name, f.Expr)
		}
	})
}

// intPrimitives emits the int32 primitives that arithmetic on indices and hashing need.
func (b *builder) intPrimitives() {
	for _, op := range []expr.Prim{expr.OpAdd, expr.OpSub, expr.OpMul, expr.OpMin, expr.OpMax, expr.OpAnd, expr.OpOr, expr.OpXor} {
		b.elementwise(op.String()+"_int32", []element{s32, s32, s32}, func(x ...vector) vector { return b.Apply(intOperations[op], x...) })
	}
	// The machines compare only floats, and a difference in the bits is never a float of zero.
	ifEqual := func(x, y vector, then uint32) vector {
		return b.Apply(choose, b.Apply(isEqual, b.Apply(toFloat, b.Apply(xor, x, y)), b.Bits(0)), b.Bits(then), b.Bits(1-then))
	}
	types := []element{b8, s32, s32}
	b.elementwise(expr.OpEq.String()+"_int32", types, func(x ...vector) vector { return ifEqual(x[0], x[1], 1) })
	b.elementwise(expr.OpLe.String()+"_int32", types, func(x ...vector) vector { return ifEqual(b.Apply(minInt, x...), x[0], 1) })
	b.elementwise(expr.OpLt.String()+"_int32", types, func(x ...vector) vector { return ifEqual(b.Apply(minInt, x...), x[1], 0) })
}

func (b *builder) function(name string, e *expr.Expr) {
	types := []element{element(e.Type.String())}
	for _, instr := range e.Flatten() {
		if instr.Op == expr.OpArg {
			types = append(types, f32)
		}
	}
	b.elementwise(name, types, func(x ...vector) vector {
		if e.Type == tensor.Bool {
			return b.Apply(choose, b.evaluate(e, x...), b.Bits(1), b.Bits(0))
		}
		return b.evaluate(e, x...)
	})
}

// evaluate emits an expression of float32 operands. Each constant is loaded where it is used, which spares registers.
func (b *builder) evaluate(e *expr.Expr, operands ...vector) vector {
	// Inside a sigmoid, the very ends of the exponential's range do not matter.
	program := e.Expand(func(node *expr.Expr) bool { return node.Op == expr.OpExp && e.Op != expr.OpExp }).Flatten()
	values := make([]vector, len(program))
	value := func(i int) vector {
		if program[i].Op == expr.OpConst {
			return b.Bits(uint32(program[i].Bits))
		}
		return values[i]
	}
	for i, instr := range program {
		second := program[instr.Args[1]]
		switch shift, isShift := shifts[instr.Op]; {
		case instr.Op == expr.OpArg:
			values[i] = operands[instr.Bits]
		case isShift:
			values[i] = b.Shift(shift, value(instr.Args[0]), int(second.Bits))
		case instr.Op != expr.OpConst:
			var args []vector
			for _, arg := range instr.Args[:instr.Op.Arity()] {
				args = append(args, value(arg))
			}
			values[i] = b.primitive(instr.Op, program[instr.Args[0]].Type, second.Op == expr.OpConst, args)
		}
	}
	return values[len(values)-1]
}

func (b *builder) primitive(p expr.Prim, operand tensor.DType, withConstant bool, args []vector) vector {
	switch p {
	case expr.OpBitcast:
		return args[0]
	case expr.OpExp:
		return b.normalExp(b.Apply(atMost, args[0], b.number(128*math.Ln2)))
	case expr.OpNeg:
		return b.Apply(xor, args[0], b.Bits(signBit))
	case expr.OpAbs:
		return b.Apply(and, args[0], b.Bits(signBit-1))
	}
	op, ok := floatOperations[p]
	if cheaper, has := cheaperWithConstant[p]; has && withConstant {
		op = cheaper
	}
	if operand == tensor.Int32 {
		op, ok = intOperations[p]
	}
	if !ok {
		check(fmt.Errorf("there is no vector form of %v on %v", p, operand))
	}
	return b.Apply(op, args...)
}

// normalExp is exp(x) for x up to 128 ln 2. It gives zero rather than a subnormal, which would slow down whatever uses it.
func (b *builder) normalExp(x vector) vector {
	const (
		ln2High = 0.693359375     // so short that its multiples are exact
		bias    = 3<<22 + 127     // the last bits of a sum with this are a biased exponent
		lowest  = -127 * math.Ln2 // whose biased exponent is zero
	)
	x = b.Apply(atLeast, x, b.number(lowest))
	biased := b.Apply(fma, x, b.number(math.Log2E), b.number(bias))
	n := b.Apply(sub, biased, b.number(bias))
	rest := b.Apply(fma, n, b.number(ln2High-math.Ln2), b.Apply(fma, n, b.number(-ln2High), x))
	series := b.number(1. / 720)
	for _, coefficient := range []float64{1. / 120, 1. / 24, 1. / 6, 1. / 2, 1, 1} {
		series = b.Apply(fma, series, rest, b.number(coefficient))
	}
	return b.Apply(mul, series, b.Shift(shiftLeft, biased, 23))
}
