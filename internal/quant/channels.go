package quant

import (
	"slices"

	"github.com/octane/octane/internal/graph"
	"github.com/octane/octane/internal/ops"
	"github.com/octane/octane/internal/tensor"
)

// channels is the axis of a value that the next layer sums over. The zero value says that there is none.
type channels struct {
	axis, count int
	extra       int // further axes that they are spread over, as in the midst of a channel shuffle
}

func (c channels) end() int { return c.axis + c.extra + 1 }

func dataChannels(layer *graph.Node) channels {
	depth := layer.Inputs[ops.InWeights].Shape[1]
	if conv, ok := layer.Op.(ops.Conv); ok {
		return channels{axis: 1, count: depth * conv.Groups}
	}
	return channels{axis: len(layer.Inputs[ops.InData].Shape) - 1, count: depth}
}

func resultChannels(layer *graph.Node) channels {
	return channels{axis: dataChannels(layer).axis, count: layer.Inputs[ops.InWeights].Shape[0]}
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
	case ops.Transpose:
		return traceTranspose(op, from, out)
	case ops.Reshaper:
		return traceReshape(from, to, out)
	}
	if out.extra > 0 {
		return lineage{}, false
	}
	switch op := node.Op.(type) {
	case ops.Map, ops.Expand:
		return same, len(from) == len(to) && from[out.axis] == out.count
	case ops.Pool, ops.RegionPool:
		return same, out.axis == 1
	case ops.Reduce:
		return same, !slices.Contains(op.Axes, out.axis)
	case ops.Resample:
		return same, op.Axis != out.axis
	case ops.Concat:
		return traceConcat(node, op, operand, out)
	case ops.Slice:
		return traceSlice(node, op, out)
	case ops.Gather:
		if out.axis >= op.Axis {
			same.axis += len(from) - len(to)
			return same, same.axis >= op.Axis+len(node.Inputs)-1
		}
		return same, true
	case ops.Pad:
		widths := node.Inputs[1].Const
		return same, operand == 0 && widths != nil && widths.Int(out.axis) == 0 && widths.Int(len(to)+out.axis) == 0
	}
	return lineage{}, false
}

func traceTranspose(op ops.Transpose, from tensor.Shape, out channels) (lineage, bool) {
	axes := op.Perm[out.axis:out.end()]
	in := channels{slices.Min(axes), out.count, out.extra}
	if out.extra == 0 || slices.Max(axes) != in.end()-1 {
		return lineage{in, sameChannel}, out.extra == 0
	}
	perm := make([]int, len(axes))
	for i, axis := range axes {
		perm[i] = axis - in.axis
	}
	sources := tensor.OfInts(ops.Count(out.count)...).Select(tensor.RowMajor(from[in.axis:in.end()]).Permute(perm))
	return lineage{in, func(c int) int { return int(sources.Int(c)) }}, true
}

func traceReshape(from, to tensor.Shape, out channels) (lineage, bool) {
	outer, inner := to[:out.axis].Size(), to[out.end():].Size()
	for extra := range from {
		for axis := range len(from) - extra {
			in := channels{axis, out.count, extra}
			if from[axis:in.end()].Size() == out.count && (outer > 0 && from[:axis].Size() == outer || inner > 0 && from[in.end():].Size() == inner) {
				return lineage{in, sameChannel}, true
			}
			// An axis may merge with those behind it, as in a flattening.
			count, step := from[axis], from[axis+1:].Size()
			if count > 1 && inner == 1 && step > 0 && count*step == out.count {
				return lineage{channels{axis: axis, count: count}, func(c int) int { return c / step }}, true
			}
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
	part := channels{axis: op.Axis, count: node.Inputs[operand].Shape[op.Axis]}
	return lineage{part, func(c int) int { return c - start }}, node.Outputs[0].Shape[op.Axis] == out.count && part.count > 0
}

// maxShuffleGroups tells the groups of a channel shuffle from an axis such as the tokens.
const maxShuffleGroups = 8

func traceSlice(node *graph.Node, op ops.Slice, out channels) (lineage, bool) {
	from, to := node.Inputs[0].Shape, node.Outputs[0].Shape
	in := channels{axis: out.axis, count: from[out.axis]}
	_, reshaped := graph.ProducedBy[ops.Reshaper](node.Inputs[0])
	switch axis := slices.Min(append([]int{out.axis}, op.Axes...)); {
	case reshaped && axis < out.axis && from[axis] <= maxShuffleGroups && to[axis:out.axis].Size() == 1 && from[axis:out.end()].Static():
		in = channels{axis, from[axis:out.end()].Size(), out.axis - axis}
	case !slices.Contains(op.Axes, out.axis):
		return lineage{out, sameChannel}, true
	}
	if to[out.axis] != out.count || !isConstant(node.Inputs[1]) || !isConstant(node.Inputs[2]) {
		return lineage{}, false
	}
	// In this layout an element's place is its channel.
	places := tensor.Layout{Shape: from, Strides: make([]int, len(from))}
	copy(places.Strides[in.axis:], from[in.axis:in.end()].Strides())
	kept, _ := op.View(places, graph.Infos(node.Inputs), nil)
	return lineage{in, func(c int) int { return kept.Offset + c*kept.Strides[out.axis] }}, true
}
