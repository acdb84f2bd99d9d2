package general

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/octane/octane/internal/cuda/kernel"
	"github.com/octane/octane/internal/cuda/ptx"
	"github.com/octane/octane/internal/expr"
	"github.com/octane/octane/internal/ops"
	"github.com/octane/octane/internal/plan"
	"github.com/octane/octane/internal/tensor"
)

const (
	maxTeamThreads      = 1024
	portableSharedBytes = 48 << 10 // what every GPU gives a block
	// maxHeld is how many elements a thread keeps in registers. Longer groups are read again for each pass.
	maxHeld = 48
	// loadsInFlight is how many vectors a thread requests before it waits, in a loop over a long group.
	loadsInFlight = 8
)

// groupConfig is a kernel for the operators that work on groups of elements: Reduce, Softmax and Normalize.
// The axes are those that tell groups apart, then those within a group, then the vector.
type groupConfig struct {
	arch ptx.Arch
	op   any
	data access
	kept int // the number of axes that tell groups apart
	// Side by side, a vector's elements belong to different groups; otherwise all to one.
	sideBySide bool
	team       team
	held       int // the vectors that each member keeps, or zero
	ending
}

func groupTactics(step *plan.Step, target kernel.Target, further ...*expr.Expr) (tactics []kernel.Tactic) {
	data, results := step.In[0], resultsOf(step)
	var axes []int
	c := groupConfig{arch: target.Arch}
	order := data.MemoryOrder()
	switch op := step.Op.(type) {
	case ops.Reduce:
		axes, c.op = op.Axes, ops.Reduce{Kind: op.Kind}
		results = relayout(results, func(l tensor.Layout) tensor.Layout { return l.Broadcast(data.Shape) })
		if op.Kind == ops.ArgMax || op.Kind == ops.ArgMin { // positions count in row-major order
			order = sequence(0, len(order))
		}
	case ops.Softmax:
		axes, c.op = []int{op.Axis}, ops.Softmax{Log: op.Log}
	case maskedSoftmax:
		axes, c.op = []int{op.Axis}, maskedSoftmax{}
	case ops.Normalize:
		axes, c.op = op.Axes, ops.Normalize{Epsilon: op.Epsilon, RMS: op.RMS}
	}
	_, reduces := c.op.(ops.Reduce)
	if data.DType == tensor.Float64 && !reduces {
		return nil
	}
	within := func(axis int) bool { return slices.Contains(axes, axis) }
	views, ranks := arrange(append([]plan.View{data}, results...),
		slices.DeleteFunc(slices.Clone(order), within), slices.DeleteFunc(slices.Clone(order), func(axis int) bool { return !within(axis) }))
	c.kept = ranks[0]
	inner, vectorAxis := innerAxis(views[0]), len(views[0].Shape)-1
	if c.sideBySide = inner >= 0 && inner < c.kept; c.sideBySide {
		vectorAxis = c.kept - 1
	}
	f, constants := epilogueOf(step, further...)
	for _, width := range widths(views[0].Shape[vectorAxis], vectorBytes/data.DType.Size(), target) {
		cut := vectorize(views, vectorAxis, width)
		j := &job{inputs: cut[:1], results: cut[1:], constants: constants}
		if reduces && !c.sideBySide {
			j.results = relayout(j.results, func(l tensor.Layout) tensor.Layout { return l.Slice(vectorAxis+1, 0, 1, 1) })
		}
		c.data, c.ending = accessOf(cut[0]), newEnding(f, j)
		tactics = append(tactics, c.teams(j, step.Traffic(), target)...)
	}
	return tactics
}

func (c groupConfig) groups(j *job) int { return j.inputs[0].Shape[:c.kept].Size() }

// length is the number of vectors in a group.
func (c groupConfig) length(j *job) int { return j.inputs[0].Shape[c.kept:c.data.rank].Size() }

