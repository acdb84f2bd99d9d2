package ops

import (
	"fmt"

	"github.com/octane/octane/internal/graph"
	"github.com/octane/octane/internal/tensor"
)

// Resample makes each position along an axis from a weighted sum of taps. Its inputs are float or
// quantised data, int32 positions and float32 weights; the last two have the shape outputs x taps.
// A position outside the data is clamped to it.
type Resample struct {
	Axis int
}

// Infer implements graph.Op.
func (r Resample) Infer(in []graph.Info) ([]graph.Info, error) {
	if err := checkInputs(in, 3, 3); err != nil {
		return nil, err
	}
	x, positions, weights := in[0], in[1], in[2]
	if err := checkAxes(x.Shape, r.Axis); err != nil {
		return nil, err
	}
	if !Wide(x.DType).IsFloat() || positions.DType != tensor.Int32 || weights.DType != tensor.Float32 ||
		len(positions.Shape) != 2 || !positions.Shape.Compatible(weights.Shape) || x.Shape[r.Axis] == 0 && positions.Shape[0] > 0 {
		return nil, fmt.Errorf("cannot resample %v at %v with weights %v", x, positions, weights)
	}
	return result(Wide(x.DType), x.Shape.With(r.Axis, positions.Shape[0]))
}

// Eval implements graph.Op.
func (r Resample) Eval(in []*tensor.Tensor, out []graph.Info) ([]*tensor.Tensor, error) {
	x, y := floats(in[0]), tensor.New(out[0].DType, out[0].Shape)
	positions, weights := tensor.Data[int32](in[1]), tensor.Data[float32](in[2])
	size, outputs, taps := in[0].Shape()[r.Axis], in[1].Shape()[0], in[1].Shape()[1]
	inner := y.Shape()[r.Axis+1:].Size()
	for flat := range y.Len() {
		line, output, sum := flat/inner/outputs*size*inner+flat%inner, flat/inner%outputs, 0.0
		for tap := output * taps; tap < (output+1)*taps; tap++ {
			sum += float64(weights[tap]) * x[line+min(max(int(positions[tap]), 0), size-1)*inner]
		}
		y.SetFloat(flat, sum)
	}
	return only(y)
}
