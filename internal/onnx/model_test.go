package onnx_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/octane/octane"
	"github.com/octane/octane/internal/onnx/pb"
	"github.com/octane/octane/internal/tensor"
)

// model writes small ONNX files. Its methods return the names of the tensors that they add.
type model struct {
	pb.Model
}

type attributes = map[string]any

func newModel() *model {
	return &model{pb.Model{IRVersion: 10, Opsets: []*pb.Opset{{Version: 21}}, Graph: &pb.Graph{}}}
}

func (m *model) input(name string, dtype tensor.DType, shape ...int) string {
	m.Graph.Inputs = append(m.Graph.Inputs, pb.ValueInfoOf(name, dtype, shape))
	return name
}

func (m *model) constant(t *tensor.Tensor) string {
	name := fmt.Sprint("c", len(m.Graph.Initializers))
	m.Graph.Initializers = append(m.Graph.Initializers, pb.TensorOf(name, t))
	return name
}

func (m *model) node(op string, attributes attributes, inputs ...string) string {
	n := &pb.Node{OpType: op, Inputs: inputs, Outputs: []string{fmt.Sprint(op, len(m.Graph.Nodes))}}
	for name, value := range attributes {
		a := &pb.Attribute{Name: name}
		switch value := value.(type) {
		case int:
			a.Type, a.Int = pb.AttributeInt, int64(value)
		case float64:
			a.Type, a.Float = pb.AttributeFloat, float32(value)
		case string:
			a.Type, a.String = pb.AttributeString, value
		case []int64:
			a.Type, a.Ints = pb.AttributeInts, value
		case *pb.Graph:
			a.Type, a.Graph = pb.AttributeGraph, value
		}
		n.Attributes = append(n.Attributes, a)
	}
	m.Graph.Nodes = append(m.Graph.Nodes, n)
	return n.Outputs[0]
}

func (m *model) output(names ...string) *model {
	for _, name := range names {
		m.Graph.Outputs = append(m.Graph.Outputs, &pb.ValueInfo{Name: name})
	}
	return m
}

func (m *model) bytes() []byte { return pb.Marshal(&m.Model) }

func (m *model) build(t *testing.T, options octane.BuildOptions) *octane.Engine {
	t.Helper()
	engine, err := build(t, writeFile(t, "model.onnx", m.bytes()), options)
	if err != nil {
		t.Fatal(explain(err))
	}
	return engine
}

func vector[T tensor.Element](values ...T) *tensor.Tensor {
	return tensor.Of(tensor.Shape{len(values)}, values)
}

func filled[T tensor.Element](value T, shape ...int) *tensor.Tensor {
	return tensor.Of(shape, slices.Repeat([]T{value}, tensor.Shape(shape).Size()))
}

// expect runs an engine and compares its first output.
func expect(t *testing.T, engine *octane.Engine, want *tensor.Tensor, within float64, inputs ...*tensor.Tensor) {
	t.Helper()
	outputs, err := runInOrder(t, engine, inputs...)
	if err == nil {
		err = tolerance{Absolute: within}.compare(outputs[0], want)
	}
	if err != nil {
		t.Error(explain(err))
	}
}
