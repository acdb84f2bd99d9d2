package ops

import (
	"errors"
	"fmt"
	"slices"

	"github.com/octane/octane/internal/graph"
	"github.com/octane/octane/internal/tensor"
)

// If runs one of two graphs. Its inputs are a bool scalar, the inputs of Then and the inputs of Else.
type If struct {
	Then, Else *graph.Graph
}

// Infer implements graph.Op.
func (f If) Infer(in []graph.Info) ([]graph.Info, error) {
	if f.Then == nil || f.Else == nil || len(in) == 0 || !isScalar(in[0], tensor.Bool) ||
		len(f.Then.Outputs) != len(f.Else.Outputs) || len(f.Then.Outputs) == 0 {
		return nil, errors.New("needs a condition and two branches that have equally many outputs")
	}
	if err := checkPorts(slices.Concat(f.Then.Inputs, f.Else.Inputs), in[1:]); err != nil {
		return nil, err
	}
	out := make([]graph.Info, len(f.Then.Outputs))
	for i := range out {
		var ok bool
		if out[i], ok = Either(f.Then.Outputs[i].Info, f.Else.Outputs[i].Info); !ok {
			return nil, fmt.Errorf("one branch gives %v and the other %v", f.Then.Outputs[i].Info, f.Else.Outputs[i].Info)
		}
	}
	return out, nil
}

// branch picks the graph that a condition asks for, and its share of the inputs.
func branch[T any](f If, condition *tensor.Tensor, in []T) (*graph.Graph, []T) {
	if condition.Bits(0) != 0 {
		return f.Then, in[1:][:len(f.Then.Inputs)]
	}
	return f.Else, in[1+len(f.Then.Inputs):]
}

// Inline implements graph.Inliner.
func (f If) Inline(b *graph.Builder, in []*graph.Value) []*graph.Value {
	if in[0].Const == nil {
		return nil
	}
	g, inputs := branch(f, in[0].Const, in)
	return b.Inline(g, inputs, nil)
}

// Control implements graph.Controller.
func (f If) Control(run graph.Runner, in []*tensor.Tensor, _ []graph.Info) ([]*tensor.Tensor, error) {
	g, inputs := branch(f, in[0], in)
	return run(g, inputs...)
}

// Eval implements graph.Op.
func (f If) Eval(in []*tensor.Tensor, out []graph.Info) ([]*tensor.Tensor, error) {
	return f.Control(graph.Evaluate, in, out)
}

// Either describes a tensor that may be a or b. It fails unless they have the same type and rank.
func Either(a, b graph.Info) (graph.Info, bool) {
	if a.DType != b.DType || len(a.Shape) != len(b.Shape) {
		return graph.Info{}, false
	}
	shape := slices.Clone(a.Shape)
	for axis, d := range b.Shape {
		if d != shape[axis] {
			shape[axis] = tensor.Unknown
		}
	}
	return graph.Info{DType: a.DType, Shape: shape}, true
}

// Assert passes its first input on. It fails with a message unless its second, a bool scalar, holds.
type Assert struct {
	Message string
}

// Infer implements graph.Op.
func (a Assert) Infer(in []graph.Info) ([]graph.Info, error) {
	switch {
	case len(in) != 2 || !isScalar(in[1], tensor.Bool):
		return nil, errors.New("needs a tensor and a condition")
	case in[1].Const != nil && in[1].Const.Bits(0) == 0:
		return nil, errors.New(a.Message)
	}
	return result(in[0].DType, in[0].Shape)
}

// Inline implements graph.Inliner.
func (Assert) Inline(_ *graph.Builder, in []*graph.Value) []*graph.Value {
	if in[1].Const == nil {
		return nil
	}
	return []*graph.Value{in[0]}
}

// Eval implements graph.Op.
func (Assert) Eval(in []*tensor.Tensor, _ []graph.Info) ([]*tensor.Tensor, error) { return only(in[0]) }

func isScalar(info graph.Info, dtype tensor.DType) bool {
	return info.DType == dtype && len(info.Shape) == 0
}

func checkPorts(ports []graph.Port, in []graph.Info) error {
	if len(ports) != len(in) {
		return fmt.Errorf("got %d tensors for a graph that takes %d", len(in), len(ports))
	}
	for i, port := range ports {
		if port.DType != in[i].DType || !port.Shape.Compatible(in[i].Shape) {
			return fmt.Errorf("got %v for a graph that takes %v", in[i], port.Info)
		}
	}
	return nil
}
