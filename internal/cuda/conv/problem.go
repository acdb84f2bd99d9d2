// Package conv generates the GPU kernels of convolutions, and of matrix products with constant weights.
// Each is an implicit matrix product: a row for each output pixel, a column for each filter, and the
// filter's taps and channels along the depth. The tiers share the packing of weights and the epilogue.
package conv

import (
	"slices"

	"github.com/octane/octane/internal/cuda/kernel"
	"github.com/octane/octane/internal/cuda/ptx"
	"github.com/octane/octane/internal/expr"
	"github.com/octane/octane/internal/ops"
	"github.com/octane/octane/internal/plan"
	"github.com/octane/octane/internal/tensor"
)

// Tactics lists the ways to run a step. There are none unless it is a convolution.
func Tactics(step *plan.Step, target kernel.Target) []kernel.Tactic {
	if merged, ok := step.Op.(plan.Merged); ok {
		if step.MultiplyAdds() == 0 { // it holds no convolution
			return nil
		}
		if c, ok := newChain(merged.Parts); ok && len(merged.Parts) > 1 {
			return c.tactics(step, target)
		}
		return stemTactics(merged.Parts, target)
	}
	p, ok := anyProblem(step)
	if !ok || p.fill != nil { // Fuse leaves a fill to the stem alone
		return nil
	}
	var tactics []kernel.Tactic
	if target.Arch == ptx.Hopper && !p.computed() {
		tactics = hopperTactics(p, target)
	}
	if len(tactics) == 0 {
		tactics = warpTactics(p, target)
	}
	return append(tactics, vectorTactics(p, target)...)
}

// problem is a convolution.
type problem struct {
	*plan.Step
	in, out plan.View
	sweeps  []ops.Sweep
	fill    []int

	images, pixels            int // pixels counts the outputs of all images
	channels, filters, groups int
	taps                      int
	stored                    int // the filters, and any padding that makes their runs whole

	formula     *expr.Expr // the epilogue, after liftFactors
	factors     []tensor.Bits
	formulaText string

	primitives, traffic int // in the epilogue, and in bytes
}

// newProblem accepts a convolution with constant weights.
func newProblem(step *plan.Step) (*problem, bool) {
	p, ok := anyProblem(step)
	return p, ok && !p.computed()
}

func anyProblem(step *plan.Step) (*problem, bool) {
	op, ok := step.Op.(ops.Conv)
	if !ok || !Fuses(step.Epilogue, len(step.Operands)) {
		return nil, false
	}
	in, out := step.In[ops.InData], step.Out[0]
	sweeps, err := op.Sweeps(in.Shape)
	p := &problem{
		Step: step, in: in, out: out, sweeps: sweeps, fill: op.Fill,
		images: in.Shape[0], pixels: out.Shape.Size() / out.Shape[1],
		channels: in.Shape[1], filters: out.Shape[1], groups: op.Groups, taps: tensor.Shape(op.Kernel).Size(),
	}
	if p.stored = p.filters; step.OwnsPadding && len(step.Operands) == 0 {
		p.stored, _ = out.Pitch()
	}
	if p.formula = expr.Arg(0, step.In[ops.InBias].DType); step.Epilogue != nil {
		p.formula, p.factors = liftFactors(step.Epilogue, 1+len(step.Operands))
		p.primitives = len(slices.DeleteFunc(p.formula.Nodes(), func(e *expr.Expr) bool { return len(e.Args) == 0 }))
	}
	p.traffic = step.Traffic()
	return p, err == nil && in.Shape.Size() > 0 && max(p.pixels, in.Shape.Size()/p.channels) < 1<<31
}

// posed is a problem together with a way to tile it.
type posed interface{ conv() *problem }

func (p *problem) conv() *problem { return p }

// pointwise reports whether each output pixel reads the input pixel with the same number, and no other.
func (p *problem) pointwise() bool {
	return !slices.ContainsFunc(p.sweeps, func(s ops.Sweep) bool {
		return s.Kernel != 1 || s.Before != 0 || s.In != s.Out || s.Stride != 1 && s.In != 1
	})
}

// pitchBytes is the distance between a view's pixels. A single pixel is given an aligned one.
func pitchBytes(v plan.View) int {
	pitch, _ := v.Pitch()
	if v.Shape.Size() == v.Shape[1] {
		return plan.RoundUp(pitch*v.DType.Size(), vectorBytes)
	}
	return pitch * v.DType.Size()
}

// productBytes is the depth of every tensor-core instruction.
const productBytes = 32

// product is the tensor-core instruction of the given shape for data of type t.
func product(t tensor.DType, m, n int) ptx.Product {
	if t == tensor.Float16 {
		return ptx.Product{M: m, N: n, K: productBytes / 2, A: ptx.F16, B: ptx.F16}
	}
	return ptx.Product{M: m, N: n, K: productBytes, A: kernel.TypeOf(t), B: ptx.S8}
}

// accumulator is the type in which products of data of type t are summed.
func accumulator(t tensor.DType) ptx.Type {
	if t.IsQuantized() {
		return ptx.S32
	}
	return ptx.F32
}
