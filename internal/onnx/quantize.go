package onnx

import (
	"slices"

	"github.com/octane/octane/internal/compose"
	"github.com/octane/octane/internal/expr"
	"github.com/octane/octane/internal/ops"
	"github.com/octane/octane/internal/tensor"
)

// Quantised operators are spelled in floats, between a dequantisation and a quantisation.
// Package quant finds the codes again and puts those layers on the INT8 kernels.

// grid is a scale and a zero point, which may be left out, in shapes that broadcast against their tensor.
type grid struct{ scale, zero value }

// grid reads the scale and the zero point that follow one another among the inputs. A vector goes along the given axis.
func (n *node) grid(first, axis, rank int) grid {
	place := func(v value) value {
		switch {
		case !v.Given():
			return v
		case v.Shape.Size() == 1:
			return v.Scalar()
		case v.Rank() == 1:
			return v.Along(n.axis(axis, rank), rank)
		}
		return v
	}
	return grid{place(n.in(first)), place(n.optional(first + 1))}
}

// operands are the Map's inputs after the data: the zero point is one of them only if it may be other than zero.
func (g grid) operands(x value) []value {
	if !g.zero.Given() || isZero(g.zero) {
		return []value{x, g.scale}
	}
	return []value{x, g.scale, g.zero.Cast(g.scale.DType)}
}

func (n *node) dequantize(codes value, g grid) value {
	return n.Map(func(x ...*expr.Expr) *expr.Expr {
		if len(x) == 3 {
			return x[0].Cast(x[1].Type).Sub(x[2]).Mul(x[1])
		}
		return x[0].Cast(x[1].Type).Mul(x[1])
	}, g.operands(codes)...)
}

// quantize divides in the given precision. The codes have the type of the zero point, or else the given one.
func (n *node) quantize(v value, g grid, precision, codes tensor.DType) value {
	if g.zero.Given() {
		codes = g.zero.DType
	}
	return n.Map(func(x ...*expr.Expr) *expr.Expr {
		steps := expr.Apply(expr.OpRound, x[0].Cast(x[1].Type).Div(x[1]).Cast(precision))
		if len(x) == 3 {
			steps = steps.Add(x[2].Cast(steps.Type))
		}
		return steps.Cast(codes)
	}, g.operands(v)...)
}

// linearGrid is the grid of QuantizeLinear and DequantizeLinear, which may have a scale for each block of an axis.
func (n *node) linearGrid() grid {
	x, axis, block := n.in(0), n.int("axis", 1), n.int("block_size", 0)
	if block <= 0 {
		return n.grid(1, axis, x.Rank())
	}
	axis = n.axis(axis, x.Rank())
	repeat := func(v value) value {
		return v.Precompute(func(v value) value {
			dims := slices.Repeat([]int{1}, v.Rank()+1)
			dims[axis+1] = min(block, maxCount)
			return v.Unsqueeze(axis+1).Expand(dims).Merge(axis, axis+2)
		}).Slice(axis, 0, x.Dim(axis))
	}
	g := grid{scale: repeat(n.ranked(1, x.Rank(), x.Rank()))}
	if n.has(2) {
		g.zero = repeat(n.ranked(2, x.Rank(), x.Rank()))
	}
	return g
}

func quantizeLinear(n *node) value {
	n.ignore("saturate") // it only concerns 8-bit floats
	g := n.linearGrid()
	if !g.scale.DType.IsFloat() {
		g.scale = g.scale.Cast(tensor.Float32)
		n.inputs[1].declared = tensor.Float32
	}
	return n.quantize(n.in(0), g, n.dtype("precision", n.inputs[1].declared), n.dtype("output_dtype", tensor.Uint8))
}

func dequantizeLinear(n *node) value {
	g := n.linearGrid()
	n.floatType = n.dtype("output_dtype", n.inputs[1].declared)
	return n.dequantize(n.in(0), g)
}

func dynamicQuantizeLinear(n *node) []value {
	x := n.in(0)
	all := ops.Count(x.Rank())
	least, greatest := x.Reduce(ops.Min, all...).Scalar().Min(0), x.Reduce(ops.Max, all...).Scalar().Max(0)
	scale := greatest.Equal(least).Select(1, greatest.Sub(least).Div(255))
	zero := least.Neg().Div(scale).Apply(expr.OpRound).Cast(tensor.Uint8)
	return []value{n.quantize(x, grid{scale, zero}, x.DType, tensor.Uint8), scale, zero}
}

// real dequantises an input that its scale and zero point follow.
func (n *node) real(i, axis int) value {
	return n.dequantize(n.in(i), n.grid(i+1, axis, n.in(i).Rank()))
}

// codes quantises a result by the scale at the given input and the zero point after it.
func (n *node) codes(y value, scale int, like value) value {
	return n.quantize(y, n.grid(scale, 1, y.Rank()), y.DType, like.DType)
}

func qLinearConv(n *node) value {
	var bias value
	if n.spatial(3); n.has(8) {
		bias = n.in(8).Cast(n.in(1).DType).Mul(n.in(1).Scalar().Mul(n.in(4)))
	}
	return n.codes(n.convolve(n.real(0, 1), n.real(3, 0), bias), 6, n.in(0))
}

