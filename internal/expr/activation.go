package expr

import "math"

// Relu is max(x, 0).
func Relu(x *Expr) *Expr { return x.Max(x.Like(0)) }

// Clamp limits x to the range from lo to hi.
func Clamp(x *Expr, lo, hi float64) *Expr { return x.Max(x.Like(lo)).Min(x.Like(hi)) }

// LeakyRelu multiplies negative x by slope.
func LeakyRelu(x, slope *Expr) *Expr { return x.Less(x.Like(0)).Select(x.Mul(slope), x) }

// Sigmoid is 1 / (1 + exp(-x)).
func Sigmoid(x *Expr) *Expr { return x.Like(1).Div(Apply(OpExp, Apply(OpNeg, x)).Add(x.Like(1))) }

// Gelu is x times the standard normal distribution function of x.
func Gelu(x *Expr) *Expr {
	return x.Mul(Apply(OpErf, x.Mul(x.Like(1/math.Sqrt2))).FMA(x.Like(0.5), x.Like(0.5)))
}

// GeluTanh is the approximation of Gelu by a hyperbolic tangent, spelled with one exponential.
func GeluTanh(x *Expr) *Expr {
	slope := -2 * math.Sqrt(2/math.Pi)
	return x.Div(Apply(OpExp, x.Mul(x).FMA(x.Like(0.044715*slope), x.Like(slope)).Mul(x)).Add(x.Like(1)))
}

// Silu is x times Sigmoid(x).
func Silu(x *Expr) *Expr { return x.Div(Apply(OpExp, Apply(OpNeg, x)).Add(x.Like(1))) }

// Log1p is log(1 + x), corrected for the rounding of that sum.
func Log1p(x *Expr) *Expr {
	one := x.Like(1)
	sum := x.Add(one)
	log := Apply(OpLog, sum)
	return Apply(OpEq, sum, one).Select(x, one.Less(x).Select(log, log.Mul(x.Div(sum.Sub(one)))))
}

// Swish is x times Sigmoid(alpha * x).
func Swish(x *Expr, alpha float64) *Expr { return x.Mul(Sigmoid(x.Mul(x.Like(alpha)))) }

// Softplus is log(1 + exp(x)), in a form that does not overflow.
func Softplus(x *Expr) *Expr { return Relu(x).Add(Log1p(Apply(OpExp, Apply(OpNeg, Apply(OpAbs, x))))) }

// Expm1 goes by the hyperbolic tangent near zero, where exp(x)-1 cancels.
func Expm1(x *Expr) *Expr {
	one, t := x.Like(1), Apply(OpTanh, x.Mul(x.Like(0.5)))
	return Apply(OpAbs, x).Less(x.Like(0.5)).Select(t.Add(t).Div(one.Sub(t)), Apply(OpExp, x).Sub(one))
}

// Elu is alpha * (exp(x) - 1) for negative x.
func Elu(x *Expr, alpha float64) *Expr {
	return x.Less(x.Like(0)).Select(Expm1(x).Mul(x.Like(alpha)), x)
}
