package pass

import (
	"math"
	"slices"

	"github.com/octane/octane/internal/expr"
	"github.com/octane/octane/internal/graph"
	"github.com/octane/octane/internal/ops"
)

// The wildcards of normSpellings.
var normData, normVariance, normEpsilon, normMean, normGain, normShift = wildcard(0), wildcard(1), wildcard(2), wildcard(3), wildcard(4), wildcard(5)

// normSpellings are the ways in which exporters divide by a standard deviation.
var normSpellings = func() (spellings []*expr.Expr) {
	x, mean, gain, shift, sum := normData, normMean, normGain, normShift, normVariance.Add(normEpsilon)
	inverses := []*expr.Expr{expr.Apply(expr.OpPow, sum, x.Like(-0.5))}
	var factors []*expr.Expr
	for _, root := range []*expr.Expr{expr.Apply(expr.OpSqrt, sum), expr.Apply(expr.OpPow, sum, x.Like(0.5))} {
		inverses, factors = append(inverses, x.Like(1).Div(root)), append(factors, gain.Div(root))
		spellings = append(spellings, x.Div(root), gain.Mul(x).Div(root))
	}
	for _, inverse := range inverses {
		factors = append(factors, inverse.Mul(gain))
		spellings = append(spellings, x.Mul(inverse), gain.Mul(x).Mul(inverse))
	}
	for _, factor := range factors {
		spellings = append(spellings, x.Mul(factor),
			x.Mul(factor).Add(shift.Sub(mean.Mul(factor))), // TensorFlow's, and then Keras's
			x.Mul(factor).Add(expr.Apply(expr.OpNeg, mean).Mul(factor).Add(shift)))
	}
	return spellings
}()

// findNormalize recognises a layer norm, an instance norm or an RMS norm that is spelled out.
func findNormalize(r shaper, node *graph.Node, in []*graph.Value) *graph.Value {
	if !isMap(node) {
		return nil
	}
	v := r.Add(node.Op, in...)
	for _, b := range match(v, normSpellings...) {
		x, op, ok := r.statistics(b)
		if !ok || ops.Wide(x.DType) != v.DType {
			continue
		}
		y := r.Add(op, x)
		if gain := b.at(normGain); gain != nil {
			y = primitive(r.Builder, expr.OpMul, y, gain)
		}
		if shift := b.at(normShift); shift != nil {
			y = primitive(r.Builder, expr.OpAdd, y, shift)
		}
		return y
	}
	return v
}

// statistics checks that the variance and the mean of a match are those of its data.
func (s *shapes) statistics(b bindings) (x *graph.Value, op ops.Normalize, ok bool) {
	epsilon, isScalar := scalar(b.at(normEpsilon))
	x, op, ok = s.variance(b.at(normVariance))
	if op.Epsilon = float32(epsilon); !ok || !isScalar {
		return nil, op, false
	}
	data := b.at(normData)
	if mean := b.at(normMean); mean != nil {
		return x, op, !op.RMS && data == x && s.isMean(mean, x, op.Axes)
	}
	if !op.RMS {
		data = s.uncentered(data, op.Axes)
	}
	return x, op, data == x
}

// variance finds the tensor whose variance, or whose mean square, v is.
func (s *shapes) variance(v *graph.Value) (_ *graph.Value, op ops.Normalize, ok bool) {
	x, mean := wildcard(0), wildcard(1)
	difference := x.Sub(mean.Mul(mean))
	for _, b := range match(v, difference, expr.Relu(difference)) { // Flax's, from the mean square
		if data, op, ok := s.meanSquare(b.at(x)); ok && s.isMean(b.at(mean), data, op.Axes) {
			return data, ops.Normalize{Axes: op.Axes}, true
		}
	}
	data, op, ok := s.meanSquare(v)
	if !ok {
		return nil, op, false
	}
	if source := s.uncentered(data, op.Axes); source != nil {
		data, op.RMS = source, false
	}
	return data, op, true
}

func (s *shapes) meanSquare(v *graph.Value) (_ *graph.Value, op ops.Normalize, ok bool) {
	if square, axes := s.averaged(v); square != nil {
		for _, b := range match(square, wildcard(0).Mul(wildcard(0))) {
			return b[0], ops.Normalize{Axes: axes, RMS: true}, true
		}
	}
	return nil, op, false
}

// uncentered returns x if v is x less its mean, and otherwise nil.
func (s *shapes) uncentered(v *graph.Value, axes []int) *graph.Value {
	for _, b := range match(v, wildcard(0).Sub(wildcard(1))) {
		if s.isMean(b[1], b[0], axes) {
			return b[0]
		}
	}
	return nil
}

func (s *shapes) isMean(v, of *graph.Value, axes []int) bool {
	x, along := s.averaged(v)
	return x == of && slices.Equal(along, axes)
}

// averaged returns the tensor whose mean v is, or nil.
func (s *shapes) averaged(v *graph.Value) (_ *graph.Value, axes []int) {
	v, factor, _ := scaled(v)
	op, ok := graph.ProducedBy[ops.Reduce](v)
	if !ok {
		return nil, nil
	}
	x := v.Node.Inputs[0]
	count := product(pick(s.of(x), op.Axes))
	if op.Kind == ops.Mean && factor == 1 || op.Kind == ops.Sum && count.isFixed() && math.Abs(factor*float64(count.factor)-1) < 1e-7 {
		return x, slices.Sorted(slices.Values(op.Axes))
	}
	return nil, nil
}
