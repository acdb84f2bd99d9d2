package ops

import (
	"errors"
	"fmt"
	"slices"

	"github.com/octane/octane/internal/graph"
	"github.com/octane/octane/internal/tensor"
)

// Loop runs a graph again and again. Its inputs are the greatest number of turns (an int64
// scalar), whether to begin (a bool scalar), the first values of the Carried tensors, the Sliced
// tensors, which give each turn one element of their first axis, and tensors that every turn is given whole.
//
// The Body takes the number of the turn, the carried tensors, the slices and those others. It gives whether
// to go on, the next carried tensors, and tensors to collect. The Loop's outputs are the last
// carried tensors, and the collected ones stacked along a new first axis.
type Loop struct {
	Body    *graph.Graph
	Carried int
	Sliced  int `json:",omitempty"`
}

// Infer implements graph.Op.
func (l Loop) Infer(in []graph.Info) ([]graph.Info, error) {
	if l.Body == nil || l.Carried < 0 || len(in)-2 < l.Carried || l.Sliced < 0 || len(in)-2-l.Carried < l.Sliced || len(l.Body.Outputs) <= max(l.Carried, 1) ||
		!isScalar(in[0], tensor.Int64) || !isScalar(in[1], tensor.Bool) || !isScalar(l.Body.Outputs[0].Info, tensor.Bool) {
		return nil, errors.New("needs a count, a condition, and a body that gives a condition and results")
	}
	given := slices.Concat(in[:1], in[2:])
	for i, sequence := range in[2+l.Carried:][:l.Sliced] {
		if len(sequence.Shape) == 0 {
			return nil, errors.New("cannot slice a scalar")
		}
		given[1+l.Carried+i] = graph.Info{DType: sequence.DType, Shape: sequence.Shape[1:]}
	}
	if err := checkPorts(l.Body.Inputs, given); err != nil {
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

// Control implements graph.Controller.
func (l Loop) Control(run graph.Runner, in []*tensor.Tensor, out []graph.Info) ([]*tensor.Tensor, error) {
	carried, collected := in[2:2+l.Carried], make([][]*tensor.Tensor, len(out)-l.Carried)
	for turn, goOn := int64(0), in[1]; turn < in[0].Int(0) && goOn.Bits(0) != 0; turn++ {
		given := slices.Concat([]*tensor.Tensor{tensor.Scalar(turn)}, carried, in[2+l.Carried:])
		for i, sequence := range in[2+l.Carried:][:l.Sliced] {
			if shape := sequence.Shape(); turn >= int64(shape[0]) {
				return nil, fmt.Errorf("turn %d is beyond the end of a sequence of shape %v", turn, shape)
			}
			given[1+l.Carried+i] = sequence.Rows(int(turn), 1).Select(tensor.RowMajor(sequence.Shape()[1:]))
		}
		results, err := run(l.Body, given...)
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
