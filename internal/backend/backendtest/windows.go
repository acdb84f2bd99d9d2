package backendtest

import (
	"fmt"

	"github.com/octane/octane/internal/expr"
	"github.com/octane/octane/internal/ops"
	"github.com/octane/octane/internal/tensor"
)

func square(kernel, stride, pad int) ops.Window {
	return ops.Window{Kernel: []int{kernel, kernel}, Strides: []int{stride, stride}, Pads: []int{pad, pad, pad, pad}}
}

func pools() []Case {
	pool := func(name string, tolerance float64, op ops.Pool, dtype tensor.DType, shape ...int) Case {
		return Case{name, tolerance, func(b *Builder) value { return b.Add(op, b.In(dtype, shape...)) }}
	}
	overhanging := ops.Window{Kernel: []int{3, 2}, Strides: []int{2, 3}, Dilations: []int{1, 2}, Pads: []int{1, 0, 0, 1}, Ceil: true}
	return []Case{
		pool("max int8", Exact, ops.Pool{Window: square(3, 2, 1)}, s8, 2, 32, 7, 6),
		pool("max uint8", Exact, ops.Pool{Window: square(2, 2, 0)}, u8, 1, 20, 6, 6),
		pool("max float16", Exact, ops.Pool{Window: overhanging}, f16, 1, 8, 7, 8),
		pool("max of a large window", Exact, ops.Pool{Window: square(7, 1, 3)}, f32, 1, 3, 6, 5),
		pool("max along one axis", Exact, ops.Pool{Kernel: []int{38}}, f64, 2, 5, 40),
		pool("average of codes", Exact, ops.Pool{Window: square(3, 1, 1), Average: true}, s8, 1, 16, 5, 4),
		pool("average with padding", Single, ops.Pool{Window: overhanging, Average: true, CountPadding: true}, f32, 2, 6, 6, 7),
		pool("average along three axes", Single, ops.Pool{Kernel: []int{2, 3, 3}, Padding: ops.PadSameLower, Average: true}, f16, 1, 4, 3, 4, 4),
		{"average and requantise", Exact, func(b *Builder) value {
			return b.Narrow(b.Add(ops.Pool{Window: square(2, 2, 0), Average: true}, b.In(u8, 2, 16, 4, 6)), 1.3, u8)
		}},
	}
}

func depthwise() (cases []Case) {
	for _, c := range []struct {
		window ops.Window
		data   tensor.DType
		shape  []int
	}{
		{square(3, 1, 1), u8, []int{2, 16, 3, 31}},
		{square(3, 2, 1), s8, []int{1, 32, 3, 34}},
		{square(5, 1, 2), s8, []int{1, 8, 6, 9}},
		{square(5, 2, 2), u8, []int{1, 12, 8, 7}},
		{square(3, 1, 0), s8, []int{1, 7, 5, 6}},
		{ops.Window{Kernel: []int{3, 2}, Dilations: []int{2, 3}, Padding: ops.PadSameUpper}, u8, []int{1, 4, 7, 16}},
		{ops.Window{Kernel: []int{9}, Pads: []int{4, 4}}, f32, []int{2, 6, 12}},
		{square(3, 1, 1), f16, []int{2, 16, 3, 17}},
		{square(7, 1, 3), f16, []int{1, 4, 7, 7}},
		{square(3, 2, 1), f32, []int{1, 5, 6, 7}},
	} {
		tolerance := map[tensor.DType]float64{f16: Half, f32: Single}[c.data]
		cases = append(cases, Case{fmt.Sprint(c.data, " ", tensor.Shape(c.window.Kernel), " on ", tensor.Shape(c.shape)), tolerance, func(b *Builder) value {
			channels := c.shape[1]
			op, filters := ops.Conv{Window: c.window, Groups: channels}, append([]int{channels, 1}, c.window.Kernel...)
			x, bias := b.In(c.data, c.shape...), b.Fixed(f32, channels)
			if c.data.IsFloat() {
				return b.Narrow(b.Add(op, x, b.Fixed(c.data, filters...), bias), 1, c.data)
			}
			y := b.Add(op, x, b.Fixed(s8, filters...), bias, b.Narrow(b.Fixed(f32, channels), 0.003, f32))
			return b.Map(func(x ...*expr.Expr) *expr.Expr { return expr.Clamp(x[0].Add(x[1]), -90.5, 100.5).Quantize(c.data) }, y, b.In(f32, y.Shape...))
		}})
	}
	return cases
}
