package quant

import (
	"math"

	"github.com/octane/octane/internal/graph"
)

// noiseModel predicts the noise that a coding of one value adds to the results of the layers that read it.
type noiseModel struct {
	seen    *statistics
	span    span
	bound   float64 // the value never exceeds it
	readers []*reader
}

// reader sums up a layer's weights.
type reader struct {
	filters
	energy []float64   // of the weights that read each channel
	peaks  [][]float32 // for some of the filters, the greatest weight on each channel
	firsts []int       // the first channel that each of those reads
	signal float64     // the variance of the layer's results, were the channels independent
}

// sampledFilters is enough filters to tell how the weights will round.
const sampledFilters = 32

func newNoiseModel(m *member, seen *statistics, s span) *noiseModel {
	model := &noiseModel{seen: seen, span: s, bound: math.Inf(1)}
	for _, layer := range m.layers {
		if dataChannels(layer) == m.channels {
			model.readers = append(model.readers, newReader(layer))
		}
	}
	if m.computedOn {
		even := &reader{energy: make([]float64, len(seen.channels))}
		for c := range even.energy {
			even.energy[c] = 1
		}
		model.readers = append(model.readers, even)
	}
	for _, r := range model.readers {
		for c, energy := range r.energy {
			r.signal += energy * seen.variance(c)
		}
		r.signal = max(r.signal, minScale)
	}
	return model
}

func newReader(layer *graph.Node) *reader {
	f := filtersOf(layer)
	r := &reader{filters: f, energy: make([]float64, f.depth*f.groups)}
	for k := range f.count {
		filter, first := f.at(k)
		for c := range f.depth {
			var energy float32
			for _, w := range filter[c*f.taps:][:f.taps] {
				energy += w * w
			}
			r.energy[first+c] += float64(energy)
		}
		if k%max(1, f.count/sampledFilters) == 0 {
			peaks := tabulate(f.depth, func(c int) float64 { return float64(peak(filter[c*f.taps:][:f.taps])) })
			r.peaks, r.firsts = append(r.peaks, peaks), append(r.firsts, first)
		}
	}
	return r
}

func (m *noiseModel) channelSpan(c int) span {
	ch := &m.seen.channels[c]
	return span{min(ch.lo[0], 0), max(ch.hi[0], 0)}.within(m.span.peak())
}

// strength is how much a channel counts for the readers.
func (m *noiseModel) strength(c int) (strength float64) {
	for _, r := range m.readers {
		strength += r.energy[c] / r.signal
	}
	return strength + math.SmallestNonzeroFloat32
}

// noise is the sum over the readers of the variance added, relative to that of their
// results. The scales follow the ranges of their channels with the given exponent.
func (m *noiseModel) noise(coding *Coding, exponent float64) (noise float64) {
	count, density := len(m.seen.channels), m.seen.density()
	steps, codeVariance := make([]float64, count), make([]float64, count+1) // the latter is a running sum
	for c := range steps {
		steps[c] = coding.scale(c)
		codeVariance[c+1] = codeVariance[c] + m.seen.variance(c)/square(steps[c])
		noise += m.strength(c) * (density*square(steps[c])/12 + m.overshoot(coding, c, exponent))
	}
	for _, r := range m.readers {
		var rounding float64
		for i, peaks := range r.peaks {
			first, greatest := r.firsts[i], 0.0
			for c, w := range peaks {
				if scaled := float64(w) * steps[first+c]; scaled > greatest {
					greatest = scaled
				}
			}
			rounding += square(greatest/math.MaxInt8) / 12 * float64(r.taps) * (codeVariance[first+r.depth] - codeVariance[first])
		}
		noise += rounding * float64(r.count) / float64(max(len(r.peaks), 1)) / r.signal
	}
	return noise
}

// overshoot estimates the harm that clipping does to a channel in new samples, by what
// its most extreme sample would have lost had the scale been chosen without that one.
func (m *noiseModel) overshoot(coding *Coding, c int, exponent float64) float64 {
	ch, known := &m.seen.channels[c], m.channelSpan(c)
	others := span{min(ch.lo[1], 0), max(ch.hi[1], 0)}.within(m.span.peak())
	if known.peak() == 0 || coding.scale(c)*math.MaxUint8 >= m.bound*0.999 {
		return 0
	}
	least, greatest := coding.bounds()
	floor := minShare * m.span.peak()
	step := coding.scale(c) * math.Pow(max(others.peak(), floor)/max(known.peak(), floor), exponent)
	over, under := known.hi-(greatest-coding.zero(c))*step, (least-coding.zero(c))*step-known.lo
	return clippingWeight * peakArea * (square(max(over, 0)) + square(max(under, 0))) / m.seen.rows
}

// peakArea is about how many elements overshoot together.
const peakArea = 4
