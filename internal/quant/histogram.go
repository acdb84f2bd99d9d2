package quant

import (
	"math"
	"slices"
)

// A histogram counts magnitudes by their upper bits as float32s: 128 bins to the octave.
// It needs no range beforehand, so one pass over the data is enough and its order does not matter.
type histogram [1 << (31 - binShift)]uint64

const (
	binShift    = 16
	infiniteBin = 0x7f800000 >> binShift
)

func binOf(bits uint32) uint32 { return bits & math.MaxInt32 >> binShift }

func binEdge(bin int) float64 { return float64(math.Float32frombits(uint32(bin) << binShift)) }

// bin is a range of magnitudes that is not empty.
type bin struct{ from, to, count float64 }

// bins lists the magnitudes above zero, in order. None is above peak.
func (h *histogram) bins(peak float64) (bins []bin, total float64) {
	for i := 1; i < infiniteBin; i++ {
		if h[i] > 0 {
			bins, total = append(bins, bin{binEdge(i), min(binEdge(i+1), peak), float64(h[i])}), total+float64(h[i])
		}
	}
	return bins, total
}

func (h *histogram) finite() bool {
	return !slices.ContainsFunc(h[infiniteBin:], func(count uint64) bool { return count > 0 })
}

// clip returns the range that a method chooses, for codes that have so many steps above zero.
func (h *histogram) clip(o *Options, peak, steps float64) float64 {
	bins, total := h.bins(peak)
	switch {
	case total == 0 || o.Method == MinMax:
		return peak
	case o.Method == Percentile:
		return percentileRange(bins, (total+float64(h[0]))*(1-o.Percentile/100))
	case o.Method == Entropy:
		return entropyRange(evenBins(bins, peak, entropyBins), int(steps)+1) * peak
	}
	return leastErrorRange(bins, total, steps)
}

// percentileRange leaves at most excess values out.
func percentileRange(bins []bin, excess float64) float64 {
	for _, b := range slices.Backward(bins) {
		if excess -= b.count; excess < 0 {
			return b.to
		}
	}
	return bins[0].to
}

// clippingWeight is how much more harm clipping does than rounding noise of the same energy.
// It always takes from the strongest features, and does not average out over pixels.
const clippingWeight = 8

// leastErrorRange lowers the range for as long as finer steps gain more than clipping loses.
func leastErrorRange(bins []bin, total, steps float64) float64 {
	best, least := 0.0, math.Inf(1)
	var count, sum, squares float64 // of what is clipped
	for _, b := range slices.Backward(bins) {
		rounding := (total - count) * square(b.to/steps) / 12
		if loss := rounding + clippingWeight*(squares-2*b.to*sum+count*b.to*b.to); loss < least {
			best, least = b.to, loss
		}
		middle := (b.from + b.to) / 2
		count, sum, squares = count+b.count, sum+b.count*middle, squares+b.count*middle*middle
	}
	return best
}

// evenBins spreads the counts over bins of one width, from zero to peak.
func evenBins(bins []bin, peak float64, count int) []float64 {
	even, width := make([]float64, count), peak/float64(count)
	for _, b := range bins {
		first, last := min(int(b.from/width), count-1), min(int(b.to/width), count-1)
		if first == last {
			even[first] += b.count
			continue
		}
		for i := first; i <= last; i++ {
			overlap := min(b.to, float64(i+1)*width) - max(b.from, float64(i)*width)
			even[i] += b.count * max(overlap, 0) / (b.to - b.from)
		}
	}
	return even
}

const entropyBins = 2048

// entropyRange returns the part of the bins to keep, such that their distribution, with the
// rest piled on the last, has the least Kullback-Leibler divergence from itself in so many levels.
func entropyRange(counts []float64, levels int) float64 {
	counts[0] = counts[1] // a spike near zero is kept at any range, but would outweigh everything else
	// Running sums make each candidate cost its levels rather than its bins.
	mass, filled, information := make([]float64, len(counts)+1), make([]float64, len(counts)+1), make([]float64, len(counts)+1)
	for i, count := range counts {
		mass[i+1], filled[i+1], information[i+1] = mass[i]+count, filled[i], information[i]
		if count > 0 {
			filled[i+1]++
			information[i+1] += count * math.Log(count)
		}
	}
	total, best, least := mass[len(counts)], len(counts), math.Inf(1)
	for kept := levels; kept <= len(counts); kept += 2 {
		last := counts[kept-1]
		if last == 0 {
			continue
		}
		piled := last + total - mass[kept]
		divergence := information[kept-1] + piled*math.Log(piled) + total*math.Log(mass[kept]/total)
		for level := range levels {
			from, to := level*kept/levels, (level+1)*kept/levels
			sum, weight := mass[to]-mass[from], mass[to]-mass[from]
			if to == kept {
				weight += piled - last
			}
			if sum > 0 {
				divergence -= weight * math.Log(sum/(filled[to]-filled[from]))
			}
		}
		if divergence <= least {
			best, least = kept, divergence
		}
	}
	return float64(best) / float64(len(counts))
}
