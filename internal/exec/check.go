package exec

import (
	"errors"
	"fmt"
	"unsafe"

	"github.com/octane/octane/internal/graph"
	"github.com/octane/octane/internal/tensor"
)

// CheckInputs refuses tensors that do not suit the graph's inputs.
func CheckInputs(g *graph.Graph, inputs []*tensor.Tensor) error {
	if len(inputs) != len(g.Inputs) {
		return fmt.Errorf("got %d inputs, but the model takes %d: %q", len(inputs), len(g.Inputs), Names(g.Inputs))
	}
	for i, port := range g.Inputs {
		t := inputs[i]
		switch {
		case t == nil:
			return fmt.Errorf("input %q is missing; the model takes %v", port.Name, port.Info)
		case t.DType() != port.DType:
			return fmt.Errorf("input %q is %v, but the model takes %v; convert the data to %[3]v", port.Name, t.DType(), port.DType)
		}
		if err := CheckShape(port, t.Shape()); err != nil {
			return err
		}
		if !intact(t) {
			return fmt.Errorf("input %q: %w", port.Name, errReshaped)
		}
	}
	return nil
}

var errReshaped = errors.New("the tensor's shape was changed in place; make a new tensor of the same data")

// intact guards the kernels, which go by shapes, against a caller who wrote to the slice that Shape returns.
func intact(t *tensor.Tensor) bool { return t.Shape().Size() == t.Len() }

// CheckShape refuses a shape that an input cannot have.
func CheckShape(input graph.Port, shape tensor.Shape) error {
	if err := shape.Check(); err != nil {
		return fmt.Errorf("input %q: %w", input.Name, err)
	}
	if !shape.Static() || !input.Shape.Compatible(shape) {
		return fmt.Errorf("input %q has shape %v, but the model takes %v", input.Name, shape, input.Shape)
	}
	return nil
}

// Names lists the ports' names.
func Names(ports []graph.Port) []string {
	names := make([]string, len(ports))
	for i, port := range ports {
		names[i] = port.Name
	}
	return names
}

func checkCall(g *graph.Graph, inputs, outputs []*tensor.Tensor) error {
	if err := CheckInputs(g, inputs); err != nil {
		return err
	}
	if len(outputs) != len(g.Outputs) {
		return fmt.Errorf("got room for %d outputs, but the model has %d: %q", len(outputs), len(g.Outputs), Names(g.Outputs))
	}
	return CheckOverlap(g, func(binding int) Span {
		if binding < len(inputs) {
			return SpanOf(inputs[binding])
		}
		return SpanOf(outputs[binding-len(inputs)])
	})
}

// Span is a range of addresses.
type Span struct {
	Address uint64
	Bytes   int
}

// SpanOf is the memory of a tensor. That of nil is empty.
func SpanOf(t *tensor.Tensor) Span {
	if t == nil {
		return Span{}
	}
	return SpanOfBytes(t.Bytes())
}

// SpanOfBytes is the memory of a slice.
func SpanOfBytes(data []byte) Span {
	return Span{uint64(uintptr(unsafe.Pointer(unsafe.SliceData(data)))), len(data)}
}

// Overlaps reports whether s and other share a byte.
func (s Span) Overlaps(other Span) bool {
	return max(s.Address, other.Address) < min(s.Address+uint64(s.Bytes), other.Address+uint64(other.Bytes))
}

// CheckOverlap refuses an output that shares memory with another binding. Bindings are the inputs, then the outputs.
func CheckOverlap(g *graph.Graph, span func(binding int) Span) error {
	for i, out := range g.Outputs {
		written := span(len(g.Inputs) + i)
		for other := range len(g.Inputs) + i {
			if written.Overlaps(span(other)) {
				return fmt.Errorf("output %q shares memory with %s; give each output memory of its own", out.Name, BindingName(g, other))
			}
		}
	}
	return nil
}

// BindingName names a binding for a message.
func BindingName(g *graph.Graph, binding int) string {
	if binding < len(g.Inputs) {
		return fmt.Sprintf("input %q", g.Inputs[binding].Name)
	}
	return fmt.Sprintf("output %q", g.Outputs[binding-len(g.Inputs)].Name)
}

// provide returns the caller's tensor for an output, or a new one if that is nil.
func provide(given *tensor.Tensor, name string, want graph.Info) (*tensor.Tensor, error) {
	if given == nil {
		return tensor.New(want.DType, want.Shape), nil
	}
	if given.DType() != want.DType || !given.Shape().Equal(want.Shape) {
		return given, fmt.Errorf("output %q is %v in this call, but the tensor given for it is %v; give nil to have one made", name, want, given)
	}
	if !intact(given) {
		return given, fmt.Errorf("output %q: %w", name, errReshaped)
	}
	return given, nil
}
