package conv

import (
	"github.com/octane/octane/internal/cuda/kernel"
	"github.com/octane/octane/internal/plan"
)

// Rates of one of Hopper's multiprocessors, for each clock.
const (
	clocksPerMicrosecond = 1750
	productBytesPerClock = 4096 // multiply-adds, times the size of an operand
	sharedBytesPerClock  = 128
	cacheBytesPerClock   = 48
	memoryBytesPerClock  = 15
	resultsPerClock      = 28
)

// cost estimates the time in microseconds.
func (t *hopperTiling) cost(target kernel.Target) float64 {
	rows, columns := float64(t.rows()), float64(t.Columns)
	depth := float64(t.taps * t.chunks * t.Depth)
	products := max(rows*columns*depth/productBytesPerClock, rows/blockRows*(blockRows+columns)*depth/sharedBytesPerClock)
	loads := float64(t.steps*t.stageBytes()) / cacheBytesPerClock
	results := rows * columns / resultsPerClock * (1 + 0.4*float64(len(t.Operands)))

	tiles := float64(plan.CeilDiv(t.rowTiles*t.columnTiles, t.grid) * plan.CeilDiv(t.grid, target.Multiprocessors))
	multiply := max(products, loads) + 40*float64(t.steps)/float64(min(t.stages, 4))
	clocks := tiles * max(products+results+300, loads)
	if overlap := float64(t.Teams * t.PerSM); overlap > 1 {
		clocks = (tiles-1)*max(multiply, results, (multiply+results+600)/overlap) + multiply + results
	}
	memory := float64(t.Traffic()) / float64(memoryBytesPerClock*target.Multiprocessors)
	clocks = max(clocks, memory) + 0.1*min(clocks, memory)
	if t.PerSM == 1 { // nothing can start until the previous kernel's block has left
		clocks += 1500 + float64(t.residentBytes())/cacheBytesPerClock
	}
	return 1 + clocks/clocksPerMicrosecond
}
