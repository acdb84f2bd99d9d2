package kernel

import (
	"math"

	"github.com/octane/octane/internal/cuda/ptx"
	"github.com/octane/octane/internal/expr"
	"github.com/octane/octane/internal/tensor"
)

// approximate emits the activations that the hardware's exponential and reciprocal make cheap.
// The short forms of tanh and erf lose their relative accuracy near zero, which neither codes nor GELU show.
func (m *emitter) approximate(e *expr.Expr) (ptx.Value, bool) {
	switch {
	case e.Type != tensor.Float32:
	case e.Op == expr.OpExp:
		return exp(m.value(e.Args[0])), true
	case e.Op == expr.OpTanh && m.quantizes:
		return logistic(m.value(e.Args[0]).Mul(2*math.Log2E)).MulAdd(-2, 1), true
	case e.Op == expr.OpErf && m.quantizes:
		return erf(m.value(e.Args[0]), roughTail), true
	case e.Op == expr.OpTanh, e.Op == expr.OpErf:
		expanded := expr.Apply(e.Op, expr.Arg(0, e.Type)).Expand(func(*expr.Expr) bool { return false })
		return Compute(m.Builder, expanded, []ptx.Value{m.value(e.Args[0])}), true
	case e.Op == expr.OpFMA && e.Args[0].Op == expr.OpErf && isHalf(e.Args[2]) && !m.quantizes:
		return erf(m.value(e.Args[0].Args[0]), fineTail).MulAdd(m.value(e.Args[1]), 0.5), true
	case e.Op == expr.OpDiv:
		if x, ok := onePlusExp(e.Args[1]); ok {
			return logistic(m.value(x).Mul(math.Log2E)).Mul(m.value(e.Args[0])), true
		}
	}
	return ptx.Value{}, false
}

func isHalf(e *expr.Expr) bool {
	value, ok := e.Constant()
	return ok && value == 0.5
}

// onePlusExp matches exp(x) + 1.
func onePlusExp(e *expr.Expr) (x *expr.Expr, ok bool) {
	if e.Op != expr.OpAdd {
		return nil, false
	}
	for i, term := range e.Args {
		if other, _ := e.Args[1-i].Constant(); term.Op == expr.OpExp && other == 1 {
			return term.Args[0], true
		}
	}
	return nil, false
}

// logistic is 1 / (2^x + 1).
func logistic(x ptx.Value) ptx.Value { return x.Approx(ptx.Exp2).Add(1).Approx(ptx.Reciprocal) }

// exp takes the whole part out of the exponent, whose rounding would otherwise cost large arguments their last bits.
func exp(x ptx.Value) ptx.Value {
	const shifter = 3<<22 + 127 // adding it rounds to a whole number, and leaves a biased exponent in the low bits
	high := float64(float32(math.Log2E))
	shifted := x.Mul(high).Max(-126).Min(127).Add(shifter)
	fraction := x.MulAdd(math.Log2E-high, x.MulAdd(high, shifted.Sub(shifter).Neg()))
	return fraction.Approx(ptx.Exp2).Mul(shifted.As(ptx.U32).Shl(23).As(ptx.F32))
}

// erf takes a minimax fit of log2(1 - erf(a)).
func erf(x ptx.Value, tail func(a ptx.Value) ptx.Value) ptx.Value {
	magnitude := tail(x.Abs()).Approx(ptx.Exp2).Neg().Add(1)
	return magnitude.As(ptx.U32).Or(x.As(ptx.U32).And(1 << 31)).As(ptx.F32)
}

// roughTail makes erf good to 6e-7.
func roughTail(a ptx.Value) ptx.Value {
	return a.MulAdd(-0.00294415716, 0.0295900401).MulAdd(a, -0.148665627).MulAdd(a, -0.918509365).MulAdd(a, -1.62788901).Mul(a)
}

// fineTail also makes 1 - erf good to one part in 8,000, as far as a float32 near one can show it.
func fineTail(a ptx.Value) ptx.Value {
	a = a.MinNaN(4.2)
	return a.MulAdd(0.000215117895, -0.00399734893).MulAdd(a, 0.031426778).MulAdd(a, -0.150058632).MulAdd(a, -0.918066667).MulAdd(a, -1.62793322).Mul(a)
}
