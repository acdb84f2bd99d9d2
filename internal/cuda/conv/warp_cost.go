package conv

import (
	"github.com/octane/octane/internal/cuda/kernel"
	"github.com/octane/octane/internal/plan"
)

const (
	schedulers     = 4   // of a multiprocessor; each issues one warp's instruction a clock
	memoryLatency  = 700 // in clocks, like the rest
	barrierLatency = 100
)

// productsPerClock is a multiprocessor's rate of multiply-adds.
func (c warpConfig) productsPerClock(capability int) float64 {
	switch {
	case c.Unit == unitFMA && capability >= 70 && capability <= 80:
		return 64
	case c.Unit == unitFMA:
		return 128
	case c.Unit == unitDot4:
		return 256
	case capability == 80 || capability == 90:
		return 2048 / float64(c.Data.Size())
	}
	return 1024 / float64(c.Data.Size())
}

// cost estimates the time in microseconds. A step is bound by a multiprocessor's
// throughput if enough blocks share it, and otherwise by one block's latency.
func (t *warpTiling) cost(target kernel.Target) float64 {
	results := float64(t.rows() * t.columns())
	products := results * float64(t.Depth/t.Data.Size()) / t.productsPerClock(target.Capability)
	fragments := float64(t.Down * t.Across * (t.WarpRows + t.WarpColumns) * t.Depth)
	copying := float64(t.warps()*(15+8*t.Rank)+t.stageBytes()/t.Piece*(4+2*t.Rank)/32) / schedulers
	shared := (fragments + float64(t.stageBytes())) / sharedBytesPerClock
	issue := products + copying/2 + shared/4
	if t.Unit != unitMMA {
		shared += fragments / sharedBytesPerClock
		issue = products + copying + shared/4
	}
	throughput := max(issue, shared, float64(t.stageBytes())/cacheBytesPerClock*2/3)
	latency := max(throughput+barrierLatency+issue/float64(t.warps()), memoryLatency/float64(t.Stages-1))

	finishing := results * float64(1+len(t.Operands)+t.Slices) / (2 * resultsPerClock)
	blocks := plan.CeilDiv(t.tiles, target.Multiprocessors)
	steps, waves := float64(t.steps), float64(plan.CeilDiv(blocks, t.PerSM))
	busy, waiting := float64(blocks)*(steps*throughput+finishing), waves*(steps*latency+finishing+2*memoryLatency)
	memory := float64(t.Traffic()) / float64(memoryBytesPerClock*target.Multiprocessors)
	return 1 + (max(busy, waiting, memory)+0.1*(busy+waiting))/clocksPerMicrosecond
}
