package conv

import (
	"github.com/octane/octane/internal/cuda/kernel"
	"github.com/octane/octane/internal/plan"
)

// These describe one of Hopper's multiprocessors. Except for the first three, they are
// fitted to the measured times of ten thousand tactics on two hundred layers, so as to rank them.
const (
	clocksPerMicrosecond = 1850
	productBytesPerClock = 4096 // multiply-adds, times the size of an operand
	sharedBytesPerClock  = 128

	cacheBytesPerClock    = 66
	memoryBytesPerClock   = 25
	residentBytesPerClock = 156
	resultsPerClock       = 64
	storesPerClock        = 5.6 // of one thread each

	rowClocks, productClocks, stepClocks, stageLatency = 1.9, 26.5, 44, 600
	tileClocks, launchClocks                           = 150, 2250

	operandWork, primitiveWork = 1.2, 0.9 // in results
	unhiddenWork, unhiddenWait = 0.75, 0.68
	pairedLoss                 = 0.06
)

// cost estimates the time in microseconds.
func (t *hopperTiling) cost(target kernel.Target) float64 {
	rows, columns, depth := float64(t.rows()), float64(t.Columns), float64(t.taps*t.chunks*t.Depth)
	steps, loaded := float64(t.steps), float64(t.steps*t.loadedBytes())
	products := max(rows*columns*depth/productBytesPerClock, rows/blockRows*(blockRows+columns)*depth/sharedBytesPerClock, depth/32*productClocks)
	multiply := max(products, loaded/cacheBytesPerClock, loaded/float64(t.Depth)*rowClocks, steps*(stepClocks+stageLatency/float64(t.stages)))
	work := 1 + operandWork*float64(len(t.Operands)) + primitiveWork*float64(max(0, t.primitives-6))
	results := rows * columns * (work/resultsPerClock + 1/float64(t.Finish.Run)/storesPerClock)

	blocks := plan.CeilDiv(t.grid, target.Multiprocessors)
	tiles := float64(plan.CeilDiv(t.rowTiles*t.columnTiles, t.grid) * blocks)
	each := max(max(multiply, results)+unhiddenWork*min(products, results), (products+results+tileClocks)/min(tiles, float64(t.Teams*blocks)))
	clocks := (tiles-1)*each + multiply + results + tileClocks
	memory := float64(t.traffic) / float64(memoryBytesPerClock*target.Multiprocessors)
	clocks = (max(clocks, memory) + unhiddenWait*min(clocks, memory)) * (1 + pairedLoss*float64(t.PerSM-1))
	if tiles > 1 {
		clocks += float64(t.residentBytes()) / residentBytesPerClock
	}
	return (launchClocks + clocks) / clocksPerMicrosecond
}
