package general

import (
	"slices"

	"github.com/octane/octane/internal/cuda/kernel"
	"github.com/octane/octane/internal/cuda/ptx"
	"github.com/octane/octane/internal/ops"
	"github.com/octane/octane/internal/plan"
	"github.com/octane/octane/internal/tensor"
)

// lines arranges views as the axes that tell lines apart, the given axis, and a vector of one element.
func lines(views []plan.View, axis int) []plan.View {
	others := slices.DeleteFunc(views[0].MemoryOrder(), func(other int) bool { return other == axis })
	arranged, _ := arrange(views, others)
	for i, v := range views {
		line := &arranged[i]
		line.Shape, line.Strides = append(line.Shape, v.Shape[axis], 1), append(line.Strides, v.Strides[axis], 1)
	}
	return arranged
}

// accumulateConfig gives each line to a warp, which is a block.
type accumulateConfig struct {
	arch ptx.Arch
	kind ops.Reduction
	data access
	ending
}

func accumulateTactics(step *plan.Step, op ops.Accumulate, target kernel.Target) []kernel.Tactic {
	f, constants := epilogueOf(step)
	views := lines(slices.Concat(step.In, resultsOf(step)), op.Axis)
	j := &job{inputs: views[:1], results: views[1:], constants: constants}
	c := accumulateConfig{target.Arch, op.Kind, accessOf(views[0]), newEnding(f, j)}
	return []kernel.Tactic{tactic("scan", estimate(target, step.Traffic(), j.vectors(), 50), c, j, j.shape()[:c.rank()-1].Size(), 0)}
}

func (c accumulateConfig) generate() generator {
	g := newGenerator("scan", c.arch, ptx.WarpSize)
	data, end, axis := g.input(c.data, 0), g.epilogue(c.ending), c.rank()-1
	line, length := g.space(0, axis, (*job).shape)(g.BlockID()), g.Int(func(j *job) int { return j.shape()[axis] })
	r, lane := newReducer(c.kind, ops.Wide(c.data.dtype)), g.Lane()
	before := r.identity(g.Builder)
	g.AwaitPrevious()
	g.Repeat(0, length, ptx.WarpSize, func(first ptx.Value) {
		position := first.Add(lane)
		coordinates, exists := slices.Concat(line, []ptx.Value{position}), position.Lt(length)
		total := convert(data.fetch(data.at(coordinates...), exists).elements(), c.data.dtype, r.carried)[0]
		for distance := 1; distance < ptx.WarpSize; distance *= 2 {
			earlier := shuffle(total, ptx.Value.ShuffleFrom, lane.Sub(distance).And(ptx.WarpSize-1))
			total = lane.Ge(distance).Select(r.combine(earlier, total), total)
		}
		total = r.combine(before, total)
		before.Set(shuffle(total, ptx.Value.ShuffleFrom, ptx.WarpSize-1))
		g.If(exists, func() { end.begin(coordinates).finish([]ptx.Value{total}) })
	})
	return g
}

type iotaConfig struct {
	arch ptx.Arch
	ending
}

func iotaTactics(step *plan.Step, target kernel.Target) []kernel.Tactic {
	f, constants := epilogueOf(step)
	j := &job{results: vectorize(resultsOf(step), 0, 1), constants: constants}
	c := iotaConfig{target.Arch, newEnding(f, j)}
	return []kernel.Tactic{elementwiseTactic("iota", step, target, c.instructions(), c, j)}
}

func (c iotaConfig) generate() generator {
	g := newGenerator("iota", c.arch, blockThreads)
	vector := g.epilogue(c.ending).begin(g.eachVector(1))
	g.AwaitPrevious()
	vector.finish(convert(vector.coordinates, tensor.Uint32, tensor.Int64))
	return g
}
