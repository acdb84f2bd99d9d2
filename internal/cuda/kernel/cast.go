package kernel

import (
	"github.com/octane/octane/internal/cuda/ptx"
	"github.com/octane/octane/internal/expr"
	"github.com/octane/octane/internal/tensor"
)

// cast follows tensor.DType.Convert, down to the types that it passes through.
func (m *emitter) cast(x *expr.Expr, to tensor.DType) ptx.Value {
	from := x.Type
	switch {
	case from == to:
		return m.value(x)
	case from == tensor.Float16 && to == tensor.Float32:
		return m.value(x).Convert(ptx.F32)
	case from == tensor.BFloat16 && to == tensor.Float32:
		return m.value(x).Shl(16).As(ptx.F32)
	case from == tensor.Float32 && to == tensor.BFloat16:
		return toBrain(m.value(x))
	case from == tensor.Uint64 && to == tensor.Float32, from == tensor.Int64 && to.IsHalf():
		return m.cast(x.Cast(tensor.Float64), to)
	case from.IsHalf(), to.IsHalf() && from != tensor.Float32:
		return m.cast(x.Cast(tensor.Float32), to)
	case from == tensor.Bool:
		return m.number(m.value(x), RegisterOf(to))
	case to == tensor.Bool:
		return m.value(x).Eq(0).Not()
	case from.IsQuantized() && to == tensor.Float32:
		return m.value(x).ByteToFloat()
	case to.IsFloat():
		return m.value(x).Convert(TypeOf(to))
	case from.IsFloat():
		return m.toInteger(x, to, TypeOf(to))
	case (from.Size() == 8) != (to.Size() == 8):
		return wrap(m.value(x).Convert(RegisterOf(to)), to)
	}
	return wrap(m.value(x).As(RegisterOf(to)), to)
}

// toInteger rounds a float that is cast to type to. It saturates to result, which is that type or a wider one.
func (m *emitter) toInteger(x *expr.Expr, to tensor.DType, result ptx.Type) ptx.Value {
	mode, rounded := roundings[x.Op]
	if rounded {
		x = x.Args[0]
	} else {
		mode = ptx.ToZero
	}
	v := m.beforeSaturation(x, to)
	if v.Type == ptx.F64 || result.Bytes() == 8 { // these conversions do not turn NaN into zero
		v = v.Eq(v).Select(v, 0)
	}
	return v.Round(mode, result)
}

// beforeSaturation emits x without the clamps that saturating to t repeats.
func (m *emitter) beforeSaturation(x *expr.Expr, t tensor.DType) ptx.Value {
	if x.Op != expr.OpMax && x.Op != expr.OpMin {
		return m.value(x)
	}
	bound, constant := x.Args[1].Constant()
	least, greatest := t.Limits()
	switch {
	case !constant:
	case x.Op == expr.OpMax && bound <= float64(least), x.Op == expr.OpMin && bound >= float64(greatest):
		return m.beforeSaturation(x.Args[0], t)
	case x.Op == expr.OpMax && bound == 0:
		return m.beforeSaturation(x.Args[0], t).Max(0) // NaN ends as zero either way, and this form fuses with the rounding
	case x.Op == expr.OpMin && bound >= 0 && x.Args[0].Op == expr.OpMax && !t.IsSigned():
		if floor, ok := x.Args[0].Args[1].Constant(); ok && floor <= 0 {
			return m.value(x.Args[0].Args[0]).MinNaN(bound)
		}
	}
	return m.value(x)
}

func toBrain(v ptx.Value) ptx.Value {
	bits := v.As(ptx.U32)
	return v.Eq(v).Select(bits.Add(bits.Field(16, 1)).Add(0x7fff).Shr(16), 0x7fc0)
}

func (m *emitter) bitcast(v ptx.Value, to tensor.DType) ptx.Value {
	if v.Type == ptx.F16 {
		v = v.Join(m.Var(ptx.F16, ptx.Bits(0)))
	}
	switch to {
	case tensor.Float16:
		low, _ := v.Split(ptx.F16)
		return low
	case tensor.BFloat16:
		return v.As(ptx.U32).And(0xffff)
	}
	return wrap(v.As(RegisterOf(to)), to)
}
