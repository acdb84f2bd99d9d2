package general

import (
	"fmt"

	"github.com/octane/octane/internal/cuda/kernel"
	"github.com/octane/octane/internal/cuda/ptx"
	"github.com/octane/octane/internal/ops"
	"github.com/octane/octane/internal/plan"
)

// regionPoolConfig gives each thread a vector of one bin's channels.
type regionPoolConfig struct {
	arch          ptx.Arch
	op            ops.RegionPool
	data, regions access
	ending
}

func regionPoolTactics(step *plan.Step, op ops.RegionPool, target kernel.Target) (tactics []kernel.Tactic) {
	const typicalBin = 8 // pixels
	data := step.In[0]
	f, constants := epilogueOf(step)
	for _, width := range widths(data.Shape[1], vectorBytes/data.DType.Size(), target) {
		j := &job{
			results: pixelsFirst(resultsOf(step), width), constants: constants,
			inputs: append(pixelsFirst(step.In[:1], width), step.In[1]), numbers: []int{data.Shape[0], data.Shape[2], data.Shape[3]},
		}
		c := regionPoolConfig{target.Arch, op, accessOf(j.inputs[0]), accessOf(j.inputs[1]), newEnding(f, j)}
		cost := estimate(target, step.Traffic(), j.vectors(), 120+typicalBin*(c.data.instructions()+2*width)+c.instructions())
		tactics = append(tactics, tactic(fmt.Sprint("region pool x", width), cost, c, j, plan.CeilDiv(j.vectors(), blockThreads), 0))
	}
	return tactics
}

func (c regionPoolConfig) generate() generator {
	g := newGenerator("region_pool", c.arch, blockThreads)
	data, regions, output := g.input(c.data, 0), g.input(c.regions, 1), g.eachVector(c.rank())
	images, height, width := g.number(0), g.number(1), g.number(2)
	vector := g.epilogue(c.ending).begin(output)
	r := newReducer(ops.Max, c.data.dtype)
	totals := r.start(g.Builder, c.width())
	g.AwaitPrevious()

	region := regions.load(regions.at(output[0]))
	edges := func(bins int, operands ...ptx.Value) (ptx.Value, ptx.Value) {
		from, to := c.op.BinEdges(bins)
		return kernel.Compute(g.Builder, from, operands).As(ptx.U32), kernel.Compute(g.Builder, to, operands).As(ptx.U32)
	}
	top, bottom := edges(c.op.Height, region[2], region[4], output[1], height)
	left, right := edges(c.op.Width, region[1], region[3], output[2], width)
	filled := ptx.All(region[0].Ge(0), region[0].Lt(images.Convert(ptx.F32)), top.Lt(bottom), left.Lt(right))
	g.IfElse(filled, func() {
		image := region[0].Round(ptx.Down, ptx.U32)
		g.Repeat(top, bottom, 1, func(row ptx.Value) {
			g.Repeat(left, right, 1, func(column ptx.Value) {
				r.add(totals, data.fetch(data.at(image, row, column, output[3]), ptx.Value{}), ptx.Value{})
			})
		})
	}, func() {
		for _, total := range totals {
			total.Set(ptx.Bits(0))
		}
	})
	vector.finish(r.results(totals))
	return g
}
