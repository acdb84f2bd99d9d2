package caffe

import (
	"slices"

	"github.com/octane/octane/internal/compose"
	"github.com/octane/octane/internal/ops"
	"github.com/octane/octane/internal/tensor"
)

// perAxis reads a window's attribute, which is given once, for each axis, or as a height and a width.
func perAxis(p *params, name, stem string, axes, absent int) []int {
	values := p.ints(name)
	switch {
	case p.has(stem+"_h") || p.has(stem+"_w"):
		if len(values) > 0 || axes != 2 {
			p.b.Failf("%s_h and %[1]s_w suit two axes, and cannot be given with %s", stem, name)
		}
		return []int{p.int(stem+"_h", absent), p.int(stem+"_w", absent)}
	case len(values) <= 1:
		return slices.Repeat(append(values, absent)[:1], axes)
	case len(values) != axes:
		p.b.Failf("%s is given %d times for %d axes", name, len(values), axes)
	}
	return values
}

func (l *layer) window(p *params) ops.Window {
	x := l.bottoms[0]
	axes := x.Rank() - 2
	if axes < 1 {
		l.Failf("%s takes images, not shape %v", l.kind, x.Shape)
	}
	pads := perAxis(p, "pad", "pad", axes, 0)
	w := ops.Window{
		Kernel: perAxis(p, "kernel_size", "kernel", axes, 0), Strides: perAxis(p, "stride", "stride", axes, 1),
		Dilations: perAxis(p, "dilation", "dilation", axes, 1), Pads: slices.Concat(pads, pads),
	}
	if _, err := w.Sweeps(slices.Repeat(tensor.Shape{tensor.Unknown}, x.Rank())); err != nil {
		l.Failf("%s needs a kernel_size, a stride and a dilation above zero, and no negative pad", p.name)
	}
	return w
}

// filters reads the parameters that convolutions and deconvolutions share.
func (l *layer) filters() (p *params, w ops.Window, outputs, groups int) {
	p = l.message("convolution_param")
	p.ignore("force_nd_im2col")
	w, outputs, groups = l.window(p), p.positive("num_output", 0), p.positive("group", 1)
	if channels := l.bottoms[0].Shape[1]; l.axis(p, "axis", 1) != 1 {
		l.Failf("the channels must be on axis 1")
	} else if outputs%groups != 0 || channels%groups != 0 {
		l.Failf("%d channels and %d outputs cannot be split into %d groups", channels, outputs, groups)
	}
	return p, w, outputs, groups
}

func convolution(l *layer) (tops []value) {
	p, w, outputs, groups := l.filters()
	weights := l.learned(append([]int{outputs, l.bottoms[0].Shape[1] / groups}, w.Kernel...)...)
	bias := l.learnedIf(p.bool("bias_term", true), outputs)
	for _, x := range l.bottoms {
		tops = append(tops, x.Conv(w, groups, weights, bias))
	}
	return tops
}

func deconvolution(l *layer) (tops []value) {
	const widest = 256 // the weights grow with the strides and the dilations
	p, w, outputs, groups := l.filters()
	if tensor.Shape(slices.Concat(w.Strides, w.Dilations)).Check() != nil || tensor.Shape(w.Strides).Size()*tensor.Shape(w.Dilations).Size() > widest*widest {
		l.Failf("strides of %v with dilations of %v are too wide", w.Strides, w.Dilations)
	}
	weights := l.learned(append([]int{l.bottoms[0].Shape[1], outputs / groups}, w.Kernel...)...)
	bias, crop := l.learnedIf(p.bool("bias_term", true), outputs), w.Pads[:len(w.Kernel)]
	d := compose.Deconvolution{Groups: groups, Strides: w.Strides, Dilations: w.Dilations, Before: crop, After: crop}
	for _, x := range l.bottoms {
		tops = append(tops, x.ConvTranspose(d, weights, bias))
	}
	return tops
}

// im2col is a convolution in which each filter picks one tap.
func im2col(l *layer) value {
	p := l.message("convolution_param")
	p.ignore("force_nd_im2col", "num_output")
	x, w := l.bottoms[0], l.window(p)
	taps := l.Vector(w.Kernel).Reduce(ops.Prod, 0)
	identity := l.Iota(taps).Unsqueeze(1).Equal(l.Iota(taps)).Cast(tensor.Float32)
	return x.Conv(w, x.Shape[1], identity.Expand(x.Shape[1], 1, 1).Reshape(-1, 1, w.Kernel), value{})
}

func pooling(l *layer) value {
	p, x := l.message("pooling_param"), l.images(0)
	method := p.choice("pool", "MAX", "MAX", "AVE", "STOCHASTIC")
	ceil := p.bool("ceil_mode", p.choice("round_mode", "CEIL", "CEIL", "FLOOR") == "CEIL")
	pool := func(x value, average bool) value {
		return x.Reduce(map[bool]ops.Reduction{false: ops.Max, true: ops.Mean}[average], 2, 3)
	}
	if p.bool("global_pooling", false) {
		p.ignore("pad", "stride")
	} else {
		w := l.window(p)
		w.Ceil = ceil
		pool = func(x value, average bool) value {
			return l.Add(ops.Pool{Window: w, Average: average, CountPadding: average}, x)
		}
	}
	if method == "STOCHASTIC" { // at test time, the average weighted by the elements themselves
		total := pool(x, true)
		return total.Equal(0).Select(total, pool(x.Mul(x), true).Div(total))
	}
	return pool(x, method == "AVE")
}

func pyramidPooling(l *layer) value {
	p, x := l.message("spp_param"), l.images(0)
	height, average := p.positive("pyramid_height", 0), p.choice("pool", "MAX", "MAX", "AVE") == "AVE"
	if !x.Shape[2:].Static() || height > 16 {
		l.Failf("cannot make a pyramid of height %d from shape %v", height, x.Shape)
	}
	var levels []value
	for level := range height {
		bins, w := 1<<level, ops.Window{Ceil: true}
		for _, size := range x.Shape[2:] {
			kernel := (size + bins - 1) / bins
			w.Kernel, w.Pads = append(w.Kernel, kernel), append(w.Pads, (kernel*bins-size+1)/2)
		}
		w.Strides, w.Pads = w.Kernel, slices.Concat(w.Pads, w.Pads)
		pooled := l.Add(ops.Pool{Window: w, Average: average, CountPadding: average}, x)
		if height == 1 {
			return pooled
		}
		levels = append(levels, pooled.Merge(1, 4))
	}
	return l.Concat(1, levels...)
}
