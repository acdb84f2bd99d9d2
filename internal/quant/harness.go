package quant

import (
	"slices"

	"github.com/octane/octane/internal/expr"
	"github.com/octane/octane/internal/graph"
	"github.com/octane/octane/internal/ops"
)

// harness changes the ports of an emitted graph, to look inside it. It does not change how anything is stored.
type harness struct {
	fed     []*graph.Value // results that become further inputs
	watched []*graph.Value // the outputs, as their real values
	// disturb, unless nil, may replace a value once it is kept as float32.
	disturb func(b *graph.Builder, old, v *graph.Value) *graph.Value
}

func (e *emitter) inHarness(h *harness) {
	for _, v := range h.fed {
		e.set(v, full, stored{Value: e.b.Input(v.Name(), v.DType, v.Shape)})
	}
	disturb := func(v *graph.Value) {
		if h.disturb != nil && e.forms[v] != nil {
			e.forms[v][full].Value = h.disturb(e.b, v, e.forms[v][full].Value)
		}
	}
	for _, in := range e.Inputs {
		disturb(in.Value)
	}
	for _, node := range e.Nodes {
		if out := node.Outputs[0]; e.hosted(out) && slices.Contains(h.watched, out) {
			e.computeAndStore(node)
		} else if !slices.Contains(h.fed, out) {
			e.node(node)
			disturb(out)
		}
	}
	for _, v := range h.watched {
		e.b.Output(v.Name(), e.get(v, full).Value)
	}
}

// judging returns the harness in which engines are compared with the model. Past a choice, such as
// that of the best boxes, the least noise changes everything. So the layers that a choice is made
// from are compared, and what follows it is given the model's choice.
func (n *network) judging() *harness {
	h, watched := &harness{}, portValues(n.Outputs)
	visited := map[*graph.Value]bool{}
	var watchSources func(values []*graph.Value)
	watchSources = func(values []*graph.Value) {
		for _, v := range values {
			if visited[v] || !n.isActivation(v) {
				continue
			}
			if visited[v] = true; n.layerOf(v) != nil || isWeighted(v.Node) || len(operands(v.Node, multiplies)) > 0 {
				watched = append(watched, v)
			} else {
				watchSources(v.Node.Inputs)
			}
		}
	}
	for _, node := range n.Nodes {
		if _, ok := node.Op.(ops.RegionPool); ok && n.isActivation(node.Inputs[1]) && !slices.Contains(h.fed, node.Inputs[1]) {
			h.fed = append(h.fed, node.Inputs[1]) // it rounds their corners
		}
		if slices.ContainsFunc(node.Inputs, n.isActivation) && n.chooses(node) {
			watchSources(node.Inputs)
			h.fed = append(h.fed, node.Outputs...)
		}
	}
	for _, out := range n.Outputs {
		if isJoined(out.Value) { // boxes in pixels would drown the scores beside them
			watchSources(out.Node.Inputs)
		}
	}
	for _, v := range watched {
		if v.DType.IsFloat() && v.Const == nil && !slices.Contains(h.watched, v) && !slices.Contains(h.fed, v) {
			h.watched = append(h.watched, v)
		}
	}
	return h
}

func (n *network) isActivation(v *graph.Value) bool {
	return v.Node != nil && v.DType.IsFloat() && n.depth[v] > 0
}

// isJoined reports whether v is a concatenation, or a view of one.
func isJoined(v *graph.Value) bool {
	if _, ok := graph.ProducedBy[ops.Viewer](v); ok {
		return isJoined(v.Node.Inputs[0])
	}
	_, ok := graph.ProducedBy[ops.Concat](v)
	return ok
}

// chooses reports whether a node's result may jump when its operands change a little.
// Between layers, a Map that compares is taken for an activation.
func (n *network) chooses(node *graph.Node) bool {
	out := node.Outputs[0]
	if m, ok := node.Op.(ops.Map); ok && out.DType.IsFloat() {
		return (!n.feeds[out] || n.decisive[out]) && slices.ContainsFunc(m.Expr.Nodes(), jumps)
	}
	return roleOf(node, 0) != measures && slices.ContainsFunc(node.Outputs, func(v *graph.Value) bool { return !v.DType.IsFloat() && !v.DType.IsQuantized() })
}

func jumps(e *expr.Expr) bool {
	return len(e.Args) > 0 && e.Args[0].Type.IsFloat() &&
		(!e.Type.IsFloat() || slices.Contains([]expr.Prim{expr.OpFloor, expr.OpCeil, expr.OpRound, expr.OpRem}, e.Op))
}
