package ops

import (
	"fmt"
	"math"

	"github.com/octane/octane/internal/graph"
	"github.com/octane/octane/internal/tensor"
)

// Pool takes the maximum or the average of each window of N x C x ... data.
// A maximum ignores the padding and keeps the data's type. An average of codes
// is their exact sum as a float32, divided by the count.
type Pool struct {
	Window
	Average      bool `json:",omitempty"`
	CountPadding bool `json:",omitempty"` // an average counts the padding, but never what overhangs it
}

// Infer implements graph.Op.
func (p Pool) Infer(in []graph.Info) ([]graph.Info, error) {
	if err := checkInputs(in, 1, 1); err != nil {
		return nil, err
	}
	x := in[0]
	if !x.DType.IsFloat() && !x.DType.IsQuantized() {
		return nil, fmt.Errorf("cannot pool %v", x)
	}
	sweeps, err := p.Sweeps(x.Shape)
	if err != nil {
		return nil, err
	}
	if p.Average {
		x.DType = Wide(x.DType)
	}
	return result(x.DType, sweptShape(x.Shape[0], x.Shape[1], sweeps))
}

// Count is the number of taps along one axis by which an average at the given output is divided.
func (p Pool) Count(s Sweep, output int) int {
	from, to, count := 0, s.In, 0
	if p.CountPadding {
		from, to = -s.Before, s.In+s.After
	}
	for k := range s.Kernel {
		if i := output*s.Stride - s.Before + k*s.Dilation; i >= from && i < to {
			count++
		}
	}
	return count
}

// Eval implements graph.Op.
func (p Pool) Eval(in []*tensor.Tensor, out []graph.Info) ([]*tensor.Tensor, error) {
	shape := in[0].Shape()
	sweeps, err := p.Sweeps(shape)
	if err != nil {
		return nil, err
	}
	x, y, plane := floats(in[0]), tensor.New(out[0].DType, out[0].Shape), shape[2:].Size()
	for flat, index := range y.Shape().Indices() {
		channel, sum, greatest := x[(index[0]*shape[1]+index[1])*plane:], 0.0, math.Inf(-1)
		for _, place := range p.taps(sweeps, index[2:]) {
			sum, greatest = sum+channel[place], max(greatest, channel[place])
		}
		if !p.Average {
			y.SetFloat(flat, greatest)
			continue
		}
		count := 1
		for axis, s := range sweeps {
			count *= p.Count(s, index[2+axis])
		}
		y.SetFloat(flat, average(y.DType(), sum, count))
	}
	return only(y)
}

// average rounds the sum to the result's type first, as a kernel does.
func average(result tensor.DType, sum float64, count int) float64 {
	return result.Float(result.FromFloat(sum)) / float64(count)
}
