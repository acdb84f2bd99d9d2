package cpu

import (
	"iter"
	"math"

	"github.com/octane/octane/internal/plan"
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

// boxesByParts is a kernel with a task for each box of pixels and part of the channels. A thread takes
// neighbouring tasks, so it keeps to the pixels that its cache has from the step before, unless the weights matter more.
func (b *builder) boxesByParts(tactic string, boxes, parts, weightBytes int, run func(t *thread, box, part int)) *kernel {
	in, out := b.step.In[0], b.step.Out[0]
	k := &kernel{tactic: tactic, tasks: boxes * parts, run: func(t *thread, task int) { run(t, task/parts, task%parts) }}
	if weightBytes > 3*(in.Shape.Size()*in.DType.Size()+out.Shape.Size()*out.DType.Size()) {
		k.run = func(t *thread, task int) { run(t, task%boxes, task/boxes) }
	}
	return k
}

// spans is a kernel whose tasks cover count items, which cost the given cycles each.
func (b *builder) spans(tactic string, count int, cycles float64, run func(t *thread, items span)) *kernel {
	tasks := plan.CeilDiv(count, b.share(count, cycles))
	if tasks > b.threads { // so that each thread gets the same part of every step
		tasks = min(count, plan.RoundUp(tasks, b.threads))
	}
	return &kernel{tactic: tactic, tasks: tasks, run: func(t *thread, task int) {
		first := task * count / tasks
		run(t, span{first, (task+1)*count/tasks - first})
	}}
}

// blocks is a kernel whose tasks cover a matrix. An element costs the given cycles.
func (b *builder) blocks(tactic string, rows, columns int, cycles float64, run func(t *thread, rows, columns span)) *kernel {
	elements := b.share(rows*columns, cycles)
	height := min(rows, max(plan.CeilDiv(elements, columns), 2*b.set.Lanes)) // tall enough to transpose
	width := min(columns, plan.RoundUp(plan.CeilDiv(elements, height), tileColumns))
	across := plan.CeilDiv(columns, width)
	return &kernel{tactic: tactic, tasks: plan.CeilDiv(rows, height) * across, run: func(t *thread, task int) {
		run(t, piece(task/across, height, rows), piece(task%across, width, columns))
	}}
}
