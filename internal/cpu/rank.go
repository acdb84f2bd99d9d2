package cpu

import (
	"math"
	"slices"

	"github.com/octane/octane/internal/cpu/simd"
	"github.com/octane/octane/internal/ops"
	"github.com/octane/octane/internal/tensor"
)

// rank sorts keys that hold an element's order above its position. It keeps
// up to twice as many as are wanted, and drops the worse half when they are full.
func (b *builder) rank(op ops.Rank) *kernel {
	x := b.step.In[0]
	length, wanted := x.Shape[op.Axis], b.step.Out[0].Shape[op.Axis]
	if ops.Wide(x.DType) != tensor.Float32 || length > math.MaxUint32 {
		return nil
	}
	g, room := groupsAsRows(x, op.Axis), max(2*wanted, 64)
	out, memory := b.matrix(b.step.Out[0], g), b.reserve(room*8)
	return b.wholeRows("rank", x, g, b.rowsPerBlock(x, g), 10, func(t *thread, block simd.Strided, rows span) {
		for row := range rows.count {
			keys, worst := sliceAt[uint64](t.local(memory), room)[:0], uint64(math.MaxUint64)
			for position, value := range sliceAt[float32](block.From(row, 0).Start, length) {
				if key := uint64(sortKey(value, op.Ascending))<<32 | uint64(position); key < worst {
					keys = append(keys, key)
				}
				if len(keys) == room {
					slices.Sort(keys)
					keys, worst = keys[:wanted], keys[wanted-1]
				}
			}
			slices.Sort(keys)
			for i := range wanted {
				keys[i] &= math.MaxUint32
			}
			out.transfer(t, span{rows.first + row, 1}, span{0, wanted}, dense(start(keys), wanted, 8), true)
		}
	})
}

// sortKey is least for the element that comes first.
func sortKey(x float32, ascending bool) uint32 {
	key := math.Float32bits(x + 0) // the two zeros are equal
	if key ^= uint32(int32(key)>>31) | 1<<31; x != x {
		key = math.MaxUint32
	}
	if ascending {
		return key
	}
	return ^key
}
