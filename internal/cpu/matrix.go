package cpu

import (
	"iter"
	"slices"

	"github.com/octane/octane/internal/cpu/simd"
	"github.com/octane/octane/internal/plan"
	"github.com/octane/octane/internal/tensor"
)

// axis is a number of elements and the bytes from each to the next.
type axis struct{ count, stride int }

// axes number positions in row-major order. There is at least one.
type axes []axis

// pick merges some of a view's axes, in the order given, as far as its strides allow.
func pick(v plan.View, which ...int) axes {
	merged := tensor.Coalesce(v.Permute(which))[0]
	if len(merged.Shape) == 0 {
		return axes{{count: 1}}
	}
	picked := make(axes, len(merged.Shape))
	for i, count := range merged.Shape {
		picked[i] = axis{count, merged.Strides[i] * v.DType.Size()}
	}
	return picked
}

func (a axes) count() int {
	count := 1
	for _, x := range a {
		count *= x.count
	}
	return count
}

func (a axes) last() axis { return a[len(a)-1] }

// locate returns a position's offset in bytes, and how many positions from there on are evenly spaced.
func (a axes) locate(position int) (offset, run int) {
	if len(a) == 1 {
		return position * a[0].stride, a[0].count - position
	}
	run = a.last().count - position%a.last().count
	for i := len(a) - 1; i > 0; i-- {
		offset += position % a[i].count * a[i].stride
		position /= a[i].count
	}
	return offset + position*a[0].stride, run
}

// grid sorts a tensor's axes into those that number the rows of a matrix and those that number its columns.
type grid struct{ rows, columns []int }

// span is a range of rows or of columns.
type span struct{ first, count int }

// piece is the i-th span of the given length among total.
func piece(i, length, total int) span { return span{i * length, min(length, total-i*length)} }

// pieces visits s in parts of at most the given length.
func (s span) pieces(length int) iter.Seq[span] {
	return func(yield func(span) bool) {
		for done := 0; done < s.count && yield(span{s.first + done, min(length, s.count-done)}); {
			done += length
		}
	}
}

func (s span) plus(offset int) span { return span{s.first + offset, s.count} }

// matrix is a view seen through a grid.
type matrix struct {
	place
	size          int
	rows, columns axes
	mover         *simd.Mover
}

func (b *builder) matrix(v plan.View, g grid) *matrix {
	size := v.DType.Size()
	m := &matrix{b.place(v), size, pick(v, g.rows...), pick(v, g.columns...), b.set.Mover(size)}
	if m.columns.count() == 1 {
		m.columns[0].stride = size
	}
	return m
}

// isPlain reports whether every block of m can be used where it lies.
func (m *matrix) isPlain() bool {
	return len(m.rows) == 1 && len(m.columns) == 1 && m.columns[0].stride == m.size
}

// inPlace returns a block where it lies, and whether its rows are evenly spaced and its columns adjacent.
func (m *matrix) inPlace(t *thread, rows, columns span) (simd.Strided, bool) {
	block, height, width := m.corner(t, rows.first, columns.first)
	return block, height >= rows.count && width >= columns.count && block.Column == m.size
}

// corner returns the largest evenly spaced block that starts at a row and a column.
func (m *matrix) corner(t *thread, row, column int) (block simd.Strided, height, width int) {
	down, height := m.rows.locate(row)
	across, width := m.columns.locate(column)
	return simd.Strided{Start: t.at(m.place, down+across), Row: m.rows.last().stride, Column: m.columns.last().stride}, height, width
}

// read returns a block with adjacent columns, gathering it into spare if need be.
func (m *matrix) read(t *thread, rows, columns span, spare local) simd.Strided {
	block, ok := m.inPlace(t, rows, columns)
	if ok {
		return block
	}
	gathered := dense(t.local(spare), columns.count, m.size)
	if len(m.rows) == 1 && block.Row == 0 {
		rows.count, gathered.Row = 1, 0
	}
	m.transfer(t, rows, columns, gathered, false)
	return gathered
}

// transfer copies a block of m into other, or the other way.
func (m *matrix) transfer(t *thread, rows, columns span, other simd.Strided, write bool) {
	for i := 0; i < rows.count; {
		var height int
		for j := 0; j < columns.count; {
			src, h, width := m.corner(t, rows.first+i, columns.first+j)
			height, width = min(h, rows.count-i), min(width, columns.count-j)
			dst := other.From(i, j)
			if write {
				dst, src = src, dst
			}
			m.mover.Move(&t.block, dst, src, height, width)
			j += width
		}
		i += height
	}
}

// copyInto copies a block to a matrix whose columns are evenly spaced.
func (m *matrix) copyInto(t *thread, dst *matrix, rows, columns span) {
	for done := 0; done < rows.count; {
		block, height, _ := dst.corner(t, rows.first+done, columns.first)
		height = min(height, rows.count-done)
		m.transfer(t, span{rows.first + done, height}, columns, block, false)
		done += height
	}
}

// reader yields blocks of a matrix in another type.
type reader struct {
	*matrix
	cast                simd.Kernel // nil if the types are the same
	castSize            int
	gathered, converted local
}

// reader serves blocks of up to the given number of elements.
func (b *builder) reader(v plan.View, g grid, as tensor.DType, elements int) *reader {
	r := &reader{matrix: b.matrix(v, g), castSize: as.Size()}
	if !r.isPlain() {
		r.gathered = b.reserve(elements * r.size)
	}
	if v.DType != as {
		r.cast, r.converted = b.set.Cast(v.DType, as), b.reserve(elements*as.Size())
	}
	return r
}

// block returns a block with adjacent columns, which lasts until the next call.
func (r *reader) block(t *thread, rows, columns span) simd.Strided {
	if r.cast == nil {
		return r.read(t, rows, columns, r.gathered)
	}
	converted := dense(t.local(r.converted), columns.count, r.castSize)
	r.copyTo(t, converted, rows, columns)
	return converted
}

func (r *reader) copyTo(t *thread, dst simd.Strided, rows, columns span) {
	if r.cast == nil {
		r.transfer(t, rows, columns, dst, false)
	} else {
		t.unary(r.cast, dst, r.read(t, rows, columns, r.gathered), rows.count, columns.count)
	}
}

func (a axes) offsets() []int {
	offsets := make([]int, 1, a.count())
	for _, x := range slices.Backward(a) {
		for inner, i := len(offsets), 0; len(offsets) < inner*x.count; i++ {
			offsets = append(offsets, offsets[i]+x.stride)
		}
	}
	return offsets
}
