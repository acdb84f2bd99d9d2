package onnx

import (
	"slices"
	"strings"

	"github.com/octane/octane/internal/expr"
	"github.com/octane/octane/internal/onnx/pb"
	"github.com/octane/octane/internal/ops"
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

// direction gathers the Recur of one direction of a recurrent layer.
type direction struct {
	gates, states, hidden int
	inputs, peepholes     value // the former are the products of every turn's input
	activations           []formula
	operands              []value
}

// block is the i-th part of the last axis.
func (d *direction) block(v value, i int) value {
	return v.Slice(v.Rank()-1, i*d.hidden, (i+1)*d.hidden)
}

func (d *direction) product(gate int) *expr.Expr { return expr.Arg(gate, d.inputs.DType) }
func (d *direction) state(i int) *expr.Expr      { return expr.Arg(d.gates+i, d.inputs.DType) }
func (d *direction) input(gate int) *expr.Expr   { return d.operand(d.block(d.inputs, gate)) }
func (d *direction) sum(gate int) *expr.Expr     { return d.product(gate).Add(d.input(gate)) }

func (d *direction) operand(v value) *expr.Expr {
	d.operands = append(d.operands, v)
	return expr.Arg(d.gates+d.states+len(d.operands)-1, v.DType)
}

// cell describes a kind of recurrent layer. The hidden state is the last.
type cell struct {
	gates       int
	initial     []int // the input that holds each state's first value
	activations []string
	updates     func(d *direction) []ops.Update
}

func rnn(n *node) []value {
	return n.recurrent(cell{1, []int{rnnInitial}, []string{"Tanh"}, func(d *direction) []ops.Update {
		return []ops.Update{{Gates: 1, Expr: d.activations[0](d.sum(0))}}
	}})
}

func gru(n *node) []value {
	const updateGate, resetGate, candidateGate = 0, 1, 2
	activations := []string{"Sigmoid", "Tanh"}
	reset := func(d *direction, x *expr.Expr) *expr.Expr { return d.activations[0](d.sum(resetGate)).Mul(x) }
	blend := func(d *direction, h, product *expr.Expr) *expr.Expr {
		candidate := d.activations[1](product.Add(d.input(candidateGate)))
		return h.Sub(candidate).Mul(d.activations[0](d.sum(updateGate))).Add(candidate)
	}
	if n.flag("linear_before_reset") {
		return n.recurrent(cell{3, []int{rnnInitial}, activations, func(d *direction) []ops.Update {
			return []ops.Update{{Gates: 3, Expr: blend(d, d.state(0), reset(d, d.product(candidateGate)))}}
		}})
	}
	// The candidate's product reads the hidden state after its reset, which is kept as a state of its own.
	return n.recurrent(cell{3, []int{rnnInitial, rnnInitial}, activations, func(d *direction) []ops.Update {
		return []ops.Update{{Gates: 2, Expr: reset(d, d.state(1))}, {Gates: 1, Expr: blend(d, d.state(1), d.product(candidateGate))}}
	}})[:2]
}

func lstm(n *node) []value {
	const inputGate, outputGate, forgetGate, cellGate = 0, 1, 2, 3
	coupled := n.flag("input_forget")
	return n.recurrent(cell{4, []int{rnnInitial + 1, rnnInitial}, []string{"Sigmoid", "Tanh", "Tanh"}, func(d *direction) []ops.Update {
		memory := d.state(0)
		open := func(gate int) *expr.Expr {
			sum := d.sum(gate)
			if d.peepholes.Given() {
				sum = sum.Add(d.operand(d.block(d.peepholes, gate)).Mul(memory))
			}
			return d.activations[0](sum)
		}
		admit := open(inputGate)
		keep := admit.Like(1).Sub(admit)
		if !coupled {
			keep = open(forgetGate)
		}
		return []ops.Update{
			{Gates: 4, Expr: keep.Mul(memory).Add(admit.Mul(d.activations[1](d.sum(cellGate))))},
			{Expr: open(outputGate).Mul(d.activations[2](memory))},
		}
	}})
}

func (n *node) recurrent(c cell) []value {
	way := n.choice("direction", "forward", "reverse", "bidirectional")
	backwards := map[string][]bool{"forward": {false}, "reverse": {true}, "bidirectional": {false, true}}[way]
	hidden, batchFirst := n.fixed(n.ranked(rnnRecurrence, 3, 3), 2), n.flag("layout")
	filters := c.gates * hidden
	if n.int("hidden_size", hidden) != hidden || !n.in(rnnRecurrence).Shape.Equal(tensor.Shape{len(backwards), filters, hidden}) {
		n.failf("the recurrence weights cannot have shape %v", n.in(rnnRecurrence).Shape)
	}
	swap := func(v value) value {
		if batchFirst {
			return v.Move(0, 1)
		}
		return v
	}
	x, activations := swap(n.ranked(rnnData, 3, 3)), n.gateActivations(c.activations, len(backwards))
	results := make([][]value, 1+len(c.initial))
	for i, backward := range backwards {
		d := &direction{gates: c.gates, states: len(c.initial), hidden: hidden, activations: activations[i*len(c.activations):]}
		biases := n.Zeros(x.DType, 2*filters)
		if n.has(rnnBias) {
			biases = n.ranked(rnnBias, 2, 2).At(0, i)
		}
		if n.has(rnnPeepholes) {
			d.peepholes = n.ranked(rnnPeepholes, 2, 2).At(0, i)
		}
		given := []value{n.in(rnnRecurrence).At(0, i), biases.Slice(0, filters, 2*filters)}
		for _, input := range c.initial {
			first := n.Zeros(x.DType, x.Dim(1), hidden)
			if n.has(input) {
				first = swap(n.ranked(input, 3, 3)).At(0, i)
			}
			given = append(given, first)
		}
		d.inputs = n.inOrder(x.Dense(n.ranked(rnnWeights, 3, 3).At(0, i), biases.Slice(0, 0, filters)), backward)
		swept := n.sweep(d, c.updates(d), given)
		swept[0] = n.inOrder(swept[0], backward)
		slices.Reverse(swept[1:]) // ONNX has the hidden state first
		for k, v := range swept {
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

// inOrder turns each sequence round if its direction goes backward.
func (n *node) inOrder(v value, backward bool) value {
	switch {
	case backward && n.has(rnnLengths):
		return n.reverseWithin(v, 0, n.in(rnnLengths))
	case backward:
		return v.Reverse(0)
	}
	return v
}

// sweep adds the Recur. Past the end of a sequence its states stay as they are, and its results are zero.
func (n *node) sweep(d *direction, updates []ops.Update, given []value) []value {
	if !n.has(rnnLengths) {
		return n.AddN(ops.Recur{Updates: updates}, slices.Concat(given, d.operands)...)
	}
	within := d.inputs.Positions(0).Less(n.ranked(rnnLengths, 1, 1).Cast(tensor.Int64).Unsqueeze(1))
	goesOn := d.operand(within)
	for i, u := range updates {
		updates[i].Expr = goesOn.Select(u.Expr, d.state(i))
	}
	results := n.AddN(ops.Recur{Updates: updates}, slices.Concat(given, d.operands)...)
	results[0] = within.Select(results[0], 0)
	return results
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
