package ops

import (
	"errors"
	"fmt"
	"slices"

	"github.com/octane/octane/internal/expr"
	"github.com/octane/octane/internal/graph"
	"github.com/octane/octane/internal/tensor"
)

// Recur is a recurrent layer. Its inputs are weights and a bias as for a Dense with a block of filters for
// each gate, the first value of each state (batch x units), and operands that broadcast to a state.
// The first operand, and any other of rank three, is a sequence, which gives each turn one element of its first axis.
//
// Its outputs are the last state after every turn, stacked, and then each state in the end.
// A device without a kernel for it runs it AsLoop.
type Recur struct {
	Updates []Update // one for each state; a turn applies them in order
}

// Update gives a state its next value.
type Update struct {
	// Gates is how many further gates to compute first, from the state that was updated last.
	Gates int
	// Expr has for operands all the gates, the present states, and the layer's operands.
	Expr *expr.Expr
}

// The inputs of a Recur.
const (
	InRecurWeights = iota
	InRecurBias
	InStates
)

// MaxRecurUnits is the widest layer that stays a Recur. A wider one has enough work in each turn to be run as layers.
const MaxRecurUnits = 256

const maxUpdates, maxGates = 4, 4

// Gates counts those of all updates.
func (r Recur) Gates() (count int) {
	for _, u := range r.Updates {
		count += u.Gates
	}
	return count
}

// Infer implements graph.Op.
func (r Recur) Infer(in []graph.Info) ([]graph.Info, error) {
	operands := InStates + len(r.Updates)
	if len(r.Updates) > maxUpdates || r.Gates() < 1 || len(in) <= operands || len(in[operands].Shape) != 3 ||
		slices.ContainsFunc(r.Updates, func(u Update) bool { return u.Gates < 0 || u.Gates > maxGates }) {
		return nil, errors.New("needs gates, states and a sequence")
	}
	weights, whole := in[InRecurWeights], in[operands].Shape
	units := whole[2]
	if !weights.DType.IsFloat() || weights.DType.IsHalf() || units < 0 || !weights.Shape.Equal(tensor.Shape{r.Gates() * units, units}) ||
		in[InRecurBias].DType != weights.DType || !in[InRecurBias].Shape.Equal(weights.Shape[:1]) {
		return nil, fmt.Errorf("the weights %v and the bias %v do not suit the sequence %v", weights, in[InRecurBias], in[operands])
	}
	state := graph.Info{DType: weights.DType, Shape: whole[1:]}
	for _, first := range in[InStates:operands] {
		if first.DType != state.DType || !first.Shape.Compatible(state.Shape) {
			return nil, fmt.Errorf("a state is %v, but the sequence needs %v", first, state)
		}
	}
	for _, operand := range in[operands:] {
		shape, err := tensor.Broadcast(operand.Shape, whole)
		if err != nil || !shape.Compatible(whole) || len(operand.Shape) == 3 && !agree(operand.Shape[0], whole[0]) {
			return nil, fmt.Errorf("the operand %v does not suit the sequence %v", operand, in[operands])
		}
	}
	out := slices.Repeat([]graph.Info{state}, 1+len(r.Updates))
	out[0].Shape = whole
	return out, r.checkUpdates(slices.Concat(slices.Repeat([]graph.Info{state}, r.Gates()), in[InStates:]))
}

func (r Recur) checkUpdates(args []graph.Info) error {
	computed := 0
	for _, u := range r.Updates {
		next, err := Map{u.Expr}.Infer(args)
		if err != nil {
			return err
		}
		computed += u.Gates
		used := argsOf(u.Expr)
		if next[0].DType != args[0].DType || len(used) == 0 || used[0] >= computed ||
			slices.ContainsFunc(used, func(arg int) bool { return arg >= computed && arg < r.Gates() }) {
			return errors.New("an update must make a state from gates that have been computed")
		}
	}
	return nil
}

// argsOf lists the operands that an expression uses, in order.
func argsOf(e *expr.Expr) (used []int) {
	for _, node := range e.Nodes() {
		if node.Op == expr.OpArg {
			used = append(used, int(node.Bits))
		}
	}
	slices.Sort(used)
	return slices.Compact(used)
}

