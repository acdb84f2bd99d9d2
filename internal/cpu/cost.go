package cpu

import (
	"iter"
	"math"

	"github.com/octane/octane/internal/plan"
)

// The estimates assume a core with two vector multipliers, and caches no larger than these.
const (
	firstLevelBytes  = 24 << 10
	secondLevelBytes = 256 << 10
	farBytesPerCycle = 10 // from the last-level cache
)

// The cycles that a task should last: enough to repay waking a thread, and few enough to balance the load.
const (
	leastTaskCycles = 8_000
	mostTaskCycles  = 400_000
)

// share returns how many of count items, which cost some cycles each, make a task.
func (c *compiler) share(count int, cycles float64) int {
	const tasksPerThread = 4
	even := plan.CeilDiv(count, tasksPerThread*c.threads)
	length := max(1, min(max(even, int(leastTaskCycles/cycles)), int(mostTaskCycles/cycles)))
	return plan.CeilDiv(count, plan.CeilDiv(count, length))
}

// shares yields lengths of at most limit that divide count evenly, the longest first.
func shares(count, limit int) iter.Seq[int] {
	return func(yield func(int) bool) {
		for parts := plan.CeilDiv(count, limit); ; {
			length := plan.CeilDiv(count, parts)
			if !yield(length) || length == 1 {
				return
			}
			parts = max(plan.CeilDiv(count, length-1), parts+parts/16)
		}
	}
}

// division is how a window's work is cut into tasks, and the cycles that they are estimated to take together.
type division struct {
	boxes  boxing
	share  int // the panels of a task
	cycles float64
}

// divide finds the fastest division of some groups of panels. estimate gives a task's cycles,
// and whether its data fits the caches so well that smaller tasks would only serve more threads.
func (c *compiler) divide(candidates iter.Seq[boxing], groups, panels int, estimate func(boxes boxing, share int) (cycles float64, fits bool)) division {
	best, plenty := division{cycles: math.Inf(1)}, 4*c.threads
	for boxes := range candidates {
		count, fits := boxes.count()*groups, false
		for share := range shares(panels, panels) {
			var cycles float64
			tasks := count * plan.CeilDiv(panels, share)
			if cycles, fits = estimate(boxes, share); c.elapsed(tasks, cycles) < best.cycles {
				best = division{boxes, share, c.elapsed(tasks, cycles)}
			}
			if tasks >= plenty && (fits || tasks >= 4*plenty) {
				break
			}
		}
		if fits && count >= plenty {
			break
		}
	}
	return best
}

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
