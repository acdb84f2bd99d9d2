package plan

import (
	"slices"

	"github.com/octane/octane/internal/graph"
	"github.com/octane/octane/internal/ops"
	"github.com/octane/octane/internal/tensor"
)

// channelAxis is the axis that a node's kernel needs innermost in its data and its result.
func channelAxis(node *graph.Node) (int, bool) {
	switch node.Op.(type) {
	case ops.Conv, ops.Pool, ops.RegionPool:
		return 1, true
	case ops.Dense:
		return len(node.Outputs[0].Shape) - 1, true
	}
	return 0, false
}

// chooseInnerAxes decides which values are stored channels-last. The wish starts
// at convolutions and spreads through the operators between them, so that those need no transposes.
func chooseInnerAxes(g *graph.Graph) map[*graph.Value]int {
	inner := map[*graph.Value]int{}
	for _, node := range g.Nodes {
		if axis, ok := channelAxis(node); ok {
			inner[node.Inputs[0]], inner[node.Outputs[0]] = axis, axis
		}
	}
	spread := func(from, to *graph.Value, rename []int) {
		axis, wished := inner[from]
		if _, settled := inner[to]; !wished || settled || len(from.Shape) != len(to.Shape) {
			return
		}
		if rename != nil {
			axis = rename[axis]
		}
		inner[to] = axis
	}
	final := finalResamples(g)
	for _, node := range g.Nodes {
		if final[node] {
			continue
		}
		transpose, _ := node.Op.(ops.Transpose)
		for _, in := range layoutSources(node) {
			if len(transpose.Perm) > 0 {
				spread(in, node.Outputs[0], transpose.Inverse())
			} else {
				spread(in, node.Outputs[0], nil)
			}
		}
	}
	for _, node := range slices.Backward(g.Nodes) {
		transpose, _ := node.Op.(ops.Transpose)
		for _, in := range layoutSources(node) {
			spread(node.Outputs[0], in, transpose.Perm)
		}
	}
	return inner
}

// finalResamples finds those that enlarge what becomes an output, as a segmentation network's
// last steps do. They leave channels-last at once, while there is least to transpose.
func finalResamples(g *graph.Graph) map[*graph.Node]bool {
	final := map[*graph.Node]bool{}
	for _, out := range g.Outputs {
		for v := out.Value; v.Node != nil && len(v.Node.Inputs) > 0; v = v.Node.Inputs[0] {
			if _, resamples := v.Node.Op.(ops.Resample); resamples && v.Shape.Size() > v.Node.Inputs[0].Shape.Size() {
				final[v.Node] = true
			} else if _, maps := v.Node.Op.(ops.Map); !maps || len(v.Node.Inputs) > 1 {
				break
			}
		}
	}
	return final
}

// layoutSources lists the inputs whose axes mean what the result's do.
func layoutSources(node *graph.Node) []*graph.Value {
	switch node.Op.(type) {
	case ops.Map, ops.Concat:
		return node.Inputs
	case ops.Reshaper, ops.MatMul, ops.Attention, ops.Custom:
		return nil
	}
	return node.Inputs[:min(1, len(node.Inputs))]
}

func newScratch(dtype tensor.DType, layout tensor.Layout, elements int) View {
	return View{&Buffer{Bytes: elements * dtype.Size()}, dtype, layout}
}

// NewScratch returns a row-major view of a new scratch buffer.
func NewScratch(dtype tensor.DType, shape tensor.Shape) View {
	return newScratch(dtype, tensor.RowMajor(shape), shape.Size())
}

// NewChannelsLast returns a view of a new buffer in which axis is innermost and each pixel is aligned to so many bytes.
func NewChannelsLast(dtype tensor.DType, shape tensor.Shape, axis, align int) View {
	pitch := RoundUp(shape[axis], max(1, align/dtype.Size()))
	pixels := shape.With(axis, 1)
	strides := pixels.Strides()
	for i := range strides {
		strides[i] *= pitch
	}
	strides[axis] = 1
	return newScratch(dtype, tensor.Layout{Shape: shape, Strides: strides}, pixels.Size()*pitch)
}

func (l *lowering) isChannelsLast(v View, axis int) bool {
	pitch, ok := pitchAlong(v.Layout, axis)
	align, size := max(1, l.target.PitchAlign), v.DType.Size()
	single := v.Shape.Size() == v.Shape[axis]
	return ok && v.Offset*size%align == 0 && (single || pitch*size%align == 0)
}

// home is the best place for v: where its readers want it, or else a buffer of its own.
func (l *lowering) home(v *graph.Value) View {
	if view, ok := l.homes[v]; ok {
		return view
	}
	view, ok := l.wanted(v)
	if !ok {
		if axis, ok := l.inner[v]; ok {
			view = NewChannelsLast(v.DType, v.Shape, axis, l.target.PitchAlign)
		} else {
			view = NewScratch(v.DType, v.Shape)
		}
	}
	l.homes[v] = view
	return view
}

// wanted finds a place for v that spares a reader a copy.
func (l *lowering) wanted(v *graph.Value) (View, bool) {
	users := l.uses[v]
	for _, user := range users {
		if concat, ok := opOf(user).(ops.Concat); ok {
			whole := l.home(user.Outputs[0])
			return whole.With(concat.Part(whole.Layout, graph.Infos(user.Inputs), slices.Index(user.Inputs, v))), true
		}
	}
	if len(users) != 1 || users[0] == nil || users[0].Inputs[0] != v {
		return View{}, false
	}
	switch op := users[0].Op.(type) {
	case ops.Transpose:
		result := l.home(users[0].Outputs[0])
		return result.With(result.Permute(op.Inverse())), true
	case ops.Reshaper:
		result := l.home(users[0].Outputs[0])
		layout, ok := result.Reshape(v.Shape)
		return result.With(layout), ok
	}
	return View{}, false
}

func opOf(user *graph.Node) graph.Op {
	if user == nil {
		return nil
	}
	return user.Op
}
