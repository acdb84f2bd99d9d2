package general

import (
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
	ending
}

func (c mapConfig) generate() generator {
	g := newGenerator("map", c.arch, blockThreads)
	vector := g.epilogue(c.ending).begin(g.eachVector(c.rank()))
	g.AwaitPrevious()
	vector.finish(nil)
	return g
}

func mapTactics(step *plan.Step, op ops.Map, target kernel.Target) (tactics []kernel.Tactic) {
	if !kernel.Computes(op.Expr) {
		return nil
	}
	f, constants := newFormula(op.Expr, len(step.In))
	add := func(name string, views []plan.View) {
		j := &job{results: views, constants: constants}
		c := mapConfig{target.Arch, newEnding(f, j)}
		tactics = append(tactics, elementwiseTactic(name, step, target, 6*c.rank()+c.instructions(), c, j))
	}
	views, _ := arrange(slices.Concat(step.Out, step.In), step.Out[0].MemoryOrder())
	last := len(views[0].Shape) - 1
	if crossing := slices.IndexFunc(views, func(v plan.View) bool { return crosses(v, last) }); crossing >= 0 {
		in := views[crossing]
		add("transpose to rows", transposing(views, last, innerAxis(in), views[0].DType))
		add("transpose from rows", transposing(views, innerAxis(in), last, in.DType))
		return tactics
	}
	widest := vectorBytes / views[0].DType.Size()
	for _, v := range views[1:] {
		if v.Strides[last] != 0 {
			widest = min(widest, 2*vectorBytes/v.DType.Size())
		}
	}
	for _, width := range widths(views[0].Shape[last], widest) {
		add("map", vectorize(views, last, width))
	}
	return tactics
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
	width := widths(size, vectorBytes/dtype.Size())[0]
	rank := len(views[0].Shape)
	order := append(slices.DeleteFunc(sequence(0, rank), func(axis int) bool { return axis == threadAxis }), threadAxis)
	views = vectorize(views, vectorAxis, width)
	if perSector := sectorBytes / vectorBytes; size/width%perSector == 0 {
		views, order = vectorize(views, vectorAxis, perSector), append(order, rank+1)
	}
	return relayout(views, func(l tensor.Layout) tensor.Layout { return l.Permute(append(order, rank)) })
}
