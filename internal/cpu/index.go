package cpu

import (
	"unsafe"

	"github.com/octane/octane/internal/cpu/simd"
	"github.com/octane/octane/internal/ops"
	"github.com/octane/octane/internal/plan"
	"github.com/octane/octane/internal/tensor"
)

// indexing pairs the elements that a Gather picks, or a Scatter updates, with their places in the data.
type indexing struct {
	picked, data *matrix
	indices      []index
	// wholeRows is set if all of a row has the same indices.
	wholeRows bool
	offsets   local
}

type index struct {
	*matrix
	target  axis // of the data
	advance func([]int, simd.Strided, axis) error
}

func (b *builder) indexing(picked, data plan.View, first int, indices []plan.View) *indexing {
	layouts := make([]tensor.Layout, len(indices))
	for i, v := range indices {
		layouts[i] = v.Layout
	}
	base, layouts := ops.IndexLayouts(data.Layout, first, layouts)
	views := []plan.View{picked, data.With(base)}
	for i, v := range indices {
		views = append(views, v.With(layouts[i]))
	}
	views, g := arrange(views)
	x := &indexing{picked: b.matrix(views[0], g), data: b.matrix(views[1], g), wholeRows: true, offsets: b.reserve(tileColumns * 8)}
	for i, v := range views[2:] {
		own := index{b.matrix(v, g), axis{data.Shape[first+i], data.Strides[first+i] * data.DType.Size()}, advance[int64]}
		if v.DType == tensor.Int32 {
			own.advance = advance[int32]
		}
		x.indices = append(x.indices, own)
		x.wholeRows = x.wholeRows && v.Strides[g.columns[0]] == 0
	}
	return x
}

// visitor handles count picked elements. They lie evenly spaced in the data or, if offsets is not nil, that many bytes on from its start.
type visitor func(t *thread, picked, data simd.Strided, count int, offsets []int)

// walk visits the picked elements, a part of a row at a time. It fails the step at a bad index.
func (x *indexing) walk(t *thread, rows, columns span, visit visitor) {
	var indices [tensor.MaxRank]simd.Strided
	for row, end := rows.first, rows.first+rows.count; row < end; {
		picked, height, _ := x.picked.corner(t, row, columns.first)
		data, even, _ := x.data.corner(t, row, columns.first)
		height = min(height, even, end-row)
		for k := range x.indices {
			indices[k], even, _ = x.indices[k].corner(t, row, columns.first)
			height = min(height, even)
		}
		for i := range height {
			for j := 0; j < columns.count; {
				count, offsets := columns.count, sliceAt[int](t.local(x.offsets), 1)
				if !x.wholeRows {
					count = min(count-j, tileColumns)
					offsets = sliceAt[int](t.local(x.offsets), count)
				}
				place := data.From(i, j)
				if err := x.locate(offsets, place.Column, indices[:len(x.indices)], i, j); err != nil {
					t.fail(err)
					return
				}
				if x.wholeRows {
					place.Start, offsets = unsafe.Add(place.Start, offsets[0]), nil
				}
				visit(t, picked.From(i, j), place, count, offsets)
				j += count
			}
		}
		row += height
	}
}

// locate finds where the elements from a row and a column on lie in the data, whose own columns are step bytes apart.
func (x *indexing) locate(offsets []int, step int, indices []simd.Strided, row, column int) error {
	for j := range offsets {
		offsets[j] = j * step
	}
	for k, from := range indices {
		if err := x.indices[k].advance(offsets, from.From(row, column), x.indices[k].target); err != nil {
			return err
		}
	}
	return nil
}

// advance moves each offset along an axis, by the index that belongs to it.
func advance[T int32 | int64](offsets []int, indices simd.Strided, along axis) (err error) {
	for j := range offsets {
		index := int64(*(*T)(unsafe.Add(indices.Start, j*indices.Column)))
		position := int(index)
		if uint64(index) >= uint64(along.count) {
			if position, err = ops.ResolveIndex(index, along.count); err != nil {
				return err
			}
		}
		offsets[j] += position * along.stride
	}
	return nil
}

// mover copies the picked elements out of the data, or into it.
func (x *indexing) mover(into bool) visitor {
	size := x.picked.size
	each := map[int]func(simd.Strided, unsafe.Pointer, []int, bool){1: moveEach[uint8], 2: moveEach[uint16], 4: moveEach[uint32], 8: moveEach[uint64]}[size]
	return func(t *thread, picked, data simd.Strided, count int, offsets []int) {
		dst, src := picked, data
		if into {
			dst, src = src, dst
		}
		switch {
		case offsets != nil:
			each(picked, data.Start, offsets, into)
		case dst.Column == size && src.Column == size:
			copy(sliceAt[byte](dst.Start, count*size), sliceAt[byte](src.Start, count*size))
		default:
			x.picked.mover.Move(&t.block, dst, src, 1, count)
		}
	}
}

func moveEach[T any](picked simd.Strided, data unsafe.Pointer, offsets []int, into bool) {
	for j, offset := range offsets {
		if own, place := (*T)(unsafe.Add(picked.Start, j*picked.Column)), (*T)(unsafe.Add(data, offset)); into {
			*place = *own
		} else {
			*own = *place
		}
	}
}

func (b *builder) gather(op ops.Gather) *kernel {
	x := b.indexing(b.step.Out[0], b.step.In[0], op.Axis, b.step.In[1:])
	rows, columns, cycles, move := x.picked.rows.count(), x.picked.columns.count(), 5.0, x.mover(false)
	if x.wholeRows {
		cycles = 30/float64(columns) + float64(x.picked.size)/16
	}
	return b.blocks("gather", rows, columns, cycles, func(t *thread, rows, columns span) { x.walk(t, rows, columns, move) })
}

// scatter copies the data on all threads, and then updates it on one, since updates may meet.
func (b *builder) scatter(op ops.Scatter) *kernel {
	out := b.step.Out[0]
	x := b.indexing(b.step.In[1], out, op.Axis, b.step.In[2:])
	update := x.mover(true)
	if step, combines := op.Kind.Step(); combines {
		if out.DType.IsHalf() {
			return nil
		}
		combine, size := b.set.Primitive(step, out.DType, out.DType, out.DType), out.DType.Size()
		update = func(t *thread, update, place simd.Strided, count int, offsets []int) {
			switch {
			case offsets != nil:
				for j, offset := range offsets {
					own := simd.Strided{Start: unsafe.Add(place.Start, offset)}
					t.binary(combine, own, own, update.From(0, j), 1, 1)
				}
			case place.Column == size && update.Column == size:
				t.binary(combine, place, place, update, 1, count)
			default:
				t.binary(combine, place.Transposed(), place.Transposed(), update.Transposed(), count, 1)
			}
		}
	}
	views, g := arrange([]plan.View{out, b.step.In[0]})
	k := b.copy(views[0], views[1], g)
	k.tactic, k.next = "scatter", &kernel{tasks: 1, run: func(t *thread, _ int) {
		x.walk(t, span{0, x.picked.rows.count()}, span{0, x.picked.columns.count()}, update)
	}}
	return k
}
