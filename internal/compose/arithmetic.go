package compose

import (
	"slices"

	"github.com/octane/octane/internal/expr"
	"github.com/octane/octane/internal/ops"
	"github.com/octane/octane/internal/tensor"
)

// Map computes a formula at each position of the inputs, which broadcast.
func (b *Builder) Map(formula func(x ...*expr.Expr) *expr.Expr, inputs ...Value) Value {
	return b.Wrap(ops.Elementwise(b.Graph, formula, unwrap(inputs)...))
}

// Map computes a formula of each element.
func (v Value) Map(formula func(x *expr.Expr) *expr.Expr) Value {
	return v.b.Add(ops.Map{Expr: formula(expr.Arg(0, v.DType))}, v)
}

// Cast converts the elements to another type.
func (v Value) Cast(to tensor.DType) Value { return v.b.Wrap(ops.Cast(v.b.Graph, v.Value, to)) }

// Apply applies a primitive to v and further operands.
func (v Value) Apply(op expr.Prim, others ...Operand) Value { return v.apply(op, v.DType, others) }

func (v Value) apply(op expr.Prim, numbers tensor.DType, others []Operand) Value {
	inputs, args := []Value{v}, []*expr.Expr{expr.Arg(0, v.DType)}
	for _, other := range others {
		if value, ok := other.(Value); ok {
			inputs, args = append(inputs, value), append(args, expr.Arg(len(inputs), value.DType))
		} else {
			args = append(args, expr.Const(numbers, v.b.Scalar(numbers, other).Const.Bits(0)))
		}
	}
	return v.b.Add(ops.Map{Expr: expr.Apply(op, args...)}, inputs...)
}

// Add is v + other.
func (v Value) Add(other Operand) Value { return v.Apply(expr.OpAdd, other) }

// Sub is v - other.
func (v Value) Sub(other Operand) Value { return v.Apply(expr.OpSub, other) }

// Mul is v * other.
func (v Value) Mul(other Operand) Value { return v.Apply(expr.OpMul, other) }

// Div is v / other. Integers truncate.
func (v Value) Div(other Operand) Value { return v.Apply(expr.OpDiv, other) }

// Rem is the remainder of v / other, with the sign of v.
func (v Value) Rem(other Operand) Value { return v.Apply(expr.OpRem, other) }

// CeilDiv is v / other, rounded up, for positive integers.
func (v Value) CeilDiv(other Operand) Value { return v.Add(other).Sub(1).Div(other) }

// Neg is -v.
func (v Value) Neg() Value { return v.Apply(expr.OpNeg) }

// Min is the lesser of v and other.
func (v Value) Min(other Operand) Value { return v.Apply(expr.OpMin, other) }

// Max is the greater of v and other.
func (v Value) Max(other Operand) Value { return v.Apply(expr.OpMax, other) }

// Clamp limits v to the range from lo to hi.
func (v Value) Clamp(lo, hi Operand) Value { return v.Max(lo).Min(hi) }

// Equal is v == other.
func (v Value) Equal(other Operand) Value { return v.Apply(expr.OpEq, other) }

// Less is v < other.
func (v Value) Less(other Operand) Value { return v.Apply(expr.OpLt, other) }

// AtMost is v <= other.
func (v Value) AtMost(other Operand) Value { return v.Apply(expr.OpLe, other) }

// Greater is v > other.
func (v Value) Greater(other Operand) Value { return v.b.Scalar(v.DType, other).Less(v) }

// AtLeast is v >= other.
func (v Value) AtLeast(other Operand) Value { return v.b.Scalar(v.DType, other).AtMost(v) }

// And is v && other.
func (v Value) And(other Value) Value { return v.Apply(expr.OpAnd, other) }

// Or is v || other.
func (v Value) Or(other Value) Value { return v.Apply(expr.OpOr, other) }

// Not is !v.
func (v Value) Not() Value { return v.Apply(expr.OpNot) }

// Select is yes where v holds and no elsewhere. If neither is a Value, the result is int64.
func (v Value) Select(yes, no Operand) Value {
	numbers := tensor.Int64
	for _, operand := range []Operand{yes, no} {
		if value, ok := operand.(Value); ok {
			numbers = value.DType
		}
	}
	return v.apply(expr.OpSelect, numbers, []Operand{yes, no})
}

// Reduce combines the elements along some axes, which keep a size of one. Unlike the
// core operator, it treats 8-bit integers as integers, whose sums wrap.
func (v Value) Reduce(kind ops.Reduction, axes ...int) Value {
	op := ops.Reduce{Kind: kind, Axes: slices.Sorted(slices.Values(axes))}
	if v.DType.IsQuantized() && (kind == ops.Sum || kind == ops.Mean || kind == ops.Prod) {
		return v.b.Add(op, v.Cast(tensor.Int32)).Cast(v.DType)
	}
	return v.b.Add(op, v)
}

// Sum adds the elements along some axes and removes those.
func (v Value) Sum(axes ...int) Value { return v.Reduce(ops.Sum, axes...).Squeeze(axes...) }

// Accumulate gives the running sum or product along an axis.
func (v Value) Accumulate(kind ops.Reduction, axis int) Value {
	return v.b.Add(ops.Accumulate{Kind: kind, Axis: axis}, v.asInteger()).Cast(v.DType)
}

// MatMul is NumPy's matmul, in which a vector stands for a row on the left and a column on the right.
func (v Value) MatMul(other Value) Value {
	switch {
	case other.Rank() == 1:
		y := v.MatMul(other.Unsqueeze(1))
		return y.Squeeze(y.Rank() - 1)
	case v.Rank() == 1:
		y := v.Unsqueeze(0).MatMul(other)
		return y.Squeeze(y.Rank() - 2)
	}
	return v.b.Add(ops.MatMul{}, v.asInteger(), other.asInteger()).Cast(v.DType)
}

// asInteger widens 8-bit integers, which the core operators would take for quantised codes.
func (v Value) asInteger() Value {
	if v.DType.IsQuantized() {
		return v.Cast(tensor.Int32)
	}
	return v
}
