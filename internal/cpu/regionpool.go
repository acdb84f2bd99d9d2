package cpu

import (
	"math"
	"sync"
	"unsafe"

	"github.com/octane/octane/internal/expr"
	"github.com/octane/octane/internal/ops"
	"github.com/octane/octane/internal/tensor"
)

// regionPool gives a task to each region. It takes the maxima in float32, a pixel's channels at a time.
func (b *builder) regionPool(op ops.RegionPool) *kernel {
	const f32 = tensor.Float32
	x, regions, out := b.step.In[0], b.step.In[1], b.step.Out[0]
	if ops.Wide(x.DType) != f32 {
		return nil
	}
	widen, greater := b.set.Cast(x.DType, f32), b.set.Primitive(expr.OpMax, f32, f32, f32)
	narrow, lo, hi := b.set.Chain(expr.Chain{Type: x.DType}), extreme(x.DType, -1), extreme(x.DType, 1)
	if narrow == nil {
		narrow = b.set.Cast(f32, x.DType)
	}
	type binners struct {
		rows, columns func(first, last float32, bin int) (from, to int)
	}
	spare := sync.Pool{New: func() any { return &binners{op.Binner(op.Height, x.Shape[2]), op.Binner(op.Width, x.Shape[3])} }}
	channels, size := x.Shape[1], x.DType.Size()
	from, list, to, maxima, pixel := b.place(x), b.place(regions), b.place(out), b.reserve(4*channels), b.reserve(4*channels)
	return &kernel{tactic: "region pool", tasks: regions.Shape[0], run: func(t *thread, region int) {
		bins := spare.Get().(*binners)
		defer spare.Put(bins)
		number := func(i int) float32 {
			return *(*float32)(t.at(list, 4*(region*regions.Strides[0]+i*regions.Strides[1])))
		}
		best, next := dense(t.local(maxima), channels, 4), dense(t.local(pixel), channels, 4)
		at := func(p place, strides []int, image, row, column int) unsafe.Pointer {
			return t.at(p, size*(image*strides[0]+row*strides[2]+column*strides[3]))
		}
		for bin := range op.Height * op.Width {
			top, bottom := bins.rows(number(2), number(4), bin/op.Width)
			left, right := bins.columns(number(1), number(3), bin%op.Width)
			result := at(to, out.Strides, region, bin/op.Width, bin%op.Width)
			if !(number(0) >= 0 && number(0) < float32(x.Shape[0])) || top >= bottom || left >= right {
				clear(sliceAt[byte](result, channels*size))
				continue
			}
			for i := range (bottom - top) * (right - left) {
				source := dense(at(from, x.Strides, int(number(0)), top+i/(right-left), left+i%(right-left)), channels, size)
				if i == 0 {
					t.unary(widen, best, source, 1, channels)
					continue
				}
				t.unary(widen, next, source, 1, channels)
				t.binary(greater, best, best, next, 1, channels)
			}
			t.block.Lo, t.block.Hi = lo, hi
			t.unary(narrow, dense(result, channels, size), best, 1, channels)
		}
	}}
}

// extreme is the least or the greatest value of a type.
func extreme(t tensor.DType, sign int) float32 { return float32(t.Float(t.FromFloat(math.Inf(sign)))) }
