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
	samples    int
	rows       float64   // the elements in each channel
	specimens  []float32 // a few rows of each of the first samples
	kept       int       // how many rows of each
	bound      float32   // that the tensor never exceeds
	sample     []partial // scratch memory
}

type channelStatistics struct {
	lo, hi       peaks // the former negated
	sum, squares float64
	active       int // specimens that lie neither at zero nor at the bound
}

// partial is one channel of one sample. Its extremes are in the order of orderedBits.
type partial struct {
	lo, hi       int32
	sum, squares float32
}

func newStatistics(channels int) *statistics {
	return &statistics{
		channels: make([]channelStatistics, channels), sample: make([]partial, channels),
		kept: max(specimensPerSample/channels, 1), bound: float32(math.Inf(1)),
	}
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
	value := func(order int32) float32 { return math.Float32frombits(uint32(orderedBits(order))) }
	s.samples++
	for c, p := range sample {
		ch, lo, hi := &s.channels[c], value(p.lo), value(p.hi)
		ch.lo.add(-lo)
		ch.hi.add(hi)
		ch.sum, ch.squares = ch.sum+float64(p.sum), ch.squares+float64(p.squares)
	}
}

const (
	specimensPerSample = 1 << 11
	specimenSamples    = 128
)

// keepForCovariance asks for more specimens where the channels are many.
func (s *statistics) keepForCovariance() {
	const enoughRows, allowance = 32, 4
	s.kept = max(s.kept, min(enoughRows, allowance*specimensPerSample/len(s.channels)))
}

// collect keeps rows that are scattered by the golden ratio, so that no pattern in an image lines up with them.
func (s *statistics) collect(values []float32) {
	width := len(s.channels)
	rows := len(values) / width
	for i := range min(rows, s.kept, specimenSamples*s.kept-len(s.specimens)/width) {
		if rows > s.kept {
			_, place := math.Modf(float64(len(s.specimens)/width) * math.Phi)
			i = int(place * float64(rows))
		}
		row := values[i*width:][:width]
		s.specimens = append(s.specimens, row...)
		for c, x := range row {
			s.channels[c].active += int(tensor.BoolBits(x != 0) & tensor.BoolBits(x < s.bound))
		}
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
		lo, hi = min(lo, -float64(ch.lo[0])), max(hi, float64(ch.hi[0]))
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

// activity is the part of a channel's elements that are free to vary, and so are rounded. It is never taken to be zero.
func (s *statistics) activity(channel int) float64 {
	return float64(s.channels[channel].active+1) / float64(len(s.specimens)/len(s.channels)+1)
}
