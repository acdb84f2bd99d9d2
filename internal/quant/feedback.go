package quant

import "slices"

// feedbackBlock is how many channels make up for each other's rounding errors. The work grows with it.
const feedbackBlock = 64

// feedback has an entry for each channel. Channels that vary together can stand in for
// each other, so one's weights can take on another's rounding errors, which then cancel in the sum.
type feedback []channelFeedback

type channelFeedback struct {
	shares []float32 // of the errors of the earlier channels in its block
	unique float32   // the part of its variance for which no later channel can stand in
}

// feedbackFor works the feedback out for all channels, from the specimens of the data. It is nil if those are too few.
func feedbackFor(seen *statistics, coding *Coding) feedback {
	width := len(seen.channels)
	rows := len(seen.specimens) / width
	if rows < 2*min(width, feedbackBlock) {
		return nil
	}
	f := make(feedback, width)
	for first := 0; first < width; first += feedbackBlock {
		copy(f[first:], factorize(seen.covariance(first, min(feedbackBlock, width-first), coding)))
	}
	return f
}

// covariance is the lower triangle of that of some channels' codes. It is damped, as the specimens are few.
func (s *statistics) covariance(first, count int, coding *Coding) [][]float64 {
	width, sums := len(s.channels), make([][]float64, count)
	for i := range sums {
		sums[i] = make([]float64, i+1)
	}
	means := tabulate(count, func(i int) float64 { return s.mean(first + i) })
	centred := make([]float64, count)
	for row := range slices.Chunk(s.specimens, width) {
		for i, x := range row[first:][:count] {
			centred[i] = float64(x-means[i]) / coding.scale(first+i)
			for j := range sums[i] {
				sums[i][j] += centred[i] * centred[j]
			}
		}
	}
	rows, trace := float64(len(s.specimens)/width), 0.0
	for i := range sums {
		trace += sums[i][i]
	}
	for i := range sums {
		sums[i][i] += sums[i][i]*float64(count)/rows + trace/float64(count)/100 + 1
	}
	return sums
}

// factorize takes a symmetric matrix apart as Lᵀ D L. The shares lie below L's diagonal of ones, and D holds the unique variances.
func factorize(lower [][]float64) feedback {
	f := make(feedback, len(lower))
	for i, row := range slices.Backward(lower) {
		f[i] = channelFeedback{tabulate(i, func(j int) float64 { return row[j] / row[i] }), float32(row[i])}
		for j := range i {
			for k := range lower[j] {
				lower[j][k] -= row[j] * row[k] / row[i]
			}
		}
	}
	return f
}

// carried is what channel c takes on, given the errors of the earlier channels at one tap.
func (f feedback) carried(c int, errors []float32) (sum float32) {
	if f == nil {
		return 0
	}
	shares := f[c].shares
	errors = errors[c-len(shares):][:len(shares)]
	for i, share := range shares {
		sum += share * errors[i]
	}
	return sum
}

// harm is how much an error counts that is left in channel c.
func (f feedback) harm(c int) float32 {
	if f == nil {
		return 1
	}
	return f[c].unique
}
