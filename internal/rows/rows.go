// Package rows works out whether a network treats each row of a batch by itself.
//
// It specialises the graph for two batch sizes and walks both at once. The axis along which a
// tensor's two shapes differ holds the samples; no operator may mix positions along that axis.
package rows

import (
	"bytes"
	"errors"
	"fmt"
	"slices"

	"github.com/octane/octane/internal/graph"
	"github.com/octane/octane/internal/ops"
	"github.com/octane/octane/internal/tensor"
)

const (
	few, more = 2, 3 // the batch sizes
	// shared and tangled stand in for the sample axis of a tensor that has none, or no single one.
	shared, tangled = -1, -2
)

// Independent returns nil if row i of each output depends only on row i of each input, and otherwise
// what stands in the way. It errs on the side of no. The shapes give the inputs' other dimensions.
func Independent(g *graph.Graph, shapes []tensor.Shape) error {
	for _, in := range g.Inputs {
		if len(in.Shape) == 0 || in.Shape[0] != tensor.Unknown {
			return fmt.Errorf("input %q has shape %v, whose first dimension is not open", in.Name, in.Shape)
		}
	}
	a, errA := withBatch(g, shapes, few)
	b, errB := withBatch(g, shapes, more)
	if errA != nil || errB != nil || len(a.Nodes) != len(b.Nodes) || len(g.Inputs) == 0 {
		return errors.New("the inputs' first dimensions do not act as one batch size")
	}
	for i, node := range a.Nodes {
		if !keepsApart(node, b.Nodes[i]) {
			return fmt.Errorf("%s %q may mix the rows of a batch", graph.OpName(node.Op), node.Name)
		}
	}
	for i, out := range a.Outputs {
		if sampleAxis(out.Value, b.Outputs[i].Value) != 0 || out.Shape[0] != few || !alike(out.Value, b.Outputs[i].Value) {
			return fmt.Errorf("output %q has no row for each row of the inputs", out.Name)
		}
	}
	return nil
}

func withBatch(g *graph.Graph, shapes []tensor.Shape, size int) (*graph.Graph, error) {
	shapes = slices.Clone(shapes)
	for i, shape := range shapes {
		shapes[i] = shape.With(0, size)
	}
	return graph.Specialize(g, shapes)
}

// sampleAxis finds the axis that is made of one equal block for each sample.
func sampleAxis(a, b *graph.Value) int {
	if len(a.Shape) != len(b.Shape) || !a.Shape.Static() {
		return tangled
	}
	found := shared
	for axis, d := range a.Shape {
		switch {
		case d == b.Shape[axis]:
		case d*more != b.Shape[axis]*few || found != shared:
			return tangled
		default:
			found = axis
		}
	}
	return found
}

// alike reports whether a constant is the same for every sample, whatever the batch size. Any other value passes.
func alike(a, b *graph.Value) bool {
	if a.Const == nil || b.Const == nil || a.Const == b.Const {
		return a.Const == b.Const
	}
	axis := sampleAxis(a, b)
	if axis < 0 {
		return bytes.Equal(a.Const.Bytes(), b.Const.Bytes())
	}
	size := a.Shape[axis] / few
	block := func(v *graph.Value, i int) []byte {
		return v.Const.Select(tensor.RowMajor(v.Shape).Slice(axis, i*size, size, 1)).Bytes()
	}
	for i := range more {
		if !bytes.Equal(block(a, 0), block(b, i)) || !bytes.Equal(block(a, 0), block(a, i%few)) {
			return false
		}
	}
	return true
}

func keepsApart(a, b *graph.Node) bool {
	_, recurs := a.Op.(ops.Recur) // whose other outputs have the rows of its first
	if graph.OpName(a.Op) != graph.OpName(b.Op) || len(a.Inputs) != len(b.Inputs) || len(a.Outputs) != 1 && !recurs {
		return false
	}
	operands := a.Inputs
	switch a.Op.(type) {
	case ops.Reshape, ops.Expand:
		operands = operands[:1] // the other is the result's shape, which may hold the batch size
	}
	out := sampleAxis(a.Outputs[0], b.Outputs[0])
	for i, in := range operands {
		axis := sampleAxis(in, b.Inputs[i])
		if axis == tangled || !alike(in, b.Inputs[i]) || axis >= 0 && (out < 0 || !carries(a, i, axis, out)) {
			return false
		}
	}
	_, isIota := a.Op.(ops.Iota)
	return out != tangled && (out == shared || !isIota)
}

// carries reports whether a node takes each sample of one input to the same sample of its result.
func carries(node *graph.Node, input, axis, resultAxis int) bool {
	shape := node.Inputs[input].Shape
	switch op := node.Op.(type) {
	case ops.Map, ops.Transpose, ops.Expand, ops.Reduce:
		return true // they would have lost the axis, or made a second one
	case ops.Reshaper:
		return shape[:axis].Size() == node.Outputs[0].Shape[:resultAxis].Size()
	case ops.Conv, ops.Pool:
		return input == 0 && axis == 0
	case ops.Attention:
		return axis == 0 && resultAxis == 0
	case ops.Recur:
		return input >= ops.InStates && axis == len(shape)-2
	case ops.Dense:
		return input == 0 && axis < len(shape)-1
	case ops.MatMul:
		return axis != len(shape)-1-input
	case ops.Gather:
		return input > 0 || axis < op.Axis || axis >= op.Axis+len(node.Inputs)-1
	case ops.Pad:
		widths := node.Inputs[1].Const
		return input == 0 && widths != nil && widths.Int(axis) == 0 && widths.Int(len(shape)+axis) == 0
	case ops.Slice:
		return input == 0 && !slices.Contains(op.Axes, axis)
	case ops.Normalize:
		return !slices.Contains(op.Axes, axis)
	case ops.Softmax:
		return axis != op.Axis
	case ops.Concat:
		return axis != op.Axis
	case ops.Accumulate:
		return axis != op.Axis
	case ops.Rank:
		return input == 0 && axis != op.Axis
	case ops.Resample:
		return input == 0 && axis != op.Axis
	}
	return false
}
