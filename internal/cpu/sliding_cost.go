package cpu

import (
	"github.com/octane/octane/internal/cpu/simd"
	"github.com/octane/octane/internal/plan"
)

func (s *sliding) weightBytes() int {
	return len(s.groups) * len(s.groups[0].panels) * s.depth * s.widest().rowBytes
}

// mostChunkPixels is a multiple of every tile's height.
const mostChunkPixels = 240

// chunkFor keeps the sums in the first-level cache, unless the weights would then be fetched from afar too often.
func (s *sliding) chunkFor(pixels, panels int) int {
	most := 48
	if panels*s.depth*s.widest().rowBytes > secondLevelBytes {
		most = mostChunkPixels
	} else if s.widest().rowBytes <= 2*cacheLine || s.tiling != nil {
		most = 96
	}
	return plan.RoundUp(plan.CeilDiv(pixels, plan.CeilDiv(pixels, most)), s.rowUnit())
}

func (b *builder) divideSliding(s *sliding) {
	const mostPixels = 2048
	s.division = b.divide(boxings(s.axes, mostPixels, s.rowUnit()), len(s.groups), len(s.groups[0].panels), s.taskCycles)
	s.cycles = b.withWeights(s.cycles, s.weightBytes())
}

// rowUnit is the number of pixels that are multiplied at once.
func (s *sliding) rowUnit() int {
	if s.tiling != nil {
		return simd.GroupRows
	}
	return s.widest().multiplier.Height()
}

func (s *sliding) taskCycles(boxes boxing, panels int) (cycles float64, fits bool) {
	first, pixels := s.widest(), boxes.pixels()
	weights := panels * s.depth * first.rowBytes
	cycles = float64(panels) * productCycles(first, pixels, s.depth)
	if s.tiling != nil {
		cycles = float64(panels*first.vectors*(plan.RoundUp(pixels, simd.GroupRows)+simd.GroupRows/2)) * (float64(s.depth)/10 + 3)
	}
	if weights > secondLevelBytes {
		cycles = overlapped(cycles, float64(weights*plan.CeilDiv(pixels, s.chunkFor(pixels, panels)))/farBytesPerCycle)
	}
	cycles += 300 + float64(weights)/64 + 2*float64(pixels*panels*first.vectors)
	if s.staging == nil {
		return cycles + float64(pixels*s.groups[0].channels.count)/16, weights <= secondLevelBytes
	}
	bytes, lines := boxes.stagedSize(s.staging.pixelBytes)
	cycles += float64(bytes)/16 + 60*float64(lines)
	if bytes > secondLevelBytes || bytes > firstLevelBytes && s.form >= simd.Lanewise {
		return cycles + float64(bytes)/8*max(1, float64(bytes)/(4*secondLevelBytes)), false
	}
	return cycles, weights <= secondLevelBytes
}
