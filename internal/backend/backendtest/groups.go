package backendtest

import (
	"fmt"
	"math"

	"github.com/octane/octane/internal/expr"
	"github.com/octane/octane/internal/graph"
	"github.com/octane/octane/internal/ops"
	"github.com/octane/octane/internal/tensor"
)

// unary is a case of one operator on a random input.
func unary(op graph.Op, tolerance float64, dtype tensor.DType, shape ...int) Case {
	return Case{fmt.Sprintf("%s%v of %v %v", graph.OpName(op), op, dtype, tensor.Shape(shape)), tolerance, func(b *Builder) value {
		return b.Add(op, b.In(dtype, shape...))
	}}
}

func reduce(kind ops.Reduction, axes ...int) ops.Reduce { return ops.Reduce{Kind: kind, Axes: axes} }

func reductions() []Case {
	return []Case{
		unary(reduce(ops.Sum, 1), Single, f32, 5, 300),
		unary(reduce(ops.Sum, 0, 2), Exact, s64, 3, 5, 7),
		unary(reduce(ops.Sum, 0), Exact, s8, 64),
		unary(reduce(ops.Sum), Exact, f32, 3, 4),
		unary(reduce(ops.Mean, 0, 1), Single, f64, 3, 11),
		unary(reduce(ops.Mean, 1), Exact, s32, 3, 11),
		unary(reduce(ops.Prod, 1), Exact, tensor.Int16, 4, 5, 2),
		unary(reduce(ops.Max, 1), Exact, f16, 9, 20, 16),
		unary(reduce(ops.Max, 1), Exact, tensor.Bool, 16, 3),
		unary(reduce(ops.Min, 2), Exact, s8, 2, 3, 48),
		unary(reduce(ops.ArgMax, 1), Exact, u8, 3, 400),
		unary(reduce(ops.ArgMin, 1), Exact, f32, 2, 21, 12),
		{"extremes", Exact, func(b *Builder) value {
			x := b.Add(ops.Reshape{}, b.extremes(f32, 0), b.Ints(8, 4))
			b.Output("max", b.Add(reduce(ops.Max, 1), x))
			return b.Add(reduce(ops.ArgMin, 1), x)
		}},
		{"global average of codes", Exact, func(b *Builder) value {
			return b.Narrow(b.Add(reduce(ops.Mean, 2, 3), b.ChannelsLast(u8, 2, 48, 7, 7)), 1.7, u8)
		}},
		unary(reduce(ops.Max, 0, 1), Exact, f32, 30, 40),
		{"average of a large plane", Exact, func(b *Builder) value {
			return b.Narrow(b.Add(reduce(ops.Mean, 2, 3), b.ChannelsLast(u8, 1, 8, 36, 30)), 1.7, u8)
		}},
		{"global average", Half, func(b *Builder) value {
			return b.Narrow(b.Add(reduce(ops.Mean, 2, 3), b.ChannelsLast(f16, 3, 24, 5, 4)), 1, f16)
		}},
	}
}

func normalizations() []Case {
	return []Case{
		unary(ops.Softmax{Axis: 1}, Single, f32, 3, 1000),
		unary(ops.Softmax{Axis: 1}, Single, f16, 2, 5, 12),
		unary(ops.Softmax{Axis: 0, Log: true}, Single, f32, 37),
		unary(ops.Normalize{Axes: []int{1, 2}, Epsilon: 1e-3}, Single, f32, 2, 6, 50),
		unary(ops.Normalize{Axes: []int{1}, Epsilon: 1e-5, RMS: true}, Single, f16, 5, 64),
		{"softmax of masked scores", Single, func(b *Builder) value {
			x := b.Random(f32, 2, 24)
			for i := 0; i < x.Len(); i += 3 {
				x.SetFloat(i, math.Inf(-1))
				x.SetFloat(i+1, 200+x.Float(i+1))
			}
			return b.Add(ops.Softmax{Axis: 1}, b.Given(x))
		}},
		{"instance norm", Single, func(b *Builder) value {
			return b.Add(ops.Normalize{Axes: []int{2, 3}, Epsilon: 1e-5}, b.ChannelsLast(f32, 2, 12, 6, 7))
		}},
		{"layer norm in two types", Single, func(b *Builder) value {
			normal := b.Narrow(b.Add(ops.Normalize{Axes: []int{1}, Epsilon: 1e-5}, b.In(f32, 5, 96)), 0.7, f32)
			b.Output("first", normal)
			return b.Map(func(x ...*expr.Expr) *expr.Expr { return x[1].FMA(x[1].Like(2.5), x[0]).Cast(f64) }, b.Fixed(f32, 96), normal)
		}},
		{"layer norm to codes", Code, func(b *Builder) value {
			normal := b.Add(ops.Normalize{Axes: []int{2}, Epsilon: 1e-5}, b.In(f16, 2, 3, 384))
			return b.Map(func(x ...*expr.Expr) *expr.Expr { return x[0].FMA(x[1], x[2]).Mul(x[0].Like(20.5)).Quantize(s8) },
				normal, b.Fixed(f32, 384), b.Fixed(f32, 384))
		}},
	}
}

func orders() []Case {
	rank := func(op ops.Rank, count int, dtype tensor.DType, shape ...int) Case {
		return Case{fmt.Sprintf("first %d%v of %v %v", count, op, dtype, tensor.Shape(shape)), Exact, func(b *Builder) value {
			return b.Add(op, b.In(dtype, shape...), b.Ints(count))
		}}
	}
	return []Case{
		rank(ops.Rank{Axis: 1}, 5, f32, 2, 1000),
		rank(ops.Rank{Axis: 1}, 70, u8, 1, 2500),
		rank(ops.Rank{Axis: 0, Ascending: true}, 9, s64, 9, 3),
		rank(ops.Rank{Axis: 1, Ascending: true}, 3, f16, 2, 33, 2),
		{"extremes", Exact, func(b *Builder) value { return b.Add(ops.Rank{}, b.extremes(f32, 3), b.Ints(32)) }},
		{"iota", Exact, func(b *Builder) value { return b.Map(sum, b.Add(ops.Iota{}, b.Ints(66000)), b.In(s64)) }},
		unary(ops.Accumulate{Kind: ops.Sum, Axis: 1}, Single, f32, 3, 150),
		unary(ops.Accumulate{Kind: ops.Sum, Axis: 0}, Exact, s64, 7, 5),
		unary(ops.Accumulate{Kind: ops.Max, Axis: 1}, Exact, f16, 2, 40, 3),
	}
}
