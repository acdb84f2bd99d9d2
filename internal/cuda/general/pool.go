package general

import (
	"slices"

	"github.com/octane/octane/internal/cuda/kernel"
	"github.com/octane/octane/internal/cuda/ptx"
	"github.com/octane/octane/internal/ops"
	"github.com/octane/octane/internal/plan"
	"github.com/octane/octane/internal/tensor"
)

// maxUnrolledTaps is the most taps whose loads are all in flight at once. The outer axes of a larger window are loops.
const maxUnrolledTaps = 27

// poolConfig gives each thread a vector of one output pixel's channels.
type poolConfig struct {
	arch                  ptx.Arch
	data                  access
	unrolled              []int // the window's size along each axis, or zero for a loop
	average, countPadding bool
	clamped               bool // a tap in the padding may read the nearest pixel instead, as that is in the window too
	ending
}

// pixelsFirst turns N x C x ... into N x ... x C, and cuts the channels into vectors.
func pixelsFirst(views []plan.View, width int) []plan.View {
	rank := len(views[0].Shape)
	order := slices.Concat([]int{0}, sequence(2, rank), []int{1})
	return vectorize(relayout(views, func(l tensor.Layout) tensor.Layout { return l.Permute(order) }), rank-1, width)
}

func poolTactics(step *plan.Step, op ops.Pool, target kernel.Target) (tactics []kernel.Tactic) {
	data := step.In[0]
	sweeps, err := op.Sweeps(data.Shape)
	if err != nil {
		return nil
	}
	unrolled := slices.Clone(op.Kernel)
	for axis := range unrolled {
		if tensor.Shape(op.Kernel[axis:]).Size() > maxUnrolledTaps {
			unrolled[axis] = 0
		}
	}
	clamped := !op.Average && !slices.ContainsFunc(sweeps, func(s ops.Sweep) bool {
		return s.Dilation != 1 || s.Before >= s.Kernel || (s.Out-1)*s.Stride-s.Before >= s.In
	})
	f, constants := epilogueOf(step)
	for _, width := range widths(data.Shape[1], vectorBytes/data.DType.Size(), target) {
		j := &job{results: pixelsFirst(resultsOf(step), width), constants: constants, inputs: pixelsFirst(step.In, width), sweeps: sweeps}
		c := poolConfig{target.Arch, accessOf(j.inputs[0]), unrolled, op.Average, op.CountPadding, clamped, newEnding(f, j)}
		instructions := 30 + tensor.Shape(op.Kernel).Size()*(c.data.instructions()+2*width) + c.instructions()
		tactics = append(tactics, elementwiseTactic("pool", step, target, instructions, c, j))
	}
	return tactics
}

// sweep is a window's path along one axis, within a kernel.
type sweep struct{ in, taps, stride, dilation, before, padded ptx.Value }

func (g generator) sweep(axis int) sweep {
	field := func(of func(ops.Sweep) int) ptx.Value { return g.Int(func(j *job) int { return of(j.sweeps[axis]) }) }
	return sweep{
		in: field(func(s ops.Sweep) int { return s.In }), taps: field(func(s ops.Sweep) int { return s.Kernel }),
		stride: field(func(s ops.Sweep) int { return s.Stride }), dilation: field(func(s ops.Sweep) int { return s.Dilation }),
		before: field(func(s ops.Sweep) int { return s.Before }), padded: field(func(s ops.Sweep) int { return s.Before + s.In + s.After }),
	}
}

// eachTap visits the input coordinates that an output reads. Those in the padding are not below s.in.
func (g generator) eachTap(s sweep, output ptx.Value, unrolled int, visit func(input ptx.Value)) {
	first := output.Mul(s.stride).Sub(s.before)
	g.unroll(unrolled, s.taps, func(tap ptx.Value) { visit(tap.MulAdd(s.dilation, first)) })
}

func (c poolConfig) generate() generator {
	g := newGenerator("pool", c.arch, blockThreads)
	data, output := g.input(c.data, 0), g.eachVector(c.rank())
	sweeps := each(sequence(0, len(c.unrolled)), g.sweep)
	vector := g.epilogue(c.ending).begin(output)
	r := newReducer(ops.Max, c.data.dtype)
	if c.average {
		r = newReducer(ops.Sum, c.data.dtype)
	}
	totals := r.start(g.Builder, c.width())
	g.AwaitPrevious()

	var visit func(input []ptx.Value, inside ptx.Value)
	visit = func(input []ptx.Value, inside ptx.Value) {
		if axis := len(input) - 1; axis < len(sweeps) {
			g.eachTap(sweeps[axis], output[1+axis], c.unrolled[axis], func(i ptx.Value) {
				if size := sweeps[axis].in; c.clamped {
					visit(append(input, i.As(ptx.S32).Max(0).Min(size.Sub(1))), inside)
				} else {
					visit(append(input, i), ptx.All(inside, i.Lt(size)))
				}
			})
			return
		}
		r.add(totals, data.fetch(data.at(append(input, output[len(input)])...), inside), inside)
	}
	visit([]ptx.Value{output[0]}, ptx.Value{})

	results := r.results(totals)
	if c.average {
		results = r.mean(results, c.count(g, sweeps, output[1:]))
	}
	vector.finish(results)
	return g
}

// count follows ops.Pool.Count.
func (c poolConfig) count(g generator, sweeps []sweep, output []ptx.Value) ptx.Value {
	product := g.Var(ptx.U32, 1)
	for axis, s := range sweeps {
		count := g.Var(ptx.U32, 0)
		g.eachTap(s, output[axis], c.unrolled[axis], func(i ptx.Value) {
			counts := i.Lt(s.in)
			if c.countPadding {
				counts = i.Add(s.before).Lt(s.padded)
			}
			count.Set(counts.Select(count.Add(1), count))
		})
		product = product.Mul(count)
	}
	return product
}
