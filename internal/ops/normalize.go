package ops

import (
	"fmt"
	"math"

	"github.com/octane/octane/internal/graph"
	"github.com/octane/octane/internal/tensor"
)

// Softmax scales the exponentials along an axis to a sum of one, or gives the logarithms of that.
type Softmax struct {
	Axis int
	Log  bool `json:",omitempty"`
}

// Infer implements graph.Op.
func (s Softmax) Infer(in []graph.Info) ([]graph.Info, error) { return inferNormalized(in, s.Axis) }

// Eval implements graph.Op.
func (s Softmax) Eval(in []*tensor.Tensor, out []graph.Info) ([]*tensor.Tensor, error) {
	x, y := floats(in[0]), tensor.New(out[0].DType, out[0].Shape)
	for _, group := range groups(y.Shape(), []int{s.Axis}) {
		greatest, sum := math.Inf(-1), 0.0
		for _, at := range group {
			greatest = max(greatest, x[at])
		}
		for _, at := range group {
			sum += math.Exp(x[at] - greatest)
		}
		for _, at := range group {
			if s.Log {
				y.SetFloat(at, x[at]-greatest-math.Log(sum))
			} else {
				y.SetFloat(at, math.Exp(x[at]-greatest)/sum)
			}
		}
	}
	return only(y)
}

// Normalize gives the elements along some axes a mean of zero and a variance of
// one. A layer's learned scale and shift are a Map that follows.
type Normalize struct {
	Axes    []int
	Epsilon float32
	RMS     bool `json:",omitempty"` // divide by the root mean square and leave the mean in
}

// Infer implements graph.Op.
func (n Normalize) Infer(in []graph.Info) ([]graph.Info, error) {
	return inferNormalized(in, n.Axes...)
}

// Eval implements graph.Op.
func (n Normalize) Eval(in []*tensor.Tensor, out []graph.Info) ([]*tensor.Tensor, error) {
	x, y := floats(in[0]), tensor.New(out[0].DType, out[0].Shape)
	for _, group := range groups(y.Shape(), n.Axes) {
		count, mean, variance := float64(len(group)), 0.0, 0.0
		if !n.RMS {
			for _, at := range group {
				mean += x[at]
			}
			mean /= count
		}
		for _, at := range group {
			variance += (x[at] - mean) * (x[at] - mean) / count
		}
		for _, at := range group {
			y.SetFloat(at, (x[at]-mean)/math.Sqrt(variance+float64(n.Epsilon)))
		}
	}
	return only(y)
}

func inferNormalized(in []graph.Info, axes ...int) ([]graph.Info, error) {
	x, err := soleInput(in, axes...)
	if err != nil {
		return nil, err
	}
	if !x.DType.IsFloat() {
		return nil, fmt.Errorf("takes floats, not %v", x)
	}
	return result(Wide(x.DType), x.Shape)
}
