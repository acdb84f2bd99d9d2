package onnx

import (
	"math"

	"github.com/octane/octane/internal/expr"
	"github.com/octane/octane/internal/tensor"
)

// cosineWindow is a sum of cosines whose signs alternate.
func (n *node) cosineWindow(coefficients ...float64) value {
	size := n.in(0).Scalar().Cast(tensor.Float64)
	period := size.Sub(1 - n.int("periodic", 1))
	n.floatType = n.dtype("output_datatype", tensor.Float32)
	return n.Iota(size).Cast(tensor.Float64).Div(period).Map(func(turns *expr.Expr) *expr.Expr {
		sum := turns.Like(coefficients[0])
		for k := 1; k < len(coefficients); k++ {
			wave := expr.Apply(expr.OpCos, turns.Mul(turns.Like(2*math.Pi*float64(k))))
			sum = wave.FMA(turns.Like(coefficients[k]*float64(1-k%2*2)), sum)
		}
		return sum.Cast(n.floatType)
	})
}

func hannWindow(n *node) value { return n.cosineWindow(0.5, 0.5) }

func blackmanWindow(n *node) value { return n.cosineWindow(0.42, 0.5, 0.08) }

func hammingWindow(n *node) value {
	if n.opset < 29 {
		return n.cosineWindow(25.0/46, 21.0/46)
	}
	return n.cosineWindow(n.float("alpha", 0.54), n.float("beta", 0.46))
}

func melWeightMatrix(n *node) value {
	scalar := func(i int) value { return n.in(i).Scalar().Cast(tensor.Float64) }
	bands, length, rate := scalar(0), scalar(1), scalar(2)
	// The edges are evenly spaced in log(1 + hertz/700), to which the mel scale is proportional.
	low, high := scalar(3).Div(700).Map(expr.Log1p), scalar(4).Div(700).Map(expr.Log1p)
	edge := func(offset int) value {
		mel := n.Iota(bands).Cast(tensor.Float64).Add(offset).Mul(high.Sub(low).Div(bands.Add(2))).Add(low)
		return mel.Map(expr.Expm1).Mul(700).Mul(length.Add(1)).Div(rate).Apply(expr.OpFloor)
	}
	left, peak, right := edge(0), edge(1), edge(2)
	bin := n.Iota(length.Div(2).Add(1)).Cast(tensor.Float64).Unsqueeze(1)
	slope := bin.Less(peak).Select(bin.Sub(left).Div(peak.Sub(left)), right.Sub(bin).Div(right.Sub(peak)))
	n.floatType = n.dtype("output_datatype", tensor.Float32)
	return bin.Equal(peak).Select(1, slope.Max(0)).Cast(n.floatType)
}

func dft(n *node) value {
	x, inverse, oneSided := n.ranked(0, 2, tensor.MaxRank), n.flag("inverse"), n.flag("onesided")
	chosen := n.optional(2)
	if n.opset < 20 {
		chosen = n.Scalar(tensor.Int64, n.int("axis", 1))
	} else if !chosen.Given() {
		chosen = n.Scalar(tensor.Int64, -2)
	}
	return n.withAxis(chosen, x.Rank(), func(axis int) value {
		last := x.Rank() - 2
		if axis > last {
			n.failf("the last axis holds the parts of complex numbers")
		}
		length := x.Dim(axis)
		if n.has(1) {
			length = n.in(1).Scalar().Cast(tensor.Int64)
		} else if inverse && oneSided {
			length = length.Sub(1).Mul(2)
		}
		return n.fourier(x.Move(axis, last), length, inverse, oneSided).Move(last, axis)
	})
}

func stft(n *node) value {
	signal, step := n.ranked(0, 2, 3), n.in(1).Scalar().Cast(tensor.Int64)
	if signal.Rank() == 2 { // as PyTorch exports it
		signal = signal.Unsqueeze(2)
	}
	length := signal.Dim(1)
	if n.has(2) {
		length = n.ranked(2, 1, 1).Dim(0)
	} else if n.has(3) {
		length = n.in(3).Scalar().Cast(tensor.Int64)
	}
	starts := n.Iota(signal.Dim(1).Sub(length).Add(step).Div(step)).Mul(step)
	frames := signal.Gather(1, starts.Unsqueeze(1).Add(n.Iota(length)))
	if n.has(2) {
		frames = frames.Mul(n.in(2).Unsqueeze(1))
	}
	return n.fourier(frames, length, false, n.int("onesided", 1) != 0)
}

// fourier transforms ... x samples x parts, as a product with a matrix: the lengths in networks are short, and products are fast.
func (n *node) fourier(x, length value, inverse, oneSided bool) value {
	last := x.Rank() - 2
	parts, half := n.fixed(x, last+1), length.Div(2).Add(1)
	if parts != 1 && parts != 2 {
		n.failf("the last axis must have one or two elements, not %d", parts)
	}
	inputs, outputs, resultParts := length, length, 2
	if oneSided && inverse {
		inputs, resultParts = half, 1
	} else if oneSided {
		outputs = half
	}
	x = x.Slice(last, 0, inputs)
	matrix := n.Iota(length).Precompute(func(positions value) value {
		return fourierMatrix(positions, inverse, oneSided, parts, resultParts).Cast(x.DType)
	})
	matrix = matrix.Slice(0, 0, x.Dim(last)).Slice(2, 0, outputs).Merge(2, 4).Merge(0, 2)
	return x.Merge(last, last+2).MatMul(matrix).Split(last, outputs, resultParts)
}

// fourierMatrix has the shape samples x parts x samples x resultParts.
func fourierMatrix(positions value, inverse, oneSided bool, parts, resultParts int) value {
	length, from := positions.Dim(0), positions.Along(0, 4)
	phase := from.Mul(positions.Along(2, 4)).Rem(length).Cast(tensor.Float64).Div(length.Cast(tensor.Float64))
	if !inverse {
		phase = phase.Neg()
	}
	// Each pair of parts is the cosine, a quarter of a turn on or back.
	b := positions.Builder()
	quarters := b.Iota(parts).Along(1, 4).Sub(b.Iota(resultParts)).Cast(tensor.Float64)
	matrix := phase.Add(quarters.Div(4)).Map(cosineOfTurns)
	if inverse {
		matrix = matrix.Div(length.Cast(tensor.Float64))
	}
	if inverse && oneSided { // all bins but the two real ones also stand for their mirror images
		matrix = from.Equal(0).Or(from.Mul(2).Equal(length)).Select(matrix, matrix.Mul(2))
	}
	return matrix
}

// cosineOfTurns is exact at multiples of a quarter turn.
func cosineOfTurns(turns *expr.Expr) *expr.Expr {
	away := abs(turns.Sub(expr.Apply(expr.OpRound, turns)))
	return expr.Apply(expr.OpSin, turns.Like(0.25).Sub(away).Mul(turns.Like(2*math.Pi)))
}
