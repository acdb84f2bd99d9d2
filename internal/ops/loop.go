package ops

import (
	"errors"
	"fmt"
	"slices"

	"github.com/octane/octane/internal/graph"
	"github.com/octane/octane/internal/tensor"
)

// maxUnrolled is the most nodes that a loop of known length is replaced by.
const maxUnrolled = 4096

// Loop runs a graph again and again. Its inputs are the greatest number of turns (an int64
// scalar), whether to begin (a bool scalar), the first values of the Carried tensors, and
// tensors that every turn is given.
//
// The Body takes the number of the turn, the carried tensors and those others. It gives whether
// to go on, the next carried tensors, and tensors to collect. The Loop's outputs are the last
// carried tensors, and the collected ones stacked along a new first axis.
type Loop struct {
	Body    *graph.Graph
	Carried int
}

// Infer implements graph.Op.
func (l Loop) Infer(in []graph.Info) ([]graph.Info, error) {
	if l.Body == nil || l.Carried < 0 || len(in)-2 < l.Carried || len(l.Body.Outputs) <= max(l.Carried, 1) ||
		!isScalar(in[0], tensor.Int64) || !isScalar(in[1], tensor.Bool) || !isScalar(l.Body.Outputs[0].Info, tensor.Bool) {
		return nil, errors.New("needs a count, a condition, and a body that gives a condition and results")
	}
	if err := checkPorts(l.Body.Inputs, slices.Concat(in[:1], in[2:])); err != nil {
		return nil, err
	}
	var out []graph.Info
	for i, port := range l.Body.Outputs[1:] {
		info, ok := graph.Info{DType: port.DType, Shape: slices.Concat(unknownShape(1), port.Shape)}, true
		if i < l.Carried {
			info, ok = Either(in[2+i], port.Info)
		}
		if !ok {
			return nil, fmt.Errorf("a turn makes %v of %v", port.Info, in[2+i])
		}
		out = append(out, info)
	}
	return out, nil
}

// Inline implements graph.Inliner: a short loop of known length is unrolled.
func (l Loop) Inline(b *graph.Builder, in []*graph.Value) []*graph.Value {
	holds := func(v *graph.Value) bool { return v.Const != nil && v.Const.Bits(0) != 0 }
	if in[0].Const == nil || !holds(in[1]) || !holds(l.Body.Outputs[0].Value) {
		return nil
	}
	turns := in[0].Const.Int(0)
	if turns < 1 {
		return l.skip(b, in)
	}
	if turns > maxUnrolled/int64(1+size(l.Body)) {
		return nil
	}
	carried, collected := in[2:2+l.Carried], make([][]*graph.Value, len(l.Body.Outputs)-1-l.Carried)
	for turn := range turns {
		results := b.Inline(l.Body, slices.Concat([]*graph.Value{b.Const(tensor.Scalar(turn))}, carried, in[2+l.Carried:]), nil)
		carried = results[1 : 1+l.Carried]
		for i, v := range results[1+l.Carried:] {
			collected[i] = append(collected[i], b.Add(Unsqueeze{Axes: []int{0}}, v))
		}
	}
	outputs := slices.Clone(carried)
	for _, parts := range collected {
		outputs = append(outputs, b.Add(Concat{}, parts...))
	}
	return outputs
}

// skip gives the results of no turns. The body is only added to learn the shapes of what it would collect.
func (l Loop) skip(b *graph.Builder, in []*graph.Value) []*graph.Value {
	anyTurn, outputs := b.Add(Seed{}), slices.Clone(in[2:2+l.Carried])
	for _, v := range b.Inline(l.Body, append([]*graph.Value{anyTurn}, in[2:]...), nil)[1+l.Carried:] {
		if !v.Shape.Static() {
			return nil
		}
		outputs = append(outputs, b.Const(tensor.New(v.DType, slices.Concat(tensor.Shape{0}, v.Shape))))
	}
	return outputs
}

// size counts a graph's nodes. One that has graphs of its own, and may multiply in turn, counts as too many to unroll.
func size(g *graph.Graph) int {
	for _, node := range g.Nodes {
		if _, ok := node.Op.(graph.Controller); ok {
			return maxUnrolled
		}
	}
	return len(g.Nodes)
}

// Control implements graph.Controller.
func (l Loop) Control(run graph.Runner, in []*tensor.Tensor, out []graph.Info) ([]*tensor.Tensor, error) {
	carried, collected := in[2:2+l.Carried], make([][]*tensor.Tensor, len(out)-l.Carried)
	for turn, goOn := int64(0), in[1]; turn < in[0].Int(0) && goOn.Bits(0) != 0; turn++ {
		results, err := run(l.Body, slices.Concat([]*tensor.Tensor{tensor.Scalar(turn)}, carried, in[2+l.Carried:])...)
		if err != nil {
			return nil, fmt.Errorf("turn %d: %w", turn, err)
		}
		goOn, carried = results[0], results[1:1+l.Carried]
		for i, t := range results[1+l.Carried:] {
			collected[i] = append(collected[i], t.Select(tensor.RowMajor(slices.Concat(tensor.Shape{1}, t.Shape()))))
		}
	}
	outputs := slices.Clone(carried)
	for i, parts := range collected {
		if len(parts) == 0 {
			parts = []*tensor.Tensor{emptyLike(out[l.Carried+i])}
		}
		stacked, err := graph.Apply(Concat{}, parts...)
		if err != nil {
			return nil, err
		}
		outputs = append(outputs, stacked[0])
	}
	return outputs, nil
}

func emptyLike(info graph.Info) *tensor.Tensor {
	shape := slices.Clone(info.Shape)
	for axis, d := range shape {
		shape[axis] = max(d, 0)
	}
	return tensor.New(info.DType, shape)
}

// Eval implements graph.Op.
func (l Loop) Eval(in []*tensor.Tensor, out []graph.Info) ([]*tensor.Tensor, error) {
	return l.Control(graph.Evaluate, in, out)
}
