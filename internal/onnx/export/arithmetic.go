package export

import (
	"math"
	"slices"

	"github.com/octane/octane/internal/graph"
	"github.com/octane/octane/internal/ops"
	"github.com/octane/octane/internal/tensor"
)

// arithmetic writes the operators that compute, and returns nothing for the others.
func (w *writer) arithmetic(node *graph.Node) string {
	in := node.Inputs
	switch op := node.Op.(type) {
	case ops.Conv, ops.Dense:
		return w.layer(node)
	case ops.MatMul:
		return w.add("MatMul", nil, w.wide(in[0]), w.wide(in[1]))
	case ops.Pool:
		return w.pool(op, in[0])
	case ops.Reduce:
		return w.reduce(op, w.wide(in[0]))
	case ops.Softmax:
		return w.add(map[bool]string{false: "Softmax", true: "LogSoftmax"}[op.Log], attributes{"axis": op.Axis}, w.read(in[0]))
	case ops.Normalize:
		return w.normalize(op, in[0])
	case ops.Attention:
		return w.attention(op, in)
	case ops.Resample:
		return w.resample(op, in)
	case ops.Accumulate:
		if op.Kind == ops.Sum {
			return w.add("CumSum", nil, w.wide(in[0]), w.number(tensor.Int64, float64(op.Axis)))
		}
	case ops.Iota:
		return w.add("Range", nil, w.number(tensor.Int64, 0), w.add("Squeeze", nil, w.index(in[0])), w.number(tensor.Int64, 1))
	case ops.Rank:
		w.add("TopK", attributes{"axis": op.Axis, "largest": !op.Ascending}, w.wide(in[0]), w.index(in[1]))
		top := w.graph.Nodes[len(w.graph.Nodes)-1]
		top.Outputs = append(top.Outputs, w.fresh("positions"))
		return top.Outputs[1]
	}
	return ""
}

func windowAttributes(window ops.Window) attributes {
	a := attributes{"kernel_shape": window.Kernel, "strides": window.Strides, "pads": window.Pads}
	if slices.ContainsFunc(window.Dilations, func(d int) bool { return d > 1 }) {
		a["dilations"] = window.Dilations
	}
	if window.Padding != ops.PadExplicit {
		a["pads"], a["auto_pad"] = []int(nil), map[ops.Padding]string{ops.PadSameUpper: "SAME_UPPER", ops.PadSameLower: "SAME_LOWER"}[window.Padding]
	}
	return a
}

func (w *writer) layer(node *graph.Node) string {
	in := node.Inputs
	conv, convolves := node.Op.(ops.Conv)
	if conv.Ceil || in[ops.InBias].DType == tensor.Int32 {
		return ""
	}
	x, weights, bias, filterAxis := w.wide(in[ops.InData]), "", w.read(in[ops.InBias]), 0
	switch t := in[ops.InWeights].Const; {
	case convolves:
		weights = w.read(in[ops.InWeights])
	case t != nil:
		weights, filterAxis = w.constant(t.Select(tensor.RowMajor(t.Shape()).Permute([]int{1, 0}))), 1
	default:
		weights, filterAxis = w.add("Transpose", nil, w.read(in[ops.InWeights])), 1
	}
	if len(in) > ops.InScale {
		scale := in[ops.InScale]
		weights = w.add("DequantizeLinear", attributes{"axis": filterAxis}, weights, w.read(scale), w.constant(tensor.New(tensor.Int8, scale.Shape)))
	}
	if !convolves {
		return w.add("Add", nil, w.add("MatMul", nil, x, weights), bias)
	}
	if conv.Fill != nil {
		if x, bias = w.subtractFill(conv, x, in); x == "" {
			return ""
		}
	}
	a := windowAttributes(conv.Window)
	a["group"] = conv.Groups
	return w.add("Conv", a, x, weights, bias)
}

// subtractFill moves a convolution's fill from its data into its bias, since ONNX pads with zeros.
func (w *writer) subtractFill(conv ops.Conv, x string, in []*graph.Value) (data, bias string) {
	if slices.ContainsFunc(in[ops.InWeights:], func(v *graph.Value) bool { return v.Const == nil }) {
		return "", ""
	}
	biases := in[ops.InBias].Const.Clone()
	for k, sum := range conv.FillSums(in[ops.InWeights].Const) {
		tensor.Data[float32](biases)[k] += float32(sum * in[ops.InScale].Const.Float(k))
	}
	shape := tensor.Shape(slices.Repeat([]int{1}, 1+len(conv.Kernel))).With(0, len(conv.Fill))
	return w.add("Sub", nil, x, w.constant(tensor.Of(shape, tensor.Data[float32](conv.FillCodes(tensor.Float32))))), w.constant(biases)
}

