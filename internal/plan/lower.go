package plan

import (
	"fmt"
	"slices"

	"github.com/octane/octane/internal/expr"
	"github.com/octane/octane/internal/graph"
	"github.com/octane/octane/internal/ops"
	"github.com/octane/octane/internal/tensor"
)

// Target is what lowering needs to know of a back end.
type Target struct {
	// PitchAlign is the alignment in bytes of each pixel that a Conv or a Pool reads or writes.
	// The buffer that it reads goes on to the next such boundary.
	PitchAlign int
	// Fuses reports whether node's kernel can apply the Map that follows it as an epilogue. Nil means never.
	Fuses func(node, epilogue *graph.Node) bool
	// Accepts reports whether node's kernel can work on a view that is not row-major,
	// as the input numbered operand or, where that is -1, as a result. Nil means always.
	// It is not asked about Map, Conv, Dense and Pool.
	Accepts func(node *graph.Node, operand int, v View) bool
}

type lowering struct {
	target  Target
	program Program
	uses    map[*graph.Value][]*graph.Node
	inner   map[*graph.Value]int
	homes   map[*graph.Value]View // where each value should go
	views   map[*graph.Value]View // where each value is
	copies  map[*graph.Value][]View
}

// Lower plans a graph whose shapes are all known. Scratch memory is not yet allocated.
func Lower(g *graph.Graph, target Target) (*Program, error) {
	if err := checkStatic(g); err != nil {
		return nil, err
	}
	l := &lowering{
		target: target, uses: g.Uses(), inner: chooseInnerAxes(g),
		homes: map[*graph.Value]View{}, views: map[*graph.Value]View{}, copies: map[*graph.Value][]View{},
	}
	l.program.Inputs, l.program.Outputs = portViews(Input, g.Inputs), portViews(Output, g.Outputs)
	for i, in := range g.Inputs {
		l.views[in.Value] = l.program.Inputs[i]
	}
	for i, out := range slices.Backward(g.Outputs) {
		l.homes[out.Value] = l.program.Outputs[i]
	}
	producers, deferred := l.pairEpilogues(g)
	for _, node := range g.Nodes {
		switch {
		case deferred[node]:
		case producers[node] != nil:
			l.compute(producers[node], node)
		default:
			l.lower(node)
		}
	}
	for i, out := range g.Outputs {
		l.copy(out.Name, l.program.Outputs[i], l.view(out.Value))
	}
	return &l.program, nil
}

func checkStatic(g *graph.Graph) error {
	for _, in := range g.Inputs {
		if !in.Shape.Static() {
			return fmt.Errorf("input %q has the open shape %v", in.Name, in.Shape)
		}
	}
	for _, node := range g.Nodes {
		if !Plannable(node) {
			return fmt.Errorf("node %q: the layout of its result depends on data", node.Name)
		}
	}
	return nil
}

// Plannable reports whether a node's work, and the size and place of its results, are known before it runs.
func Plannable(node *graph.Node) bool {
	var parameters []*graph.Value
	switch node.Op.(type) {
	case graph.Controller:
		return false
	case ops.Slice:
		parameters = node.Inputs[1:]
	case ops.Pad:
		parameters = node.Inputs[1:2]
	}
	return !slices.ContainsFunc(parameters, func(v *graph.Value) bool { return v.Const == nil }) &&
		!slices.ContainsFunc(node.Outputs, func(v *graph.Value) bool { return !v.Shape.Static() })
}

func portViews(kind Kind, ports []graph.Port) []View {
	views := make([]View, len(ports))
	for i, port := range ports {
		views[i] = NewScratch(port.DType, port.Shape)
		views[i].Buffer.Kind, views[i].Buffer.Index = kind, i
	}
	return views
}

// ConstantView is a view of all of t.
func ConstantView(t *tensor.Tensor) View {
	return View{&Buffer{Kind: Constant, Bytes: len(t.Bytes()), Const: t}, t.DType(), tensor.RowMajor(t.Shape())}
}

func (l *lowering) view(v *graph.Value) View {
	if v.Const != nil {
		return ConstantView(v.Const)
	}
	return l.views[v]
}

func (l *lowering) emit(step *Step) {
	if slices.ContainsFunc(step.Out, func(v View) bool { return v.Shape.Size() > 0 }) {
		l.program.Steps = append(l.program.Steps, step)
	}
}

// Copy is the step that moves or broadcasts elements.
func Copy(name string, to, from View) *Step {
	return &Step{Name: name, Op: ops.Map{Expr: expr.Arg(0, to.DType)}, In: []View{from.With(from.Broadcast(to.Shape))}, Out: []View{to}}
}

// copy emits a Copy, unless the elements are there already.
func (l *lowering) copy(name string, to, from View) View {
	if !to.Same(from) {
		l.emit(Copy(name, to, from))
	}
	return to
}

func (l *lowering) lower(node *graph.Node) {
	out := node.Outputs[0]
	switch op := node.Op.(type) {
	case ops.Viewer:
		l.views[out] = l.reinterpret(node, op)
	case ops.Concat:
		whole, in := l.home(out), graph.Infos(node.Inputs)
		for i, part := range node.Inputs {
			l.copy(node.Name, whole.With(op.Part(whole.Layout, in, i)), l.view(part))
		}
		l.views[out] = whole
	case ops.Pad:
		whole, data := l.copy(node.Name, l.home(out), l.view(node.Inputs[2])), l.view(node.Inputs[0])
		to, from := op.Overlap(whole.Layout, data.Layout, node.Inputs[1].Const.Ints())
		l.copy(node.Name, whole.With(to), data.With(from))
		l.views[out] = whole
	case ops.Map:
		l.views[out] = l.home(out)
		l.emit(&Step{Name: node.Name, Op: op, In: l.broadcastAll(node.Inputs, out.Shape), Out: []View{l.views[out]}})
	default:
		l.compute(node, nil)
	}
}

func (l *lowering) broadcastAll(values []*graph.Value, shape tensor.Shape) []View {
	views := make([]View, len(values))
	for i, v := range values {
		views[i] = l.view(v)
		views[i].Layout = views[i].Broadcast(shape)
	}
	return views
}

// reinterpret finds a view's elements in its input. Only a reshape can need a copy.
func (l *lowering) reinterpret(node *graph.Node, op ops.Viewer) View {
	data, out := l.view(node.Inputs[0]), node.Outputs[0]
	if layout, ok := op.View(data.Layout, graph.Infos(node.Inputs), out.Shape); ok {
		return data.With(layout)
	}
	result := l.home(out)
	layout, ok := result.Reshape(data.Shape)
	if !ok {
		result, layout = NewScratch(out.DType, out.Shape), tensor.RowMajor(data.Shape)
	}
	l.copy(node.Name, result.With(layout), data)
	return result
}
