package caffe

import (
	"math"

	"github.com/octane/octane/internal/expr"
)

// neuron defines a layer that computes a formula of each element.
func neuron(formula func(l *layer, x *expr.Expr) *expr.Expr) definition {
	return rowwise(func(l *layer) value {
		return l.bottoms[0].Map(func(x *expr.Expr) *expr.Expr { return formula(l, x) })
	}, 1, 1)
}

func absVal(_ *layer, x *expr.Expr) *expr.Expr  { return expr.Apply(expr.OpAbs, x) }
func sigmoid(_ *layer, x *expr.Expr) *expr.Expr { return expr.Sigmoid(x) }
func tanh(_ *layer, x *expr.Expr) *expr.Expr    { return expr.Apply(expr.OpTanh, x) }
func bnll(_ *layer, x *expr.Expr) *expr.Expr    { return expr.Softplus(x) }

func relu(l *layer, x *expr.Expr) *expr.Expr {
	if slope := l.message("relu_param").float("negative_slope", 0); slope != 0 {
		return expr.LeakyRelu(x, x.Like(slope))
	}
	return expr.Relu(x)
}

func elu(l *layer, x *expr.Expr) *expr.Expr {
	return expr.Elu(x, l.message("elu_param").float("alpha", 1))
}

func swish(l *layer, x *expr.Expr) *expr.Expr {
	return expr.Swish(x, l.message("swish_param").float("beta", 1))
}

func clip(l *layer, x *expr.Expr) *expr.Expr {
	p := l.message("clip_param")
	return expr.Clamp(x, p.float("min", math.Inf(-1)), p.float("max", math.Inf(1)))
}

func threshold(l *layer, x *expr.Expr) *expr.Expr {
	return x.Like(l.message("threshold_param").float("threshold", 0)).Less(x).Cast(x.Type)
}

// dropout scales only in Fast R-CNN's fork, for a network that was trained without scaling.
func dropout(l *layer, x *expr.Expr) *expr.Expr {
	p := l.message("dropout_param")
	if ratio := p.float("dropout_ratio", 0.5); !p.bool("scale_train", true) {
		return x.Mul(x.Like(1 - ratio))
	}
	return x
}

func scaleAndShift(p *params, x *expr.Expr) *expr.Expr {
	x = x.Mul(x.Like(p.float("scale", 1)))
	if shift := p.float("shift", 0); shift != 0 {
		return x.Add(x.Like(shift))
	}
	return x
}

func power(l *layer, x *expr.Expr) *expr.Expr {
	p := l.message("power_param")
	return expr.Apply(expr.OpPow, scaleAndShift(p, x), x.Like(p.float("power", 1)))
}

// logOfBase reads a base, for which -1 stands for e.
func logOfBase(p *params) float64 {
	base := p.float("base", -1)
	if base == -1 {
		return 1
	}
	if base <= 0 {
		p.b.Failf("the base is %v, but must be above zero or -1", base)
	}
	return math.Log(base)
}

func exponential(l *layer, x *expr.Expr) *expr.Expr {
	p := l.message("exp_param")
	return expr.Apply(expr.OpExp, scaleAndShift(p, x).Mul(x.Like(logOfBase(p))))
}

func logarithm(l *layer, x *expr.Expr) *expr.Expr {
	p := l.message("log_param")
	return expr.Apply(expr.OpLog, scaleAndShift(p, x)).Div(x.Like(logOfBase(p)))
}
