package quant

import (
	"math"

	"github.com/octane/octane/internal/tensor"
)

// statistics sum up all that a tensor held during calibration, in constant memory.
type statistics struct {
	magnitudes histogram
	channels   []channelStatistics
	rows       float64   // the elements in each channel
	sample     []partial // scratch memory
}

// channelStatistics hold the extremes of the two most extreme samples. The
// runner-up tells how far a sample that calibration has not seen may overshoot.
type channelStatistics struct {
	lo, hi       [2]float64
	sum, squares float64
}

// partial is one channel of one sample. Its extremes are in the order of orderedBits.
type partial struct {
	lo, hi       int32
	sum, squares float32
}

func newStatistics(channels int) *statistics {
	s := &statistics{channels: make([]channelStatistics, channels), sample: make([]partial, channels)}
	for i := range s.channels {
		s.channels[i] = channelStatistics{lo: [2]float64{math.Inf(1), math.Inf(1)}, hi: [2]float64{math.Inf(-1), math.Inf(-1)}}
	}
	return s
}

// orderedBits turns the bits of floats into integers of the same order, and back. Those compare without branches.
func orderedBits(bits int32) int32 { return bits ^ bits>>31&math.MaxInt32 }

// add takes one sample, whose channels are innermost.
func (s *statistics) add(values []float32) {
	if len(values) == 0 {
		return
	}
	sample, width := s.sample, len(s.sample)
	for c := range sample {
		sample[c] = partial{lo: math.MaxInt32, hi: math.MinInt32}
	}
	bits := tensor.Reinterpret[int32](values)
	for ; len(values) >= width; values, bits = values[width:], bits[width:] {
		row, rowBits := values[:len(sample)], bits[:len(sample)]
		for c := range sample {
			p, x, order := &sample[c], row[c], orderedBits(rowBits[c])
			p.lo, p.hi, p.sum, p.squares = min(p.lo, order), max(p.hi, order), p.sum+x, p.squares+x*x
			s.magnitudes[binOf(uint32(rowBits[c]))]++
		}
		s.rows++
	}
	value := func(order int32) float64 { return float64(math.Float32frombits(uint32(orderedBits(order)))) }
	for c, p := range sample {
		ch, lo, hi := &s.channels[c], value(p.lo), value(p.hi)
		ch.lo = [2]float64{min(ch.lo[0], lo), min(ch.lo[1], max(ch.lo[0], lo))}
		ch.hi = [2]float64{max(ch.hi[0], hi), max(ch.hi[1], min(ch.hi[0], hi))}
		ch.sum, ch.squares = ch.sum+float64(p.sum), ch.squares+float64(p.squares)
	}
}

// extremes returns the least and the greatest value, or zero if that is beyond them.
func (s *statistics) extremes() (lo, hi float64) {
	for _, ch := range s.channels {
		lo, hi = min(lo, ch.lo[0]), max(hi, ch.hi[0])
	}
	return lo, hi
}

func (s *statistics) peak() float64 {
	lo, hi := s.extremes()
	return max(-lo, hi)
}

func (s *statistics) mean(channel int) float64 { return s.channels[channel].sum / s.rows }

func (s *statistics) variance(channel int) float64 {
	return max(s.channels[channel].squares/s.rows-square(s.mean(channel)), 0)
}

// density is the part of the elements that are not zero.
func (s *statistics) density() float64 {
	return 1 - float64(s.magnitudes[0])/(s.rows*float64(len(s.channels)))
}
