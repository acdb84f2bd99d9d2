package pass

import (
	"slices"

	"github.com/octane/octane/internal/graph"
	"github.com/octane/octane/internal/ops"
	"github.com/octane/octane/internal/tensor"
)

// mergeProjections makes one Dense of those that compute queries, keys and values from the
// same data. None of them has an epilogue to lose, and Attention reads slices as they lie.
func mergeProjections(g *graph.Graph) (*graph.Graph, error) {
	uses, siblings := g.Uses(), map[*graph.Value][]*graph.Node{}
	for _, node := range g.Nodes {
		_, isDense := node.Op.(ops.Dense)
		if _, weighted := weightedAxis(node.Outputs[0]); isDense && weighted && onlyAttends(uses, node.Outputs[0]) {
			siblings[node.Inputs[ops.InData]] = append(siblings[node.Inputs[ops.InData]], node)
		}
	}
	merged := map[*graph.Value]*graph.Value{}
	return rewrite(g, func(r *graph.Rewriter, node *graph.Node, in []*graph.Value) *graph.Value {
		if _, ok := node.Op.(ops.Dense); !ok {
			return nil
		}
		data := node.Inputs[ops.InData]
		group := siblings[data]
		position := slices.Index(group, node)
		if position < 0 || len(group) < 2 {
			return nil
		}
		if merged[data] == nil {
			merged[data] = r.Add(ops.Dense{}, in[ops.InData], r.Const(stack(group, ops.InWeights)), r.Const(stack(group, ops.InBias)))
		}
		start := 0
		for _, earlier := range group[:position] {
			start += earlier.Inputs[ops.InBias].Shape[0]
		}
		part := ops.Slice{Axes: []int{len(data.Shape) - 1}, Steps: []int{1}}
		return r.Add(part, merged[data], r.Ints(start), r.Ints(start+in[ops.InBias].Shape[0]))
	})
}

// onlyAttends reports whether every reader of v is an Attention, directly or through transposes and slices.
func onlyAttends(uses map[*graph.Value][]*graph.Node, v *graph.Value) bool {
	return !slices.ContainsFunc(uses[v], func(user *graph.Node) bool {
		if user == nil {
			return true
		}
		switch user.Op.(type) {
		case ops.Attention:
			return false
		case ops.Transpose, ops.Slice:
			return !onlyAttends(uses, user.Outputs[0])
		}
		return true
	})
}

// stack joins one constant input of each node along the first axis.
func stack(nodes []*graph.Node, input int) *tensor.Tensor {
	var values []float32
	rows := 0
	for _, node := range nodes {
		values = append(values, tensor.Data[float32](node.Inputs[input].Const)...)
		rows += node.Inputs[input].Shape[0]
	}
	return tensor.Of(nodes[0].Inputs[input].Shape.With(0, rows), values)
}
