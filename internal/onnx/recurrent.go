package onnx

import (
	"slices"
	"strings"

	"github.com/octane/octane/internal/expr"
	"github.com/octane/octane/internal/onnx/pb"
	"github.com/octane/octane/internal/tensor"
)

// The inputs that RNN, GRU and LSTM share.
const (
	rnnData = iota
	rnnWeights
	rnnRecurrence
	rnnBias
	rnnLengths
	rnnInitial   // the hidden state, and then an LSTM's cell
	rnnPeepholes = 7
)

// direction holds the parameters of one direction of a recurrent layer.
type direction struct {
	hidden           int
	recurrence, bias value
	peepholes        value
	activations      []formula
}

// gate is the i-th block of the last axis.
func (d direction) gate(v value, i int) value { return v.Slice(v.Rank()-1, i*d.hidden, (i+1)*d.hidden) }

// cell computes the next states from the last ones and the product of this step's input.
type cell func(d direction, input value, state []value) []value

func rnn(n *node) []value {
	return n.recurrent(1, 1, []string{"Tanh"}, func(d direction, input value, state []value) []value {
		return []value{state[0].Dense(d.recurrence, d.bias).Add(input).Map(d.activations[0])}
	})
}

func gru(n *node) []value {
	linearFirst := n.flag("linear_before_reset")
	return n.recurrent(3, 1, []string{"Sigmoid", "Tanh"}, func(d direction, input value, state []value) []value {
		product := func(h value, from, to int) value {
			return h.Dense(d.recurrence.Slice(0, from*d.hidden, to*d.hidden), d.bias.Slice(0, from*d.hidden, to*d.hidden))
		}
		h, gates := state[0], product(state[0], 0, 2)
		if linearFirst {
			gates = product(h, 0, 3)
		}
		update := d.gate(gates, 0).Add(d.gate(input, 0)).Map(d.activations[0])
		reset := d.gate(gates, 1).Add(d.gate(input, 1)).Map(d.activations[0])
		candidate := product(h.Mul(reset), 2, 3)
		if linearFirst {
			candidate = d.gate(gates, 2).Mul(reset)
		}
		candidate = candidate.Add(d.gate(input, 2)).Map(d.activations[1])
		return []value{h.Sub(candidate).Mul(update).Add(candidate)}
	})
}

func lstm(n *node) []value {
	const inputGate, outputGate, forgetGate, cellGate = 0, 1, 2, 3
	coupled := n.flag("input_forget")
	return n.recurrent(4, 2, []string{"Sigmoid", "Tanh", "Tanh"}, func(d direction, input value, state []value) []value {
		gates := state[0].Dense(d.recurrence, d.bias).Add(input)
		open := func(i int, memory value) value {
			if d.peepholes.Given() {
				return d.gate(gates, i).Add(d.gate(d.peepholes, i).Mul(memory)).Map(d.activations[0])
			}
			return d.gate(gates, i).Map(d.activations[0])
		}
		admit, keep := open(inputGate, state[1]), open(forgetGate, state[1])
		if coupled {
			keep = admit.Neg().Add(1)
		}
		memory := keep.Mul(state[1]).Add(admit.Mul(d.gate(gates, cellGate).Map(d.activations[1])))
		return []value{open(outputGate, memory).Mul(memory.Map(d.activations[2])), memory}
	})
}

func (n *node) recurrent(gates, states int, defaults []string, advance cell) []value {
	way := n.choice("direction", "forward", "reverse", "bidirectional")
	backwards := map[string][]bool{"forward": {false}, "reverse": {true}, "bidirectional": {false, true}}[way]
	hidden, batchFirst := n.fixed(n.ranked(rnnRecurrence, 3, 3), 2), n.flag("layout")
	if n.int("hidden_size", hidden) != hidden || !n.in(rnnRecurrence).Shape.Equal(tensor.Shape{len(backwards), gates * hidden, hidden}) {
		n.failf("the recurrence weights cannot have shape %v", n.in(rnnRecurrence).Shape)
	}
	swap := func(v value) value {
		if batchFirst {
			return v.Move(0, 1)
		}
		return v
	}
	x, activations := swap(n.ranked(rnnData, 3, 3)), n.gateActivations(defaults, len(backwards))
	results := make([][]value, 1+states)
	for i, backward := range backwards {
		d := direction{hidden: hidden, recurrence: n.in(rnnRecurrence).At(0, i), activations: activations[i*len(defaults):]}
		biases := n.Zeros(x.DType, 2*gates*hidden)
		if n.has(rnnBias) {
			biases = n.ranked(rnnBias, 2, 2).At(0, i)
		}
		if d.bias = biases.Slice(0, gates*hidden, 2*gates*hidden); n.has(rnnPeepholes) {
			d.peepholes = n.ranked(rnnPeepholes, 2, 2).At(0, i)
		}
		state := make([]value, states)
		for s := range state {
			if state[s] = n.Zeros(x.DType, x.Dim(1), hidden); n.has(rnnInitial + s) {
				state[s] = swap(n.ranked(rnnInitial+s, 3, 3)).At(0, i)
			}
		}
		// The inputs' share of every step is one large product.
		inputs := x.Dense(n.ranked(rnnWeights, 3, 3).At(0, i), biases.Slice(0, 0, gates*hidden))
		for k, v := range n.sweep(inputs, state, backward, func(input value, state []value) []value { return advance(d, input, state) }) {
			results[k] = append(results[k], v)
		}
	}
	outputs := []value{n.Stack(1, results[0]...)}
	if batchFirst {
		outputs[0] = outputs[0].Move(2, 0)
	}
	for _, last := range results[1:] {
		outputs = append(outputs, swap(n.Stack(0, last...)))
	}
	return outputs
}

