package cpu

import (
	"github.com/octane/octane/internal/plan"
)

// The estimates assume a core with two vector multipliers, and caches no larger than these.
const (
	firstLevelBytes  = 24 << 10
	secondLevelBytes = 256 << 10
	farBytesPerCycle = 10 // from the last-level cache
)

// elapsed estimates the cycles that equal tasks take on all threads.
func (c *compiler) elapsed(tasks int, cycles float64) float64 {
	const wake, straggling = 2500, 0.1
	if tasks == 1 || c.threads == 1 {
		return float64(tasks) * cycles
	}
	return wake + cycles*(float64(plan.CeilDiv(tasks, c.threads))+straggling)
}

// withWeights adds that a layer's weights come from memory once, which threads speed up less than they do arithmetic.
func (c *compiler) withWeights(cycles float64, bytes int) float64 {
	return overlapped(cycles, float64(bytes)/(2+2.5*float64(min(c.threads, 16))))
}

// overlapped is the time for two activities that mostly hide each other.
func overlapped(a, b float64) float64 { return max(a, b) + 0.2*min(a, b) }

// productCycles estimates one panel's product. Rows that fill no tile wait on each other.
func productCycles(p *panel, rows, depth int) float64 {
	fours := rows % p.multiplier.Height() / 4
	ones := rows % 2
	if rows < 4 || p.multiplier.Height() == 8 {
		ones = rows % 4
	}
	padded := float64(rows*p.vectors + ones*(8-p.vectors) + fours*max(8-4*p.vectors, 0))
	return padded * (float64(depth)/2 + 2)
}
