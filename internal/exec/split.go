package exec

import (
	"slices"

	"github.com/octane/octane/internal/graph"
	"github.com/octane/octane/internal/ops"
	"github.com/octane/octane/internal/plan"
	"github.com/octane/octane/internal/tensor"
)

// split divides a graph at the first nodes that cannot be planned.
type split struct {
	head *graph.Graph  // what can be planned now
	host []*graph.Node // those nodes, less the ones that only wait for parameters
	tail *graph.Graph  // the rest, to be specialised on what came before
	// parameters are the inputs of the tail whose values decide sizes in it.
	parameters map[*graph.Value]bool
}

func splitGraph(g *graph.Graph) *split {
	s := &split{parameters: map[*graph.Value]bool{}}
	var head, tail []*graph.Node
	waiting := map[*graph.Node]bool{}
	for _, node := range g.Nodes {
		parameters := parametersOf(node)
		switch {
		case slices.ContainsFunc(node.Inputs, func(v *graph.Value) bool { return waiting[v.Node] }):
			tail = append(tail, node)
		case plan.Plannable(node):
			head = append(head, node)
			continue
		case len(parameters) == 0:
			s.host = append(s.host, node)
		default:
			tail = append(tail, node)
			for _, v := range parameters {
				s.parameters[v] = true
			}
		}
		waiting[node] = true
	}
	uses := g.Uses()
	s.head, s.tail = extract(head, uses), extract(tail, uses)
	return s
}

// parametersOf lists the inputs that, as constants, may let a node be planned. It lists none where they are
// likely to change with every call while the sizes do not, as each change would compile the tail again.
func parametersOf(node *graph.Node) []*graph.Value {
	switch node.Op.(type) {
	case graph.Controller, ops.Slice:
		return nil
	case ops.Expand:
	default:
		if len(node.Inputs) == 0 || isShortVector(node.Inputs[0]) {
			return nil
		}
	}
	return slices.DeleteFunc(slices.Clone(node.Inputs[1:]), func(v *graph.Value) bool { return v.Const != nil || !isShortVector(v) })
}

func isShortVector(v *graph.Value) bool {
	return len(v.Shape) <= 1 && v.Shape.Size() <= 2*tensor.MaxRank
}

// extract makes a graph of some nodes of another, whose values it shares. Its inputs
// are what those nodes take from outside, and its outputs what they give to the outside.
func extract(nodes []*graph.Node, uses map[*graph.Value][]*graph.Node) *graph.Graph {
	g := &graph.Graph{Nodes: nodes}
	inside, taken := map[*graph.Node]bool{}, map[*graph.Value]bool{}
	for _, node := range nodes {
		inside[node] = true
	}
	for _, node := range nodes {
		for _, v := range node.Inputs {
			if v.Const == nil && !inside[v.Node] && !taken[v] {
				g.Inputs, taken[v] = append(g.Inputs, graph.Port{Name: v.Name(), Value: v}), true
			}
		}
		for _, v := range node.Outputs {
			if v.Const == nil && slices.ContainsFunc(uses[v], func(user *graph.Node) bool { return !inside[user] }) {
				g.Outputs = append(g.Outputs, graph.Port{Name: v.Name(), Value: v})
			}
		}
	}
	return g
}
