package backendtest

import (
	"fmt"
	"math"

	"github.com/octane/octane/internal/ops"
	"github.com/octane/octane/internal/tensor"
)

func products() []Case {
	product := func(tolerance float64, dtype tensor.DType, x, y tensor.Shape) Case {
		return Case{fmt.Sprint(dtype, " ", x, " by ", y), tolerance, func(b *Builder) value {
			return b.Add(ops.MatMul{}, b.In(dtype, x...), b.In(dtype, y...))
		}}
	}
	return []Case{
		product(Single, f32, tensor.Shape{2, 1, 17, 20}, tensor.Shape{3, 20, 12}),
		product(Single, f32, tensor.Shape{70, 3}, tensor.Shape{3, 67}),
		product(Single, f16, tensor.Shape{2, 70, 40}, tensor.Shape{2, 40, 72}),
		product(Single, f16, tensor.Shape{5, 37}, tensor.Shape{37, 9}),
		product(Single, f64, tensor.Shape{3, 9}, tensor.Shape{9, 1}),
		product(Exact, s32, tensor.Shape{4, 5}, tensor.Shape{5, 6}),
		product(Exact, s8, tensor.Shape{4, 16}, tensor.Shape{16, 8}),
		{"transposed, with an epilogue", Half, func(b *Builder) value {
			y := b.Add(ops.MatMul{}, b.Transpose(b.In(f16, 2, 24, 16), 0, 2, 1), b.Transpose(b.In(f16, 2, 40, 24), 0, 2, 1))
			return b.Map(sum, y, b.In(f32, 40))
		}},
	}
}

func attentions() (cases []Case) {
	for _, c := range []struct {
		dtype                              tensor.DType
		batch, heads, queries, keys, depth int
		mask                               tensor.Shape
	}{
		{f16, 1, 2, 70, 70, 64, nil},
		{f16, 2, 1, 16, 128, 32, tensor.Shape{2, 1, 1, 128}},
		{f16, 1, 2, 9, 139, 40, tensor.Shape{1, 2, 9, 139}},
		{f16, 2, 5, 3, 200, 16, nil},
		{f16, 1, 1, 130, 20, 80, nil},
		{f16, 1, 3, 5, 6, 5, nil},
		{f32, 2, 2, 7, 37, 16, tensor.Shape{1, 1, 7, 37}},
	} {
		name := fmt.Sprint(c.dtype, " ", tensor.Shape{c.batch, c.heads, c.queries, c.keys, c.depth})
		cases = append(cases, Case{name, map[tensor.DType]float64{f16: Half, f32: Single}[c.dtype], func(b *Builder) value {
			width := c.heads * c.depth
			memory := b.In(c.dtype, c.batch, c.keys, 2*width)
			inputs := []value{b.In(c.dtype, c.batch, c.queries, width), b.Slice(memory, 2, 0, width, 1), b.Slice(memory, 2, width, 2*width, 1)}
			if c.mask != nil {
				inputs = append(inputs, b.Given(b.mask(c.mask)))
			}
			return b.Narrow(b.Add(ops.Attention{Heads: c.heads, Scale: 0.2}, inputs...), 1, c.dtype)
		}})
	}
	return cases
}

// mask hides some keys of each row, and of two rows all: once with infinity and once with the least float.
func (b *Builder) mask(shape tensor.Shape) *tensor.Tensor {
	mask := b.Random(f32, shape...)
	for i := range mask.Len() {
		switch row := i / shape[3]; {
		case row == 2, row != 3 && i%shape[3] < shape[3]/2:
			mask.SetFloat(i, math.Inf(-1))
		case row == 3, i%5 == 0:
			mask.SetFloat(i, -math.MaxFloat32)
		}
	}
	return mask
}
