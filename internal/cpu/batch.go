package cpu

import (
	"slices"

	"github.com/octane/octane/internal/ops"
	"github.com/octane/octane/internal/plan"
)

// sliceBatch returns the program to run, and how many times. A batch whose activations overflow the last-level
// cache goes through the whole network in slices, if its samples are independent and the weights are light.
func (c *compiler) sliceBatch(whole *plan.Program) (*plan.Program, int) {
	if whole.ScratchBytes <= c.cacheBytes || len(whole.Inputs) == 0 || len(whole.Inputs[0].Shape) == 0 {
		return whole, 1
	}
	batch, activations, weights := whole.Inputs[0].Shape[0], 0, 0
	for _, step := range whole.Steps {
		activations += step.Out[0].Shape.Size() * step.Out[0].DType.Size()
		if _, ok := step.Op.(ops.Conv); ok {
			weights += step.In[ops.InWeights].Buffer.Bytes
		}
	}
	count := 1
	for parts := 2; parts <= batch && whole.ScratchBytes/count > c.cacheBytes && weights*parts <= activations; parts++ {
		if batch%parts == 0 {
			count = parts
		}
	}
	if count == 1 {
		return whole, 1
	}
	s := slicer{batch: batch, count: count, buffers: map[*plan.Buffer]*plan.Buffer{}, ok: true}
	slice := &plan.Program{Inputs: s.views(whole.Inputs), Outputs: s.views(whole.Outputs)}
	for _, step := range whole.Steps {
		part, batched := *step, batchedInputs(step)
		part.In, part.Out, part.Operands = append(s.views(step.In[:max(batched, 0)]), step.In[max(batched, 0):]...), s.views(step.Out), s.views(step.Operands)
		if !s.ok || batched < 0 || slices.ContainsFunc(step.In[batched:], func(v plan.View) bool { return v.Buffer.Kind != plan.Constant }) {
			return whole, 1
		}
		slice.Steps = append(slice.Steps, &part)
	}
	slice.Allocate()
	return slice, count
}

// batchedInputs is how many of a step's first inputs have the result's first axis, or -1 if the step mixes along that axis.
func batchedInputs(step *plan.Step) int {
	var mixed []int
	switch op := step.Op.(type) {
	case ops.Map, ops.Attention:
		return len(step.In)
	case ops.MatMul:
		if rank := len(step.Out[0].Shape); rank > 2 && len(step.In[0].Shape) == rank && len(step.In[1].Shape) == rank {
			return len(step.In)
		}
		return -1
	case ops.Conv, ops.Pool:
	case ops.Reduce:
		mixed = op.Axes
	case ops.Normalize:
		mixed = op.Axes
	case ops.Softmax:
		mixed = []int{op.Axis}
	case ops.Resample:
		mixed = []int{op.Axis}
	case ops.Gather:
		mixed = []int{op.Axis}
	default:
		return -1
	}
	if slices.Contains(mixed, 0) {
		return -1
	}
	return 1
}

// slicer shrinks views to a slice of the batch. ok holds while each sample has kept to its own part of every buffer.
type slicer struct {
	batch, count int
	buffers      map[*plan.Buffer]*plan.Buffer
	ok           bool
}

func (s *slicer) views(views []plan.View) []plan.View {
	views = slices.Clone(views)
	for i, v := range views {
		if s.ok = s.ok && len(v.Shape) > 0 && v.Shape[0] == s.batch; !s.ok {
			break
		}
		if views[i].Layout = v.Slice(0, 0, s.batch/s.count, 1); v.Buffer.Kind == plan.Constant {
			s.ok = v.Strides[0] == 0
			continue
		}
		from, to := v.Slice(0, 0, 1, 1).Span()
		s.ok = from >= 0 && to <= v.Strides[0] && v.Strides[0]*s.batch*v.DType.Size() == v.Buffer.Bytes
		if s.buffers[v.Buffer] == nil {
			s.buffers[v.Buffer] = &plan.Buffer{Kind: v.Buffer.Kind, Index: v.Buffer.Index, Bytes: v.Buffer.Bytes / s.count}
		}
		views[i].Buffer = s.buffers[v.Buffer]
	}
	return views
}
