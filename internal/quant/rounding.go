package quant

import (
	"math"

	"github.com/octane/octane/internal/graph"
	"github.com/octane/octane/internal/ops"
	"github.com/octane/octane/internal/tensor"
)

// filterRounder turns a layer's filters into codes.
type filterRounder struct {
	across feedback
	within rounding
	taps   int
}

func newFilterRounder(layer *graph.Node, data *Coding, seen *statistics) filterRounder {
	f := filtersOf(layer)
	r := filterRounder{across: noFeedback(f.depth), within: roundingFor(layer), taps: f.taps}
	if seen != nil && f.groups == 1 {
		r.across = feedbackFor(seen, data)
	}
	return r
}

// In a short filter few errors are left uncancelled, so that one of some slightly different scales leaves them much smaller.
const (
	maxShortFilter = 160
	scalesTried    = 16
	scaleSpread    = 0.1
)

// round fills in a filter's codes, and returns their scale.
func (r filterRounder) round(codes []int8, filter []float32) float32 {
	greatest := peak(filter)
	if greatest < minScale {
		greatest = 1
	}
	finest := greatest / math.MaxInt8
	best, least := finest, math.Inf(1)
	for i := 0; i < scalesTried && len(filter) <= maxShortFilter; i++ {
		coarser := 1 + scaleSpread*float32(i)/scalesTried
		if left := float64(r.roundAt(finest*coarser, codes, filter) * coarser * coarser); left < least {
			best, least = finest*coarser, left
		}
	}
	r.roundAt(best, codes, filter)
	return best
}

// roundAt fills in the codes for a given scale, and returns the variance that their errors add, in codes.
func (r filterRounder) roundAt(scale float32, codes []int8, filter []float32) (left float32) {
	depth, inverse := len(filter)/r.taps, 1/scale
	errors, wanted := make([]float32, len(filter)), make([]float32, r.taps) // the former by tap, then in the order of rounding
	for i := range r.across {
		feed := &r.across[i]
		c := feed.channel
		taps := filter[c*r.taps:][:r.taps]
		for t, tap := range taps {
			wanted[t] = tap*inverse + feed.carried(errors[t*depth:][:i])
		}
		left += r.within.round(wanted) * feed.unique
		for t, code := range wanted {
			codes[c*r.taps+t], errors[t*depth+i] = int8(code), taps[t]*inverse-code
		}
	}
	return left
}

// neighbourCorrelation is above that of adjacent pixels in most feature maps: smooth errors do
// more harm than their size suggests, since later layers do not average them out.
const neighbourCorrelation = 0.95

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

// round replaces taps with their codes. It returns the variance of the error that is left, for data of variance one.
func (r rounding) round(taps []float32) (left float32) {
	if len(taps) == 1 || r.carry == 0 {
		for i, tap := range taps {
			taps[i] = nearest(tap)
			left += (tap - taps[i]) * (tap - taps[i])
		}
		return left
	}
	var errors [maxCarriedTaps]float32
	column, unexplained := 0, 1-r.carry*r.carry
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
		share := float32(1) // of this error that no later tap makes up for
		if i+r.width < len(taps) {
			share = unexplained
		}
		if column++; column == r.width {
			column = 0
		} else {
			share *= unexplained
		}
		left += share * errors[i] * errors[i]
	}
	return left
}

func nearest(x float32) float32 {
	return float32(max(-math.MaxInt8, min(math.MaxInt8, int32(math.RoundToEven(float64(x))))))
}
