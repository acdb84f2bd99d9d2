package quant

import (
	"math"

	"github.com/octane/octane/internal/tensor"
)

// noiseModel predicts the harm that the steps of one value's channels do: coarse ones
// by rounding, fine ones by clipping, and uneven ones through the weights that they are folded into.
type noiseModel struct {
	channels []channelModel
	weights  *weightNoise
	dtype    tensor.DType
	steps    float64 // from zero to the end of the range, or between both ends if shifted
	shifted  bool    // the codes have a zero point
	bound    float64 // the value never exceeds it
	peakPart float64 // of a channel's elements in a sample, that a peak stands for
}

type channelModel struct {
	harm, activity float64
	lo, hi         tail
	balance        *balance // if the codes are shifted
}

// peakArea is about how many elements overshoot together.
const peakArea = 2

func newNoiseModel(m *member, s *sensitivities, signed, shifted bool) *noiseModel {
	seen, harms := s.recipe.seen[m.Value], s.read[m.Value]
	model := &noiseModel{
		weights: newWeightNoise(m, s), shifted: shifted,
		bound: math.Inf(1), peakPart: min(peakArea*float64(seen.samples)/seen.rows, 1),
	}
	model.dtype, model.steps = codeType(signed && !shifted)
	lo := fitTails(seen, harms, func(ch *channelStatistics) *peaks { return &ch.lo })
	hi := fitTails(seen, harms, func(ch *channelStatistics) *peaks { return &ch.hi })
	for c, harm := range harms {
		model.channels = append(model.channels, channelModel{harm: harm, activity: seen.activity(c), lo: lo[c], hi: hi[c]})
	}
	return model
}

// balance places the zero point of the channels that share it.
type balance struct {
	firm               span
	loLength, hiLength float64
}

func (b *balance) include(ch *channelModel) {
	*b = balance{b.firm.union(span{-ch.lo.firm, ch.hi.firm}), max(b.loLength, ch.lo.length()), max(b.hiLength, ch.hi.length())}
}

// divide covers the firm span, and gives the longer tail more of what is left.
func (b *balance) divide(width float64) span {
	spare := width - (b.firm.hi - b.firm.lo)
	hi := min(max(b.firm.hi+spare*b.hiLength/(b.hiLength+b.loLength), 0), width)
	return span{hi - width, hi}
}

// covered is the span of a channel's codes.
func (m *noiseModel) covered(c int, step float64) span {
	if m.shifted {
		return m.channels[c].balance.divide(step * m.steps)
	}
	return rangeSpan(step*m.steps, m.dtype == tensor.Int8)
}

// own is the harm that rounding and clipping do to a channel.
func (m *noiseModel) own(c int, step float64) float64 {
	ch, covered := &m.channels[c], m.covered(c, step)
	// What many samples reach may fill them, as a black background does.
	clipped := func(t *tail, limit float64) float64 {
		return m.peakPart*t.beyond(limit) + square(max(t.firm-limit, 0))
	}
	noise := ch.activity * step * step / 12
	if covered.hi < m.bound {
		noise += clipped(&ch.hi, covered.hi)
	}
	if m.shifted || m.dtype == tensor.Int8 {
		noise += clipped(&ch.lo, -covered.lo)
	}
	return ch.harm * noise
}
