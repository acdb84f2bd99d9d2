package conv

import (
	"slices"

	"github.com/octane/octane/internal/cuda/kernel"
	"github.com/octane/octane/internal/ops"
	"github.com/octane/octane/internal/plan"
	"github.com/octane/octane/internal/tensor"
)

// Fuse rewrites a program's convolutions into forms that run faster. It comes before memory is allocated.
func Fuse(program *plan.Program, target kernel.Target) {
	f := &fuser{Program: program, target: target, users: map[*plan.Buffer][]*plan.Step{}, replaced: map[*plan.Step][]*plan.Step{}}
	for _, step := range program.Steps {
		for _, v := range step.Views() {
			f.users[v.Buffer] = append(f.users[v.Buffer], step)
		}
	}
	for _, step := range program.Steps {
		if p, ok := newProblem(step); ok && f.untouched(step) {
			step.OwnsPadding = f.ownsPadding(p)
			_ = f.fuseStem(p) || f.padFirst(p) || f.gatherPatches(p) || f.fuseChain(p)
		}
	}
	var steps []*plan.Step
	for _, step := range program.Steps {
		if f.untouched(step) {
			steps = append(steps, step)
		}
		steps = append(steps, f.replaced[step]...)
	}
	program.Steps = steps
	alternate(steps)
}

type fuser struct {
	*plan.Program
	target   kernel.Target
	users    map[*plan.Buffer][]*plan.Step // those that write and those that read, in order
	replaced map[*plan.Step][]*plan.Step
}

func (f *fuser) untouched(step *plan.Step) bool {
	_, replaced := f.replaced[step]
	return !replaced
}

// ownsPadding reports whether p's result has a buffer to itself, padded to the next whole vector.
func (f *fuser) ownsPadding(p *problem) bool {
	b, pitch := p.out.Buffer, plan.RoundUp(p.filters*p.out.DType.Size(), vectorBytes)
	return b.Kind == plan.Scratch && p.pixels > 1 && pitchBytes(p.out) == pitch && b.Bytes == p.pixels*pitch &&
		!slices.ContainsFunc(f.users[b], func(step *plan.Step) bool {
			return step != p.Step && slices.ContainsFunc(step.Out, func(v plan.View) bool { return v.Buffer == b })
		})
}

// replace puts steps in the place of the last of the old ones.
func (f *fuser) replace(old []*plan.Step, steps ...*plan.Step) {
	for _, step := range old {
		f.replaced[step] = nil
	}
	f.replaced[old[len(old)-1]] = steps
}

// link returns the step that writes v and the step that takes it as its data, if no other touches its buffer.
func (f *fuser) link(v plan.View) (writer, reader *plan.Step, ok bool) {
	users := f.users[v.Buffer]
	if v.Buffer.Kind != plan.Scratch || len(users) != 2 || !f.untouched(users[0]) || !f.untouched(users[1]) {
		return nil, nil, false
	}
	writer, reader = users[0], users[1]
	return writer, reader, writer.Out[0].Same(v) && len(reader.In) > 0 && reader.In[0].Same(v)
}

// source is the Map that makes a convolution's data for it alone.
func (f *fuser) source(p *problem) (*plan.Step, bool) {
	writer, _, ok := f.link(p.in)
	if !ok {
		return nil, false
	}
	m, ok := writer.Op.(ops.Map)
	return writer, ok && kernel.Computes(m.Expr)
}

// padFirst gives a convolution that has a fill a padded copy of its data, since the general kernels pad with zeros.
func (f *fuser) padFirst(p *problem) bool {
	if p.fill == nil {
		return false
	}
	op, shape, widths := p.Op.(ops.Conv), slices.Clone(p.in.Shape), make([]int, 2*len(p.in.Shape))
	for i, s := range p.sweeps {
		shape[2+i] = (s.Out-1)*s.Stride + s.Extent()
		widths[2+i], widths[len(shape)+2+i] = s.Before, shape[2+i]-s.Before-s.In
	}
	padded, fill := plan.NewChannelsLast(p.in.DType, shape, 1, vectorBytes), plan.ConstantView(op.FillCodes(p.in.DType))
	fill.Shape, fill.Strides = shape, make([]int, len(shape))
	fill.Strides[1] = 1
	to, from := ops.Pad{}.Overlap(padded.Layout, p.in.Layout, widths)
	multiply := *p.Step
	op.Pads, op.Padding, op.Ceil, op.Fill = nil, ops.PadExplicit, false, nil
	multiply.Op, multiply.In = op, slices.Concat([]plan.View{padded}, p.In[1:])
	f.replace([]*plan.Step{p.Step}, plan.Copy(p.Name, padded, fill), plan.Copy(p.Name, padded.With(to), p.in.With(from)), &multiply)
	return true
}

// gatherPatches turns a convolution of few channels whose windows do not overlap into a
// pointwise one, by having the Map before it store each window as the channels of one pixel.
func (f *fuser) gatherPatches(p *problem) bool {
	source, ok := f.source(p)
	if !ok || p.groups > 1 || p.taps == 1 || p.channels*p.in.DType.Size() >= 2*vectorBytes || len(p.sweeps) != 2 ||
		slices.ContainsFunc(p.sweeps, func(s ops.Sweep) bool {
			return s.Stride != s.Kernel || s.Dilation != 1 || s.Before != 0 || s.In != s.Out*s.Kernel
		}) {
		return false
	}
	y, x, depth := p.sweeps[0], p.sweeps[1], p.channels*p.taps
	pitch := plan.RoundUp(depth, vectorBytes/p.in.DType.Size())
	patches := plan.NewScratch(p.in.DType, tensor.Shape{p.images, y.Out, x.Out, pitch})
	strides, windows := patches.Strides, tensor.Shape{p.images, p.channels, y.Out, y.Kernel, x.Out, x.Kernel}

	gather := &plan.Step{Name: source.Name, Op: source.Op}
	gather.Out = []plan.View{patches.With(tensor.Layout{Shape: windows, Strides: []int{strides[0], p.taps, strides[1], x.Kernel, pitch, 1}})}
	for _, v := range source.In {
		split, _ := v.Reshape(windows) // splitting axes always works
		gather.In = append(gather.In, v.With(split))
	}
	multiply := *p.Step
	multiply.Op, multiply.In = ops.Conv{Kernel: []int{1, 1}, Groups: 1}, slices.Clone(p.In)
	multiply.In[ops.InData] = patches.With(patches.Slice(3, 0, depth, 1).Permute([]int{0, 3, 1, 2}))
	weights := &multiply.In[ops.InWeights]
	weights.Layout, _ = weights.Reshape(tensor.Shape{p.filters, depth, 1, 1})
	f.replace([]*plan.Step{source, p.Step}, gather, &multiply)
	return true
}

// alternate makes each convolution start where the writer of its data ended.
func alternate(steps []*plan.Step) {
	backwards := map[*plan.Buffer]bool{}
	for _, step := range steps {
		op := step.Op
		if merged, ok := op.(plan.Merged); ok {
			op = merged.Op
		}
		if _, ok := op.(ops.Conv); ok {
			step.Backwards = !backwards[step.In[ops.InData].Buffer]
		}
		for _, v := range step.Out {
			backwards[v.Buffer] = step.Backwards
		}
	}
}
