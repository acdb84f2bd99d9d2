package cpu

import (
	"math"
	"slices"

	"github.com/octane/octane/internal/cpu/simd"
	"github.com/octane/octane/internal/ops"
	"github.com/octane/octane/internal/plan"
	"github.com/octane/octane/internal/tensor"
)

// resample sees a matrix at each position along the axis, and adds up tiles of those.
func (b *builder) resample(op ops.Resample) *kernel {
	const narrow = 16
	x, out := b.step.In[0], b.step.Out[0]
	if ops.Wide(x.DType) != tensor.Float32 {
		return nil
	}
	order := x.MemoryOrder()
	at := slices.Index(order, op.Axis)
	outer, inner := order[:at], order[at+1:]
	if pick(x, inner...).count() < narrow {
		outer, inner = nil, otherAxes(x, op.Axis)
	}
	g, table := grid{append([]int{op.Axis}, outer...), inner}, grid{[]int{0}, []int{1}}
	data, epilogue, tile := b.reader(x, g, tensor.Float32, tileElements), b.epilogue(g), b.reserve(tileElements*wordBytes)
	positions, weights, add := b.matrix(b.step.In[1], table), b.matrix(b.step.In[2], table), b.set.Named(simd.AddScaled)

	rows, columns, outputs, taps := pick(x, outer...).count(), data.columns.count(), out.Shape[op.Axis], positions.columns.count()
	width := min(columns, tileElements)
	height := min(rows, tileElements/width)
	across := plan.CeilDiv(columns, width)
	cycles := float64(height*width) * (2*float64(taps)/float64(b.set.Lanes) + epilogue.cost(b.set.Lanes))
	return b.spans("resample", plan.CeilDiv(rows, height)*outputs*across, cycles, func(t *thread, tiles span) {
		for i := tiles.first; i < tiles.first+tiles.count; i++ {
			r, output, c := piece(i/across/outputs, height, rows), i/across%outputs, piece(i%across, width, columns)
			sums := dense(t.local(tile), c.count, wordBytes)
			clear(sliceAt[float32](sums.Start, r.count*c.count))
			for tap := range taps {
				position, _, _ := positions.corner(t, output, tap)
				weight, _, _ := weights.corner(t, output, tap)
				source := min(max(int(*(*int32)(position.Start)), 0), x.Shape[op.Axis]-1)
				block := data.block(t, r.plus(source*rows), c)
				t.block.Factor, t.block.Lo, t.block.Hi = *(*float32)(weight.Start), float32(math.Inf(-1)), float32(math.Inf(1))
				t.binary(add, sums, sums, block, r.count, c.count)
			}
			epilogue.apply(t, sums, r.plus(output*rows), c)
		}
	})
}
