package pass

import (
	"slices"

	"github.com/octane/octane/internal/graph"
	"github.com/octane/octane/internal/ops"
)

// span is the positions from start up to end along an axis other than the last.
type span struct{ axis, start, end int }

// raiseSlices computes only the rows that a Slice keeps, as far back as rows are independent.
// A transformer that is read at its class token thus runs most of its last layer on that one token.
func raiseSlices(g *graph.Graph) (*graph.Graph, error) {
	needed := neededSpans(g)
	cropped := map[*graph.Value]*graph.Value{}
	return rewrite(g, func(r *graph.Rewriter, node *graph.Node, _ []*graph.Value) *graph.Value {
		var crop func(v *graph.Value, s span) *graph.Value
		crop = func(v *graph.Value, s span) *graph.Value {
			if needed[v] != s || !independent(v.Node, s) {
				return r.Add(ops.Slice{Axes: []int{s.axis}, Steps: []int{1}}, r.Mapped(v), r.Ints(s.start), r.Ints(s.end))
			}
			if cropped[v] == nil {
				in := make([]*graph.Value, len(v.Node.Inputs))
				for i, operand := range v.Node.Inputs {
					if in[i] = r.Mapped(operand); spanOf(v.Node, i, s) != (span{}) {
						in[i] = crop(operand, spanOf(v.Node, i, s))
					}
				}
				r.NodeName = v.Node.Name
				cropped[v] = r.Add(v.Node.Op, in...)
			}
			return cropped[v]
		}
		if s := sliced(node); s != (span{}) {
			return crop(node.Inputs[0], s)
		}
		return nil
	})
}

// neededSpans gives the one span of a value that all its readers need. The zero span stands for all of it.
func neededSpans(g *graph.Graph) map[*graph.Value]span {
	needed := map[*graph.Value]span{}
	need := func(v *graph.Value, s span) {
		if earlier, ok := needed[v]; ok && earlier != s {
			s = span{}
		}
		needed[v] = s
	}
	for _, out := range g.Outputs {
		need(out.Value, span{})
	}
	for _, node := range slices.Backward(g.Nodes) {
		for i, in := range node.Inputs {
			switch s := needed[node.Outputs[0]]; {
			case i == 0 && sliced(node) != (span{}):
				need(in, sliced(node))
			case s != (span{}) && independent(node, s):
				need(in, spanOf(node, i, s))
			default:
				need(in, span{})
			}
		}
	}
	return needed
}

// sliced is the span that a node keeps, if it is such a Slice. Of an unknown
// dimension, which an operand may have by broadcasting, that can only be the first position.
func sliced(node *graph.Node) span {
	op, ok := node.Op.(ops.Slice)
	if !ok || len(op.Axes) != 1 || op.Steps[0] != 1 || node.Inputs[1].Const == nil || node.Inputs[2].Const == nil {
		return span{}
	}
	shape, s := node.Inputs[0].Shape, span{op.Axes[0], int(node.Inputs[1].Const.Int(0)), int(node.Inputs[2].Const.Int(0))}
	if s.axis == len(shape)-1 || s.start < 0 || s.start >= s.end || s.end > max(shape[s.axis], 1) {
		return span{}
	}
	return s
}

// independent reports whether a span of the node's result needs only that span of its inputs.
func independent(node *graph.Node, s span) bool {
	if node == nil {
		return false
	}
	switch op := node.Op.(type) {
	case ops.Dense:
		return true
	case ops.Map:
		return s.end == 1 || !slices.ContainsFunc(node.Inputs, func(v *graph.Value) bool {
			return alignedDim(v.Shape, len(node.Outputs[0].Shape), s.axis) < 0
		})
	case ops.Normalize:
		return !slices.Contains(op.Axes, s.axis)
	case ops.Attention:
		return s.axis == 1 && (s.end == 1 || len(node.Inputs) == ops.InMask || node.Inputs[ops.InMask].Shape[2] > 0)
	}
	return false
}

// spanOf is what an independent node needs of an input for a span of its result.
func spanOf(node *graph.Node, input int, s span) span {
	shape := node.Inputs[input].Shape
	switch _, attends := node.Op.(ops.Attention); {
	case isMap(node):
		s.axis -= len(node.Outputs[0].Shape) - len(shape)
	case attends && input == ops.InMask:
		s.axis = 2
	case input > 0:
		return span{}
	}
	if s.axis < 0 || shape[s.axis] == 1 {
		return span{}
	}
	return s
}