func (w *writer) pool(op ops.Pool, x *graph.Value) string {
	a := windowAttributes(op.Window)
	if a["ceil_mode"] = op.Ceil; !op.Average {
		return w.add("MaxPool", a, w.wide(x))
	}
	if a["count_include_pad"] = op.CountPadding; a["dilations"] != nil {
		return ""
	}
	return w.add("AveragePool", a, w.wide(x))
}

var reductions = map[ops.Reduction]string{
	ops.Sum: "ReduceSum", ops.Mean: "ReduceMean", ops.Prod: "ReduceProd", ops.Max: "ReduceMax", ops.Min: "ReduceMin",
	ops.ArgMax: "ArgMax", ops.ArgMin: "ArgMin",
}

func (w *writer) reduce(op ops.Reduce, x string) string {
	switch {
	case op.Kind != ops.ArgMax && op.Kind != ops.ArgMin:
		return w.add(reductions[op.Kind], attributes{"noop_with_empty_axes": true}, x, w.ints(op.Axes...))
	case len(op.Axes) == 1:
		return w.add(reductions[op.Kind], attributes{"axis": op.Axes[0]}, x)
	}
	return ""
}

func (w *writer) normalize(op ops.Normalize, v *graph.Value) string {
	x, t, last := w.read(v), ops.Wide(v.DType), len(v.Shape)-1
	if !op.RMS && slices.Equal(op.Axes, []int{last}) && v.Shape[last] != tensor.Unknown {
		ones := tensor.Of(v.Shape[last:], slices.Repeat([]float32{1}, v.Shape[last])).Convert(t)
		return w.add("LayerNormalization", attributes{"epsilon": op.Epsilon}, x, w.constant(ones))
	}
	mean := ops.Reduce{Kind: ops.Mean, Axes: op.Axes}
	if !op.RMS {
		x = w.add("Sub", nil, x, w.reduce(mean, x))
	}
	variance := w.add("Add", nil, w.reduce(mean, w.add("Mul", nil, x, x)), w.number(t, float64(op.Epsilon)))
	return w.add("Div", nil, x, w.add("Sqrt", nil, variance))
}

func (w *writer) attention(op ops.Attention, in []*graph.Value) string {
	heads := func(v *graph.Value, perm ...int) string {
		return w.add("Transpose", attributes{"perm": perm}, w.add("Reshape", nil, w.read(v), w.ints(0, 0, op.Heads, v.Shape[2]/op.Heads)))
	}
	t := ops.Wide(in[ops.InQueries].DType)
	scores := w.add("MatMul", nil, heads(in[ops.InQueries], 0, 2, 1, 3), heads(in[ops.InKeys], 0, 2, 3, 1))
	scores = w.add("Mul", nil, scores, w.number(t, float64(op.Scale)))
	if len(in) > ops.InMask {
		// A finite floor keeps a row that is all masked from becoming NaN.
		mask := w.cast(w.read(in[ops.InMask]), written(in[ops.InMask].DType), t)
		scores = w.add("Add", nil, scores, w.add("Max", nil, mask, w.number(t, -math.MaxFloat32)))
	}
	y := w.add("MatMul", nil, w.add("Softmax", nil, scores), heads(in[ops.InValues], 0, 2, 1, 3))
	return w.add("Reshape", nil, w.add("Transpose", attributes{"perm": []int{0, 2, 1, 3}}, y), w.ints(0, 0, in[ops.InValues].Shape[2]))
}

func (w *writer) resample(op ops.Resample, in []*graph.Value) string {
	x, t := w.wide(in[0]), ops.Wide(in[0].DType)
	size := w.add("Squeeze", nil, w.add("Shape", attributes{"start": op.Axis, "end": op.Axis + 1}, x))
	positions := w.add("Clip", nil, w.index(in[1]), w.number(tensor.Int64, 0), w.add("Sub", nil, size, w.number(tensor.Int64, 1)))
	weights := w.cast(w.read(in[2]), tensor.Float32, t)
	if behind := len(in[0].Shape) - 1 - op.Axis; behind > 0 {
		weights = w.add("Unsqueeze", nil, weights, w.ints(ops.Count(2 + behind)[2:]...))
	}
	taps := w.add("Mul", nil, w.add("Gather", attributes{"axis": op.Axis}, x, positions), weights)
	return w.add("ReduceSum", attributes{"keepdims": false}, taps, w.ints(op.Axis+1))
}
