package pass

import (
	"slices"

	"github.com/octane/octane/internal/graph"
	"github.com/octane/octane/internal/ops"
)

// nestConcats builds a concatenation on an earlier one that it begins with, as in a
// DenseNet. Each then lies within the next, and no part has to be copied.
func nestConcats(g *graph.Graph) (*graph.Graph, error) {
	latest := map[*graph.Value]*graph.Node{} // by first input
	return rewrite(g, func(r *graph.Rewriter, node *graph.Node, in []*graph.Value) *graph.Value {
		op, ok := node.Op.(ops.Concat)
		if !ok {
			return nil
		}
		earlier := latest[node.Inputs[0]]
		latest[node.Inputs[0]] = node
		if earlier == nil || earlier.Op != op || len(earlier.Inputs) >= len(in) ||
			!slices.Equal(earlier.Inputs, node.Inputs[:len(earlier.Inputs)]) {
			return nil
		}
		return r.Add(op, append([]*graph.Value{r.Mapped(earlier.Outputs[0])}, in[len(earlier.Inputs):]...)...)
	})
}
