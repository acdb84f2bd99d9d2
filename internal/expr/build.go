package expr

import "github.com/octane/octane/internal/tensor"

// Arg is operand number i.
func Arg(i int, t tensor.DType) *Expr { return &Expr{Op: OpArg, Type: t, Bits: tensor.Bits(i)} }

// Const is the constant of type t with the given bits.
func Const(t tensor.DType, bits tensor.Bits) *Expr { return &Expr{Op: OpConst, Type: t, Bits: bits} }

// Number is the constant v in type t.
func Number(t tensor.DType, v float64) *Expr { return Const(t, t.FromFloat(v)) }

// Apply applies a primitive other than the two casts. Check reports operands that do not suit it.
func Apply(op Prim, args ...*Expr) *Expr {
	widened := make([]*Expr, len(args))
	for i, arg := range args {
		widened[i] = arg.Widen()
	}
	return &Expr{Op: op, Type: resultType(op, widened[len(args)-1].Type), Args: widened}
}

// Cast converts e to type t.
func (e *Expr) Cast(t tensor.DType) *Expr {
	switch {
	case e.Type == t:
		return e
	case e.Op == OpConst:
		return Const(t, t.Convert(e.Type, e.Bits))
	}
	return &Expr{Op: OpCast, Type: t, Args: []*Expr{e}}
}

// Bitcast reads e's bits as type t.
func (e *Expr) Bitcast(t tensor.DType) *Expr { return &Expr{Op: OpBitcast, Type: t, Args: []*Expr{e}} }

// Widen casts a 16-bit float to float32 and leaves other types alone.
func (e *Expr) Widen() *Expr {
	if e.Type.IsHalf() {
		return e.Cast(tensor.Float32)
	}
	return e
}

// Like is the constant v in the type that arithmetic on e has.
func (e *Expr) Like(v float64) *Expr { return Number(e.Widen().Type, v) }

// Add is e + other.
func (e *Expr) Add(other *Expr) *Expr { return Apply(OpAdd, e, other) }

// Sub is e - other.
func (e *Expr) Sub(other *Expr) *Expr { return Apply(OpSub, e, other) }

// Mul is e * other.
func (e *Expr) Mul(other *Expr) *Expr { return Apply(OpMul, e, other) }

// Div is e / other.
func (e *Expr) Div(other *Expr) *Expr { return Apply(OpDiv, e, other) }

// FMA is e*factor + addend, rounded once.
func (e *Expr) FMA(factor, addend *Expr) *Expr { return Apply(OpFMA, e, factor, addend) }

// Min is the lesser of e and other.
func (e *Expr) Min(other *Expr) *Expr { return Apply(OpMin, e, other) }

// Max is the greater of e and other.
func (e *Expr) Max(other *Expr) *Expr { return Apply(OpMax, e, other) }

// Less is e < other.
func (e *Expr) Less(other *Expr) *Expr { return Apply(OpLt, e, other) }

// Select is yes where e holds and no elsewhere.
func (e *Expr) Select(yes, no *Expr) *Expr { return Apply(OpSelect, e, yes, no) }

// Quantize rounds e half to even and saturates it to the integer type t.
func (e *Expr) Quantize(t tensor.DType) *Expr { return Apply(OpRound, e).Cast(t) }
