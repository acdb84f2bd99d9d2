package quant

import (
	"math"
	"slices"

	"github.com/octane/octane/internal/expr"
	"github.com/octane/octane/internal/graph"
	"github.com/octane/octane/internal/ops"
	"github.com/octane/octane/internal/tensor"
)

// adoptLayer returns the result of the layer in INT8, or nil unless its data and its weights both are codes.
func adoptLayer(b *graph.Builder, layer *graph.Node, data *graph.Value) *graph.Value {
	x, g, _ := dequantization(data)
	f := filtersOf(layer)
	if x == nil || f.depth*f.taps > maxInt8Depth {
		return nil
	}
	whole, steps := recoverCodes(f)
	if whole == nil {
		return nil
	}
	op := layer.Op
	if conv, ok := op.(ops.Conv); ok && g.zero != 0 && pads(layer) {
		if x, op = padWithZeroPoint(b, conv, x, g); x == nil {
			return nil
		}
	}
	// Weights with a zero point of their own can need nine bits. Two layers then share them.
	var y *graph.Value
	for bias := layer.Inputs[ops.InBias].Const; y == nil || slices.ContainsFunc(whole, func(w int16) bool { return w != 0 }); {
		codes, sums := make([]int8, len(whole)), make([]float64, f.count)
		for i, w := range whole {
			codes[i] = int8(min(max(w, math.MinInt8), math.MaxInt8))
			whole[i] -= int16(codes[i])
			sums[i/(f.depth*f.taps)] += float64(codes[i])
		}
		scales := tabulate(f.count, func(k int) float64 { return steps[k] * g.scale })
		biases := tabulate(f.count, func(k int) float64 { return bias.Float(k) - sums[k]*g.zero*float64(scales[k]) })
		part := b.Add(op, x, b.Const(tensor.Of(layer.Inputs[ops.InWeights].Shape, codes)),
			b.Const(tensor.Of(bias.Shape(), biases)), b.Const(tensor.Of(bias.Shape(), scales)))
		if y != nil {
			part = ops.Elementwise(b, func(x ...*expr.Expr) *expr.Expr { return x[0].Add(x[1]) }, part, y)
		}
		y, bias = part, tensor.New(tensor.Float32, bias.Shape())
	}
	return y
}

// padWithZeroPoint does a convolution's padding beforehand, since the kernels pad with a code of zero.
func padWithZeroPoint(b *graph.Builder, conv ops.Conv, x *graph.Value, g grid) (*graph.Value, graph.Op) {
	sweeps, err := conv.Sweeps(x.Shape)
	if err != nil || conv.Ceil || conv.Padding != ops.PadExplicit && !x.Shape[2:].Static() {
		return nil, nil
	}
	widths := make([]int, 2*len(x.Shape))
	for i, s := range sweeps {
		widths[2+i], widths[len(x.Shape)+2+i] = s.Before, s.After
	}
	conv.Pads, conv.Padding = nil, ops.PadExplicit
	return b.Add(ops.Pad{}, x, b.Ints(widths...), zeroCode(b, g)), conv
}

// recoverCodes finds whole numbers of which each filter's weights are a multiple, or returns nil.
func recoverCodes(f filters) (whole []int16, steps []float64) {
	const slack = 1e-3 // of a step, for the rounding of float32
	whole, steps = make([]int16, len(f.values)), make([]float64, f.count)
	for k := range steps {
		filter, _ := f.at(k)
		greatest := float64(peak(filter))
		if greatest == 0 {
			continue
		}
		for levels := 1.0; steps[k] == 0; levels++ {
			if levels > math.MaxUint8 {
				return nil, nil
			}
			if !slices.ContainsFunc(filter, func(w float32) bool {
				code := float64(w) * levels / greatest
				return !(math.Abs(code-math.Round(code)) < slack)
			}) {
				steps[k] = greatest / levels
			}
		}
		if float64(slices.Max(filter))/steps[k] > math.MaxInt8+0.5 {
			steps[k] = -steps[k] // there is one more negative code
		}
		for i, w := range filter {
			whole[k*len(filter)+i] = int16(math.Round(float64(w) / steps[k]))
		}
	}
	return whole, steps
}
