package pass

import (
	"fmt"
	"slices"

	"github.com/octane/octane/internal/graph"
	"github.com/octane/octane/internal/ops"
	"github.com/octane/octane/internal/tensor"
)

// mergeSiblings makes one layer of those that read the same data in the same way, if their readers are
// content with slices of it: the projections of queries, keys and values, and the heads of a detector.
func mergeSiblings(g *graph.Graph) (*graph.Graph, error) {
	type family struct {
		data *graph.Value
		op   string
	}
	uses, families := g.Uses(), map[family][]*graph.Node{}
	familyOf := func(node *graph.Node) family { return family{node.Inputs[ops.InData], fmt.Sprint(node.Op)} }
	for _, node := range g.Nodes {
		conv, isConv := node.Op.(ops.Conv)
		out := node.Outputs[0]
		if _, weighted := weightedAxis(out); weighted && (isConv && conv.Groups == 1 && isHead(uses, out, true) || !isConv && onlyAttends(uses, out)) {
			families[familyOf(node)] = append(families[familyOf(node)], node)
		}
	}
	merged := map[family]*graph.Value{}
	return rewrite(g, func(r *graph.Rewriter, node *graph.Node, in []*graph.Value) *graph.Value {
		axis, weighted := weightedAxis(node.Outputs[0])
		if !weighted {
			return nil
		}
		f := familyOf(node)
		group := families[f]
		position := slices.Index(group, node)
		if position < 0 || len(group) < 2 {
			return nil
		}
		if merged[f] == nil {
			merged[f] = r.Add(node.Op, in[ops.InData], r.Const(stack(group, ops.InWeights)), r.Const(stack(group, ops.InBias)))
		}
		start := 0
		for _, earlier := range group[:position] {
			start += earlier.Inputs[ops.InBias].Shape[0]
		}
		return r.Add(ops.Slice{Axes: []int{axis}, Steps: []int{1}}, merged[f], r.Ints(start), r.Ints(start+in[ops.InBias].Shape[0]))
	})
}

// isHead reports whether v, a layer's own result or a view of it, has no epilogue to lose and no reader that wants it in a place of its own.
func isHead(uses map[*graph.Value][]*graph.Node, v *graph.Value, own bool) bool {
	return !slices.ContainsFunc(uses[v], func(user *graph.Node) bool {
		if user == nil {
			return false
		}
		switch user.Op.(type) {
		case ops.Viewer:
			return !isHead(uses, user.Outputs[0], false)
		case ops.Map:
			return own
		case ops.Softmax, ops.Dims:
			return false
		}
		return true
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
	var parts [][]float32
	rows := 0
	for _, node := range nodes {
		parts = append(parts, tensor.Data[float32](node.Inputs[input].Const))
		rows += node.Inputs[input].Shape[0]
	}
	return tensor.Of(nodes[0].Inputs[input].Shape.With(0, rows), slices.Concat(parts...))
}
