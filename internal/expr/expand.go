package expr

import (
	"math"
	"slices"

	"github.com/octane/octane/internal/tensor"
)

// Expand rewrites the transcendental primitives that a back end lacks, and the
// remainder of float32s, with exact ones. native is asked about each such node.
//
// Results are within a few units in the last place, except that Sin and Cos lose accuracy
// beyond 1e15 and a float64 Pow loses as many bits as its result's exponent has.
// Sin, Cos, Rem and Pow (with other than a small constant exponent) use float64 arithmetic.
func (e *Expr) Expand(native func(*Expr) bool) *Expr {
	var lower func(*Expr) *Expr
	lower = func(node *Expr) *Expr {
		expand := expansions[node.Op]
		if expand == nil || node.Op == OpRem && node.Type != tensor.Float32 || native(node) {
			return node
		}
		// An expansion may use other transcendentals. Its operands are done, and stay out of that search.
		x, y := Arg(0, node.Type), Arg(1, node.Type)
		if last := node.Args[len(node.Args)-1]; last.Op == OpConst {
			y = last
		}
		return expand(x, y).Rewrite(lower).Bind(node.Args...)
	}
	return e.Simplify().Rewrite(lower).Simplify()
}

var expansions = map[Prim]func(x, y *Expr) *Expr{
	OpExp: unary(expandExp), OpLog: unary(expandLog), OpTanh: unary(expandTanh), OpErf: unary(expandErf),
	OpAtan: unary(expandAtan), OpPow: expandPow, OpRem: expandRem,
	OpSin: func(x, _ *Expr) *Expr { return shiftedSine(x, 0) },
	OpCos: func(x, _ *Expr) *Expr { return shiftedSine(x, 0.5) },
}

func unary(f func(*Expr) *Expr) func(x, y *Expr) *Expr {
	return func(x, _ *Expr) *Expr { return f(x) }
}

// format describes the bits of a float type.
type format struct {
	word           tensor.DType
	mantissa, bias float64
}

func formatOf(x *Expr) format {
	return byType(x, format{tensor.Int32, 23, 127}, format{tensor.Int64, 52, 1023})
}

func byType[T any](x *Expr, single, double T) T {
	if x.Type == tensor.Float32 {
		return single
	}
	return double
}

// polynomial evaluates coefficients, lowest power first.
func polynomial(x *Expr, coefficients ...float64) *Expr {
	last := len(coefficients) - 1
	sum := x.Like(coefficients[last])
	for _, c := range slices.Backward(coefficients[:last]) {
		sum = sum.FMA(x, x.Like(c))
	}
	return sum
}

// series sums coefficient(k) x^k over the first terms.
func series(x *Expr, terms int, coefficient func(k float64) float64) *Expr {
	coefficients := make([]float64, terms)
	for k := range coefficients {
		coefficients[k] = coefficient(float64(k))
	}
	return polynomial(x, coefficients...)
}

func exponentialTerm(k float64) float64 { return 1 / math.Gamma(k+1) }
func sineTerm(k float64) float64        { return exponentialTerm(2*k + 1) }
func arctangentTerm(k float64) float64  { return 1 / (2*k + 1) }

// withSignOf negates magnitude where the sign bit of x is set.
func withSignOf(x, magnitude *Expr) *Expr {
	word := x.Bitcast(formatOf(x).word)
	return word.Less(word.Like(0)).Select(Apply(OpNeg, magnitude), magnitude)
}

// powerOfTwo takes a whole number within the range of normal exponents.
func powerOfTwo(n *Expr) *Expr {
	f := formatOf(n)
	low := n.Add(n.Like(math.Exp2(f.mantissa) + f.bias)).Bitcast(f.word) // the sum's last bits are the biased exponent
	return Apply(OpShl, low, low.Like(f.mantissa)).Bitcast(n.Type)
}

