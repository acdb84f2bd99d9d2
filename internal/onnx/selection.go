package onnx

import (
	"github.com/octane/octane/internal/ops"
	"github.com/octane/octane/internal/tensor"
)

// The sizes of these operators' results depend on the data.

func (n *node) positionsOf(mask value) value {
	return n.Add(ops.NonZero{}, mask.Cast(tensor.Bool).Flat())
}

// coordinates takes row-major positions in x apart, into a vector for each axis.
func coordinates(positions, x value) []value {
	rows := make([]value, x.Rank())
	for axis := range rows {
		rows[axis] = positions.Div(x.Count(axis+1, x.Rank())).Rem(x.Dim(axis))
	}
	return rows
}

func nonZero(n *node) value {
	x := n.in(0).Raise(1)
	return n.Stack(0, coordinates(n.positionsOf(x), x)...)
}

// selectionAxis returns the data and the axis attribute, or else the data flattened.
func (n *node) selectionAxis() (value, int) {
	if n.attributes["axis"] == nil {
		return n.in(0).Flat(), 0
	}
	return n.in(0), n.axis(n.int("axis", 0), n.in(0).Rank())
}

func compress(n *node) value {
	x, axis := n.selectionAxis()
	return x.Gather(axis, n.positionsOf(n.in(1)))
}

func unique(n *node) []value {
	x, axis := n.selectionAxis()
	found := n.AddN(ops.Unique{}, x.Move(axis, 0).Merge(1, x.Rank()))
	firsts, which := found[0], found[1]
	zeros := n.Zeros(tensor.Int64, firsts.Dim(0))
	if n.int("sorted", 1) == 0 {
		order := n.Add(ops.Rank{Ascending: true}, firsts, firsts.AllDims())
		firsts, which = firsts.Gather(0, order), zeros.Scatter(0, "", order.Positions(0), order).Gather(0, which)
	}
	counts := zeros.Scatter(0, ops.Sum, n.Scalar(tensor.Int64, 1).Expand(which.Dim(0)), which)
	return []value{x.Gather(axis, firsts), firsts, which, counts}
}

func determinant(n *node) value { return n.Add(ops.Determinant{}, n.in(0)) }
