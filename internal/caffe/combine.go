package caffe

import (
	"slices"

	"github.com/octane/octane/internal/compose"
	"github.com/octane/octane/internal/expr"
	"github.com/octane/octane/internal/ops"
	"github.com/octane/octane/internal/tensor"
)

func eltwise(l *layer) (y value) {
	p := l.message("eltwise_param")
	p.ignore("stable_prod_grad")
	op := map[string]expr.Prim{"PROD": expr.OpMul, "SUM": expr.OpAdd, "MAX": expr.OpMax}[p.choice("operation", "SUM", "PROD", "SUM", "MAX")]
	coefficients := p.floats("coeff")
	if len(coefficients) > 0 && (op != expr.OpAdd || len(coefficients) != len(l.bottoms)) {
		l.Failf("coeff suits a SUM, once for each of the %d bottoms", len(l.bottoms))
	}
	for i, x := range l.bottoms {
		if !x.Shape.Compatible(l.bottoms[0].Shape) {
			l.Failf("its bottoms have the shapes %v and %v", l.bottoms[0].Shape, x.Shape)
		}
		if len(coefficients) > 0 {
			x = x.Mul(coefficients[i])
		}
		if i > 0 {
			x = y.Apply(op, x)
		}
		y = x
	}
	return y
}

func reduction(l *layer) value {
	p, x, kind := l.message("reduction_param"), l.bottoms[0], ops.Sum
	switch p.choice("operation", "SUM", "", "SUM", "ASUM", "SUMSQ", "MEAN") {
	case "ASUM":
		x = x.Apply(expr.OpAbs)
	case "SUMSQ":
		x = x.Mul(x)
	case "MEAN":
		kind = ops.Mean
	}
	axes := compose.Axes(l.axis(p, "axis", 0), x.Rank())
	return x.Reduce(kind, axes...).Mul(p.float("coeff", 1)).Squeeze(axes...)
}

// argMax prefers the later of equal elements, as Caffe does.
func argMax(l *layer) value {
	p, x := l.message("argmax_param"), l.bottoms[0]
	count, withValues := p.positive("top_k", 1), p.bool("out_max_val", false)
	best := func(x value, axis int) (positions, values value) {
		reversed := x.Reverse(axis)
		var order value
		if count == 1 {
			order = reversed.Reduce(ops.ArgMax, axis)
		} else {
			order = l.Add(ops.Rank{Axis: axis}, reversed, l.Vector(count))
		}
		return x.Dim(axis).Sub(1).Sub(order).Cast(tensor.Float32), reversed.Gather(0, order.IndicesAlong(axis)...)
	}
	if p.has("axis") {
		positions, values := best(x, l.axis(p, "axis", 0))
		return map[bool]value{false: positions, true: values}[withValues]
	}
	x, _ = l.channels()
	positions, values := best(x.Merge(1, x.Rank()), 1)
	parts := []value{positions}
	if withValues {
		parts = append(parts, values)
	}
	return l.Stack(1, parts...).Regroup(3, 3, slices.Repeat([]int{1}, max(0, x.Rank()-3)))
}
