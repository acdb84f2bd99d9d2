package onnx

import (
	"slices"

	"github.com/octane/octane/internal/compose"
	"github.com/octane/octane/internal/ops"
	"github.com/octane/octane/internal/tensor"
)

// window reads the attributes that convolutions and pools share. The kernel is that of the weights, if there are any.
func (n *node) window(kernel []int) ops.Window {
	if !tensor.Shape(kernel).Static() {
		n.failf("the weights must have a fixed size")
	}
	w := ops.Window{Kernel: n.ints("kernel_shape"), Strides: n.ints("strides"), Dilations: n.ints("dilations"), Pads: n.ints("pads")}
	if w.Kernel == nil {
		w.Kernel = slices.Clone(kernel)
	}
	switch n.choice("auto_pad", "NOTSET", "", "VALID", "SAME_UPPER", "SAME_LOWER") {
	case "VALID":
		w.Pads = nil
	case "SAME_UPPER":
		w.Pads, w.Padding = nil, ops.PadSameUpper
	case "SAME_LOWER":
		w.Pads, w.Padding = nil, ops.PadSameLower
	}
	return w
}

// sweeps checks a window and spells out its attributes for each axis, whatever the size of the data.
func (n *node) sweeps(w ops.Window, rank int) []ops.Sweep {
	sweeps, err := w.Sweeps(slices.Repeat(tensor.Shape{tensor.Unknown}, rank))
	if err != nil {
		n.failf("%w", err)
	}
	return sweeps
}

// spatial returns an input of shape N x C x ....
func (n *node) spatial(i int) value { return n.ranked(i, 3, tensor.MaxRank) }

// noteHalf records that the model does its heavy work in float16, if this node does.
func (n *node) noteHalf() { n.half = n.half || n.floatType == tensor.Float16 }

func conv(n *node) value {
	n.noteHalf()
	return n.convolve(n.in(0), n.spatial(1), n.optional(2))
}

func (n *node) convolve(x, weights, bias value) value {
	return x.Conv(n.window(weights.Shape[2:]), n.count("group", 1), weights, bias)
}

func convTranspose(n *node) value {
	n.noteHalf()
	x, weights := n.spatial(0), n.spatial(1)
	window, extra, wanted := n.window(weights.Shape[2:]), n.ints("output_padding"), n.ints("output_shape")
	sweeps := n.sweeps(window, x.Rank())
	if extra == nil {
		extra = make([]int, len(sweeps))
	}
	if len(wanted) == x.Rank() { // some exporters include N and C
		wanted = wanted[2:]
	}
	if !weights.Shape[2:].Equal(window.Kernel) || len(extra) != len(sweeps) || wanted != nil && len(wanted) != len(sweeps) {
		n.failf("kernel_shape, output_padding or output_shape does not suit weights of shape %v", weights.Shape)
	}
	d := compose.Deconvolution{Groups: n.count("group", 1)}
	for i, s := range sweeps {
		if wanted != nil || window.Padding != ops.PadExplicit {
			total := s.Extent() + extra[i] - s.Stride
			if wanted != nil {
				total += n.fixed(x, 2+i)*s.Stride - wanted[i]
			}
			if s.Before = max(total, 0) / 2; window.Padding != ops.PadSameUpper {
				s.Before = max(total, 0) - s.Before
			}
			s.After = total - s.Before
		}
		d.Strides, d.Dilations = append(d.Strides, s.Stride), append(d.Dilations, s.Dilation)
		d.Before, d.After = append(d.Before, s.Before), append(d.After, s.After-extra[i])
	}
	return x.ConvTranspose(d, weights, n.optional(2))
}

func matMul(n *node) value {
	n.noteHalf()
	return n.in(0).MatMul(n.in(1))
}

func gemm(n *node) value {
	n.noteHalf()
	n.ignore("broadcast")
	y := n.product(n.ranked(0, 1, tensor.MaxRank), n.ranked(1, 2, 2))
	if alpha := n.float("alpha", 1); alpha != 1 {
		y = y.Mul(alpha)
	}
	switch beta := n.float("beta", 1); {
	case !n.has(2) || beta == 0:
		return y
	case beta != 1:
		return y.Add(n.in(2).Mul(beta))
	}
	return y.Add(n.in(2))
}

// product multiplies two matrices that the attributes may transpose.
func (n *node) product(a, b value) value {
	if n.flag("transA") && a.Rank() > 1 {
		a = a.T()
	}
	switch transposed := n.flag("transB"); {
	case transposed && b.Const != nil && b.DType.IsFloat():
		return a.Dense(b, value{})
	case transposed:
		b = b.T()
	}
	return a.MatMul(b)
}
