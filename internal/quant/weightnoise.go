package quant

import (
	"math"
	"slices"
)

// weightNoise predicts the harm of rounding the weights that read a value, once its steps are folded into them.
type weightNoise struct {
	seen    *statistics
	readers []reader
	blames  []blame // one for each channel
}

// reader is some of a layer's filters.
type reader struct {
	depth   int
	filters []sampledFilter
}

type sampledFilter struct {
	first int       // of the channels that it reads
	peaks []float32 // its greatest weight on each of them
	harm  float64   // of its rounding, if its greatest weight and the variance of the codes were one
}

// blame is a channel's part in the noise, at one step.
type blame struct {
	step     float64
	pressure float64 // where it has a filter's greatest weight, a coarser step coarsens all the others
	exposure float64 // a finer step gives greater codes, which multiply the errors of its own weights
}

const (
	// sampledFilters is enough filters to tell how the weights will round.
	sampledFilters = 256
	// uncancelled is about how much of their rounding errors neighbouring taps leave.
	uncancelled = 0.6
)

func newWeightNoise(m *member, s *sensitivities) *weightNoise {
	seen := s.recipe.seen[m.Value]
	w := &weightNoise{seen: seen, blames: make([]blame, len(seen.channels))}
	for _, layer := range m.layers {
		// A depthwise filter's own scale makes up for any step.
		if f := filtersOf(layer); f.depth > 1 && s.filters[layer] != nil {
			w.readers = append(w.readers, newReader(f, s.filters[layer]))
		}
	}
	return w
}

func newReader(f filters, harms []float64) reader {
	r, stride := reader{depth: f.depth}, max(1, f.count/sampledFilters)
	rounding := float64(stride) * max(uncancelled*float64(f.taps), 1) / 12 / square(math.MaxInt8)
	for k := 0; k < f.count; k += stride {
		filter, first := f.at(k)
		peaks := tabulate(f.depth, func(c int) float64 { return float64(peak(filter[c*f.taps:][:f.taps])) })
		r.filters = append(r.filters, sampledFilter{first, peaks, harms[k] * rounding})
	}
	return r
}

// at returns the noise at the given steps, and divides the blame among the channels.
// That for a filter's greatest weight is shared by eighth powers, so that it shifts smoothly.
func (w *weightNoise) at(steps []float64) (noise float64) {
	variances := make([]float64, len(steps)+1) // of the codes, as a running sum
	for c, step := range steps {
		w.blames[c], variances[c+1] = blame{step: step}, variances[c]+w.seen.variance(c)/square(step)
	}
	for _, r := range w.readers {
		powers, groupErrors := make([]float64, r.depth), make([]float64, len(steps)/r.depth)
		for _, f := range r.filters {
			total := 0.0
			for c, peak := range f.peaks {
				powers[c] = square(square(square(float64(peak) * steps[f.first+c])))
				total += powers[c]
			}
			if total == 0 {
				continue
			}
			weightError := f.harm * math.Sqrt(math.Sqrt(slices.Max(powers)))
			harm := weightError * (variances[f.first+r.depth] - variances[f.first])
			noise, groupErrors[f.first/r.depth] = noise+harm, groupErrors[f.first/r.depth]+weightError
			harm /= total
			for c, power := range powers {
				w.blames[f.first+c].pressure += harm * power
			}
		}
		for c := range steps {
			w.blames[c].exposure += groupErrors[c/r.depth] * (variances[c+1] - variances[c])
		}
	}
	return noise
}

// near tells how the noise changes with one channel's step, up to a constant.
func (b blame) near(step float64) float64 {
	ratio := square(step / b.step)
	return b.pressure*square(ratio*ratio)/4 + b.exposure/ratio
}
