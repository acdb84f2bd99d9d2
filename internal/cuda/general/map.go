package general

import (
	"fmt"
	"slices"

	"github.com/octane/octane/internal/cuda/kernel"
	"github.com/octane/octane/internal/cuda/ptx"
	"github.com/octane/octane/internal/expr"
	"github.com/octane/octane/internal/ops"
	"github.com/octane/octane/internal/plan"
	"github.com/octane/octane/internal/tensor"
)

// sectorBytes is the least that the GPU reads from memory or writes to it.
const sectorBytes = 32

// mapConfig is a kernel that is nothing but an epilogue.
type mapConfig struct {
	arch ptx.Arch
	// rows is how many vectors a thread makes, evenly spread along the last axis but one.
	// They share the operands that have a value for each channel, which would otherwise be most of the loads.
	rows int
	ending
}

func (c mapConfig) generate() generator {
	g := newGenerator("map", c.arch, blockThreads)
	end, point := g.epilogue(c.ending), g.eachPoint(c.rank(), tilesOf)
	if c.rows == 1 {
		vector := end.begin(point)
		g.AwaitPrevious()
		vector.finish(nil)
		return g
	}
	axis := c.rank() - 2
	first, step, size := point[axis], g.Int(func(j *job) int { return j.tiles[axis] }), g.Int(func(j *job) int { return j.shape()[axis] })
	common := end.begin(point, axis)
	g.AwaitPrevious()
	common.share(axis)
	vectors := each(sequence(0, c.rows), func(i int) *pending {
		point[axis] = step.MulAdd(i, first).Min(size.Sub(1))
		return common.at(point...).share()
	})
	for i, vector := range vectors {
		g.ExitIf(step.MulAdd(i, first).Ge(size))
		vector.finish(nil)
	}
	return g
}

func mapTactics(step *plan.Step, op ops.Map, target kernel.Target) (tactics []kernel.Tactic) {
	if !kernel.Computes(op.Expr) {
		return nil
	}
	f, constants := newFormula(len(step.In), op.Expr)
	views, _ := arrange(slices.Concat(step.Out, step.In), step.Out[0].MemoryOrder())
	last, relaid := len(views[0].Shape)-1, map[*plan.Buffer]*kernel.Packed{}
	for i, v := range views {
		if v.Buffer.Kind == plan.Constant && crosses(v, last) {
			var packed *kernel.Packed
			views[i], packed = inOrder(v)
			relaid[views[i].Buffer] = packed
		}
	}
	add := func(name string, views []plan.View, rows int) {
		j := &job{results: views, constants: constants, relaid: relaid}
		c := mapConfig{target.Arch, rows, newEnding(f, j)}
		j.tiles = slices.Clone(j.shape()[:c.rank()])
		instructions := 6*c.rank() + rows*c.instructions()
		if axis := c.rank() - 2; rows > 1 {
			j.tiles[axis] = plan.CeilDiv(j.tiles[axis], rows)
			for _, a := range c.results {
				if !a.moves(axis) {
					instructions -= (rows - 1) * a.instructions()
				}
			}
		}
		cost := estimate(target, step.Traffic(), j.tiles.Size(), instructions)
		tactics = append(tactics, tactic(fmt.Sprintf("%s %dx%d", name, rows, c.width()), cost, c, j, plan.CeilDiv(j.tiles.Size(), blockThreads), 0))
	}
	if crossing := slices.IndexFunc(views, func(v plan.View) bool { return crosses(v, last) }); crossing >= 0 {
		in := views[crossing]
		add("transpose to rows", transposing(views, last, innerAxis(in), views[0].DType), 1)
		add("transpose from rows", transposing(views, innerAxis(in), last, in.DType), 1)
		return tactics
	}
	widest, rows := vectorBytes/views[0].DType.Size(), []int{1}
	for _, v := range views[1:] {
		switch {
		case v.Strides[last] == 0:
		case last > 0 && v.Strides[last-1] == 0:
			rows = []int{1, 4, 8}
		default:
			widest = min(widest, 2*vectorBytes/v.DType.Size())
		}
	}
	for _, width := range widths(views[0].Shape[last], widest, target) {
		for _, count := range rows {
			add("map", vectorize(views, last, width), count)
		}
	}
	return tactics
}

// inOrder stands for a constant's elements in row-major order, which spares every run a transposition.
func inOrder(v plan.View) (plan.View, *kernel.Packed) {
	type key struct {
		source *tensor.Tensor
		layout string
	}
	distinct := v.Layout
	for axis, stride := range v.Strides {
		if stride == 0 {
			distinct = distinct.Slice(axis, 0, 1, 1)
		}
	}
	ordered := plan.View{Buffer: &plan.Buffer{Kind: plan.Constant}, DType: v.DType, Layout: tensor.RowMajor(distinct.Shape).Broadcast(v.Shape)}
	return ordered, &kernel.Packed{Key: key{v.Buffer.Const, fmt.Sprint(distinct)}, Make: func() []byte { return v.Buffer.Const.Select(distinct).Bytes() }}
}

// copyTactics move elements to another view, converting their type.
func copyTactics(to, from plan.View, target kernel.Target) []kernel.Tactic {
	op := ops.Map{Expr: expr.Arg(0, from.DType).Cast(to.DType)}
	return mapTactics(&plan.Step{Op: op, In: []plan.View{from}, Out: []plan.View{to}}, op, target)
}

// crosses reports whether a view runs along another axis than the given one, and is not merely broadcast along that.
func crosses(v plan.View, axis int) bool { return v.Strides[axis] != 0 && innerAxis(v) != axis }

// transposing needs no shared memory. The vectors run along the inner axis of one side, whose elements have the
// given type, and neighbouring threads along that of the other, so that a warp uses whole sectors on both.
func transposing(views []plan.View, vectorAxis, threadAxis int, dtype tensor.DType) []plan.View {
	size := views[0].Shape[vectorAxis]
	width := widestVector(size, vectorBytes/dtype.Size())
	rank := len(views[0].Shape)
	order := append(slices.DeleteFunc(sequence(0, rank), func(axis int) bool { return axis == threadAxis }), threadAxis)
	views = vectorize(views, vectorAxis, width)
	if perSector := sectorBytes / vectorBytes; size/width%perSector == 0 {
		views, order = vectorize(views, vectorAxis, perSector), append(order, rank+1)
	}
	return relayout(views, func(l tensor.Layout) tensor.Layout { return l.Permute(append(order, rank)) })
}
