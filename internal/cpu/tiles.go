package cpu

import (
	"slices"

	"github.com/octane/octane/internal/cpu/simd"
)

// tiling is how a sliding kernel uses AMX, which wants rows in evenly spaced groups.
// Where a line of pixels ends, a group runs on through the padding, and those rows' sums are skipped.
type tiling struct {
	set    *simd.Set
	signed bool
	stride int
	chunks []tiledChunk
}

type tiledChunk struct {
	groups []int // where each starts in the data
	places []int // of each pixel among the sums
}

const groupSumBytes = simd.GroupRows * simd.TileSumBytes

// arrange groups the pixels of each chunk, and returns the memory that the sums need.
func (l *tiling) arrange(p *patch, offsets []int, chunk int) (bytes int) {
	l.stride = max(1, p.layout[len(p.layout)-1].output)
	for pixels := range slices.Chunk(offsets, chunk) {
		var c tiledChunk
		for _, offset := range pixels {
			if last := len(c.groups) - 1; last < 0 || !l.reaches(offset-c.groups[last]) {
				c.groups = append(c.groups, offset)
			}
			last := len(c.groups) - 1
			c.places = append(c.places, last*groupSumBytes+(offset-c.groups[last])/l.stride*simd.TileSumBytes)
		}
		l.chunks, bytes = append(l.chunks, c), max(bytes, len(c.groups)*groupSumBytes)
	}
	return bytes
}

func (l *tiling) reaches(distance int) bool {
	return distance > 0 && distance%l.stride == 0 && distance/l.stride < simd.GroupRows
}

// overreach is how far past the data a group may read.
func (l *tiling) overreach() int { return simd.GroupRows*l.stride + simd.StepWords*wordBytes }

var firstWord = []int{0}

// multiply does for the first pixels of a chunk what accumulate does. The bare sums go to spare, which may be the target.
func (l *tiling) multiply(t *thread, p *panel, c *coefficients, chunk, pixels int, steps []int, spare simd.Strided, to *target) {
	data, places := t.product.Data, l.chunks[chunk].places[:pixels]
	t.tiles.Data, t.tiles.Stride, t.tiles.Weights, t.tiles.WeightStep, t.tiles.Dst = data, l.stride, c.weights, c.step, spare.Start
	l.set.MultiplyTiles(&t.tiles, l.signed, p.vectors, l.chunks[chunk].groups[:places[pixels-1]/groupSumBytes+1], steps)
	t.product.Data = spare.Start
	accumulate(&t.product, p.multiplier, c, places, firstWord, spare, to)
	t.product.Data = data
}
