package general

import (
	"slices"

	"github.com/octane/octane/internal/cuda/kernel"
	"github.com/octane/octane/internal/cuda/ptx"
	"github.com/octane/octane/internal/ops"
	"github.com/octane/octane/internal/plan"
	"github.com/octane/octane/internal/tensor"
)

type resampleConfig struct {
	arch                     ptx.Arch
	data, positions, weights access
	unrolled                 int // the number of taps, or zero for a loop
	ending
}

// The numbers of a Resample's job.
const (
	resampleTaps = iota
	resamplePositionStep
	resampleWeightStep
)

func resampleTactics(step *plan.Step, op ops.Resample, target kernel.Target) []kernel.Tactic {
	data, shape, taps := step.In[0], step.Out[0].Shape, step.In[1].Shape[1]
	tables := relayout(step.In[1:], func(l tensor.Layout) tensor.Layout {
		strides := make([]int, len(shape))
		strides[op.Axis] = l.Strides[0]
		return tensor.Layout{Shape: shape, Strides: strides, Offset: l.Offset}
	})
	f, constants := epilogueOf(step)
	base := data.With(data.Slice(op.Axis, 0, shape[op.Axis], 0))
	return each(lookups(resultsOf(step), base, data.Permute([]int{op.Axis}), tables, target), func(j *job) kernel.Tactic {
		j.constants, j.numbers = constants, []int{taps, step.In[1].Strides[1], step.In[2].Strides[1]}
		c := resampleConfig{target.Arch, accessOf(j.inputs[0]), accessOf(j.inputs[1]), accessOf(j.inputs[2]), taps, newEnding(f, j)}
		if taps > maxUnrolledTaps {
			c.unrolled = 0
		}
		return elementwiseTactic("resample", step, target, 30+taps*(12+3*c.width())+c.instructions(), c, j)
	})
}

func (c resampleConfig) generate() generator {
	g := newGenerator("resample", c.arch, blockThreads)
	data, positions, weights := g.input(c.data, 0), g.input(c.positions, 1), g.input(c.weights, 2)
	positionStep, weightStep := g.number(resamplePositionStep).As(ptx.S32), g.number(resampleWeightStep).As(ptx.S32)
	last := g.Int(func(j *job) int { return j.inputs[0].Shape[c.rank()] - 1 })
	output := g.eachVector(c.rank())
	vector, r := g.epilogue(c.ending).begin(output), newReducer(ops.Sum, ops.Wide(c.data.dtype))
	sums := r.start(g.Builder, c.width())
	g.AwaitPrevious()
	g.unroll(c.unrolled, g.number(resampleTaps), func(tap ptx.Value) {
		position := positions.at(output...).Index(positionStep.Mul(tap), wordBytes).Load(ptx.S32).Max(0).Min(last)
		weight := weights.at(output...).Index(weightStep.Mul(tap), wordBytes).Load(ptx.F32).Convert(sums[0].Type)
		for i, x := range convert(data.load(data.at(append(slices.Clone(output), position)...)), c.data.dtype, r.carried) {
			sums[i].Set(x.MulAdd(weight, sums[i]))
		}
	})
	vector.finish(sums)
	return g
}
