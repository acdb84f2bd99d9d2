package backendtest

import (
	"fmt"
	"math"

	"github.com/octane/octane/internal/expr"
	"github.com/octane/octane/internal/ops"
	"github.com/octane/octane/internal/tensor"
)

func sum(x ...*expr.Expr) *expr.Expr { return x[0].Add(x[1]).Cast(x[0].Type) }

func maps() []Case {
	cases := []Case{
		{"scalar", Exact, func(b *Builder) value { return b.Map(sum, b.In(f32), b.In(f32)) }},
		{"broadcast", Exact, func(b *Builder) value { return b.Map(sum, b.In(f16, 3, 1, 40), b.Fixed(f16, 5, 1)) }},
		{"per channel", Exact, func(b *Builder) value {
			return b.Map(func(x ...*expr.Expr) *expr.Expr { return x[0].Cast(f32).FMA(x[1], x[2]).Quantize(u8) },
				b.In(s8, 2, 13, 32), b.Fixed(f32, 32), b.In(f32, 2, 1, 32))
		}},
		{"constant in another order", Exact, func(b *Builder) value {
			return b.Transpose(b.Map(sum, b.Transpose(b.In(f16, 2, 5, 8), 0, 2, 1), b.Fixed(f16, 8, 5)), 0, 2, 1)
		}},
		{"odd length", Exact, func(b *Builder) value { return b.Narrow(b.In(f32, 7, 43), 30.5, s8) }},
		{"quantise", Exact, func(b *Builder) value { return b.Narrow(b.In(f16, 9, 48), 90.5, u8) }},
		{"misaligned", Exact, func(b *Builder) value { return b.Map(sum, b.Slice(b.In(s8, 6, 35), 1, 2, 34, 1), b.In(s8, 6, 32)) }},
		{"reversed", Exact, func(b *Builder) value { return b.Slice(b.In(s64, 5, 16), 1, 15, -17, -2) }},
		{"image to channels last", Exact, func(b *Builder) value { return b.Transpose(b.Narrow(b.In(f32, 2, 3, 6, 10), 40, s8), 0, 2, 3, 1) }},
		{"to channels last", Exact, func(b *Builder) value { return b.Transpose(b.Narrow(b.In(f32, 2, 32, 3, 4), 1, f16), 0, 2, 3, 1) }},
		{"from channels last", Exact, func(b *Builder) value { return ops.Cast(b.Builder, b.ChannelsLast(u8, 2, 32, 5, 3), f32) }},
		{"two layouts", Exact, func(b *Builder) value { return b.Map(sum, b.ChannelsLast(f32, 2, 6, 4, 4), b.In(f32, 2, 6, 4, 4)) }},
		{"concatenate", Exact, func(b *Builder) value { return b.Add(ops.Concat{Axis: 1}, b.In(f16, 3, 8, 2), b.In(f16, 3, 5, 2)) }},
		{"pad", Exact, func(b *Builder) value { return b.Add(ops.Pad{}, b.In(u8, 5, 12), b.Ints(1, 2, -1, 2), b.Fixed(u8)) }},
		{"select", Exact, func(b *Builder) value {
			return b.Map(func(x ...*expr.Expr) *expr.Expr { return x[0].Select(x[1].Less(x[2]), x[0]) }, b.In(tensor.Bool, 32), b.In(s32, 32), b.In(s32, 32))
		}},
		{"small arguments", Single, func(b *Builder) value {
			x := b.Narrow(b.In(f32, 32), 1e-6, f32)
			b.Output("erf", b.Add(ops.Map{Expr: expr.Apply(expr.OpErf, expr.Arg(0, f32))}, x))
			return b.Add(ops.Map{Expr: expr.Apply(expr.OpTanh, expr.Arg(0, f32))}, x)
		}},
		{"activations to codes", Code, func(b *Builder) value {
			return b.Map(func(x ...*expr.Expr) *expr.Expr {
				return expr.Gelu(x[0]).Add(expr.Apply(expr.OpTanh, x[0])).Mul(x[0].Like(40)).Quantize(s8)
			}, b.In(f32, 200))
		}},
		{"gelu", Single, func(b *Builder) value {
			return b.Map(func(x ...*expr.Expr) *expr.Expr { return expr.Gelu(x[0]).Add(expr.Sigmoid(x[0])) }, b.In(f32, 200))
		}},
	}
	for _, spread := range []float64{1e3, 1e7} { // either side of where a back end may change its method
		cases = append(cases, Case{fmt.Sprint("angles of ", spread), Single, func(b *Builder) value {
			return b.Map(func(x ...*expr.Expr) *expr.Expr {
				angle := x[0].Mul(x[0].Like(spread))
				return expr.Apply(expr.OpSin, angle).Add(expr.Apply(expr.OpCos, angle))
			}, b.In(f32, 70))
		}})
	}
	for from := tensor.Float32; from <= tensor.Bool; from++ {
		cases = append(cases, Case{fmt.Sprint("cast ", from), Exact, func(b *Builder) value {
			x := b.extremes(from, 0)
			for to := tensor.Float32; to <= tensor.Bool; to++ {
				b.Output(to.String(), ops.Cast(b.Builder, x, to))
			}
			return x
		}})
	}
	for _, dtype := range []tensor.DType{f32, f64, s8, tensor.Uint16, s32, tensor.Uint64, tensor.Bool} {
		cases = append(cases, primitives(dtype, "exact", Exact, func(p expr.Prim) bool { return !transcendental(p) }, (*Builder).extremes))
	}
	for _, dtype := range []tensor.DType{f32, f64} {
		cases = append(cases, primitives(dtype, "transcendental", Single, transcendental,
			func(b *Builder, t tensor.DType, _ int) value { return b.In(t, 32) }))
	}
	return cases
}

func transcendental(p expr.Prim) bool { return p >= expr.OpExp && p <= expr.OpAtan }

// primitives has an output for each of the chosen primitives that takes the type.
func primitives(dtype tensor.DType, name string, tolerance float64, chosen func(expr.Prim) bool, input func(*Builder, tensor.DType, int) value) Case {
	return Case{fmt.Sprint(name, " primitives of ", dtype), tolerance, func(b *Builder) value {
		inputs := []value{input(b, dtype, 0), input(b, dtype, 5), input(b, dtype, 11)}
		args := []*expr.Expr{expr.Arg(0, dtype), expr.Arg(1, dtype), expr.Arg(2, dtype)}
		for p := expr.OpAdd; p < expr.OpSelect; p++ {
			if e := expr.Apply(p, args[:p.Arity()]...); chosen(p) && e.Check() == nil && (p != expr.OpRem || !dtype.IsFloat()) {
				b.Output(p.String(), b.Add(ops.Map{Expr: e}, inputs[:p.Arity()]...))
			}
		}
		return inputs[0]
	}}
}

// extremes declares an input of values at the edges of rounding and saturation, in an order that the rotation decides.
func (b *Builder) extremes(dtype tensor.DType, rotation int) value {
	values := []float64{
		0, 1, -1, 0.5, 1.5, 2.5, -0.5, -2.75, 3, 7, 31, 64, 127, 127.5, -128, -129, 255, 256, 40000, 65520,
		-70000, 1<<24 + 1, 3e9, -3e9, 1e19, -1e19, 1e-6, 0.1, math.Inf(1), math.Inf(-1), math.NaN(), 2,
	}
	t := tensor.New(dtype, tensor.Shape{len(values)})
	for i := range values {
		t.SetFloat(i, values[(i+rotation)%len(values)])
	}
	return b.Given(t)
}
