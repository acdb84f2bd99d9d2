package kernel

import (
	"math"
	"slices"

	"github.com/octane/octane/internal/cuda/ptx"
	"github.com/octane/octane/internal/expr"
	"github.com/octane/octane/internal/tensor"
)

// Computes reports whether the emitter has code for every primitive in e.
func Computes(e *expr.Expr) bool {
	return !slices.ContainsFunc(e.Nodes(), func(node *expr.Expr) bool { return node.Op == expr.OpRem && node.Type == tensor.Float64 })
}

// Native rewrites the primitives that the hardware lacks with those that it has. The emitter does that itself.
func Native(e *expr.Expr) *expr.Expr {
	if !slices.ContainsFunc(e.Nodes(), lacks) {
		return e
	}
	return e.Expand(func(node *expr.Expr) bool { return !lacks(node) })
}

func lacks(node *expr.Expr) bool {
	switch node.Op {
	case expr.OpRem:
		return node.Type.IsFloat()
	case expr.OpExp, expr.OpTanh, expr.OpErf:
		return node.Type != tensor.Float32
	}
	return node.Op >= expr.OpExp && node.Op <= expr.OpAtan
}

// Compute emits e, without a branch. Its operands and its result are as loaded and stored with TypeOf.
func Compute(b *ptx.Builder, e *expr.Expr, operands []ptx.Value) ptx.Value {
	return newEmitter(b, e, operands).stored(Native(e))
}

// emitter computes one element. It holds a bool as a predicate, and a narrow integer extended to 32 bits.
type emitter struct {
	*ptx.Builder
	operands  []ptx.Value
	values    map[*expr.Expr]ptx.Value
	quantizes bool // the result is a code
}

func newEmitter(b *ptx.Builder, e *expr.Expr, operands []ptx.Value) *emitter {
	return &emitter{b, operands, map[*expr.Expr]ptx.Value{}, e.Type.IsQuantized()}
}

func (m *emitter) stored(e *expr.Expr) ptx.Value {
	if e.Type == tensor.Bool {
		return m.number(m.value(e), ptx.U32)
	}
	return m.value(e)
}

func (m *emitter) number(condition ptx.Value, t ptx.Type) ptx.Value {
	return condition.Select(m.Var(t, 1), 0)
}

func (m *emitter) value(e *expr.Expr) ptx.Value {
	v, ok := m.values[e]
	if !ok {
		v = m.emit(e)
		m.values[e] = v
	}
	return v
}

func (m *emitter) emit(e *expr.Expr) ptx.Value {
	switch e.Op {
	case expr.OpArg:
		return asCondition(m.operands[e.Bits].As(RegisterOf(e.Type)), e.Type)
	case expr.OpConst:
		return asCondition(Constant(m.Builder, e.Type, e.Bits), e.Type)
	case expr.OpCast:
		return m.cast(e.Args[0], e.Type)
	case expr.OpBitcast:
		return m.bitcast(m.value(e.Args[0]), e.Type)
	case expr.OpSelect:
		return m.value(e.Args[0]).Select(m.value(e.Args[1]), m.value(e.Args[2]))
	}
	if v, ok := m.approximate(e); ok {
		return v
	}
	var args [3]ptx.Value
	for i, arg := range e.Args {
		args[i] = m.value(arg)
	}
	if e.Args[0].Type == tensor.Bool && e.Op == expr.OpEq {
		return args[0].Xor(args[1]).Not()
	}
	return wrap(primitive(e.Op, args[0], args[1], args[2]), e.Type)
}

func asCondition(v ptx.Value, t tensor.DType) ptx.Value {
	if t == tensor.Bool {
		return v.Ne(0)
	}
	return v
}

// Constant returns a new register that holds an element of type t, as if it had been loaded.
func Constant(b *ptx.Builder, t tensor.DType, bits tensor.Bits) ptx.Value {
	if t.IsSigned() {
		return b.Var(RegisterOf(t), int(t.Int(bits)))
	}
	return b.Var(RegisterOf(t), ptx.Bits(bits))
}

// RegisterOf is the type of the register into which an element is loaded.
func RegisterOf(t tensor.DType) ptx.Type {
	switch {
	case t.Size() >= 4 || t == tensor.Float16:
		return TypeOf(t)
	case t.IsSigned():
		return ptx.S32
	}
	return ptx.U32
}

// wrap cuts a 32-bit integer down to t, if that is narrower.
func wrap(v ptx.Value, t tensor.DType) ptx.Value {
	if t.IsInteger() && t.Size() < 4 {
		return v.Field(0, 8*t.Size())
	}
	return v
}

var binaryPrimitives = map[expr.Prim]func(ptx.Value, any) ptx.Value{
	expr.OpAdd: ptx.Value.Add, expr.OpSub: ptx.Value.Sub, expr.OpMul: ptx.Value.Mul,
	expr.OpMin: ptx.Value.MinNaN, expr.OpMax: ptx.Value.MaxNaN,
	expr.OpEq: ptx.Value.Eq, expr.OpLt: ptx.Value.Lt, expr.OpLe: ptx.Value.Le,
	expr.OpAnd: ptx.Value.And, expr.OpOr: ptx.Value.Or, expr.OpXor: ptx.Value.Xor,
}

var roundings = map[expr.Prim]ptx.Rounding{expr.OpFloor: ptx.Down, expr.OpCeil: ptx.Up, expr.OpRound: ptx.ToEven}

func primitive(op expr.Prim, x, y, z ptx.Value) ptx.Value {
	switch op {
	case expr.OpFMA:
		return x.MulAdd(y, z)
	case expr.OpDiv, expr.OpRem:
		return divide(op, x, y)
	case expr.OpNeg:
		return x.Neg()
	case expr.OpAbs:
		if x.Type.IsFloat() || x.Type.IsSigned() {
			return x.Abs()
		}
		return x
	case expr.OpSqrt:
		return x.Sqrt()
	case expr.OpFloor, expr.OpCeil, expr.OpRound:
		return x.Round(roundings[op], x.Type)
	case expr.OpNot:
		return x.Not()
	case expr.OpShl:
		return x.Shl(shiftCount(y))
	case expr.OpShr:
		return x.Shr(shiftCount(y))
	}
	return binaryPrimitives[op](x, y)
}

// divide settles the integer cases that the hardware leaves open: zero, and overflow by -1.
func divide(op expr.Prim, x, y ptx.Value) ptx.Value {
	if x.Type.IsFloat() {
		return x.Div(y)
	}
	ordinary := y.Ne(0)
	if x.Type.IsSigned() {
		ordinary = ordinary.And(y.Ne(-1))
	}
	if op == expr.OpRem {
		return x.Rem(ordinary.Select(y, 1))
	}
	return ordinary.Select(x.Div(ordinary.Select(y, 1)), x.Mul(y))
}

// shiftCount narrows a count to 32 bits. The hardware clamps it to the register's width.
func shiftCount(count ptx.Value) ptx.Value {
	if count.Type.Bytes() == 8 {
		return count.As(ptx.U64).Min(math.MaxUint8).Convert(ptx.U32)
	}
	return count.As(ptx.U32)
}
