package general

import (
	"fmt"
	"math/bits"
	"slices"

	"github.com/octane/octane/internal/cuda/kernel"
	"github.com/octane/octane/internal/cuda/ptx"
	"github.com/octane/octane/internal/expr"
	"github.com/octane/octane/internal/ops"
	"github.com/octane/octane/internal/plan"
	"github.com/octane/octane/internal/tensor"
)

// spread says how a recurrent layer's weights are held in registers, for all of its turns.
type spread struct {
	blocks int // share out the units, and form a cluster
	lanes  int // share out one unit's weights
	rows   int // of the batch, that a cluster takes
	units  int // with the padding
}

const (
	vectorWords = vectorBytes / wordBytes
	maxCluster  = 8
)

func (s spread) threads() int      { return s.units / s.blocks * s.lanes }
func (s spread) unitsPerWarp() int { return ptx.WarpSize / s.lanes }
func (s spread) stateBytes() int   { return s.rows * s.units * wordBytes }

func (s spread) fits(gates int) bool {
	const maxThreads, fileRegisters, maxRegisters, otherRegisters = 512, 1 << 16, 255, 56
	registers := gates*s.units/s.lanes + s.rows*(gates+vectorWords) + otherRegisters
	return s.threads() <= maxThreads && registers <= min(fileRegisters/s.threads(), maxRegisters) && s.rows <= s.lanes &&
		(s.blocks == 1 || s.unitsPerWarp() <= vectorWords) // a warp sends its units in one piece
}

// clocks estimates a turn, given the size of its expressions and how often it exchanges a state.
func (s spread) clocks(gates, size, exchanges int) float64 {
	const schedulers, shuffleClocks, withinBlock, withinCluster = 4, 30, 80, 450
	stages := bits.Len(uint(s.lanes - 1))
	instructions := s.rows*(gates*vectorWords+exchanges)*s.units/s.lanes/vectorWords + 3*gates*(stages+s.rows-1) + 2*size
	latency := stages*shuffleClocks + withinBlock
	if s.blocks > 1 {
		latency += withinCluster
	}
	return float64(instructions*plan.CeilDiv(s.threads(), schedulers*ptx.WarpSize) + exchanges*latency + 3*size)
}

func spreads(r ops.Recur, units int, arch ptx.Arch) (all []spread) {
	if slices.ContainsFunc(r.Updates, func(u ops.Update) bool { return !kernel.Computes(u.Expr) }) {
		return nil
	}
	for blocks := 1; blocks == 1 || blocks <= maxCluster && arch == ptx.Hopper; blocks *= 2 {
		for _, lanes := range []int{2, 4, 8, 16} {
			for _, rows := range []int{1, 2, 4} {
				s := spread{blocks, lanes, rows, plan.RoundUp(units, max(lanes*vectorWords, blocks*ptx.WarpSize/lanes))}
				if s.fits(r.Gates()) {
					all = append(all, s)
				}
			}
		}
	}
	return all
}

// Recurs reports whether a recurrent layer's weights fit into the registers that one kernel can reach.
func Recurs(r ops.Recur, units int, target kernel.Target) bool {
	return len(spreads(r, units, target.Arch)) > 0
}

func recurTactics(step *plan.Step, op ops.Recur, target kernel.Target) (tactics []kernel.Tactic) {
	whole, states := step.Out[0].Shape, len(op.Updates)
	byTurn := func(l tensor.Layout) tensor.Layout {
		l = l.Broadcast(whole)
		l.Shape, l.Strides = append(slices.Clone(l.Shape), 1), append(slices.Clone(l.Strides), 1)
		return l
	}
	inputs, results := relayout(step.In[ops.InStates:], byTurn), relayout(step.Out, byTurn)
	f, constants := newFormula(op.Gates()+len(inputs), each(op.Updates, func(u ops.Update) *expr.Expr { return u.Expr })...)
	c := recurConfig{
		arch: target.Arch, formula: f, inputs: each(inputs, accessOf), results: each(results, accessOf),
		gates: each(op.Updates, func(u ops.Update) int { return u.Gates }),
	}
	exchanges := states - len(slices.DeleteFunc(slices.Clone(c.gates), func(gates int) bool { return gates > 0 }))
	for _, s := range spreads(op, whole[2], target.Arch) {
		if s.rows > ceilPowerOfTwo(whole[1]) && target.Wanted == nil {
			continue
		}
		c.spread, c.padded = s, s.units > whole[2]
		j := &job{inputs: inputs, results: results, constants: constants, packed: padWeights(step, s.units)}
		grid := plan.CeilDiv(whole[1], s.rows) * s.blocks
		turns := whole[0] * plan.CeilDiv(grid, max(target.Multiprocessors, 1))
		cost := 3 + float64(turns)*s.clocks(op.Gates(), f.size, exchanges)/clocksPerMicrosecond
		name := fmt.Sprintf("recur %d blocks, %d lanes, %d rows", s.blocks, s.lanes, s.rows)
		tactics = append(tactics, tactic(name, cost, c, j, grid, 2*(s.stateBytes()+ptx.BarrierBytes)))
	}
	return tactics
}

// padWeights gives each gate of each unit a row of weights, and then its bias in a vector of its own.
func padWeights(step *plan.Step, padded int) *kernel.Packed {
	type key struct {
		recurrence, bias *tensor.Tensor
		padded           int
	}
	k := key{step.In[ops.InRecurWeights].Buffer.Const, step.In[ops.InRecurBias].Buffer.Const, padded}
	return &kernel.Packed{Key: k, Make: func() []byte {
		filters, units := k.recurrence.Shape()[0], k.recurrence.Shape()[1]
		gates, pitch := filters/units, padded+vectorWords
		packed := tensor.New(tensor.Float32, tensor.Shape{padded, gates, pitch})
		for filter, bias := range tensor.Data[float32](k.bias) {
			row := tensor.Data[float32](packed)[(filter%units*gates+filter/units)*pitch:]
			copy(row, tensor.Data[float32](k.recurrence)[filter*units:][:units])
			row[padded] = bias
		}
		return packed.Bytes()
	}}
}
