package expr

import (
	"math"

	"github.com/octane/octane/internal/tensor"
)

// Chain is the usual epilogue of a convolution, which back ends make fastest.
// From the float32 result y, which is operand 0, it computes
//
//	t = FMA(float32(residual), Factor, y)    if there is a residual
//	t = min(max(t, Lo), Hi)
//
// and stores t as Type, rounding half to even and saturating if that is an integer type.
type Chain struct {
	Residual     int          // the operand's number, or 0 for none
	ResidualType tensor.DType // float32, float16, int8 or uint8
	Factor       float32      // 1 for a plain sum
	Lo, Hi       float32      // infinite where there is no bound
	Type         tensor.DType // float32, float16, int8 or uint8
}

// Chain recognises an epilogue that is a Chain, bit for bit. A nil epilogue is the empty Chain.
func (e *Expr) Chain() (Chain, bool) {
	c := Chain{Lo: float32(math.Inf(-1)), Hi: float32(math.Inf(1)), Type: tensor.Float32}
	if e == nil {
		return c, true
	}
	e = e.Simplify()
	switch c.Type = e.Type; {
	case e.Op == OpCast && c.Type == tensor.Float16:
		e = e.Args[0]
	case e.Op == OpCast && c.Type.IsQuantized() && e.Args[0].Op == OpRound:
		e = e.Args[0].Args[0]
	}
	if x, hi, ok := e.WithConstant(OpMin); ok {
		e, c.Hi = x, float32(hi)
	}
	if x, lo, ok := e.WithConstant(OpMax); ok {
		e, c.Lo = x, float32(lo)
	}
	switch e.Op {
	case OpFMA:
		factor, ok := e.Args[1].Constant()
		ok = ok && c.addResidual(e.Args[2], e.Args[0], factor)
		return c, ok
	case OpAdd:
		ok := c.addResidual(e.Args[0], e.Args[1], 1) || c.addResidual(e.Args[1], e.Args[0], 1)
		return c, ok
	}
	return c, e.isResult()
}

func (e *Expr) isResult() bool { return e.Op == OpArg && e.Bits == 0 && e.Type == tensor.Float32 }

func (c *Chain) addResidual(y, residual *Expr, factor float64) bool {
	if residual.Op == OpCast {
		residual = residual.Args[0]
	}
	t := residual.Type
	if !y.isResult() || residual.Op != OpArg || residual.Bits == 0 ||
		t != tensor.Float32 && t != tensor.Float16 && !t.IsQuantized() {
		return false
	}
	c.Residual, c.ResidualType, c.Factor = int(residual.Bits), t, float32(factor)
	return true
}

// Expr spells the chain out.
func (c Chain) Expr() *Expr {
	t := Arg(0, tensor.Float32)
	if c.Residual != 0 {
		t = Arg(c.Residual, c.ResidualType).Cast(tensor.Float32).FMA(t.Like(float64(c.Factor)), t)
	}
	t = Clamp(t, float64(c.Lo), float64(c.Hi))
	if c.Type.IsQuantized() {
		return t.Quantize(c.Type).Simplify()
	}
	return t.Cast(c.Type).Simplify()
}
