package onnx

import (
	"math"

	"github.com/octane/octane/internal/expr"
	"github.com/octane/octane/internal/tensor"
)

// Functions of one element, over the primitives of package expr. They avoid
// overflow and cancellation where the obvious formula has them.

func equal(a, b *expr.Expr) *expr.Expr { return expr.Apply(expr.OpEq, a, b) }
func abs(x *expr.Expr) *expr.Expr      { return expr.Apply(expr.OpAbs, x) }
func neg(x *expr.Expr) *expr.Expr      { return expr.Apply(expr.OpNeg, x) }
func exp(x *expr.Expr) *expr.Expr      { return expr.Apply(expr.OpExp, x) }
func log(x *expr.Expr) *expr.Expr      { return expr.Apply(expr.OpLog, x) }
func sqrt(x *expr.Expr) *expr.Expr     { return expr.Apply(expr.OpSqrt, x) }
func tanh(x *expr.Expr) *expr.Expr     { return expr.Apply(expr.OpTanh, x) }
func atan(x *expr.Expr) *expr.Expr     { return expr.Apply(expr.OpAtan, x) }
func square(x *expr.Expr) *expr.Expr   { return x.Mul(x) }

func isNaN(x *expr.Expr) *expr.Expr      { return expr.Apply(expr.OpNot, equal(x, x)) }
func reciprocal(x *expr.Expr) *expr.Expr { return x.Like(1).Div(x) }
func tan(x *expr.Expr) *expr.Expr        { return expr.Apply(expr.OpSin, x).Div(expr.Apply(expr.OpCos, x)) }
func softsign(x *expr.Expr) *expr.Expr   { return x.Div(abs(x).Add(x.Like(1))) }
func mish(x *expr.Expr) *expr.Expr       { return x.Mul(tanh(expr.Softplus(x))) }
func hardSwish(x *expr.Expr) *expr.Expr  { return x.Mul(hardSigmoid(x, 1.0/6, 0.5)) }

func erf(x *expr.Expr) *expr.Expr {
	if x.Type.IsInteger() {
		return erf(x.Cast(tensor.Float32)).Cast(x.Type)
	}
	return expr.Apply(expr.OpErf, x)
}

func sign(x *expr.Expr) *expr.Expr {
	zero := x.Like(0)
	return zero.Less(x).Select(x.Like(1), x.Less(zero).Select(x.Like(-1), x))
}

// withSignOf gives an odd function's value at |x| the sign of x.
func withSignOf(x, magnitude *expr.Expr) *expr.Expr {
	return x.Less(x.Like(0)).Select(neg(magnitude), magnitude)
}

func asin(x *expr.Expr) *expr.Expr {
	one := x.Like(1)
	return atan(x.Div(sqrt(one.Sub(x).Mul(one.Add(x)))))
}

func acos(x *expr.Expr) *expr.Expr {
	one := x.Like(1)
	return atan(sqrt(one.Sub(x).Div(one.Add(x)))).Mul(x.Like(2))
}

func cosh(x *expr.Expr) *expr.Expr {
	root := exp(abs(x).Mul(x.Like(0.5))) // exp(x) overflows before cosh does
	return root.Mul(x.Like(0.5)).Mul(root).Add(x.Like(0.5).Div(square(root)))
}

func sinh(x *expr.Expr) *expr.Expr { return tanh(x).Mul(cosh(x)) }

// huge is where x*x + 1 is x*x in any float type, and well before that overflows.
const huge = 1 << 28

func asinh(x *expr.Expr) *expr.Expr {
	a, one := abs(x), x.Like(1)
	near := expr.Log1p(a.Add(square(a).Div(one.Add(sqrt(square(a).Add(one))))))
	return withSignOf(x, a.Less(x.Like(huge)).Select(near, log(a).Add(x.Like(math.Ln2))))
}

func acosh(x *expr.Expr) *expr.Expr {
	above := x.Sub(x.Like(1))
	near := expr.Log1p(above.Add(sqrt(above).Mul(sqrt(x.Add(x.Like(1))))))
	return x.Less(x.Like(huge)).Select(near, log(x).Add(x.Like(math.Ln2)))
}

func atanh(x *expr.Expr) *expr.Expr {
	a := abs(x)
	return withSignOf(x, expr.Log1p(a.Add(a).Div(x.Like(1).Sub(a))).Mul(x.Like(0.5)))
}

func hardSigmoid(x *expr.Expr, alpha, beta float64) *expr.Expr {
	return expr.Clamp(x.FMA(x.Like(alpha), x.Like(beta)), 0, 1)
}

func thresholdedRelu(x *expr.Expr, alpha float64) *expr.Expr {
	return x.Like(alpha).Less(x).Select(x, x.Like(0))
}

// activation is an operator whose formula depends on its attributes.
func activation(configure func(n *node) formula) translator {
	return single(func(n *node) value { return n.in(0).Map(configure(n)) })
}

func withAlpha(f func(x *expr.Expr, alpha float64) *expr.Expr, absent float64) translator {
	return activation(func(n *node) formula {
		alpha := n.float("alpha", absent)
		return func(x *expr.Expr) *expr.Expr { return f(x, alpha) }
	})
}

func leakyRelu(x *expr.Expr, alpha float64) *expr.Expr { return expr.LeakyRelu(x, x.Like(alpha)) }

func celu(x *expr.Expr, alpha float64) *expr.Expr {
	return expr.Relu(x).Add(expr.Expm1(x.Div(x.Like(alpha))).Mul(x.Like(alpha)).Min(x.Like(0)))
}

func selu(n *node) formula {
	alpha, gamma := n.float("alpha", 1.67326319217681884765625), n.float("gamma", 1.05070102214813232421875)
	return func(x *expr.Expr) *expr.Expr { return expr.Elu(x, alpha).Mul(x.Like(gamma)) }
}

func hardSigmoidOf(n *node) formula {
	alpha, beta := n.float("alpha", 0.2), n.float("beta", 0.5)
	return func(x *expr.Expr) *expr.Expr { return hardSigmoid(x, alpha, beta) }
}

func gelu(n *node) formula {
	if n.choice("approximate", "none", "tanh") == "tanh" {
		return expr.GeluTanh
	}
	return expr.Gelu
}

func shrink(n *node) formula {
	bias, lambda := n.float("bias", 0), n.float("lambd", 0.5)
	return func(x *expr.Expr) *expr.Expr {
		t := x.Type
		if t.IsInteger() {
			x = x.Cast(tensor.Float64)
		}
		above := x.Like(lambda).Less(x).Select(x.Sub(x.Like(bias)), x.Like(0))
		return x.Less(x.Like(-lambda)).Select(x.Add(x.Like(bias)), above).Cast(t)
	}
}

func logAddExp(x ...*expr.Expr) *expr.Expr {
	gap := equal(x[0], x[1]).Select(x[0].Like(0), abs(x[0].Sub(x[1]))) // infinities may be equal
	return x[0].Max(x[1]).Add(expr.Log1p(exp(neg(gap))))
}
