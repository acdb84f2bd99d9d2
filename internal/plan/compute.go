package plan

import (
	"slices"

	"github.com/octane/octane/internal/expr"
	"github.com/octane/octane/internal/graph"
	"github.com/octane/octane/internal/ops"
	"github.com/octane/octane/internal/tensor"
)

// maxDenseRank is the highest rank of a Dense whose leading axes map onto a Conv's N, H and W one for one.
const maxDenseRank = 4

// pairEpilogues finds, for each Map that can be an epilogue, the node whose kernel
// applies it. That node is deferred to the Map's turn, when every operand is ready.
func (l *lowering) pairEpilogues(g *graph.Graph) (producers map[*graph.Node]*graph.Node, deferred map[*graph.Node]bool) {
	producers, deferred = map[*graph.Node]*graph.Node{}, map[*graph.Node]bool{}
	for _, node := range g.Nodes {
		if user := l.epilogueOf(node); user != nil {
			producers[user] = node // of several candidates, the last
		}
	}
	for _, node := range producers {
		deferred[node] = true
	}
	return producers, deferred
}

func (l *lowering) epilogueOf(node *graph.Node) *graph.Node {
	out := node.Outputs[0]
	switch node.Op.(type) {
	case ops.Map, ops.Viewer, ops.Concat, ops.Pad, ops.Custom:
		return nil
	case ops.Dense:
		if len(out.Shape) > maxDenseRank {
			return nil
		}
	}
	users := slices.Compact(slices.Clone(l.uses[out]))
	if len(node.Outputs) != 1 || len(users) != 1 || l.target.Fuses == nil {
		return nil
	}
	if _, ok := opOf(users[0]).(ops.Map); !ok || !users[0].Outputs[0].Shape.Equal(out.Shape) || !l.target.Fuses(node, users[0]) {
		return nil
	}
	return users[0]
}

// compute emits the step of a node that has a kernel, with its epilogue unless that is nil.
func (l *lowering) compute(node, epilogue *graph.Node) {
	step, results := &Step{Name: node.Name, Op: node.Op}, node.Outputs
	if epilogue != nil {
		l.attach(step, node.Outputs[0], epilogue)
		results = epilogue.Outputs
	}
	for i, v := range node.Inputs {
		step.In = append(step.In, l.input(node, i, v))
	}
	for _, v := range results {
		view := l.home(v)
		if !l.suits(node, -1, view) {
			view = l.suitable(node, -1, v.Info)
		}
		l.views[v], step.Out = view, append(step.Out, view)
	}
	normalize(step)
	l.emit(step)
}

func (l *lowering) attach(step *Step, result *graph.Value, epilogue *graph.Node) {
	args := make([]*expr.Expr, len(epilogue.Inputs))
	var others []*graph.Value
	for i, v := range epilogue.Inputs {
		if args[i] = expr.Arg(0, v.DType); v != result {
			others = append(others, v)
			args[i] = expr.Arg(len(others), v.DType)
		}
	}
	step.Epilogue, step.Operands = epilogue.Op.(ops.Map).Expr.Bind(args...), l.broadcastAll(others, result.Shape)
}

// input returns a view of v that suits the node, copying v once for all readers that need it.
func (l *lowering) input(node *graph.Node, operand int, v *graph.Value) View {
	view := l.view(v)
	for _, candidate := range append([]View{view}, l.copies[v]...) {
		if l.suits(node, operand, candidate) {
			return candidate
		}
	}
	copied := l.copy(node.Name, l.suitable(node, operand, v.Info), view)
	l.copies[v] = append(l.copies[v], copied)
	return copied
}

func (l *lowering) suits(node *graph.Node, operand int, v View) bool {
	axis, convolves := channelAxis(node)
	switch {
	case convolves && operand == 0:
		_, end := v.Span()
		return l.isChannelsLast(v, axis) && RoundUp(end*v.DType.Size(), max(1, l.target.PitchAlign)) <= v.Buffer.Bytes
	case convolves && operand < 0:
		return l.isChannelsLast(v, axis)
	case v.IsRowMajor():
		return true
	}
	_, custom := node.Op.(ops.Custom)
	return !convolves && !custom && (l.target.Accepts == nil || l.target.Accepts(node, operand, v))
}

func (l *lowering) suitable(node *graph.Node, operand int, info graph.Info) View {
	if axis, convolves := channelAxis(node); convolves && operand <= 0 {
		return NewChannelsLast(info.DType, info.Shape, axis, l.target.PitchAlign)
	}
	return NewScratch(info.DType, info.Shape)
}

// normalize spares the back ends two cases: Dense, and windows with one spatial axis.
func normalize(step *Step) {
	switch op := step.Op.(type) {
	case ops.Dense:
		step.Op = ops.Conv{Kernel: []int{1, 1}, Groups: 1}
		step.relayout(rowsAsPixels)
		weights := &step.In[ops.InWeights]
		weights.Layout = addAxis(addAxis(weights.Layout, 2), 2)
	case ops.Conv:
		if len(op.Kernel) == 1 {
			op.Window = flatWindow(op.Window)
			step.Op = op
			step.relayout(addHeight)
			step.In[ops.InWeights].Layout = addHeight(step.In[ops.InWeights].Layout)
		}
	case ops.Pool:
		if len(op.Kernel) == 1 {
			op.Window = flatWindow(op.Window)
			step.Op = op
			step.relayout(addHeight)
		}
	}
}

// relayout changes the axes of the data, the result and the epilogue's operands.
func (s *Step) relayout(change func(tensor.Layout) tensor.Layout) {
	for _, views := range [][]View{s.In[:1], s.Out, s.Operands} {
		for i := range views {
			views[i].Layout = change(views[i].Layout)
		}
	}
}

// rowsAsPixels turns ... x C into N x C x H x W.
func rowsAsPixels(l tensor.Layout) tensor.Layout {
	if rank := len(l.Shape); rank > maxDenseRank {
		l, _ = l.Reshape(tensor.Shape{l.Shape[:rank-1].Size(), l.Shape[rank-1]}) // it has a pitch, so the rows merge
	}
	for len(l.Shape) < maxDenseRank {
		l = addAxis(l, min(1, len(l.Shape)-1))
	}
	return l.Permute([]int{0, 3, 1, 2})
}

func addHeight(l tensor.Layout) tensor.Layout { return addAxis(l, 2) }

func addAxis(l tensor.Layout, axis int) tensor.Layout {
	l.Shape, l.Strides = slices.Insert(slices.Clone(l.Shape), axis, 1), slices.Insert(slices.Clone(l.Strides), axis, 0)
	return l
}

// flatWindow is a window of one axis as a window of height one.
func flatWindow(w ops.Window) ops.Window {
	for _, attribute := range []*[]int{&w.Kernel, &w.Strides, &w.Dilations} {
		if len(*attribute) > 0 {
			*attribute = []int{1, (*attribute)[0]}
		}
	}
	if len(w.Pads) > 0 {
		w.Pads = []int{0, w.Pads[0], 0, w.Pads[1]}
	}
	return w
}
