package quant

import (
	"math"
	"slices"

	"github.com/octane/octane/internal/tensor"
)

// statistics sum up all that a tensor held during calibration, in constant memory.
type statistics struct {
	magnitudes histogram
	channels   []channelStatistics
	rows       float64   // the elements in each channel
	specimens  []float32 // a few rows of each of the first samples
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
	s.collect(values)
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

const (
	specimensPerSample = 1 << 11
	maxSpecimens       = 1 << 18
)

// collect keeps rows that are scattered by the golden ratio, so that no pattern in an image lines up with them.
func (s *statistics) collect(values []float32) {
	width := len(s.channels)
	rows := len(values) / width
	for i := range min(rows, max(specimensPerSample/width, 1)) {
		if len(s.specimens) >= maxSpecimens {
			return
		}
		if rows*width > specimensPerSample {
			_, place := math.Modf(float64(len(s.specimens)/width) * math.Phi)
			i = int(place * float64(rows))
		}
		s.specimens = append(s.specimens, values[i*width:][:width]...)
	}
}

// roundingBias returns, for each channel, by how much its codes exceed the exact ones on average.
// That is far from zero where a channel is nearly constant, or mostly below half a step.
func (s *statistics) roundingBias(coding *Coding) []float32 {
	width := len(s.channels)
	rows := float64(len(s.specimens) / width)
	inverse, zeros := tabulate(width, func(c int) float64 { return 1 / coding.scale(c) }), tabulate(width, coding.zero)
	sums, squares := make([]float64, width), make([]float64, width)
	for row := range slices.Chunk(s.specimens, width) {
		for c, x := range row {
			exact := float64(x*inverse[c] + zeros[c])
			excess := math.RoundToEven(exact) - exact
			sums[c], squares[c] = sums[c]+excess, squares[c]+excess*excess
		}
	}
	return tabulate(width, func(c int) float64 {
		// Only what stands out from the error of the estimate is believed.
		mean := sums[c] / rows
		doubt := (squares[c]/rows - mean*mean + 1/rows) / rows
		return mean * max(0, 1-doubt/(mean*mean+minScale))
	})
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
