package caffe

import (
	"github.com/octane/octane/internal/expr"
	"github.com/octane/octane/internal/tensor"
)

func parameter(l *layer) value {
	return l.learned(l.message("parameter_param").message("shape").ints("dim")...)
}

func innerProduct(l *layer) value {
	p, x := l.message("inner_product_param"), l.bottoms[0]
	axis, outputs := l.axis(p, "axis", 1), p.positive("num_output", 0)
	var weights value
	if depth := x.Shape[axis:].Size(); p.bool("transpose", false) {
		weights = l.learned(depth, outputs).T()
	} else {
		weights = l.learned(outputs, depth)
	}
	return x.Merge(axis, x.Rank()).Dense(weights, l.learnedIf(p.bool("bias_term", true), outputs))
}

func embed(l *layer) value {
	p := l.message("embed_param")
	outputs := p.positive("num_output", 0)
	y := l.learned(p.positive("input_dim", 0), outputs).Gather(0, l.bottoms[0].Cast(tensor.Int32))
	if p.bool("bias_term", true) {
		return y.Add(l.learned(outputs))
	}
	return y
}

// operand returns the second bottom of a Scale or a Bias, or else its weights, and the axis at which that begins.
func (l *layer) operand(p *params) (_ value, axis int) {
	x, axes := l.bottoms[0], p.int("num_axes", 1)
	if len(l.bottoms) == 2 {
		axes = l.bottoms[1].Rank()
	}
	if axes == 0 {
		p.ignore("axis")
	} else if axis = l.axis(p, "axis", 1); axes == -1 {
		axes = x.Rank() - axis
	}
	if axes < 0 || axis+axes > x.Rank() {
		l.Failf("shape %v does not have %d axes from axis %d on", x.Shape, axes, axis)
	}
	if len(l.bottoms) == 2 {
		return l.bottoms[1], axis
	}
	return l.learned(x.Shape[axis : axis+axes]...), axis
}

func scale(l *layer) value {
	p, x := l.message("scale_param"), l.bottoms[0]
	factor, axis := l.operand(p)
	y := x.Mul(factor.Along(axis, x.Rank()))
	if p.bool("bias_term", false) {
		return y.Add(l.learned(factor.Shape...).Along(axis, x.Rank()))
	}
	return y
}

func bias(l *layer) value {
	addend, axis := l.operand(l.message("bias_param"))
	return l.bottoms[0].Add(addend.Along(axis, l.bottoms[0].Rank()))
}

// perChannel returns weights for each channel of the first bottom, or one for all, shaped to broadcast against it.
func (l *layer) perChannel(shared bool) value {
	x, channels := l.channels()
	if shared {
		return l.learned()
	}
	return l.learned(channels).Along(1, x.Rank())
}

func prelu(l *layer) value {
	slope := l.perChannel(l.message("prelu_param").bool("channel_shared", false))
	return l.Map(func(x ...*expr.Expr) *expr.Expr { return expr.LeakyRelu(x[0], x[1]) }, l.bottoms[0], slope)
}
