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
