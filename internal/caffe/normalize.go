package caffe

import (
	"math"
	"slices"

	"github.com/octane/octane/internal/compose"
	"github.com/octane/octane/internal/expr"
	"github.com/octane/octane/internal/ops"
)

// batchNorm divides the stored sums by the weight that they were gathered with.
func batchNorm(l *layer) value {
	p, x := l.message("batch_norm_param"), l.bottoms[0]
	p.ignore("moving_average_fraction")
	mean, variance, weight, epsilon := l.perChannel(false), l.perChannel(false), l.learned(), p.float("eps", 1e-5)
	if !p.bool("use_global_stats", true) {
		return l.Add(ops.Normalize{Axes: slices.Delete(ops.Count(x.Rank()), 1, 2), Epsilon: float32(epsilon)}, x)
	}
	factor := 0.0
	if w := weight.Const.Float(0); w != 0 {
		factor = 1 / w
	}
	inverse := variance.Mul(factor).Add(epsilon).Apply(expr.OpPow, -0.5)
	return x.Apply(expr.OpFMA, inverse, mean.Mul(-factor).Mul(inverse))
}

func lrn(l *layer) value {
	const widest = 255
	p, x := l.message("lrn_param"), l.images(0)
	size, alpha, beta, k := p.positive("local_size", 5), p.float("alpha", 1), p.float("beta", 0.75), p.float("k", 1)
	if size%2 == 0 || size > widest {
		l.Failf("local_size is %d, but must be odd and at most %d", size, widest)
	}
	if p.choice("norm_region", "ACROSS_CHANNELS", "ACROSS_CHANNELS", "WITHIN_CHANNEL") == "ACROSS_CHANNELS" {
		return x.LRN(size, alpha, beta, k)
	}
	window := ops.Window{Kernel: []int{size, size}, Pads: slices.Repeat([]int{size / 2}, 4)}
	meanSquare := l.Add(ops.Pool{Window: window, Average: true, CountPadding: true}, x.Mul(x))
	return x.Mul(meanSquare.Mul(alpha).Add(1).Apply(expr.OpPow, -beta)) // Caffe leaves k out here
}

// mvn adds its epsilon to the deviation, and not to the variance.
func mvn(l *layer) value {
	p, x, first := l.message("mvn_param"), l.bottoms[0], 2
	if p.bool("across_channels", false) {
		first = 1
	}
	axes, epsilon := compose.Axes(first, x.Rank()), p.float("eps", 1e-9)
	if x = x.Sub(x.Reduce(ops.Mean, axes...)); !p.bool("normalize_variance", true) {
		return x
	}
	return x.Div(x.Mul(x).Reduce(ops.Mean, axes...).Apply(expr.OpSqrt).Add(epsilon))
}

func softmax(l *layer) value {
	return l.Add(ops.Softmax{Axis: l.axis(l.message("softmax_param"), "axis", 1)}, l.bottoms[0])
}

// normalize is SSD's division by the Euclidean norm.
func normalize(l *layer) value {
	p := l.message("norm_param")
	if l.has("normalize_param") {
		p = l.message("normalize_param")
	}
	x, channels := l.channels()
	factor, epsilon := l.perChannel(p.bool("channel_shared", true)), p.float("eps", 1e-10)
	if p.bool("across_spatial", true) || channels < 1 {
		return x.Div(x.Mul(x).Reduce(ops.Sum, compose.Axes(1, x.Rank())...).Add(epsilon).Apply(expr.OpSqrt)).Mul(factor)
	}
	op := ops.Normalize{Axes: []int{1}, Epsilon: float32(epsilon / float64(channels)), RMS: true}
	return l.Add(op, x).Mul(factor.Div(math.Sqrt(float64(channels))))
}
