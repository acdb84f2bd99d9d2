// Package compose writes larger operations in terms of the core operators, in
// the manner of NumPy. It works while dimensions are unknown: the arithmetic on
// them folds away once they are settled. Errors unwind to graph.Build.
package compose

import (
	"fmt"

	"github.com/octane/octane/internal/graph"
	"github.com/octane/octane/internal/ops"
	"github.com/octane/octane/internal/tensor"
)

// Builder adds operations to a graph.
type Builder struct {
	// Graph is the graph being built. It is the body's while a branch or a loop is described.
	Graph *graph.Builder
}

// Value is a tensor of a Builder's graph. The zero Value stands for one that is left out.
type Value struct {
	*graph.Value
	b *Builder
}

// Operand is a Value, or an int or a float64 that takes the type of the values beside it.
// Among dimensions it may also be an []int or a tensor.Shape.
type Operand = any

// Given reports whether v is a tensor.
func (v Value) Given() bool { return v.Value != nil }

// Rank is the number of axes.
func (v Value) Rank() int { return len(v.Shape) }

// Builder is the builder of the graph that v belongs to.
func (v Value) Builder() *Builder { return v.b }

// Wrap makes a Value of a value of the builder's graph.
func (b *Builder) Wrap(v *graph.Value) Value { return Value{v, b} }

// Failf abandons the build with an error that names the current node.
func (b *Builder) Failf(format string, args ...any) { b.Graph.Failf(format, args...) }

// Add applies an operator that has one output.
func (b *Builder) Add(op graph.Op, inputs ...Value) Value { return b.AddN(op, inputs...)[0] }

// AddN applies an operator and returns all its outputs.
func (b *Builder) AddN(op graph.Op, inputs ...Value) []Value {
	return b.wrapAll(b.Graph.AddN(op, unwrap(inputs)...))
}

func (b *Builder) wrapAll(values []*graph.Value) []Value {
	wrapped := make([]Value, len(values))
	for i, v := range values {
		wrapped[i] = b.Wrap(v)
	}
	return wrapped
}

func unwrap(values []Value) []*graph.Value {
	plain := make([]*graph.Value, len(values))
	for i, v := range values {
		plain[i] = v.Value
	}
	return plain
}

// Const makes a value of t, which must not change afterwards.
func (b *Builder) Const(t *tensor.Tensor) Value { return b.Wrap(b.Graph.Const(t)) }

// Scalar returns a number as a constant of the given type, and a Value cast to that type.
func (b *Builder) Scalar(dtype tensor.DType, operand Operand) Value {
	t := tensor.New(dtype, nil)
	switch operand := operand.(type) {
	case Value:
		return operand.Cast(dtype)
	case int:
		t.SetInt(0, int64(operand))
	case float64:
		t.SetFloat(0, operand)
	default:
		panic(fmt.Sprintf("compose: %T is not an operand", operand))
	}
	return b.Const(t)
}

// Vector joins integers, lists of them, scalars and vectors into an int64 vector.
func (b *Builder) Vector(parts ...Operand) Value {
	pieces := []Value{b.Const(tensor.OfInts())}
	for _, part := range parts {
		var piece Value
		switch part := part.(type) {
		case []int:
			piece = b.Const(tensor.OfInts(part...))
		case tensor.Shape:
			piece = b.Const(tensor.OfInts(part...))
		default:
			if piece = b.Scalar(tensor.Int64, part); piece.Rank() == 0 {
				piece = piece.Unsqueeze(0)
			}
		}
		if pieces[0].Shape[0] == 0 {
			pieces = pieces[1:]
		}
		pieces = append(pieces, piece)
	}
	return b.Concat(0, pieces...)
}

// Concat joins values along an axis.
func (b *Builder) Concat(axis int, parts ...Value) Value {
	if len(parts) == 1 {
		return parts[0]
	}
	return b.Add(ops.Concat{Axis: axis}, parts...)
}

// Stack joins values along a new axis.
func (b *Builder) Stack(axis int, parts ...Value) Value {
	raised := make([]Value, len(parts))
	for i, part := range parts {
		raised[i] = part.Unsqueeze(axis)
	}
	return b.Concat(axis, raised...)
}

// Iota is the int64 vector of the numbers from zero up to count.
func (b *Builder) Iota(count Operand) Value { return b.Add(ops.Iota{}, b.Vector(count)) }

// Zeros is a tensor of zeros.
func (b *Builder) Zeros(dtype tensor.DType, dims ...Operand) Value {
	return b.Scalar(dtype, 0).Expand(dims...)
}
