package compose

import (
	"fmt"
	"slices"

	"github.com/octane/octane/internal/graph"
	"github.com/octane/octane/internal/ops"
	"github.com/octane/octane/internal/tensor"
)

// Assert is v, but fails the run with a message unless a condition holds.
func (v Value) Assert(condition Value, message string) Value {
	return v.b.Add(ops.Assert{Message: message}, v, condition)
}

// body is a graph, and the values around it that are its last inputs.
type body struct {
	*graph.Graph
	captured []Value
}

// enclose makes a graph of what describe adds, which may use the values around it.
func (b *Builder) enclose(describe func() []Value) (body, error) {
	outer := b.Graph
	defer func() { b.Graph = outer }()
	g, err := graph.Build(func(inner *graph.Builder) {
		b.Graph, inner.NodeName = inner, outer.NodeName
		for _, v := range describe() {
			inner.Output("", v.Value)
		}
	})
	if err != nil {
		return body{}, err
	}
	var captured []Value
	inside := map[*graph.Value]bool{}
	for _, in := range g.Inputs {
		inside[in.Value] = true
	}
	use := func(v *graph.Value) {
		if v.Const == nil && !inside[v] {
			inside[v], captured = true, append(captured, b.Wrap(v))
			g.Inputs = append(g.Inputs, graph.Port{Name: v.Name(), Value: v})
		}
	}
	for _, node := range g.Nodes {
		for _, v := range node.Inputs {
			use(v)
		}
		for _, v := range node.Outputs {
			inside[v] = true
		}
	}
	for _, out := range g.Outputs {
		use(out.Value)
	}
	g, err = graph.Rewrite(g, nil) // so that it shares no values with the graph around it
	return body{g, captured}, err
}

// If gives what one of two branches does. Types and ranks must be settled before a run, so where the
// branches disagree about them the first is assumed, and where one cannot be built, the other. The run checks that.
func (b *Builder) If(condition Value, then, otherwise func() []Value) []Value {
	switch {
	case condition.Const != nil && condition.Const.Bits(0) != 0:
		return then()
	case condition.Const != nil:
		return otherwise()
	}
	first, firstErr := b.enclose(then)
	second, err := b.enclose(otherwise)
	if firstErr != nil {
		if err != nil {
			b.Failf("%w", firstErr)
		}
		return b.assume(condition.Not(), second, firstErr)
	}
	if err == nil {
		first, second = first.raiseScalars(second), second.raiseScalars(first)
		op, inputs := ops.If{Then: first.Graph, Else: second.Graph}, slices.Concat([]Value{condition}, first.captured, second.captured)
		if _, err = op.Infer(graph.Infos(unwrap(inputs))); err == nil {
			return b.AddN(op, inputs...)
		}
	}
	return b.assume(condition, first, err)
}

// raiseScalars makes a vector of each scalar output for which the other branch has a vector of one element.
func (g body) raiseScalars(other body) body {
	g.Graph, _ = graph.Build(func(b *graph.Builder) { // it repeats what was built before, so it cannot fail
		inputs := make([]*graph.Value, len(g.Inputs))
		for i, in := range g.Inputs {
			inputs[i] = b.Input(in.Name, in.DType, in.Shape)
		}
		for i, v := range b.Inline(g.Graph, inputs, nil) {
			if len(v.Shape) == 0 && i < len(other.Outputs) && other.Outputs[i].Shape.Equal(tensor.Shape{1}) {
				v = b.Add(ops.Unsqueeze{Axes: []int{0}}, v)
			}
			b.Output("", v)
		}
	})
	return g
}

func (b *Builder) assume(condition Value, taken body, why error) []Value {
	message := fmt.Sprint("these inputs take a branch that is not supported: ", why)
	condition = condition.Assert(condition, message) // before the branch can fail less clearly
	results := b.wrapAll(b.Graph.Inline(taken.Graph, unwrap(taken.captured), nil))
	for i, v := range results {
		results[i] = v.Assert(condition, message)
	}
	return results
}

// Turn describes one turn of a loop: whether to go on, the next carried values and values to collect.
type Turn func(number Value, carried []Value) (goOn Value, next, collected []Value)

// Loop takes at most the given number of turns. It returns the last carried
// values, and the collected ones stacked along a new first axis.
func (b *Builder) Loop(turns, begin Value, carried []Value, turn Turn) (last, stacked []Value) {
	return b.loop(turns, begin, carried, nil, turn)
}

// loop hands each turn its slices of the sequences, after the carried values.
func (b *Builder) loop(turns, begin Value, carried, sequences []Value, turn Turn) (last, stacked []Value) {
	infos := graph.Infos(unwrap(carried))
	for {
		loop, err := b.enclose(func() []Value {
			number, inputs := b.Wrap(b.Graph.Input("turn", tensor.Int64, nil)), make([]Value, len(infos))
			for i, info := range infos {
				inputs[i] = b.Wrap(b.Graph.Input(carried[i].Name(), info.DType, info.Shape))
			}
			for _, sequence := range sequences {
				inputs = append(inputs, b.Wrap(b.Graph.Input(sequence.Name(), sequence.DType, sequence.Shape[1:])))
			}
			goOn, next, collected := turn(number, inputs)
			return slices.Concat([]Value{goOn}, next, collected)
		})
		if err != nil {
			b.Failf("%w", err)
		}
		if !loosen(infos, loop.Outputs[1:]) {
			op := ops.Loop{Body: loop.Graph, Carried: len(carried), Sliced: len(sequences)}
			results := b.AddN(op, slices.Concat([]Value{turns, begin}, carried, sequences, loop.captured)...)
			return results[:len(carried)], results[len(carried):]
		}
	}
}

// loosen forgets the dimensions of carried values that a turn changes, and reports whether there were any.
func loosen(carried []graph.Info, next []graph.Port) (changed bool) {
	for i, info := range carried {
		if either, ok := ops.Either(info, next[i].Info); ok && !either.Shape.Equal(info.Shape) {
			carried[i], changed = either, true
		}
	}
	return changed
}

// Repeat is a Loop that takes all its turns.
func (b *Builder) Repeat(turns Value, carried []Value, turn func(number Value, carried []Value) (next, collected []Value)) (last, stacked []Value) {
	always := b.Scalar(tensor.Bool, 1)
	return b.Loop(turns, always, carried, func(number Value, carried []Value) (Value, []Value, []Value) {
		next, collected := turn(number, carried)
		return always, next, collected
	})
}

// Scan takes a turn for each element along the first axis of some sequences, which are not scalars.
func (b *Builder) Scan(state, sequences []Value, step func(state, slices []Value) (next, collected []Value)) (last, stacked []Value) {
	always := b.Scalar(tensor.Bool, 1)
	return b.loop(sequences[0].Dim(0), always, state, sequences, func(_ Value, given []Value) (Value, []Value, []Value) {
		next, collected := step(slices.Clip(given[:len(state)]), given[len(state):])
		return always, next, collected
	})
}