func qLinearMatMul(n *node) value {
	return n.codes(n.real(0, -2).MatMul(n.real(3, -1)), 6, n.in(0))
}

// qGemm is ONNX Runtime's. Its result stays float if it has no scale.
func qGemm(n *node) value {
	columns := 1
	if a := n.attributes["transB"]; a != nil && a.Int != 0 {
		columns = 0
	}
	n.ranked(0, 2, 2)
	n.ranked(3, 2, 2)
	y := n.product(n.real(0, 0), n.real(3, columns))
	if n.has(6) {
		y = y.Add(n.in(6).Cast(y.DType).Mul(n.in(1).Mul(n.in(4))))
	}
	if alpha := n.float("alpha", 1); alpha != 1 {
		y = y.Mul(alpha)
	}
	if !n.has(7) {
		return y
	}
	return n.codes(y, 7, n.in(0))
}

// qLinear is one of ONNX Runtime's operators that take codes, a scale and a zero point for each
// operand, and then the result's scale and zero point. The translator is that of the float operator.
func qLinear(operands int, translate translator) translator {
	return single(func(n *node) value {
		float := *n
		float.inputs, float.opset = nil, n.int("opset", 13)
		last := n.flag("channels_last")
		for i := range operands {
			x := n.real(3*i, 1)
			if last {
				x = x.Move(x.Rank()-1, 1)
			}
			float.inputs = append(float.inputs, bind(x))
		}
		y := translate(&float)[0]
		if last {
			y = y.Move(1, y.Rank()-1)
		}
		return n.codes(y, 3*operands, n.in(0))
	})
}

func qLinearConcat(n *node) value {
	parts := []value{n.real(2, 1)}
	for i := 5; i < len(n.inputs); i += 3 {
		parts = append(parts, n.real(i, 1))
	}
	n.require("axis")
	return n.codes(n.Concat(n.axis(n.int("axis", 0), parts[0].Rank()), parts...), 0, n.in(2))
}

// zeroPoint returns a zero point of ConvInteger or MatMulInteger as int32.
func (n *node) zeroPoint(i int) value {
	switch {
	case !n.has(i):
		return n.Scalar(tensor.Int32, 0)
	case n.in(i).Shape.Size() == 1:
		return n.in(i).Scalar().Cast(tensor.Int32)
	}
	return n.in(i).Cast(tensor.Int32)
}

// signedWeights shifts unsigned weights and their zero point into the range of int8, which the kernels take.
func signedWeights(weights, zero value) (_, _ value) {
	if weights.DType != tensor.Uint8 {
		return weights, zero
	}
	shift := func(x *expr.Expr) *expr.Expr { return expr.Apply(expr.OpXor, x, x.Like(128)).Bitcast(tensor.Int8) }
	return weights.Map(shift), zero.Sub(128)
}

// isZero reports whether v is known to be zero throughout.
func isZero(v value) bool {
	return v.Const != nil && !slices.ContainsFunc(v.Const.Bytes(), func(b byte) bool { return b != 0 })
}

// matMulInteger is exact: sum (a-p)(b-q) = sum ab - q sum a - p sum (b-q).
func matMulInteger(n *node) value {
	a, b, p, q := n.in(0), n.in(1), n.zeroPoint(2), n.zeroPoint(3)
	if p.Rank() == 1 {
		p = p.Unsqueeze(1)
	}
	if b.Const == nil || b.Rank() != 2 || a.Rank() < 2 {
		return a.Cast(tensor.Int32).Sub(p).MatMul(b.Cast(tensor.Int32).Sub(q))
	}
	b, q = signedWeights(b, q)
	y := a.Dense(b.T(), value{})
	if !isZero(q) {
		y = y.Sub(a.Cast(tensor.Int32).Reduce(ops.Sum, a.Rank()-1).Mul(q))
	}
	if !isZero(p) {
		y = y.Sub(b.Cast(tensor.Int32).Sub(q).Sum(0).Mul(p))
	}
	return y
}

// convInteger works as matMulInteger does, once the data is padded with its zero point.
func convInteger(n *node) value {
	x, p := n.spatial(0), n.zeroPoint(2)
	weights, q := signedWeights(n.ranked(1, x.Rank(), x.Rank()), n.zeroPoint(3))
	window, groups := n.window(weights.Shape[2:]), n.count("group", 1)
	if !isZero(p) {
		befores, afters := []compose.Operand{0, 0}, []compose.Operand{0, 0}
		for i, s := range n.sweeps(window, x.Rank()) {
			before, after := n.padding(window, s, x.Dim(2+i))
			befores, afters = append(befores, before), append(afters, after)
		}
		x, window.Pads, window.Padding = x.Pad(p, append(befores, afters...)...), nil, ops.PadExplicit
	}
	y := x.Conv(window, groups, weights, value{})
	if !isZero(q) {
		sums := x.Conv(window, groups, weights.Map(func(w *expr.Expr) *expr.Expr { return w.Like(1) }), value{})
		y = y.Sub(sums.Mul(q.Along(1, x.Rank())))
	}
	if !isZero(p) {
		totals := weights.Cast(tensor.Int32).Sub(q.Along(0, x.Rank())).Sum(compose.Axes(1, x.Rank())...)
		y = y.Sub(totals.Mul(p).Along(1, x.Rank()))
	}
	return y
}
