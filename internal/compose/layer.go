package compose

import (
	"slices"

	"github.com/octane/octane/internal/expr"
	"github.com/octane/octane/internal/graph"
	"github.com/octane/octane/internal/ops"
	"github.com/octane/octane/internal/tensor"
)

// Conv convolves v. The bias may be left out; without it, 8-bit integers give their exact int32 sums.
func (v Value) Conv(window ops.Window, groups int, weights, bias Value) Value {
	return v.weighted(ops.Conv{Window: window, Groups: groups}, weights, bias)
}

// Dense multiplies v by the transpose of a matrix. The bias is as for Conv.
func (v Value) Dense(weights, bias Value) Value { return v.weighted(ops.Dense{}, weights, bias) }

func (v Value) weighted(op graph.Op, weights, bias Value) Value {
	if weights.Rank() < 2 || !weights.Shape.Static() {
		v.b.Failf("weights cannot have shape %v", weights.Shape)
	}
	if !bias.Given() {
		dtype := ops.Wide(v.DType)
		if v.DType.IsQuantized() {
			dtype = tensor.Int32
		}
		bias = weights.b.Zeros(dtype, weights.Shape[0])
		if weights.Const != nil && weights.Const.Len() > 0 {
			bias = v.b.Const(tensor.New(dtype, weights.Shape[:1]))
		}
	}
	return v.b.Add(op, v, weights, bias)
}

// Deconvolution describes a transposed convolution. Along each axis, input i and tap
// k add to output i*Stride + k*Dilation - Before; Before and After, which may be negative, crop that result.
type Deconvolution struct {
	Groups                            int
	Strides, Dilations, Before, After []int
}

// ConvTranspose applies a transposed convolution with C x K/Groups x ... weights. The bias may be left out.
//
// The outputs with one remainder modulo the strides are an ordinary convolution with
// a share of the taps. One Conv computes all those phases as channels, and a copy interleaves them.
func (v Value) ConvTranspose(d Deconvolution, weights, bias Value) Value {
	axes := v.Rank() - 2
	if axes < 1 || weights.Rank() != v.Rank() || !weights.Shape.Static() || d.Groups < 1 || weights.Shape[0]%d.Groups != 0 {
		v.b.Failf("weights of shape %v in %d groups do not suit data of shape %v", weights.Shape, d.Groups, v.Shape)
	}
	window, crops := ops.Window{Kernel: make([]int, axes), Pads: make([]int, 2*axes)}, make([]int, 2*axes)
	for i, stride := range d.Strides {
		extent := (weights.Shape[2+i]-1)*d.Dilations[i] + 1
		taps := (extent + stride - 1) / stride
		window.Kernel[i] = taps
		window.Pads[i], crops[i] = splitCrop(d.Before[i], taps, stride)
		window.Pads[axes+i], crops[axes+i] = splitCrop(d.After[i]+taps*stride-extent, taps, stride)
	}
	filters, phases := weights.Shape[1], tensor.Shape(d.Strides).Size()
	if bias.Given() {
		bias = bias.Reshape(d.Groups, 1, filters).Expand(phases, 1).Flat()
	}
	weights = weights.Precompute(func(w Value) Value { return d.phaseWeights(w, window.Kernel) })
	y := v.Conv(window, d.Groups, weights, bias)
	if phases > 1 {
		y = y.Interleave(d.Groups, filters, d.Strides)
	}
	for i := range axes {
		if before, after := crops[i], crops[axes+i]; after > 0 {
			y = y.Slice(2+i, before, -after)
		} else if before > 0 {
			y = y.Slice(2+i, before, End)
		}
	}
	return y
}

// splitCrop spares the Conv as much of a crop as it can, by padding less than taps-1, and returns what is left to crop.
func splitCrop(crop, taps, stride int) (padding, left int) {
	spared := crop / stride
	if crop%stride < 0 {
		spared--
	}
	spared = min(spared, taps-1)
	return taps - 1 - spared, crop - spared*stride
}

// phaseWeights makes (Groups * phases * K/Groups) x C/Groups x taps... of C x K/Groups x kernel....
func (d Deconvolution) phaseWeights(w Value, taps []int) Value {
	depth := w.Shape[0] / d.Groups
	for i := range slices.Backward(taps) {
		axis, length := 2+i, taps[i]*d.Strides[i]
		if d.Dilations[i] > 1 {
			w = w.Unsqueeze(axis+1).PadAxis(axis+1, 0, 0, d.Dilations[i]-1).Merge(axis, axis+2)
		}
		w = w.PadAxis(axis, 0, 0, length-w.Shape[axis]).Split(axis, taps[i], d.Strides[i]).Reverse(axis)
	}
	var tapAxes, phaseAxes []int
	for i := range taps {
		tapAxes, phaseAxes = append(tapAxes, 3+2*i), append(phaseAxes, 4+2*i)
	}
	order := slices.Concat([]int{0}, phaseAxes, []int{2, 1}, tapAxes)
	return w.Split(0, d.Groups, depth).Transpose(order...).Reshape(-1, depth, taps)
}

// Interleave turns channels into space: N x (outer * blocks... * inner) x D... becomes N x (outer * inner) x (D * blocks)....
func (v Value) Interleave(outer, inner Operand, blocks []int) Value {
	axes := len(blocks)
	order, dims := []int{0, 1, 2 + axes}, []Operand{v.b.Scalar(tensor.Int64, outer).Mul(inner)}
	for i, block := range blocks {
		order, dims = append(order, 3+axes+i, 2+i), append(dims, v.Dim(2+i).Mul(block))
	}
	return v.Split(1, outer, blocks, inner).Transpose(order...).Regroup(1, len(order), dims...)
}

// LogSoftmax gives the logarithms of the probabilities along an axis. That of a near
// certainty is worked out from the others, as the sum of them all has rounded them away.
func (v Value) LogSoftmax(axis int) Value {
	logs := v.b.Add(ops.Softmax{Axis: axis, Log: true}, v)
	likely := logs.Greater(-0.5) // more than half, so at most one is
	others := likely.Select(0, logs.Apply(expr.OpExp)).Reduce(ops.Sum, axis)
	return likely.Select(others.Neg().Map(expr.Log1p), logs)
}

// LRN divides each element by (bias + alpha * m) to the power of beta, where m is the mean square of size channels around it.
func (v Value) LRN(size int, alpha, beta, bias float64) Value {
	padded := v.PadAxis(1, 0, (size-1)/2, size/2)
	square := func(x Value) Value { return x.Mul(x) }
	sum := square(padded.Slice(1, size-1, End))
	for i := range size - 1 {
		sum = sum.Add(square(padded.Slice(1, i, i+1-size)))
	}
	base := sum.Mul(alpha / float64(size)).Add(bias)
	if beta == 0.75 { // nearly every network's; two roots cost far less than a power
		root := base.Apply(expr.OpSqrt)
		return v.Div(root.Mul(root.Apply(expr.OpSqrt)))
	}
	return v.Mul(base.Apply(expr.OpPow, -beta))
}
