package onnx

import (
	"slices"

	"github.com/octane/octane/internal/expr"
	"github.com/octane/octane/internal/ops"
	"github.com/octane/octane/internal/tensor"
)

// resizing holds the attributes of a Resize.
type resizing struct {
	*node
	mode, coordinates, rounding string
	cubic, outside              float64
	antialias, excludeOutside   bool
}

// stretch describes what becomes of one axis. All are float64 scalars.
type stretch struct {
	axis           int
	in, out, scale value
	from, to       value // the region that tf_crop_and_resize takes, as parts of the axis
}

func resize(n *node) value {
	r := resizing{node: n, mode: n.choice("mode", "nearest", "linear", "bilinear", "cubic"), coordinates: "asymmetric", rounding: "legacy"}
	region, scales, sizes := value{}, n.optional(1), value{}
	if n.attributes["scales"] != nil {
		list := n.floats("scales")
		scales = n.Const(tensor.Of(tensor.Shape{len(list)}, list))
	}
	if n.opset >= 11 && n.proto.OpType == "Resize" {
		region, scales, sizes = n.optional(1), n.optional(2), n.optional(3)
		r.coordinates = n.choice("coordinate_transformation_mode", "half_pixel", "half_pixel_symmetric",
			"pytorch_half_pixel", "align_corners", "asymmetric", "tf_half_pixel_for_nn", "tf_crop_and_resize")
		r.rounding = n.choice("nearest_mode", "round_prefer_floor", "round_prefer_ceil", "floor", "ceil")
		r.cubic, r.outside = n.float("cubic_coeff_a", -0.75), n.float("extrapolation_value", 0)
		r.antialias, r.excludeOutside = n.flag("antialias"), n.flag("exclude_outside")
	}
	x := n.in(0)
	stretches, sameBatch := r.stretches(x, region, scales, sizes)
	if len(stretches) == 0 {
		return x.Assert(sameBatch, batchResized)
	}
	positions := make([]value, len(stretches))
	for i, s := range stretches {
		positions[i] = r.positions(s).Assert(sameBatch, batchResized)
	}
	y := r.sample(x, stretches, positions)
	if r.coordinates == "tf_crop_and_resize" {
		for i, s := range stretches {
			inside := positions[i].AtLeast(0).And(positions[i].AtMost(s.in.Sub(1)))
			y = inside.Along(s.axis, x.Rank()).Select(y, r.outside)
		}
	}
	return y
}

const batchResized = "resizing a batch of open size is not supported"

// stretches lists the axes that may change. It assumes that an open batch size does not, and returns that condition.
func (r resizing) stretches(x, region, scales, sizes value) (stretches []stretch, sameBatch value) {
	given := func(v value) bool { return v.Given() && v.Shape.Size() != 0 }
	axes := r.ints("axes")
	if axes == nil {
		axes = ops.Count(x.Rank())
	}
	axes = r.axes(axes, x.Rank())
	target := scales
	if given(sizes) {
		target = sizes
	}
	if given(scales) == given(sizes) || r.length(target) != len(axes) {
		r.failf("needs either scales or sizes, for %d axes", len(axes))
	}
	stretches = make([]stretch, len(axes))
	for i, axis := range axes {
		s := stretch{axis: axis, in: x.Dim(axis).Cast(tensor.Float64), from: r.Scalar(tensor.Float64, 0), to: r.Scalar(tensor.Float64, 1)}
		if given(sizes) {
			s.out = sizes.At(0, i).Cast(tensor.Float64)
			s.scale = s.out.Div(s.in)
		} else {
			s.scale = scales.At(0, i).Cast(tensor.Float64)
			s.out = single32(s.in.Mul(s.scale)).Apply(expr.OpFloor)
		}
		if given(region) && r.coordinates == "tf_crop_and_resize" {
			s.from, s.to = region.At(0, i).Cast(tensor.Float64), region.At(0, len(axes)+i).Cast(tensor.Float64)
		}
		stretches[i] = s
	}
	if policy := r.choice("keep_aspect_ratio_policy", "stretch", "not_larger", "not_smaller"); policy != "stretch" && given(sizes) {
		keepAspect(stretches, policy == "not_larger")
	}
	var changed []stretch
	sameBatch = r.Scalar(tensor.Bool, 1)
	for _, s := range stretches {
		same := s.scale.Equal(1).And(s.from.Equal(0)).And(s.to.Equal(1))
		switch {
		case same.Const != nil && same.Const.Bits(0) != 0:
		case same.Const == nil && s.axis == 0 && x.Rank() > 2 && x.Shape[0] == tensor.Unknown:
			sameBatch = same.Or(s.in.Equal(0))
		default:
			changed = append(changed, s)
		}
	}
	return changed, sameBatch
}

func keepAspect(stretches []stretch, shrink bool) {
	scale := stretches[0].scale
	for _, s := range stretches {
		if shrink {
			scale = scale.Min(s.scale)
		} else {
			scale = scale.Max(s.scale)
		}
	}
	for i, s := range stretches {
		stretches[i].scale, stretches[i].out = scale, s.in.Mul(scale).Add(0.5).Apply(expr.OpFloor)
	}
}

