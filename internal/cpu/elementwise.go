package cpu

import (
	"slices"

	"github.com/octane/octane/internal/cpu/simd"
	"github.com/octane/octane/internal/ops"
	"github.com/octane/octane/internal/plan"
	"github.com/octane/octane/internal/tensor"
)

func (b *builder) elementwise(op ops.Map) *kernel {
	views, g := arrange(slices.Concat(b.step.Out, b.step.In))
	if b.step.IsCopy() {
		return b.copy(views[0], views[1], g)
	}
	f := b.formula(op.Expr, false, views[1:], views[0], g)
	return b.blocks("map", f.out.rows.count(), f.out.columns.count(), f.cost(b.set.Lanes), func(t *thread, rows, columns span) {
		f.apply(t, simd.Strided{}, rows, columns)
	})
}

func (b *builder) copy(to, from plan.View, g grid) *kernel {
	dst, src := b.matrix(to, g), b.matrix(from, g)
	cycles := float64(dst.size) / 16
	if dst.columns.last().stride != src.columns.last().stride {
		cycles = 0.5
	}
	return b.blocks("copy", dst.rows.count(), dst.columns.count(), cycles, func(t *thread, rows, columns span) {
		src.copyInto(t, dst, rows, columns)
	})
}

// arrange gives views of one shape, the result's first, the axes in which they are best traversed.
// The columns follow the result's memory, and the rows that of an operand that needs transposing.
func arrange(views []plan.View) ([]plan.View, grid) {
	const narrow = 8
	order, layouts := views[0].MemoryOrder(), make([]tensor.Layout, len(views))
	for i, v := range views {
		layouts[i] = v.Permute(order)
	}
	layouts = tensor.Coalesce(layouts...)
	shape := layouts[0].Shape
	if len(shape) < 2 {
		shape = fold(shape.Size())
	}
	for i := range views {
		layout, _ := layouts[i].Reshape(shape)
		views[i] = views[i].With(layout)
	}
	column := len(shape) - 1
	if longest := slices.Index(shape, slices.Max(shape)); shape[column] < narrow && shape[longest] >= narrow {
		column = longest
	}
	g := grid{columns: []int{column}, rows: otherAxes(views[0], column)}
	for _, v := range views {
		if i := slices.IndexFunc(g.rows, func(axis int) bool { return v.Strides[axis] == 1 }); i >= 0 && v.Strides[column] > 1 {
			inner := g.rows[i]
			g.rows = append(slices.Delete(g.rows, i, i+1), inner)
			break
		}
	}
	return views, g
}

// fold makes rows of a run of elements, since tiles are larger than they are wide.
func fold(elements int) tensor.Shape {
	for columns := tileColumns; columns >= 64; columns -= 16 {
		if elements%columns == 0 {
			return tensor.Shape{elements / columns, columns}
		}
	}
	return tensor.Shape{1, elements}
}

// otherAxes lists the remaining axes in the order of v's memory.
func otherAxes(v plan.View, taken ...int) []int {
	return slices.DeleteFunc(v.MemoryOrder(), func(axis int) bool { return slices.Contains(taken, axis) })
}
