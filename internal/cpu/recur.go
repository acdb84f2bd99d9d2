package cpu

import (
	"fmt"
	"math"
	"slices"

	"github.com/octane/octane/internal/backend"
	"github.com/octane/octane/internal/cpu/simd"
	"github.com/octane/octane/internal/ops"
	"github.com/octane/octane/internal/plan"
	"github.com/octane/octane/internal/tensor"
)

// recurrence runs a recurrent layer as a series of beats: a product, and the updates that follow it.
// The states live in the step's outputs, so any thread can take up where another left off.
// Its matrices have a row for each turn and each row of the batch.
type recurrence struct {
	recurDivision
	batch, units    int
	beats           []beat // of one turn
	initial, states []*matrix
	results         *matrix
}

type beat struct {
	reads   *matrix // nil for the results of the turn before
	product *gateProduct
	updates []*formula
}

// recurDivision is a task's share of a recurrent layer.
type recurDivision struct {
	height, width int // in rows of the batch, and in units
	beatsAtOnce   int
}

var turnsByUnits = grid{rows: []int{0, 1}, columns: []int{2, 3}}

var _ backend.Recurrer = (*compiler)(nil)

// Recurs implements backend.Recurrer.
func (*compiler) Recurs() {}

func (b *builder) recur(op ops.Recur) *kernel {
	whole := b.step.Out[0].Shape
	byTurn := func(views []plan.View) (all []plan.View) {
		for _, v := range views {
			l, _ := v.Broadcast(whole).Reshape(tensor.Shape{whole[0], whole[1], 1, whole[2]})
			all = append(all, v.With(l))
		}
		return all
	}
	in, out := byTurn(b.step.In[ops.InStates:]), byTurn(b.step.Out)
	r := &recurrence{recurDivision: b.divideRecurrence(op), batch: whole[1], units: whole[2], results: b.matrix(out[0], turnsByUnits)}
	gates := b.gateViews(op.Gates(), r.recurDivision)
	operands, computed := slices.Concat(gates, out[1:], in[len(op.Updates):]), 0
	for i, u := range op.Updates {
		if u.Gates > 0 {
			next := beat{product: b.gateProduct(gates, span{computed, u.Gates}, r.recurDivision)}
			if i > 0 {
				next.reads = r.states[i-1]
			}
			r.beats, computed = append(r.beats, next), computed+u.Gates
		}
		last := &r.beats[len(r.beats)-1]
		last.updates = append(last.updates, b.formula(u.Expr, false, operands, out[1+i], turnsByUnits))
		r.initial, r.states = append(r.initial, b.matrix(in[i], turnsByUnits)), append(r.states, b.matrix(out[1+i], turnsByUnits))
	}

	parts, beats := plan.CeilDiv(r.units, r.width), whole[0]*len(r.beats)
	tasks := plan.CeilDiv(r.batch, r.height) * parts
	return &kernel{
		tactic: fmt.Sprintf("recur, %d rows x %d units", min(r.height, r.batch), min(r.width, r.units)),
		tasks:  tasks, repeats: plan.CeilDiv(beats, r.beatsAtOnce) - 1,
		run: func(t *thread, task int) {
			rows, part, own := piece(task%tasks/parts, r.height, r.batch), task%parts, piece(task/tasks, r.beatsAtOnce, beats)
			for i := own.first; i < own.first+own.count; i++ {
				r.run(t, i/len(r.beats), i%len(r.beats), rows, part)
			}
		},
	}
}

func (r *recurrence) run(t *thread, turn, index int, rows span, part int) {
	b, now, units := &r.beats[index], rows.plus(turn*r.batch), piece(part, r.width, r.units)
	state, from := b.reads, now
	switch {
	case index > 0:
	case turn > 0:
		state, from = r.results, now.plus(-r.batch)
	default:
		state = r.initial[len(r.initial)-1]
		for i, first := range r.initial {
			first.copyInto(t, r.states[i], now, units)
		}
	}
	b.product.run(t, state, from, rows.first, part, turn%2 == 1)
	for _, update := range b.updates {
		update.apply(t, simd.Strided{}, now, units)
	}
	if index == len(r.beats)-1 {
		r.states[len(r.states)-1].copyInto(t, r.results, now, units)
	}
}

// divideRecurrence weighs two ways to share the work. Rows of the batch are independent, but each task reads
// all the weights. A part of the units has fewer, which may fit a nearer cache, but the threads meet after every beat.
func (b *builder) divideRecurrence(op ops.Recur) (best recurDivision) {
	const meetingCycles, instructionCycles, longestRound = 2000, 25, 50 * mostTaskCycles
	batch, units, least := b.step.Out[0].Shape[1], b.step.Out[0].Shape[2], math.Inf(1)
	beats, instructions := 0, 0
	for _, u := range op.Updates {
		beats, instructions = beats+min(u.Gates, 1), instructions+len(u.Expr.Flatten())
	}
	for _, height := range []int{1, 2, 3, 4, 6, 8, 12, 16, 24, 32, chunkRows} {
		groups, rows := plan.CeilDiv(batch, height), min(height, batch)
		for parts := 1; parts == 1 || groups*parts <= b.threads; parts++ {
			d := recurDivision{height, plan.RoundUp(plan.CeilDiv(units, parts), cacheLine/wordBytes), 1}
			turn := b.gateCycles(height, rows, op.Gates()*d.width*units) + float64(instructions*(instructionCycles+rows*d.width/b.set.Lanes))
			cycles := turn * float64(plan.CeilDiv(groups, b.threads))
			if d.width < units {
				cycles += float64(beats * meetingCycles)
			} else {
				d.beatsAtOnce = max(1, int(longestRound/cycles))
			}
			if cycles < least {
				best, least = d, cycles
			}
		}
	}
	return best
}