// sweep runs one direction. It returns every step's hidden state, and then the last states.
func (n *node) sweep(inputs value, state []value, backward bool, advance func(input value, state []value) []value) []value {
	lengths := n.optional(rnnLengths)
	turn := func(v value) value {
		switch {
		case backward && lengths.Given():
			return n.reverseWithin(v, 0, lengths)
		case backward:
			return v.Reverse(0)
		}
		return v
	}
	sequences := []value{turn(inputs)}
	if lengths.Given() {
		sequences = append(sequences, inputs.Positions(0).Less(n.ranked(rnnLengths, 1, 1).Cast(tensor.Int64).Unsqueeze(1)))
	}
	last, stacked := n.Scan(state, sequences, func(state, step []value) (next, collected []value) {
		next = advance(step[0], state)
		if !lengths.Given() {
			return next, next[:1]
		}
		collected = []value{step[1].Select(next[0], 0)}
		for i := range next {
			next[i] = step[1].Select(next[i], state[i])
		}
		return next, collected
	})
	return append([]value{turn(stacked[0])}, last...)
}

// gateActivations reads the activations of all directions. Each that has parameters takes the next ones of two lists.
func (n *node) gateActivations(defaults []string, directions int) []formula {
	names := slices.Repeat(defaults, directions)
	if a := n.attribute("activations", pb.AttributeStrings); a != nil {
		copy(names, a.Strings)
	}
	alphas, betas, limit := n.floats("activation_alpha"), n.floats("activation_beta"), n.float("clip", 0)
	take := func(list *[]float32, absent float32) float64 {
		taken := elementOr(*list, 0, absent)
		*list = (*list)[min(1, len(*list)):]
		return float64(taken)
	}
	formulas := make([]formula, len(names))
	for i, name := range names {
		known, ok := gateFormulas[strings.ToLower(name)]
		if !ok {
			n.failf("the activation %q is not supported", name)
		}
		var p [2]float64
		for k, absent := range known.defaults {
			p[k] = take([]*[]float32{&alphas, &betas}[k], absent)
		}
		clips := limit > 0 && i%len(defaults) < 2 // an LSTM's third activation is not that of a gate
		formulas[i] = func(x *expr.Expr) *expr.Expr {
			if clips {
				x = expr.Clamp(x, -limit, limit)
			}
			return known.apply(x, p[0], p[1])
		}
	}
	return formulas
}

type gateFormula struct {
	apply    func(x *expr.Expr, alpha, beta float64) *expr.Expr
	defaults []float32
}

func fixedGate(f formula) gateFormula {
	return gateFormula{apply: func(x *expr.Expr, _, _ float64) *expr.Expr { return f(x) }}
}

func alphaGate(f func(*expr.Expr, float64) *expr.Expr, absent float32) gateFormula {
	return gateFormula{func(x *expr.Expr, alpha, _ float64) *expr.Expr { return f(x, alpha) }, []float32{absent}}
}

var gateFormulas = map[string]gateFormula{
	"relu": fixedGate(expr.Relu), "tanh": fixedGate(tanh), "sigmoid": fixedGate(expr.Sigmoid),
	"softsign": fixedGate(softsign), "softplus": fixedGate(expr.Softplus),
	"leakyrelu": alphaGate(leakyRelu, 0.01), "thresholdedrelu": alphaGate(thresholdedRelu, 1), "elu": alphaGate(expr.Elu, 1),
	"hardsigmoid": {hardSigmoid, []float32{0.2, 0.5}},
	"affine":      {func(x *expr.Expr, a, b float64) *expr.Expr { return x.FMA(x.Like(a), x.Like(b)) }, []float32{1, 0}},
	"scaledtanh":  {func(x *expr.Expr, a, b float64) *expr.Expr { return tanh(x.Mul(x.Like(b))).Mul(x.Like(a)) }, []float32{1, 1}},
}
