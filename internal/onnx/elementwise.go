package onnx

import (
	"math"

	"github.com/octane/octane/internal/expr"
	"github.com/octane/octane/internal/graph"
	"github.com/octane/octane/internal/ops"
	"github.com/octane/octane/internal/tensor"
)

// formula is a function of one element.
type formula = func(x *expr.Expr) *expr.Expr

func unary(f formula) translator {
	return single(func(n *node) value { return n.in(0).Map(f) })
}

func primitive(op expr.Prim) translator {
	return single(func(n *node) value {
		operands := make([]any, op.Arity()-1)
		for i := range operands {
			operands[i] = n.in(i + 1)
		}
		return n.in(0).Apply(op, operands...)
	})
}

// arctangent takes Atan(Div(y, x)) for atan2, which exporters spell so and which is zero at the origin. Models count on
// that: another engine's spectrum may never be exactly zero where ours is, and one NaN would spoil all that follows.
func arctangent(n *node) value {
	slope := n.in(0)
	angle := slope.Apply(expr.OpAtan)
	if m, ok := graph.ProducedBy[ops.Map](slope.Value); !ok || !m.Expr.Equal(expr.Arg(0, slope.DType).Div(expr.Arg(1, slope.DType))) {
		return angle
	}
	y, x := n.Wrap(slope.Node.Inputs[0]), n.Wrap(slope.Node.Inputs[1])
	return y.Equal(0).And(x.Equal(0)).Select(0, angle)
}

// swapped applies a comparison from right to left.
func swapped(op expr.Prim) translator {
	return single(func(n *node) value { return n.in(1).Apply(op, n.in(0)) })
}

func variadic(op expr.Prim) translator {
	return single(func(n *node) value { return combine(op, n.all()) })
}

func combine(op expr.Prim, values []value) value {
	result := values[0]
	for _, v := range values[1:] {
		result = result.Apply(op, v)
	}
	return result
}

func mean(n *node) value { return combine(expr.OpAdd, n.all()).Div(len(n.inputs)) }

func identity(n *node) value { return n.in(0) }

func dropout(n *node) []value {
	n.ignore("ratio", "seed", "is_test")
	x := n.in(0)
	if n.has(2) {
		dropping := n.in(2).Scalar()
		if n.has(1) {
			dropping = dropping.And(n.in(1).Scalar().Equal(0).Not())
		}
		x = x.Assert(dropping.Not(), "Dropout in training mode is random, which is not supported")
	}
	mask := tensor.Bool
	if n.opset < 10 {
		mask = x.DType
	}
	return []value{x, n.Scalar(mask, 1).Expand(x.AllDims())}
}

func cast(n *node) value { return n.convert(n.dtype("to", 0)) }

func castLike(n *node) value {
	n.in(1)
	return n.convert(n.inputs[1].declared)
}

func (n *node) convert(to tensor.DType) value {
	n.ignore("saturate", "round_mode") // they only concern 8-bit floats
	x := n.in(0)
	if n.floatType = to; n.inputs[0].declared == to {
		return x
	}
	return x.Cast(to)
}

func bitCast(n *node) value {
	x := n.in(0).Cast(n.inputs[0].declared)
	to := n.dtype("to", 0)
	n.floatType = to
	return x.Map(func(x *expr.Expr) *expr.Expr {
		if x.Type == tensor.Bool {
			x = x.Cast(tensor.Uint8)
		}
		if to == tensor.Bool {
			return x.Bitcast(tensor.Uint8).Cast(to)
		}
		return x.Bitcast(to)
	})
}

func bitShift(n *node) value {
	n.require("direction")
	if n.choice("direction", "LEFT", "RIGHT") == "LEFT" {
		return n.in(0).Apply(expr.OpShl, n.in(1))
	}
	return n.in(0).Apply(expr.OpShr, n.in(1))
}

func clip(n *node) value {
	x := n.in(0)
	for i, bound := range []struct {
		name string
		op   expr.Prim
	}{{"min", expr.OpMax}, {"max", expr.OpMin}} {
		if n.attributes[bound.name] != nil {
			x = x.Apply(bound.op, n.float(bound.name, 0))
		} else if n.has(i + 1) {
			x = x.Apply(bound.op, n.in(i+1).Scalar())
		}
	}
	return x
}

func mod(n *node) value {
	if n.flag("fmod") {
		return n.in(0).Rem(n.in(1))
	}
	return n.Map(func(x ...*expr.Expr) *expr.Expr {
		rest, zero := expr.Apply(expr.OpRem, x...), x[0].Like(0)
		opposed := expr.Apply(expr.OpXor, rest.Less(zero), x[1].Less(zero))
		return equal(rest, zero).Select(zero, opposed.Select(rest.Add(x[1]), rest))
	}, n.in(0), n.in(1))
}

func pow(n *node) value {
	base, exponent := n.in(0), n.in(1)
	if base.DType.IsFloat() {
		return base.Apply(expr.OpPow, exponent.Cast(base.DType))
	}
	whole := n.Map(func(x ...*expr.Expr) *expr.Expr { return integerPower(x[0], x[1].Cast(tensor.Int64)) }, base, exponent)
	if exponent.DType.IsInteger() {
		return whole
	}
	// A power that is a little inexact would be truncated to the integer below.
	root := base.Cast(tensor.Float64).Apply(expr.OpPow, exponent.Cast(tensor.Float64)).Mul(1 + 1e-14).Cast(base.DType)
	return exponent.Apply(expr.OpFloor).Equal(exponent).Select(whole, root)
}

// integerPower squares and multiplies. An exponent past six bits overflows unless the base is -1, 0 or 1.
func integerPower(base, exponent *expr.Expr) *expr.Expr {
	zero, result, power := exponent.Like(0), base.Like(1), base
	for bit := range 6 {
		unset := equal(expr.Apply(expr.OpAnd, exponent, exponent.Like(float64(int(1)<<bit))), zero)
		result, power = unset.Select(result, result.Mul(power)), square(power)
	}
	ofZero := expr.Apply(expr.OpAnd, zero.Less(exponent), equal(base, base.Like(0)))
	fraction := expr.Apply(expr.OpAnd, exponent.Less(zero), base.Like(1).Less(abs(base)))
	return expr.Apply(expr.OpOr, ofZero, fraction).Select(base.Like(0), result)
}

func isInf(n *node) value {
	negative, positive := n.int("detect_negative", 1) != 0, n.int("detect_positive", 1) != 0
	return n.in(0).Map(func(x *expr.Expr) *expr.Expr {
		is := func(wanted bool, sign int) *expr.Expr {
			return expr.Apply(expr.OpAnd, expr.Const(tensor.Bool, tensor.BoolBits(wanted)), equal(x, x.Like(math.Inf(sign))))
		}
		return expr.Apply(expr.OpOr, is(negative, -1), is(positive, 1))
	})
}

func prelu(n *node) value {
	return n.Map(func(x ...*expr.Expr) *expr.Expr { return expr.LeakyRelu(x[0], x[1]) }, n.in(0), n.in(1))
}
