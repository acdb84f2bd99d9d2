package onnx

import (
	"github.com/octane/octane/internal/expr"
	"github.com/octane/octane/internal/onnx/pb"
	"github.com/octane/octane/internal/tensor"
)

func constant(n *node) value {
	switch {
	case n.attributes["value_float"] != nil:
		return n.Scalar(tensor.Float32, n.float("value_float", 0))
	case n.attributes["value_int"] != nil:
		return n.Scalar(tensor.Int64, n.int("value_int", 0))
	case n.attributes["value_ints"] != nil:
		return n.Vector(n.ints("value_ints"))
	case n.attributes["value_floats"] != nil:
		values := n.floats("value_floats")
		return n.Const(tensor.Of(tensor.Shape{len(values)}, values))
	}
	if a := n.attribute("sparse_value", pb.AttributeSparse); a != nil && a.Sparse != nil {
		return n.sparse(a.Sparse)
	}
	return n.required(n.tensorAttribute("value"), "a numeric value")
}

func (n *node) tensorAttribute(name string) value {
	if a := n.attribute(name, pb.AttributeTensor); a != nil && a.Tensor != nil {
		return n.Const(n.tensor(a.Tensor))
	}
	return value{}
}

func constantOfShape(n *node) value {
	fill := n.tensorAttribute("value")
	if !fill.Given() {
		fill = n.Scalar(tensor.Float32, 0)
	}
	filled := bind(fill.Scalar())
	n.floatType = filled.declared
	return filled.Expand(n.in(0))
}

func arithmeticRange(n *node) value {
	n.ignore("stash_type")
	start, limit, delta := n.in(0).Scalar(), n.in(1).Scalar(), n.in(2).Scalar()
	count := stepCount(start.Cast(tensor.Int64), limit.Cast(tensor.Int64), delta.Cast(tensor.Int64))
	if start.DType.IsFloat() {
		wide := func(v value) value { return v.Cast(tensor.Float64) }
		count = wide(limit).Sub(wide(start)).Div(wide(delta)).Apply(expr.OpCeil)
	}
	return n.Iota(count).Cast(start.DType).Mul(delta).Add(start)
}

// diagonals gives, for each element of the last two axes, its column less its row.
func diagonals(x value) value { return x.Positions(x.Rank() - 1).Sub(x.Positions(x.Rank() - 2)) }

func eyeLike(n *node) value {
	x := n.ranked(0, 2, 2)
	n.floatType = n.dtype("dtype", n.inputs[0].declared)
	return diagonals(x).Equal(n.int("k", 0)).Cast(n.floatType)
}

func trilu(n *node) value {
	x, k := n.ranked(0, 2, tensor.MaxRank), n.Scalar(tensor.Int64, 0)
	if n.has(1) {
		k = n.in(1).Scalar()
	}
	if n.int("upper", 1) != 0 {
		return diagonals(x).AtLeast(k).Select(x, 0)
	}
	return diagonals(x).AtMost(k).Select(x, 0)
}

func oneHot(n *node) value {
	indices, depth, values := n.in(0).Cast(tensor.Int64), n.in(1).Scalar().Cast(tensor.Int64), n.ranked(2, 1, 1)
	axis := n.axis(n.int("axis", -1), indices.Rank()+1)
	if n.opset >= 11 {
		indices = indices.Less(0).Select(indices.Add(depth), indices)
	}
	n.floatType = n.inputs[2].declared
	hot := indices.Unsqueeze(axis).Equal(n.Iota(depth).Along(axis, indices.Rank()+1))
	return hot.Select(values.At(0, 1), values.At(0, 0))
}
