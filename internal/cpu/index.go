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
}

type index struct {
	*matrix
	target axis // of the data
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
	x := &indexing{picked: b.matrix(views[0], g), data: b.matrix(views[1], g), wholeRows: true}
	for i, v := range views[2:] {
		x.indices = append(x.indices, index{b.matrix(v, g), axis{data.Shape[first+i], data.Strides[first+i] * data.DType.Size()}})
		x.wholeRows = x.wholeRows && v.Strides[g.columns[0]] == 0
	}
	return x
}

// walk visits runs of picked elements that are evenly spaced in the data. It fails the step at a bad index.
func (x *indexing) walk(t *thread, rows, columns span, visit func(t *thread, picked, data simd.Strided, count int)) {
	run := 1
	if x.wholeRows {
		run = columns.count
	}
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
			for j := 0; j < columns.count; j += run {
				place := data.From(i, j)
				for k := range x.indices {
					position, err := x.indices[k].resolve(indices[k].From(i, j).Start)
					if err != nil {
						t.fail(err)
						return
					}
					place.Start = unsafe.Add(place.Start, position*x.indices[k].target.stride)
				}
				visit(t, picked.From(i, j), place, run)
			}
		}
		row += height
	}
}

func (x *index) resolve(at unsafe.Pointer) (int, error) {
	if x.size == 4 {
		return ops.ResolveIndex(int64(*(*int32)(at)), x.target.count)
	}
	return ops.ResolveIndex(*(*int64)(at), x.target.count)
}

func (x *indexing) move(t *thread, dst, src simd.Strided, count int) {
	switch size := x.picked.size; {
	case count == 1:
		simd.Write(dst.Start, size, simd.Read(src.Start, size))
	case dst.Column == size && src.Column == size:
		copy(sliceAt[byte](dst.Start, count*size), sliceAt[byte](src.Start, count*size))
	default:
		x.picked.mover.Move(&t.block, dst, src, 1, count)
	}
}

func (b *builder) gather(op ops.Gather) *kernel {
	x := b.indexing(b.step.Out[0], b.step.In[0], op.Axis, b.step.In[1:])
	rows, columns, cycles, move := x.picked.rows.count(), x.picked.columns.count(), 20.0, x.move
	if x.wholeRows {
		cycles = 30/float64(columns) + float64(x.picked.size)/16
	}
	return b.blocks("gather", rows, columns, cycles, func(t *thread, rows, columns span) { x.walk(t, rows, columns, move) })
}

// scatter copies the data on all threads, and then updates it on one, since updates may meet.
func (b *builder) scatter(op ops.Scatter) *kernel {
	out := b.step.Out[0]
	x := b.indexing(b.step.In[1], out, op.Axis, b.step.In[2:])
	update := func(t *thread, update, place simd.Strided, count int) { x.move(t, place, update, count) }
	if step, combines := op.Kind.Step(); combines {
		if out.DType.IsHalf() {
			return nil
		}
		combine, size := b.set.Primitive(step, out.DType, out.DType, out.DType), out.DType.Size()
		update = func(t *thread, update, place simd.Strided, count int) {
			if place.Column == size && update.Column == size {
				t.binary(combine, place, place, update, 1, count)
			} else {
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