// Inline implements graph.Inliner.
func (r Recur) Inline(b *graph.Builder, in []*graph.Value) []*graph.Value {
	weights, sequence := in[InRecurWeights], in[InStates+len(r.Updates)]
	if weights.DType == tensor.Float32 && weights.Const != nil && in[InRecurBias].Const != nil &&
		weights.Shape[1] <= MaxRecurUnits && !slices.Contains(sequence.Shape, 0) {
		return nil
	}
	return r.AsLoop(b, in)
}

// Eval implements graph.Op.
func (r Recur) Eval(in []*tensor.Tensor, _ []graph.Info) ([]*tensor.Tensor, error) {
	g, err := graph.Build(func(b *graph.Builder) {
		inputs := make([]*graph.Value, len(in))
		for i, t := range in {
			inputs[i] = b.Const(t)
		}
		for _, v := range r.AsLoop(b, inputs) {
			b.Output("", v)
		}
	})
	if err != nil {
		return nil, err
	}
	return graph.Evaluate(g)
}

// AsLoop adds a Loop that computes the same.
func (r Recur) AsLoop(b *graph.Builder, in []*graph.Value) []*graph.Value {
	states := len(r.Updates)
	order := Count(InStates + states)[InStates:] // of the Loop's inputs, among those of the Recur
	var whole []int
	for i, v := range in {
		switch {
		case len(v.Shape) == 3:
			order = append(order, i)
		case v.Const == nil && !slices.Contains(order, i):
			whole = append(whole, i)
		}
	}
	loop := Loop{Carried: states, Sliced: len(order) - states}
	order = append(order, whole...)
	var err error
	loop.Body, err = graph.Build(func(body *graph.Builder) {
		body.NodeName = b.NodeName
		body.Input("turn", tensor.Int64, nil)
		given := make([]*graph.Value, len(in))
		for _, i := range order {
			given[i] = body.Input("", in[i].DType, in[i].Shape[max(len(in[i].Shape)-2, 0):])
		}
		for i, v := range in {
			if given[i] == nil {
				given[i] = body.Const(v.Const)
			}
		}
		next := r.turn(body, given)
		for _, v := range slices.Concat([]*graph.Value{body.Const(tensor.Scalar(true))}, next, next[states-1:]) {
			body.Output("", v)
		}
	})
	if err != nil {
		b.Failf("%w", err)
	}
	inputs := []*graph.Value{b.Add(Squeeze{Axes: []int{0}}, b.Add(Dims{End: 1}, in[InStates+states])), b.Const(tensor.Scalar(true))}
	for _, i := range order {
		inputs = append(inputs, in[i])
	}
	results := b.AddN(loop, inputs...)
	return slices.Concat(results[states:], results[:states])
}

// turn adds one turn, given its slice of each sequence, and returns the next states.
func (r Recur) turn(b *graph.Builder, in []*graph.Value) []*graph.Value {
	units, computed := in[InRecurWeights].Shape[1], 0
	args := slices.Concat(make([]*graph.Value, r.Gates()), in[InStates:])
	states := args[r.Gates():][:len(r.Updates)]
	latest := states[len(states)-1]
	for i, u := range r.Updates {
		if from, to := computed*units, (computed+u.Gates)*units; u.Gates > 0 {
			weights, bias := in[InRecurWeights], in[InRecurBias]
			if u.Gates < r.Gates() {
				weights, bias = rows(b, weights, from, to), rows(b, bias, from, to)
			}
			gates := b.Add(Dense{}, latest, weights, bias)
			for gate := range u.Gates {
				args[computed+gate] = b.Add(Slice{Axes: []int{1}, Steps: []int{1}}, gates, b.Ints(gate*units), b.Ints((gate+1)*units))
			}
			computed += u.Gates
		}
		var used []*graph.Value
		renumbered := make([]*expr.Expr, len(args))
		for i, arg := range argsOf(u.Expr) {
			used, renumbered[arg] = append(used, args[arg]), expr.Arg(i, args[arg].DType)
		}
		latest = b.Add(Map{u.Expr.Bind(renumbered...)}, used...)
		states[i] = latest
	}
	return states
}
