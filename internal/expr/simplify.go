package expr

import (
	"math"
	"slices"

	"github.com/octane/octane/internal/tensor"
)

// Simplify returns an expression that gives the same bits as e, a NaN's payload
// aside, in canonical form: constants are folded, a constant is the second
// operand of a commutative primitive, a clamp is min(max(x, lo), hi), and equal
// subexpressions are one node. It never reorders floating-point arithmetic.
func (e *Expr) Simplify() *Expr {
	type identity struct {
		op    Prim
		dtype tensor.DType
		bits  tensor.Bits
		args  [3]*Expr
	}
	known := map[identity]*Expr{}
	var settle func(*Expr) *Expr
	settled := map[*Expr]bool{}
	settle = func(node *Expr) *Expr {
		if settled[node] {
			return node
		}
		for i, arg := range node.Args { // the node is our own copy
			node.Args[i] = settle(arg)
		}
		if simpler := node.simpler(); simpler != nil {
			return settle(simpler)
		}
		id := identity{op: node.Op, dtype: node.Type, bits: node.Bits}
		copy(id.args[:], node.Args)
		if known[id] == nil {
			known[id], settled[node] = node, true
		}
		return known[id]
	}
	return e.Rewrite(settle)
}

// Commutes reports whether the first two operands of p may be swapped.
func (p Prim) Commutes() bool {
	switch p {
	case OpAdd, OpMul, OpFMA, OpMin, OpMax, OpEq, OpAnd, OpOr, OpXor:
		return true
	}
	return false
}

// WithConstant takes apart op(x, constant).
func (e *Expr) WithConstant(op Prim) (x *Expr, constant float64, ok bool) {
	if e.Op != op {
		return nil, 0, false
	}
	constant, ok = e.Args[1].Constant()
	return e.Args[0], constant, ok
}

// is reports whether e is the constant v, telling the two zeros apart.
func (e *Expr) is(v float64) bool { return e.Op == OpConst && e.Bits == e.Type.FromFloat(v) }

var negativeZero = math.Copysign(0, -1)

// simpler takes one step towards the canonical form, or returns nil. The operands are already in it.
func (e *Expr) simpler() *Expr {
	args := e.Args
	switch {
	case len(args) == 0:
		return nil
	case !slices.ContainsFunc(args, func(arg *Expr) bool { return arg.Op != OpConst }):
		var bits [3]tensor.Bits
		for i, arg := range args {
			bits[i] = arg.Bits
		}
		return Const(e.Type, Compute(e.Op, e.Type, args[0].Type, bits[0], bits[1], bits[2]))
	case e.Op.Commutes() && args[0].Op == OpConst && args[1].Op != OpConst:
		return Apply(e.Op, append([]*Expr{args[1], args[0]}, args[2:]...)...)
	}
	switch x := args[0]; e.Op {
	case OpCast:
		return simplerCast(x, e.Type)
	case OpMin, OpMax:
		return e.simplerBound()
	case OpNeg, OpNot:
		if x.Op == e.Op {
			return x.Args[0]
		}
	case OpSelect:
		return simplerSelect(x, args[1], args[2])
	default:
		return e.simplerArithmetic()
	}
	return nil
}

func (e *Expr) simplerArithmetic() *Expr {
	x, y := e.Args[0], e.Args[min(1, len(e.Args)-1)]
	switch {
	case e.Op == OpAdd && y.is(negativeZero), // adding +0 would turn -0 into +0
		e.Op == OpSub && y.is(0),
		e.Type == tensor.Bool && (e.Op == OpAnd && y.is(1) || e.Op == OpOr && y.is(0)),
		(e.Op == OpMul || e.Op == OpDiv || e.Op == OpPow) && y.is(1):
		return x
	case e.Op == OpFMA && y.is(1):
		return e.Args[2].Add(x)
	case e.Op == OpFMA && e.Args[2].is(negativeZero):
		return x.Mul(y)
	case e.Op == OpPow && e.Type == tensor.Float32 && y.is(2):
		return x.Mul(x)
	case e.Op == OpDiv && e.Type.IsFloat() && y.Op == OpConst:
		divisor, _ := y.Constant()
		if fraction, exponent := math.Frexp(divisor); math.Abs(fraction) == 0.5 && exponent > -126 && exponent < 127 {
			return x.Mul(x.Like(1 / divisor))
		}
	}
	return nil
}

func (e *Expr) simplerBound() *Expr {
	x, bound := e.Args[0], e.Args[1]
	switch {
	case x == bound, e.Op == OpMin && bound.is(math.Inf(1)), e.Op == OpMax && bound.is(math.Inf(-1)):
		return x
	case bound.Op != OpConst || x.Op != OpMin && x.Op != OpMax || x.Args[1].Op != OpConst:
		return nil
	case x.Op == e.Op:
		return Apply(e.Op, x.Args[0], Apply(e.Op, x.Args[1], bound))
	case e.Op == OpMax: // max distributes over min
		return x.Args[0].Max(bound).Min(x.Args[1].Max(bound))
	}
	return nil
}

func simplerSelect(condition, yes, no *Expr) *Expr {
	switch {
	case yes == no, condition.is(1):
		return yes
	case condition.is(0):
		return no
	case condition.Op == OpNot:
		return condition.Args[0].Select(no, yes)
	}
	return nil
}

func simplerCast(x *Expr, to tensor.DType) *Expr {
	if x.Type == to {
		return x
	}
	if x.Op != OpCast {
		return nil
	}
	// An integer saturates by way of a float, but wraps when it is cast directly.
	source := x.Args[0]
	if holds(x.Type, source.Type) && (source.Type.IsFloat() == x.Type.IsFloat() || to.IsFloat() || holds(to, source.Type)) {
		return source.Cast(to)
	}
	return nil
}

// holds reports whether every value of type narrow is also one of type wide.
func holds(wide, narrow tensor.DType) bool {
	switch {
	case wide == narrow, narrow == tensor.Bool:
		return true
	case wide.IsFloat():
		return wide.Size() > narrow.Size()
	}
	return wide.IsInteger() && narrow.IsInteger() && wide.Size() > narrow.Size() && (wide.IsSigned() || !narrow.IsSigned())
}
