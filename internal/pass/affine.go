package pass

import (
	"math"
	"slices"

	"github.com/octane/octane/internal/expr"
	"github.com/octane/octane/internal/graph"
	"github.com/octane/octane/internal/ops"
	"github.com/octane/octane/internal/tensor"
)

// foldAffine moves a scale and a shift of each channel, such as a batch
// normalisation, into the weights and the bias of the layer before.
func foldAffine(r *graph.Rewriter, node *graph.Node, in []*graph.Value) *graph.Value {
	m, ok := node.Op.(ops.Map)
	data := slices.IndexFunc(in, computed)
	if !ok || data < 0 || !r.SoleUse(in[data]) {
		return nil
	}
	y := in[data]
	axis, ok := weightedAxis(y)
	for i, v := range in {
		ok = ok && (i == data || v.Const != nil && alongAxis(v.Shape, y.Shape, axis))
	}
	if !ok {
		return nil
	}
	lines, program := make([]line, y.Shape[axis]), m.Expr.Flatten()
	for channel := range lines {
		if lines[channel], ok = lineOf(program, in, channel); !ok {
			return nil
		}
	}
	layer := y.Node
	weights, bias := applyLines(lines, layer.Inputs[ops.InWeights].Const, layer.Inputs[ops.InBias].Const)
	r.NodeName = layer.Name
	return r.Add(layer.Op, layer.Inputs[ops.InData], r.Const(weights), r.Const(bias))
}

// weightedAxis is the channel axis of y, if a layer with constant float32 weights and bias makes it.
func weightedAxis(y *graph.Value) (axis int, ok bool) {
	if _, ok = graph.ProducedBy[ops.Conv](y); ok {
		axis = 1
	} else if _, ok = graph.ProducedBy[ops.Dense](y); ok {
		axis = len(y.Shape) - 1
	} else {
		return 0, false
	}
	weights, bias := y.Node.Inputs[ops.InWeights], y.Node.Inputs[ops.InBias]
	return axis, weights.DType == tensor.Float32 && weights.Const != nil && bias.Const != nil
}

// alongAxis reports whether a constant of the given shape has one element, or one for each position along an axis of whole.
func alongAxis(shape, whole tensor.Shape, axis int) bool {
	size := shape.Size()
	return len(shape) <= len(whole) && (size == 1 || size == whole[axis] && size == alignedDim(shape, len(whole), axis))
}

// line is scale*y + shift.
type line struct{ scale, shift float64 }

func (l line) plus(other line) line { return line{l.scale + other.scale, l.shift + other.shift} }

func (l line) times(factor float64) line { return line{l.scale * factor, l.shift * factor} }

// lineOf works out what a Map does to one channel of its only computed input, if that is a line.
func lineOf(program expr.Program, in []*graph.Value, channel int) (line, bool) {
	lines := make([]line, len(program))
	for i, instr := range program {
		a, b, c := lines[instr.Args[0]], lines[instr.Args[1]], lines[instr.Args[2]]
		if instr.Op.Commutes() && a.scale == 0 {
			a, b = b, a
		}
		switch op := instr.Op; {
		case instr.Type != tensor.Float32:
			return line{}, false
		case op == expr.OpConst:
			lines[i].shift = instr.Type.Float(instr.Bits)
		case op == expr.OpArg && in[instr.Bits].Const == nil:
			lines[i].scale = 1
		case op == expr.OpArg:
			constant := in[instr.Bits].Const
			lines[i].shift = constant.Float(channel % constant.Len())
		case op == expr.OpAdd:
			lines[i] = a.plus(b)
		case op == expr.OpSub:
			lines[i] = a.plus(b.times(-1))
		case op == expr.OpNeg:
			lines[i] = a.times(-1)
		case op == expr.OpMul && b.scale == 0:
			lines[i] = a.times(b.shift)
		case op == expr.OpDiv && b.scale == 0:
			lines[i] = a.times(1 / b.shift)
		case op == expr.OpFMA && b.scale == 0:
			lines[i] = a.times(b.shift).plus(c)
		case op == expr.OpSqrt && a.scale == 0:
			lines[i].shift = math.Sqrt(a.shift)
		default:
			return line{}, false
		}
	}
	result := lines[len(lines)-1]
	return result, math.Abs(result.scale)+math.Abs(result.shift) <= math.MaxFloat32
}

func applyLines(lines []line, weights, bias *tensor.Tensor) (_, _ *tensor.Tensor) {
	bias = bias.Clone()
	for channel, l := range lines {
		bias.SetFloat(channel, bias.Float(channel)*l.scale+l.shift)
	}
	if !slices.ContainsFunc(lines, func(l line) bool { return l.scale != 1 }) {
		return weights, bias
	}
	weights = weights.Clone()
	values, depth := tensor.Data[float32](weights), weights.Shape()[1:].Size()
	for channel, l := range lines {
		filter := values[channel*depth:][:depth]
		for i, w := range filter {
			filter[i] = float32(float64(w) * l.scale)
		}
	}
	return weights, bias
}
