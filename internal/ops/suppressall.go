package ops

import (
	"fmt"

	"github.com/octane/octane/internal/graph"
	"github.com/octane/octane/internal/tensor"
)

// SuppressAll is a Suppress that considers every box, and whose Keep and Overlap are two more inputs:
// an int64 and a float32 scalar. It becomes a Suppress once they and the number of boxes are known.
type SuppressAll struct{}

// settle returns the Suppress for these inputs, if they are known well enough and let it keep a box.
func (SuppressAll) settle(in []graph.Info) (op Suppress, known bool) {
	op = Suppress{Candidates: in[1].Shape[2], Keep: tensor.Unknown}
	if op.Candidates == tensor.Unknown || in[2].Const == nil || in[3].Const == nil {
		return op, false
	}
	op.Keep, op.Overlap = min(max(int(in[2].Const.Int(0)), 0), op.Candidates), float32(in[3].Const.Float(0))
	return op, op.Keep > 0
}

// Infer implements graph.Op.
func (s SuppressAll) Infer(in []graph.Info) ([]graph.Info, error) {
	if len(in) != 4 || !isScalar(in[2], tensor.Int64) || !isScalar(in[3], tensor.Float32) {
		return nil, fmt.Errorf("takes boxes, scores, a count and an overlap, not %v", in)
	}
	if _, err := (Suppress{Candidates: 1, Keep: 1}).Infer(in[:2]); err != nil {
		return nil, err
	}
	op, _ := s.settle(in)
	return result(tensor.Int32, in[1].Shape.With(2, op.Keep))
}

// Inline implements graph.Inliner.
func (s SuppressAll) Inline(b *graph.Builder, in []*graph.Value) []*graph.Value {
	if op, known := s.settle(graph.Infos(in)); known {
		return b.AddN(op, in[:2]...)
	}
	return nil
}

// Eval implements graph.Op.
func (s SuppressAll) Eval(in []*tensor.Tensor, out []graph.Info) ([]*tensor.Tensor, error) {
	op, _ := s.settle(infosOf(in))
	return op.Eval(in[:2], out)
}
