package onnx

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/octane/octane/internal/onnx/pb"
	"github.com/octane/octane/internal/tensor"
)

// translator turns a node into core operators and returns its outputs.
type translator func(n *node) []value

// single adapts the translator of an operator that has one output.
func single(translate func(n *node) value) translator {
	return func(n *node) []value { return []value{translate(n)} }
}

// node is a node of the model while it is translated.
type node struct {
	*scope
	proto  *pb.Node
	opset  int
	inputs []binding
	// attributes holds those that nobody has read yet.
	attributes map[string]*pb.Attribute
	// floatType is the model's type for float32 results: that of the first float input, unless the translator says otherwise.
	floatType tensor.DType
	// results, if a translator sets it, replaces what that returns.
	results []binding
}

func (s *scope) newNode(proto *pb.Node) *node {
	n := &node{scope: s, proto: proto, opset: s.opsets[canonical(proto.Domain)], attributes: map[string]*pb.Attribute{}}
	for _, name := range proto.Inputs {
		var in binding
		if name != "" {
			in = s.lookup(name)
		}
		if n.inputs = append(n.inputs, in); n.floatType == 0 && in.declared.IsFloat() {
			n.floatType = in.declared
		}
	}
	for _, a := range proto.Attributes {
		name := a.Name
		if a.Reference != "" {
			a = s.caller[a.Reference]
		}
		if a != nil && !strings.HasPrefix(name, "__") { // the standard leaves such names to tools
			n.attributes[name] = a
		}
	}
	return n
}

func (n *node) translate() []binding {
	id := idOf(n.proto)
	if f := n.functions[id]; f != nil {
		return n.call(f)
	}
	outputs := translatorOf(id)(n)
	if len(n.attributes) > 0 {
		n.failf("unsupported attributes %q", slices.Sorted(maps.Keys(n.attributes)))
	}
	if n.results != nil {
		return n.results
	}
	results := make([]binding, len(outputs))
	for i, v := range outputs {
		if !v.Given() {
			continue
		}
		if results[i] = bind(v); v.DType == tensor.Float32 && n.floatType.IsHalf() {
			results[i].declared = n.floatType
		}
	}
	return results
}

func (n *node) failf(format string, args ...any) {
	n.Failf("%s: %w", n.proto.OpType, fmt.Errorf(format, args...))
}

// in returns an input that the operator requires.
func (n *node) in(i int) value {
	if !n.has(i) {
		n.failf("input %d is missing, or is not a tensor", i)
	}
	return n.inputs[i].value
}

// ranked returns an input whose rank must lie in a range.
func (n *node) ranked(i, least, most int) value {
	v := n.in(i)
	if v.Rank() < least || v.Rank() > most {
		n.failf("input %d cannot have shape %v", i, v.Shape)
	}
	return v
}

// optional returns an input, which is not Given if the model leaves it out.
func (n *node) optional(i int) value {
	if i < len(n.inputs) {
		return n.inputs[i].value
	}
	return value{}
}

func (n *node) has(i int) bool { return n.optional(i).Given() }

// all returns the inputs of an operator that takes one or more.
func (n *node) all() []value {
	values := make([]value, max(1, len(n.inputs)))
	for i := range values {
		values[i] = n.in(i)
	}
	return values
}

// wants reports whether the model names an output.
func (n *node) wants(i int) bool { return i < len(n.proto.Outputs) && n.proto.Outputs[i] != "" }

// parameter returns a vector of integers that early opsets give as an attribute and later ones as an input.
func (n *node) parameter(attribute string, input int) value {
	if _, ok := n.attributes[attribute]; ok {
		return n.Vector(n.ints(attribute))
	}
	if n.has(input) {
		return n.Vector(n.ranked(input, 0, 1))
	}
	return value{}
}

// length is that of a vector that has an element for each of some axes.
func (n *node) length(v value) int {
	if v.Rank() != 1 || v.Shape[0] == tensor.Unknown || v.Shape[0] > 2*tensor.MaxRank {
		n.failf("%q must be a short vector of fixed length, but is %v", v.Name(), v.Info)
	}
	return v.Shape[0]
}

// fixed returns a dimension that must be known when the model is imported.
func (n *node) fixed(v value, axis int) int {
	if v.Shape[axis] == tensor.Unknown {
		n.failf("axis %d of %q must have a fixed size, but its shape is %v", axis, v.Name(), v.Shape)
	}
	return v.Shape[axis]
}

// axis counts an axis from the front.
func (n *node) axis(axis, rank int) int {
	if axis < -rank || axis >= rank {
		n.failf("axis %d is out of range for rank %d", axis, rank)
	}
	return (axis + rank) % rank
}

func (n *node) axes(axes []int, rank int) []int {
	counted := make([]int, len(axes))
	for i, axis := range axes {
		counted[i] = n.axis(axis, rank)
	}
	return counted
}
