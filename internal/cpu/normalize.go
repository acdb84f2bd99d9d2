package cpu

import (
	"math"

	"github.com/octane/octane/internal/cpu/simd"
	"github.com/octane/octane/internal/ops"
	"github.com/octane/octane/internal/plan"
	"github.com/octane/octane/internal/tensor"
)

func (b *builder) softmax(op ops.Softmax) *kernel {
	name := simd.Softmax
	if op.Log {
		name = simd.LogSoftmax
	}
	return b.rowwise(name, float32(math.Inf(-1)), op.Axis)
}

func (b *builder) normalize(op ops.Normalize) *kernel {
	name := simd.Normalize
	if op.RMS {
		name = simd.NormalizeRMS
	}
	return b.rowwise(name, op.Epsilon, op.Axes...)
}

// groupsAsRows has a row for each group of elements along some axes. Both follow the order of v's memory.
func groupsAsRows(v plan.View, along ...int) grid {
	rows := otherAxes(v, along...)
	return grid{rows, otherAxes(v, rows...)}
}

// rowsPerBlock is how many whole rows of x to work on at once.
func (b *builder) rowsPerBlock(x plan.View, g grid) int {
	const mostElements = 1 << 20
	columns := pick(x, g.columns...)
	rows := max(1, tileElements/columns.count())
	if columns.last().stride != x.DType.Size() { // enough to transpose
		rows = max(rows, min(b.set.Lanes, mostElements/columns.count()))
	}
	return rows
}

// wholeRows is a kernel that visits x in blocks of at most height rows, as float32.
func (b *builder) wholeRows(tactic string, x plan.View, g grid, height int, cycles float64, run func(t *thread, block simd.Strided, rows span)) *kernel {
	count, columns := pick(x, g.rows...).count(), span{0, pick(x, g.columns...).count()}
	data := b.reader(x, g, tensor.Float32, height*columns.count)
	return b.spans(tactic, plan.CeilDiv(count, height), float64(min(height, count))*(30+cycles*float64(columns.count)), func(t *thread, blocks span) {
		for i := range blocks.count {
			rows := piece(blocks.first+i, height, count)
			run(t, data.block(t, rows, columns), rows)
		}
	})
}

func (b *builder) rowwise(name string, lo float32, along ...int) *kernel {
	x := b.step.In[0]
	if ops.Wide(x.DType) != tensor.Float32 {
		return nil
	}
	g := groupsAsRows(x, along...)
	height, columns := b.rowsPerBlock(x, g), span{0, pick(x, g.columns...).count()}
	compute, epilogue, tile := b.set.Named(name), b.epilogue(g), b.reserve(height*columns.count*wordBytes)
	return b.wholeRows(name, x, g, height, 8/float64(b.set.Lanes)+epilogue.cost(b.set.Lanes), func(t *thread, block simd.Strided, rows span) {
		result, direct := epilogue.out.inPlace(t, rows, columns)
		if direct = direct && len(epilogue.instructions) == 0 && epilogue.values[epilogue.result].given; !direct {
			result = dense(t.local(tile), columns.count, wordBytes)
		}
		t.block.Factor, t.block.Lo, t.block.Hi = float32(columns.count), lo, 0
		if t.unary(compute, result, block, rows.count, columns.count); !direct {
			epilogue.apply(t, result, rows, columns)
		}
	})
}
