package export

import (
	"slices"

	"github.com/octane/octane/internal/graph"
	"github.com/octane/octane/internal/ops"
	"github.com/octane/octane/internal/tensor"
)

func (w *writer) index(v *graph.Value) string { return w.cast(w.read(v), v.DType, tensor.Int64) }

// movement writes the operators that pick elements, and returns nothing for the others.
func (w *writer) movement(node *graph.Node) string {
	in := node.Inputs
	switch op := node.Op.(type) {
	case ops.Transpose:
		return w.add("Transpose", attributes{"perm": op.Perm}, w.wide(in[0]))
	case ops.Expand:
		return w.add("Expand", nil, w.wide(in[0]), w.index(in[1]))
	case ops.Slice:
		return w.add("Slice", nil, w.wide(in[0]), w.index(in[1]), w.index(in[2]), w.ints(op.Axes...), w.ints(op.Steps...))
	case ops.Reshape:
		return w.add("Reshape", attributes{"allowzero": !op.ZeroCopies && in[1].Const != nil && slices.Contains(in[1].Const.Ints(), 0)}, w.wide(in[0]), w.index(in[1]))
	case ops.Squeeze:
		return w.add("Squeeze", nil, w.wide(in[0]), w.ints(op.Axes...))
	case ops.Unsqueeze:
		return w.add("Unsqueeze", nil, w.wide(in[0]), w.ints(op.Axes...))
	case ops.Pad:
		return w.add("Pad", nil, w.wide(in[0]), w.index(in[1]), w.wide(in[2]))
	case ops.Concat:
		parts := make([]string, len(in))
		for i, part := range in {
			parts[i] = w.wide(part)
		}
		return w.add("Concat", attributes{"axis": op.Axis}, parts...)
	case ops.Gather:
		if len(in) == 2 {
			return w.add("Gather", attributes{"axis": op.Axis}, w.wide(in[0]), w.read(in[1]))
		}
		data := w.swap(w.wide(in[0]), len(in[0].Shape), op.Axis, len(in)-1)
		rank := len(node.Outputs[0].Shape)
		return w.swap(w.add("GatherND", nil, data, w.tuples(in[1:])), rank, rank-len(in[0].Shape)+len(in)-1, op.Axis)
	case ops.Scatter:
		return w.scatter(op, in)
	}
	return ""
}

func (w *writer) scatter(op ops.Scatter, in []*graph.Value) string {
	rank, count := len(in[0].Shape), len(in)-2
	data := w.swap(w.wide(in[0]), rank, op.Axis, count)
	updates := w.swap(w.wide(in[1]), len(in[1].Shape), op.Axis, len(in[1].Shape)-rank+count)
	reduction := map[ops.Reduction]string{"": "none", ops.Sum: "add", ops.Prod: "mul", ops.Max: "max", ops.Min: "min"}[op.Kind]
	return w.swap(w.add("ScatterND", attributes{"reduction": reduction}, data, w.tuples(in[2:]), updates), rank, count, op.Axis)
}

// swap exchanges the first axes of x with those that follow them. ONNX's tuples address only the first.
func (w *writer) swap(x string, rank, first, second int) string {
	if first == 0 || second == 0 {
		return x
	}
	axes := ops.Count(rank)
	return w.add("Transpose", attributes{"perm": slices.Concat(axes[first:first+second], axes[:first], axes[first+second:])}, x)
}

// tuples broadcasts indices against each other, and stacks them along a new last axis.
func (w *writer) tuples(indices []*graph.Value) string {
	sum := w.index(indices[0])
	for _, v := range indices[1:] {
		sum = w.add("Add", nil, sum, w.index(v))
	}
	shape, parts := w.add("Shape", nil, sum), make([]string, len(indices))
	for i, v := range indices {
		parts[i] = w.add("Unsqueeze", nil, w.add("Expand", nil, w.index(v), shape), w.ints(-1))
	}
	return w.add("Concat", attributes{"axis": -1}, parts...)
}