// teams lists a tactic for each size of team that is neither idle nor swamped.
func (c groupConfig) teams(j *job, traffic int, target kernel.Target) (tactics []kernel.Tactic) {
	if target.Wanted != nil {
		return c.known(j, traffic, target)
	}
	spacings := []int{1}
	if c.sideBySide { // neighbours read a whole cache line, or a sector to spread few groups over more blocks
		const lineBytes = 128
		side, bytes := ceilPowerOfTwo(j.inputs[0].Shape[c.kept-1]), ceilPowerOfTwo(c.data.width*c.data.dtype.Size())
		spacings = slices.Compact([]int{min(side, lineBytes/bytes, ptx.WarpSize), min(side, sectorBytes/bytes, ptx.WarpSize)})
	}
	for _, spacing := range spacings {
		largest := min(ceilPowerOfTwo(c.length(j)), maxTeamThreads/spacing)
		for size := largest; size >= min(largest, max(1, 4/spacing)); size /= 2 {
			if c.team = (team{size, spacing}); c.team.sharedBytes(c.registers()) <= portableSharedBytes {
				if !target.Versatile {
					c.held = c.holdable(j)
				}
				tactics = append(tactics, c.tactic(j, traffic, target))
			}
		}
	}
	return tactics
}

const groupTacticName = "groups x%d, team of %d by %d, holding %d"

// known lists the wanted tactics that can serve the job, though they may have been chosen for longer groups.
// Once the length is seen to vary, it lists none until one of them loops and so serves every length.
func (c groupConfig) known(j *job, traffic int, target kernel.Target) (tactics []kernel.Tactic) {
	suits := false
	for _, name := range target.Wanted {
		var width int
		_, err := fmt.Sscanf(name, groupTacticName, &width, &c.team.size, &c.team.spacing, &c.held)
		if err == nil && width == c.data.width && (c.held == 0 || c.held*c.team.size >= c.length(j)) &&
			c.team.sharedBytes(c.registers()) <= portableSharedBytes {
			tactics, suits = append(tactics, c.tactic(j, traffic, target)), suits || c.held == 0 || c.held == c.holdable(j)
		}
	}
	if !suits {
		return nil
	}
	return tactics
}

// holdable is a member's share of a group if that fits in its registers, and otherwise zero.
func (c groupConfig) holdable(j *job) int {
	share, registers := plan.CeilDiv(c.length(j), c.team.size), c.data.width
	if _, reduces := c.op.(ops.Reduce); reduces { // the words are enough
		registers = plan.CeilDiv(c.data.width*c.data.dtype.Size(), wordBytes)
	}
	if share > 2*loadsInFlight || share*registers > maxHeld*min(c.team.threads(), 512)/c.team.threads() {
		return 0
	}
	return share
}

func (c groupConfig) tactic(j *job, traffic int, target kernel.Target) kernel.Tactic {
	_, reduces := c.op.(ops.Reduce)
	share, width, passes := cmp.Or(c.held, plan.RoundUp(plan.CeilDiv(c.length(j), c.team.size), loadsInFlight)), c.data.width, 1
	instructions := 40 + c.totals()*c.team.instructions() + share*(c.data.instructions()+2*width)
	if !reduces {
		if instructions += c.team.instructions() + share*(6*width+c.instructions()); c.held == 0 {
			passes = 2
		}
	}
	const (
		loadLatency        = 0.3 // microseconds
		multiprocessorRate = 8e4 // bytes in one
	)
	blocks := plan.CeilDiv(c.groups(j), c.team.perBlock())
	cost := estimate(target, passes*traffic, c.groups(j)*c.team.size, instructions) + float64(passes*traffic/blocks)/multiprocessorRate
	if c.held == 0 {
		cost += loadLatency * float64(passes*share/loadsInFlight-1)
	}
	name := fmt.Sprintf(groupTacticName, width, c.team.size, c.team.spacing, c.held)
	return tactic(name, cost, c, j, blocks, c.team.sharedBytes(c.registers()))
}

// totals is the number of groups that a thread works on.
func (c groupConfig) totals() int {
	if c.sideBySide {
		return c.data.width
	}
	return 1
}

// registers is the most that a team has to agree on at once.
func (c groupConfig) registers() int {
	if op, ok := c.op.(ops.Reduce); ok && (op.Kind == ops.ArgMax || op.Kind == ops.ArgMin) {
		return 2 * c.totals()
	}
	return c.totals()
}