func expandExp(x *Expr) *Expr {
	const ln2High = 0.693359375 // so short that its multiples are exact
	limit := byType(x, 105.0, 750.0)
	x = Clamp(x, -limit, limit)
	n := Apply(OpRound, x.Mul(x.Like(math.Log2E)))
	rest := n.FMA(x.Like(ln2High-math.Ln2), n.FMA(x.Like(-ln2High), x))
	half := Apply(OpRound, n.Mul(x.Like(0.5))) // two steps reach the subnormals and infinity
	return series(rest, byType(x, 8, 14), exponentialTerm).Mul(powerOfTwo(half)).Mul(powerOfTwo(n.Sub(half)))
}

func expandLog(x *Expr) *Expr {
	f, one := formatOf(x), x.Like(1)
	subnormal := x.Less(x.Like(math.Exp2(1 - f.bias)))
	word := subnormal.Select(x.Mul(x.Like(math.Exp2(f.mantissa))), x).Bitcast(f.word)
	exponent := Apply(OpShr, word.Sub(x.Like(1/math.Sqrt2).Bitcast(f.word)), word.Like(f.mantissa))
	m := word.Sub(Apply(OpShl, exponent, word.Like(f.mantissa))).Bitcast(x.Type) // between 1/√2 and √2
	s := m.Sub(one).Div(m.Add(one))
	fraction := series(s.Mul(s), byType(x, 5, 11), arctangentTerm).Mul(s.Add(s))
	y := exponent.Cast(x.Type).Sub(subnormal.Select(x.Like(f.mantissa), x.Like(0))).FMA(x.Like(math.Ln2), fraction)
	y = x.Less(x.Like(math.Inf(1))).Select(y, x)
	return x.Like(0).Less(x).Select(y, Apply(OpEq, x, x.Like(0)).Select(x.Like(math.Inf(-1)), x.Like(math.NaN())))
}

func expandPow(x, y *Expr) *Expr {
	if n, ok := y.Constant(); ok && n == math.Trunc(n) && n >= -1 && n <= 4 {
		square := x.Mul(x)
		return []*Expr{x.Like(1).Div(x), x.Like(1), x, square, square.Mul(x), square.Mul(square)}[int(n)+1]
	}
	size, one, infinity := Apply(OpAbs, x), x.Like(1), x.Like(math.Inf(1))
	if y.is(0.5) {
		return size.Less(infinity).Select(Apply(OpSqrt, x.Add(x.Like(0))), size)
	}
	power := Apply(OpExp, Apply(OpLog, size.Cast(tensor.Float64)).Mul(y.Cast(tensor.Float64))).Cast(x.Type)
	power = Apply(OpEq, size, one).Select(one, power)
	whole := isWhole(y)
	power = Apply(OpAnd, whole, Apply(OpNot, isWhole(y.Mul(y.Like(0.5))))).Select(withSignOf(x, power), power)
	undefined := Apply(OpAnd, Apply(OpAnd, x.Less(x.Like(0)), size.Less(infinity)), Apply(OpNot, whole))
	return Apply(OpEq, y, y.Like(0)).Select(one, undefined.Select(x.Like(math.NaN()), power))
}

func isWhole(x *Expr) *Expr { return Apply(OpEq, Apply(OpFloor, x), x) }

// The float32 forms of tanh and erf are minimax fits of the relative error, which is 2e-8 before rounding.

func expandTanh(x *Expr) *Expr {
	if x.Type == tensor.Float32 {
		return oddRational(Clamp(x, -9.02, 9.02),
			[]float64{0.999999979, 0.133797079, 0.00349402257, 2.05832845e-05, 1.33188058e-08},
			[]float64{1, 0.467130231, 0.0258710277, 0.000328307322, 7.76190889e-07})
	}
	size, one := Apply(OpAbs, x), x.Like(1)
	sinh := series(x.Mul(x), 10, sineTerm).Mul(x)
	far := one.Sub(x.Like(2).Div(Apply(OpExp, size.Add(size)).Add(one)))
	return size.Less(one).Select(sinh.Div(Apply(OpSqrt, sinh.FMA(sinh, one))), withSignOf(x, far))
}

