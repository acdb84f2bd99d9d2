package graph

import (
	"fmt"

	"github.com/octane/octane/internal/tensor"
)

// Runner runs a graph. Evaluate is one.
type Runner func(g *Graph, inputs ...*tensor.Tensor) ([]*tensor.Tensor, error)

// Controller is an operator that runs graphs of its own, such as the body of a loop.
type Controller interface {
	Op
	// Control is Eval with a choice of how those graphs are run. It passes them to run as
	// they are stored, since what is compiled for a graph is found again by its address.
	Control(run Runner, in []*tensor.Tensor, out []Info) ([]*tensor.Tensor, error)
}

// Apply checks and evaluates one operator by its reference definition.
func Apply(op Op, inputs ...*tensor.Tensor) ([]*tensor.Tensor, error) {
	out, err := Describe(op, inputs...)
	if err != nil {
		return nil, err
	}
	return op.Eval(inputs, out)
}

// Describe checks an operator against these very inputs, and returns what Eval is to be given.
func Describe(op Op, inputs ...*tensor.Tensor) ([]Info, error) {
	in := make([]Info, len(inputs))
	for i, t := range inputs {
		in[i] = InfoOf(t)
	}
	return infer(op, in)
}

// Evaluate runs g by its operators' reference definitions. It is slow: it judges the back ends in tests.
func Evaluate(g *Graph, inputs ...*tensor.Tensor) ([]*tensor.Tensor, error) {
	if len(inputs) != len(g.Inputs) {
		return nil, fmt.Errorf("got %d tensors for %d inputs", len(inputs), len(g.Inputs))
	}
	computed := map[*Value]*tensor.Tensor{}
	for i, in := range g.Inputs {
		if t := inputs[i]; t.DType() != in.DType || !in.Shape.Compatible(t.Shape()) {
			return nil, fmt.Errorf("input %q is %v, but the model takes %v", in.Name, t, in.Info)
		}
		computed[in.Value] = inputs[i]
	}
	lookup := func(v *Value) *tensor.Tensor {
		if v.Const != nil {
			return v.Const
		}
		return computed[v]
	}
	for _, node := range g.Nodes {
		in := make([]*tensor.Tensor, len(node.Inputs))
		for i, v := range node.Inputs {
			in[i] = lookup(v)
		}
		out, err := Apply(node.Op, in...)
		if err != nil {
			return nil, fmt.Errorf("node %q: %s: %w", node.Name, OpName(node.Op), err)
		}
		for i, v := range node.Outputs {
			computed[v] = out[i]
		}
	}
	outputs := make([]*tensor.Tensor, len(g.Outputs))
	for i, out := range g.Outputs {
		outputs[i] = lookup(out.Value)
	}
	return outputs, nil
}
