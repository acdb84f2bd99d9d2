package quant

import (
	"math"

	"github.com/octane/octane/internal/graph"
	"github.com/octane/octane/internal/ops"
	"github.com/octane/octane/internal/tensor"
)

// neighbourCorrelation is that of adjacent pixels in a typical feature map.
const neighbourCorrelation = 0.75

// rounding rounds the taps of one channel of a filter, so that their errors cancel: adjacent
// pixels are alike, so a tap makes up for most of what its earlier neighbours lost.
type rounding struct {
	width int // of a row of taps
	carry float32
}

func roundingFor(layer *graph.Node) rounding {
	if conv, ok := layer.Op.(ops.Conv); ok && tensor.Shape(conv.Kernel).Size() <= maxCarriedTaps {
		return rounding{conv.Kernel[len(conv.Kernel)-1], neighbourCorrelation}
	}
	return rounding{}
}

const maxCarriedTaps = 128

// apply rounds taps times factor. It returns the sum of the codes, and what that falls short of the exact sum.
func (r rounding) apply(rounded []int8, taps []float32, factor float32) (sum, lost float32) {
	if len(taps) == 1 || r.carry == 0 {
		for i, tap := range taps {
			code := nearest(tap * factor)
			rounded[i], sum, lost = int8(code), sum+code, lost+tap*factor-code
		}
		return sum, lost
	}
	var errors [maxCarriedTaps]float32
	column := 0
	for i, tap := range taps {
		wanted := tap * factor
		if column > 0 {
			wanted += r.carry * errors[i-1]
		}
		if i >= r.width {
			wanted += r.carry * errors[i-r.width]
			if column > 0 {
				wanted -= r.carry * r.carry * errors[i-r.width-1]
			}
		}
		code := nearest(wanted)
		errors[i], rounded[i], sum, lost = wanted-code, int8(code), sum+code, lost+tap*factor-code
		if column++; column == r.width {
			column = 0
		}
	}
	return sum, lost
}

func nearest(x float32) float32 {
	return float32(max(-math.MaxInt8, min(math.MaxInt8, int32(math.RoundToEven(float64(x))))))
}
