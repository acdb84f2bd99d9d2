package backendtest

import (
	"fmt"

	"github.com/octane/octane/internal/ops"
	"github.com/octane/octane/internal/tensor"
)

// indices declares an input of valid indices, negative ones too, for an axis of the given size.
func (b *Builder) indices(dtype tensor.DType, size int, shape ...int) value {
	t := tensor.New(dtype, shape)
	for i := range t.Len() {
		t.SetInt(i, int64(b.random.IntN(2*size)-size))
	}
	return b.Given(t)
}

func indexing() []Case {
	cases := []Case{
		{"embedding", Exact, func(b *Builder) value {
			return b.Map(sum, b.Add(ops.Gather{}, b.Fixed(f16, 50, 24), b.indices(s64, 50, 2, 7)), b.Fixed(f16, 7, 24))
		}},
		{"gather along the last axis", Exact, func(b *Builder) value { return b.Add(ops.Gather{Axis: 1}, b.In(s64, 3, 9), b.indices(s32, 9, 8)) }},
		{"gather many single elements", Exact, func(b *Builder) value {
			return b.Add(ops.Gather{}, b.In(f32, 7, 9), b.indices(s64, 7, 2, 1), b.indices(s32, 9, 2, 300))
		}},
		{"scatter single elements", Exact, func(b *Builder) value {
			return b.Add(ops.Scatter{Kind: ops.Max}, b.In(f32, 40), b.In(f32, 300), b.indices(s32, 40, 300))
		}},
		{"gather one element", Exact, func(b *Builder) value { return b.Add(ops.Gather{}, b.In(tensor.Bool, 9), b.indices(s32, 9)) }},
		{"gather pixels", Exact, func(b *Builder) value {
			picked := b.Add(ops.Gather{Axis: 2}, b.ChannelsLast(u8, 2, 16, 4, 5), b.indices(s32, 4, 6, 1), b.indices(s64, 5, 7))
			return b.Transpose(picked, 0, 2, 3, 1)
		}},
		{"scatter rows", Exact, func(b *Builder) value {
			return b.Add(ops.Scatter{}, b.In(f16, 9, 16), b.In(f16, 3, 16), b.Given(tensor.OfInts(7, -9, 3)))
		}},
		{"scatter columns", Exact, func(b *Builder) value {
			canvas := b.Add(ops.Expand{}, b.Const(tensor.Scalar[int8](0)), b.Ints(16, 30))
			return b.Add(ops.Scatter{Axis: 1}, canvas, b.Transpose(b.In(s8, 4, 16), 1, 0), b.Given(tensor.OfInts(29, 0, 11, 12)))
		}},
		{"resample", Single, func(b *Builder) value {
			return b.Add(ops.Resample{Axis: 1}, b.In(f32, 3, 6), b.Const(b.Random(s32, 10, 4)), b.Fixed(f32, 10, 4))
		}},
		{"resample codes", Code, func(b *Builder) value {
			y := b.Add(ops.Resample{Axis: 2}, b.ChannelsLast(u8, 1, 16, 4, 3), b.indices(s32, 5, 8, 2), b.Fixed(f32, 8, 2))
			return b.Transpose(b.Narrow(y, 0.4, s8), 0, 2, 3, 1)
		}},
	}
	for _, c := range []struct {
		kind  ops.Reduction
		dtype tensor.DType
	}{{ops.Sum, f32}, {ops.Sum, s64}, {ops.Max, f16}, {ops.Min, s8}, {ops.Prod, s32}} {
		cases = append(cases, Case{fmt.Sprint("scatter ", c.kind, " of ", c.dtype), Single, func(b *Builder) value {
			return b.Add(ops.Scatter{Kind: c.kind}, b.In(c.dtype, 5, 3), b.In(c.dtype, 20, 3), b.indices(s32, 5, 20))
		}})
	}
	return cases
}