func expandErf(x *Expr) *Expr {
	if x.Type == tensor.Float32 {
		return oddRational(Clamp(x, -3.92, 3.92),
			[]float64{1.12837915, 0.190405337, 0.052748562, 0.00376556636, 0.000284881255, 2.05009093e-06},
			[]float64{1, 0.502075078, 0.114108635, 0.0149691141, 0.00116252271, 3.80916776e-05})
	}
	x = Clamp(x, -6, 6)
	square := x.Mul(x)
	sum := series(square, 100, func(k float64) float64 { return 1 / math.Gamma(k+1.5) })
	return Clamp(sum.Mul(x).Mul(Apply(OpExp, Apply(OpNeg, square))), -1, 1)
}

func oddRational(x *Expr, numerator, denominator []float64) *Expr {
	square := x.Mul(x)
	return polynomial(square, numerator...).Mul(x).Div(polynomial(square, denominator...))
}

func expandAtan(x *Expr) *Expr {
	size, one := Apply(OpAbs, x), x.Like(1)
	steep := one.Less(size)
	t := steep.Select(one.Div(size), size)
	scale := one // of the tangent, when its angle is halved twice
	for range 2 {
		tangent := t.Div(scale)
		scale = scale.Mul(Apply(OpSqrt, tangent.FMA(tangent, one)).Add(one))
	}
	quarter := t.Div(scale)
	angle := series(Apply(OpNeg, quarter.Mul(quarter)), byType(x, 6, 12), arctangentTerm).Mul(t).Mul(x.Like(4).Div(scale))
	return withSignOf(x, steep.Select(x.Like(math.Pi/2).Sub(angle), angle))
}

// shiftedSine is sin(x + shift*π).
func shiftedSine(x *Expr, shift float64) *Expr {
	const piLow = 1.2246467991473532e-16 // π less its nearest float64
	wide := x.Cast(tensor.Float64)
	turns := Apply(OpRound, wide.FMA(wide.Like(1/math.Pi), wide.Like(shift)))
	back := wide.Like(shift).Sub(turns)
	return sineAfter(turns, Clamp(back.FMA(wide.Like(piLow), back.FMA(wide.Like(math.Pi), wide)).Cast(x.Type), -2, 2))
}

// MaxNearAngle is the magnitude up to which NearSine is accurate.
const MaxNearAngle = 1 << 20

// NearSine is sin(x + shift*π) in float32 arithmetic alone.
func NearSine(x *Expr, shift float64) *Expr {
	const high, middle = 3.1415927410125732421875, -8.742277657347585773e-8 // float32s that add up to nearly π
	turns := Apply(OpRound, x.FMA(x.Like(1/math.Pi), x.Like(shift)))
	back := x.Like(shift).Sub(turns)
	return sineAfter(turns, back.FMA(x.Like(math.Pi-high-middle), back.FMA(x.Like(middle), back.FMA(x.Like(high), x))))
}

// sineAfter is sin(turns*π + rest), for whole turns and a small rest.
func sineAfter(turns, rest *Expr) *Expr {
	sine := series(Apply(OpNeg, rest.Mul(rest)), byType(rest, 7, 12), sineTerm).Mul(rest)
	return isWhole(turns.Mul(turns.Like(0.5))).Select(sine, Apply(OpNeg, sine))
}

// expandRem is exact: each step takes 52 bits off a quotient that has at most 277.
func expandRem(x, y *Expr) *Expr {
	rest, divisor := Apply(OpAbs, x).Cast(tensor.Float64), Apply(OpAbs, y).Cast(tensor.Float64)
	for range 6 {
		rest = Apply(OpNeg, Apply(OpRound, rest.Div(divisor))).FMA(divisor, rest)
	}
	rest = rest.Less(rest.Like(0)).Select(rest.Add(divisor), rest)
	return Apply(OpAbs, x).Less(Apply(OpAbs, y)).Select(x, withSignOf(x, rest.Cast(x.Type)))
}
