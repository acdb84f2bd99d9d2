package caffe

import (
	"github.com/octane/octane/internal/expr"
	"github.com/octane/octane/internal/tensor"
)

// maxSteps limits the length of a sequence, which is unrolled as Caffe unrolls it.
const maxSteps = 4096

// recurrence is what LSTM and RNN share. Their bottoms are T x N x ... data, T x N flags that are zero
// where a sequence begins, optionally N x ... data for all steps, and the first states if those are exposed.
type recurrence struct {
	*layer
	width  int
	driven value // T x N x gates*width: the part of the gates that comes from the data
	hidden value // the weights of the state
	states []value
}

func newRecurrence(l *layer, gates, states int) recurrence {
	p := l.message("recurrent_param")
	p.ignore("debug_info")
	r, x, extra := recurrence{layer: l, width: p.positive("num_output", 0)}, l.bottoms[0], l.bottoms[2:]
	if x.Rank() < 2 || x.Shape[0] < 1 || x.Shape[0] > maxSteps || !l.bottoms[1].Shape.Compatible(x.Shape[:2]) {
		l.Failf("data of shape %v with flags of shape %v are not sequences of a fixed length up to %d", x.Shape, l.bottoms[1].Shape, maxSteps)
	}
	exposed := p.bool("expose_hidden", false)
	for i := range states {
		if exposed && len(extra) >= states {
			r.states = append(r.states, extra[len(extra)-states+i].Reshape(-1, r.width))
		} else {
			r.states = append(r.states, l.Zeros(tensor.Float32, x.Dim(1), r.width))
		}
	}
	if exposed {
		if len(extra) < states {
			l.Failf("with expose_hidden, the last %d bottoms are the first states", states)
		}
		extra = extra[:len(extra)-states]
	}
	project := func(x value, axis int, biased bool) value {
		weights := l.learned(gates*r.width, x.Shape[min(axis, x.Rank()):].Size())
		return x.Regroup(axis, x.Rank(), weights.Shape[1]).Dense(weights, l.learnedIf(biased, gates*r.width))
	}
	r.driven = project(x, 2, true)
	for _, static := range extra {
		r.driven = r.driven.Add(project(static, 1, false))
	}
	r.hidden = l.learned(gates*r.width, r.width)
	return r
}

// unroll returns the first state at every step, and then each last state. A step turns gates into the new states.
func (r recurrence) unroll(step func(gates, continues value, states []value) []value) []value {
	var sequence []value
	for t := range r.driven.Shape[0] {
		continues := r.bottoms[1].At(0, t).Unsqueeze(1)
		r.states = step(r.states[0].Mul(continues).Dense(r.hidden, value{}).Add(r.driven.At(0, t)), continues, r.states)
		sequence = append(sequence, r.states[0])
	}
	tops := []value{r.Stack(0, sequence...)}
	for _, state := range r.states {
		tops = append(tops, state.Unsqueeze(0))
	}
	return tops
}

func lstm(l *layer) []value {
	r := newRecurrence(l, 4, 2)
	return r.unroll(func(gates, continues value, states []value) []value {
		gate := func(i int) value { return gates.Slice(1, i*r.width, (i+1)*r.width) }
		input, forget, output := gate(0).Map(expr.Sigmoid), gate(1).Map(expr.Sigmoid), gate(2).Map(expr.Sigmoid)
		cell := forget.Mul(continues).Mul(states[1]).Add(input.Mul(gate(3).Apply(expr.OpTanh)))
		return []value{output.Mul(cell.Apply(expr.OpTanh)), cell}
	})
}

func rnn(l *layer) []value {
	r := newRecurrence(l, 1, 1)
	tops := r.unroll(func(gates, _ value, _ []value) []value { return []value{gates.Apply(expr.OpTanh)} })
	tops[0] = tops[0].Dense(l.learned(r.width, r.width), l.learned(r.width)).Apply(expr.OpTanh)
	return tops
}
