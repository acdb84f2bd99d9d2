package cpu

import (
	"math"
	"slices"

	"github.com/octane/octane/internal/cpu/simd"
	"github.com/octane/octane/internal/expr"
	"github.com/octane/octane/internal/ops"
	"github.com/octane/octane/internal/plan"
	"github.com/octane/octane/internal/tensor"
)

// mostSummedCodes is the number of codes whose sum float32 always holds exactly.
const mostSummedCodes = 1 << 24 / 255

func (b *builder) pool(op ops.Pool) *kernel {
	x, taps := b.step.In[0], tensor.Shape(op.Kernel).Size()
	if x.DType == tensor.Float64 || isVast(op.Window, x) || x.DType.IsQuantized() && op.Average && taps > mostSummedCodes {
		return nil
	}
	s := &sliding{axes: pixelAxes(op.Window, x), depth: taps, computed: tensor.Float32, operands: b.step.Operands}
	if op.Average {
		return b.averagePool(s, op)
	}
	s.form = simd.Greatest
	if form, ok := map[tensor.DType]simd.Form{tensor.Int8: simd.GreatestInt8, tensor.Uint8: simd.GreatestUint8}[x.DType]; ok {
		s.form, s.computed = form, x.DType
	}
	least := s.computed.FromFloat(math.Inf(-1))
	s.result = b.epilogueExpr(expr.Arg(0, s.computed))
	if k := b.lines(s, "max pool"); k != nil {
		return k
	}
	b.channelwise(s, x, s.computed, least)
	row := start(repeated(s.computed, least, tileColumns))
	s.weights = func(*thread, *panel) coefficients { return coefficients{initial: row, weights: row} }
	return b.slide(s, "max pool", slices.Clone)
}

// averagePool is a depthwise convolution with weights of one, and a division.
func (b *builder) averagePool(s *sliding, op ops.Pool) *kernel {
	x, out := b.step.In[0], b.step.Out[0]
	sweeps, _ := op.Sweeps(x.Shape)
	counts := tensor.New(tensor.Float32, out.Shape[2:])
	for flat, position := range counts.Shape().Indices() {
		count := 1
		for axis, sweep := range sweeps {
			count *= op.Count(sweep, position[axis])
		}
		counts.SetInt(flat, int64(count))
	}
	divisor := expr.Number(tensor.Float32, counts.Float(0))
	if all := tensor.Data[float32](counts); slices.Min(all) != slices.Max(all) {
		view := plan.ConstantView(counts)
		s.operands = append(slices.Clone(s.operands), view.With(view.Broadcast(out.Shape)))
		divisor = expr.Arg(len(s.operands), tensor.Float32)
	}
	s.form, s.result = simd.Lanewise, b.epilogueExpr(expr.Arg(0, tensor.Float32).Div(divisor))
	b.channelwise(s, x, tensor.Float32, 0)
	s.weights = func(*thread, *panel) coefficients { return coefficients{initial: start(zeros), weights: start(ones)} }
	return b.slide(s, "average pool", slices.Clone)
}

// Rows as long as any panel's.
var (
	zeros = repeated(tensor.Float32, 0, tileColumns)
	ones  = repeated(tensor.Float32, tensor.Float32.FromInt(1), tileColumns)
)
