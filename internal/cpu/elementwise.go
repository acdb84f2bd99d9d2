package cpu

import (
	"slices"

	"github.com/octane/octane/internal/cpu/simd"
	"github.com/octane/octane/internal/ops"
	"github.com/octane/octane/internal/plan"
	"github.com/octane/octane/internal/tensor"
)

// spans is a kernel whose tasks cover count items, which cost the given cycles each.
func (b *builder) spans(tactic string, count int, cycles float64, run func(t *thread, items span)) *kernel {
	length := b.share(count, cycles)
	return &kernel{tactic: tactic, tasks: plan.CeilDiv(count, length), run: func(t *thread, task int) { run(t, piece(task, length, count)) }}
}

// blocks is a kernel whose tasks cover a matrix. An element costs the given cycles.
func (b *builder) blocks(tactic string, rows, columns int, cycles float64, run func(t *thread, rows, columns span)) *kernel {
	elements := b.share(rows*columns, cycles)
	height := min(rows, max(plan.CeilDiv(elements, columns), 2*b.set.Lanes)) // tall enough to transpose
	width := min(columns, plan.RoundUp(plan.CeilDiv(elements, height), tileColumns))
	across := plan.CeilDiv(columns, width)
	return &kernel{tactic: tactic, tasks: plan.CeilDiv(rows, height) * across, run: func(t *thread, task int) {
		run(t, piece(task/across, height, rows), piece(task%across, width, columns))
	}}
}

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
		for done := 0; done < rows.count; {
			block, height, _ := dst.corner(t, rows.first+done, columns.first)
			height = min(height, rows.count-done)
			src.transfer(t, span{rows.first + done, height}, columns, block, false)
			done += height
		}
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
