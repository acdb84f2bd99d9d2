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

// round replaces taps with their codes.
func (r rounding) round(taps []float32) {
	if len(taps) == 1 || r.carry == 0 {
		for i, tap := range taps {
			taps[i] = nearest(tap)
		}
		return
	}
	var errors [maxCarriedTaps]float32
	column := 0
	for i, wanted := range taps {
		if column > 0 {
			wanted += r.carry * errors[i-1]
		}
		if i >= r.width {
			wanted += r.carry * errors[i-r.width]
			if column > 0 {
				wanted -= r.carry * r.carry * errors[i-r.width-1]
			}
		}
		taps[i] = nearest(wanted)
		errors[i] = wanted - taps[i]
		if column++; column == r.width {
			column = 0
		}
	}
}

func nearest(x float32) float32 {
	return float32(max(-math.MaxInt8, min(math.MaxInt8, int32(math.RoundToEven(float64(x))))))
}
