package quant

import (
	"slices"

	"github.com/octane/octane/internal/graph"
	"github.com/octane/octane/internal/ops"
	"github.com/octane/octane/internal/tensor"
)

// channels is the axis of a value that the next layer sums over. The zero value says that there is none.
type channels struct{ axis, count int }

func dataChannels(layer *graph.Node) channels {
	depth := layer.Inputs[ops.InWeights].Shape[1]
	if conv, ok := layer.Op.(ops.Conv); ok {
		return channels{1, depth * conv.Groups}
	}
	return channels{len(layer.Inputs[ops.InData].Shape) - 1, depth}
}

func resultChannels(layer *graph.Node) channels {
	return channels{dataChannels(layer).axis, layer.Inputs[ops.InWeights].Shape[0]}
}

// findChannels follows the channels back from each layer.
func findChannels(g *graph.Graph) map[*graph.Value]channels {
	found := map[*graph.Value]channels{}
	for _, node := range slices.Backward(g.Nodes) {
		for i, in := range node.Inputs {
			if roleOf(node, i) == weighs {
				found[in] = dataChannels(node)
			} else if l, ok := trace(node, i, found[node.Outputs[0]]); ok && found[in] == (channels{}) {
				found[in] = l.channels
			}
		}
	}
	return found
}

// lineage says which channel of an operand each channel of the result is made from.
type lineage struct {
	channels
	source func(channel int) int // out of range where the channel comes from another operand
}

func sameChannel(c int) int { return c }

// trace finds the channels of an operand, given those of the result.
func trace(node *graph.Node, operand int, out channels) (lineage, bool) {
	role := roleOf(node, operand)
	if out.count == 0 || role != moves && role != averages && role != computes {
		return lineage{}, false
	}
	from, to, same := node.Inputs[operand].Shape, node.Outputs[0].Shape, lineage{out, sameChannel}
	switch op := node.Op.(type) {
	case ops.Map, ops.Expand:
		return same, len(from) == len(to) && from[out.axis] == out.count
	case ops.Pool, ops.RegionPool:
		return same, out.axis == 1
	case ops.Reduce:
		return same, !slices.Contains(op.Axes, out.axis)
	case ops.Resample:
		return same, op.Axis != out.axis
	case ops.Transpose:
		return lineage{channels{op.Perm[out.axis], out.count}, sameChannel}, true
	case ops.Reshaper:
		return traceReshape(from, to, out)
	case ops.Concat:
		return traceConcat(node, op, operand, out)
	case ops.Slice:
		return traceSlice(node, op, out)
	case ops.Gather:
		if behind := len(to) - out.axis; out.axis >= op.Axis {
			same.axis = len(from) - behind
			return same, same.axis >= op.Axis+len(node.Inputs)-1
		}
		return same, true
	case ops.Pad:
		widths := node.Inputs[1].Const
		return same, operand == 0 && widths != nil && widths.Int(out.axis) == 0 && widths.Int(len(to)+out.axis) == 0
	}
	return lineage{}, false
}

func traceReshape(from, to tensor.Shape, out channels) (lineage, bool) {
	outer, inner := to[:out.axis].Size(), to[out.axis+1:].Size()
	for axis, count := range from {
		if count == out.count && outer > 0 && from[:axis].Size() == outer {
			return lineage{channels{axis, count}, sameChannel}, true
		}
		// An axis may merge with those behind it, as in a flattening.
		step := from[axis+1:].Size()
		if count > 1 && inner > 0 && step > 0 && step%inner == 0 && count*step == out.count*inner {
			return lineage{channels{axis, count}, func(c int) int { return c * inner / step }}, true
		}
	}
	return lineage{}, false
}

func traceConcat(node *graph.Node, op ops.Concat, operand int, out channels) (lineage, bool) {
	if op.Axis != out.axis {
		return lineage{out, sameChannel}, true
	}
	start := 0
	for _, earlier := range node.Inputs[:operand] {
		start += earlier.Shape[op.Axis]
	}
	part := channels{op.Axis, node.Inputs[operand].Shape[op.Axis]}
	return lineage{part, func(c int) int { return c - start }}, node.Outputs[0].Shape[op.Axis] == out.count && part.count > 0
}

func traceSlice(node *graph.Node, op ops.Slice, out channels) (lineage, bool) {
	if !slices.Contains(op.Axes, out.axis) {
		return lineage{out, sameChannel}, true
	}
	if node.Outputs[0].Shape[out.axis] != out.count {
		return lineage{}, false
	}
	// In this layout an element's place is its channel.
	from := node.Inputs[0].Shape
	places := tensor.Layout{Shape: from, Strides: make([]int, len(from))}
	places.Strides[out.axis] = 1
	kept, _ := op.View(places, graph.Infos(node.Inputs), nil)
	return lineage{channels{out.axis, from[out.axis]}, func(c int) int { return kept.Offset + c*kept.Strides[out.axis] }}, true
}
