package quant

import (
	"slices"

	"gonum.org/v1/gonum/blas/gonum"
)

var blas gonum.Implementation

// feedbackBlock is how many channels make up for each other's rounding errors. The work grows with it.
const feedbackBlock = 256

// feedback lists a layer's channels in the order that their weights are rounded. Channels that vary together can
// stand in for each other, so one's weights can take on another's rounding errors, which then cancel in the sum.
type feedback []channelFeedback

type channelFeedback struct {
	channel int
	shares  []float32 // of the errors of the channels just before it in the list
	unique  float32   // the part of its variance for which no later channel can stand in
}

// noFeedback rounds each channel by itself.
func noFeedback(count int) feedback {
	f := make(feedback, count)
	for c := range f {
		f[c] = channelFeedback{channel: c, unique: 1}
	}
	return f
}

// feedbackFor works the feedback out from the specimens of the data. Few specimens allow only small blocks.
func feedbackFor(seen *statistics, coding *Coding) (f feedback) {
	width := len(seen.channels)
	block := min(feedbackBlock, len(seen.specimens)/width/2)
	if block < 2 {
		return noFeedback(width)
	}
	blocks := (width + block - 1) / block
	for i := range blocks {
		first, end := i*width/blocks, (i+1)*width/blocks
		f = append(f, factorize(seen.covariance(first, end-first, coding), first)...)
	}
	return f
}

// covariance is that of some channels' codes, times the specimens' number. It is damped, as those are few.
func (s *statistics) covariance(first, count int, coding *Coding) [][]float32 {
	const chunk = 256 // rows, so that their columns stay in the cache
	width, sums, columns := len(s.channels), make([][]float32, count), make([]float32, count*chunk)
	for i := range sums {
		sums[i] = make([]float32, count)
	}
	for rows := range slices.Chunk(s.specimens, chunk*width) {
		height := len(rows) / width
		for i := range count {
			mean, inverse := float32(s.mean(first+i)), float32(1/coding.scale(first+i))
			for row := range height {
				columns[i*chunk+row] = (rows[row*width+first+i] - mean) * inverse
			}
			for j := range i + 1 {
				sums[i][j] += blas.Sdot(height, columns[i*chunk:], 1, columns[j*chunk:], 1)
			}
		}
	}
	rows, trace := float32(len(s.specimens)/width), float32(0)
	for i := range sums {
		trace += sums[i][i]
	}
	for i := range sums {
		sums[i][i] += sums[i][i]*float32(count)/rows + trace/float32(count)/100 + 1
		for j := range i {
			sums[j][i] = sums[i][j]
		}
	}
	return sums
}

// factorize takes a covariance apart as Lᵀ D L: the shares lie below L's diagonal of ones, and D holds the unique variances.
// No channel makes up for the errors of the last, so at each turn the one with the least variance left goes last.
func factorize(matrix [][]float32, first int) feedback {
	f := noFeedback(len(matrix))
	for last := len(f) - 1; last >= 0; last-- {
		least := last
		for i := range last {
			if matrix[i][i] < matrix[least][least] {
				least = i
			}
		}
		f[least], f[last], matrix[least], matrix[last] = f[last], f[least], matrix[last], matrix[least]
		for _, row := range matrix {
			row[least], row[last] = row[last], row[least]
		}
		row := matrix[last]
		f[last] = channelFeedback{first + f[last].channel, row[:last], row[last]}
		blas.Sscal(last, 1/row[last], row, 1)
		for _, other := range matrix[:last] {
			blas.Saxpy(last, -other[last], row, 1, other, 1)
		}
	}
	return f
}

// carried is what a channel takes on, given the errors of those before it at one tap.
func (c *channelFeedback) carried(errors []float32) float32 {
	return blas.Sdot(len(c.shares), c.shares, 1, errors[len(errors)-len(c.shares):], 1)
}