// single32 rounds to float32, in which other engines work: it decides which side of a pixel's edge a position falls on.
func single32(v value) value { return v.Cast(tensor.Float32).Cast(v.DType) }

// positions says where in the input each output lies.
func (r resizing) positions(s stretch) value {
	at := r.Iota(s.out).Cast(tensor.Float64)
	unscale := func(v value) value {
		if r.mode == "nearest" {
			return single32(v.Div(single32(s.scale)))
		}
		return v.Div(s.scale)
	}
	switch r.coordinates {
	case "asymmetric":
		return unscale(at)
	case "tf_half_pixel_for_nn":
		return unscale(at.Add(0.5))
	case "pytorch_half_pixel":
		return s.out.Greater(1).Select(unscale(at.Add(0.5)).Sub(0.5), 0)
	case "half_pixel_symmetric":
		return unscale(at.Add(0.5)).Sub(0.5).Add(s.in.Sub(s.out.Div(s.scale)).Div(2))
	case "align_corners":
		return at.Mul(s.in.Sub(1)).Div(s.out.Sub(1).Max(1))
	case "tf_crop_and_resize":
		part := s.out.Greater(1).Select(at.Div(s.out.Sub(1)), 0.5)
		return part.Mul(s.to.Sub(s.from)).Add(s.from).Mul(s.in.Sub(1))
	}
	return unscale(at.Add(0.5)).Sub(0.5)
}

func (r resizing) sample(x value, stretches []stretch, positions []value) value {
	if r.mode != "nearest" {
		y := x
		if !ops.Wide(x.DType).IsFloat() {
			y = x.Cast(tensor.Float64)
		}
		// The last axis goes first, while there are fewer rows to work along.
		for i, s := range slices.Backward(stretches) {
			y = r.interpolate(y, s, positions[i])
		}
		if x.DType.IsInteger() {
			y = y.Apply(expr.OpRound)
		}
		return y.Cast(x.DType)
	}
	// One Gather serves each run of neighbouring axes.
	for first, end := 0, 1; first < len(stretches); first, end = end, end+1 {
		for end < len(stretches) && stretches[end].axis == stretches[end-1].axis+1 {
			end++
		}
		var indices []value
		for i := first; i < end; i++ {
			indices = append(indices, r.nearest(stretches[i], positions[i]).Along(i-first, end-first))
		}
		x = x.Gather(stretches[first].axis, indices...)
	}
	return x
}

func (r resizing) nearest(s stretch, positions value) value {
	down, up := positions.Apply(expr.OpFloor), positions.Apply(expr.OpCeil)
	at := down
	switch r.rounding {
	case "round_prefer_floor":
		at = positions.Sub(0.5).Apply(expr.OpCeil)
	case "round_prefer_ceil":
		at = positions.Add(0.5).Apply(expr.OpFloor)
	case "ceil":
		at = up
	case "legacy":
		at = s.scale.Less(1).Select(up, down)
	}
	return at.Clamp(0, s.in.Sub(1)).Cast(tensor.Int32)
}

func (r resizing) interpolate(x value, s stretch, positions value) value {
	radius, filter := 1, linearFilter
	if r.mode == "cubic" {
		radius, filter = 2, func(x *expr.Expr) *expr.Expr { return cubicFilter(x, r.cubic) }
	}
	narrowing := r.Scalar(tensor.Float64, 1)
	if r.antialias {
		narrowing = s.scale.Min(1)
	}
	reach := narrowing.Map(reciprocal).Mul(radius).Apply(expr.OpCeil)
	positions = positions.Unsqueeze(1)
	taps := positions.Apply(expr.OpFloor).Add(r.Iota(reach.Mul(2)).Cast(tensor.Float64).Sub(reach).Add(1))
	weights := taps.Sub(positions).Mul(narrowing).Map(filter)
	if r.excludeOutside {
		weights = taps.AtLeast(0).And(taps.Less(s.in)).Select(weights, 0)
	}
	if r.antialias || r.excludeOutside {
		total := weights.Reduce(ops.Sum, 1)
		weights = total.Equal(0).Select(0, weights.Div(total))
	}
	return r.Add(ops.Resample{Axis: s.axis}, x, taps.Cast(tensor.Int32), weights.Cast(tensor.Float32))
}

// linearFilter is the weight of a tap at a distance.
func linearFilter(distance *expr.Expr) *expr.Expr {
	return expr.Relu(distance.Like(1).Sub(abs(distance)))
}

// cubicFilter is Keys's cubic convolution kernel.
func cubicFilter(distance *expr.Expr, a float64) *expr.Expr {
	x := abs(distance)
	near := x.FMA(x.Like(a+2), x.Like(-a-3)).FMA(square(x), x.Like(1))
	far := x.Sub(x.Like(1)).Mul(square(x.Sub(x.Like(2)))).Mul(x.Like(a))
	return x.Less(x.Like(1)).Select(near, x.Less(x.Like(2)).Select(far, x.Like(0)))
}
