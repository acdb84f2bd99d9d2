package onnx

import (
	"slices"

	"github.com/octane/octane/internal/onnx/pb"
	"github.com/octane/octane/internal/tensor"
)

// attribute takes an attribute, or returns nil if there is none.
func (n *node) attribute(name string, want pb.AttributeType) *pb.Attribute {
	a := n.attributes[name]
	delete(n.attributes, name)
	if a != nil && a.Type != want && a.Type != 0 {
		n.failf("attribute %q has the wrong type", name)
	}
	return a
}

// ignore takes attributes that make no difference to inference.
func (n *node) ignore(names ...string) {
	for _, name := range names {
		delete(n.attributes, name)
	}
}

// require fails unless the node has these attributes.
func (n *node) require(names ...string) {
	for _, name := range names {
		if n.attributes[name] == nil {
			n.failf("attribute %q is missing", name)
		}
	}
}

func (n *node) int(name string, absent int) int {
	if a := n.attribute(name, pb.AttributeInt); a != nil {
		return int(a.Int)
	}
	return absent
}

// maxCount bounds attributes that count things, so that products of a few cannot overflow.
const maxCount = 1 << 20

// count reads an attribute that must be positive. It is required if absent is zero.
func (n *node) count(name string, absent int) int {
	if absent == 0 {
		n.require(name)
	}
	count := n.int(name, absent)
	if count < 1 || count > maxCount {
		n.failf("attribute %q is %d, outside the range 1 to %d", name, count, maxCount)
	}
	return count
}

func (n *node) flag(name string) bool { return n.int(name, 0) != 0 }

func (n *node) float(name string, absent float64) float64 {
	if a := n.attribute(name, pb.AttributeFloat); a != nil {
		return float64(a.Float)
	}
	return absent
}

func (n *node) string(name, absent string) string {
	if a := n.attribute(name, pb.AttributeString); a != nil {
		return a.String
	}
	return absent
}

// choice reads a string that must be one of the given ones, of which the first is the default.
func (n *node) choice(name string, choices ...string) string {
	chosen := n.string(name, choices[0])
	if !slices.Contains(choices, chosen) {
		n.failf("attribute %q is %q, but must be one of %q", name, chosen, choices)
	}
	return chosen
}

// ints returns nil for an absent attribute.
func (n *node) ints(name string) (values []int) {
	if a := n.attribute(name, pb.AttributeInts); a != nil {
		for _, v := range a.Ints {
			values = append(values, int(v))
		}
	}
	return values
}

func (n *node) floats(name string) []float32 {
	if a := n.attribute(name, pb.AttributeFloats); a != nil {
		return a.Floats
	}
	return nil
}

func (n *node) dtype(name string, absent tensor.DType) tensor.DType {
	number := n.int(name, 0)
	if number == 0 && absent.Valid() {
		return absent
	}
	dtype, err := pb.DataType(number).DType()
	if err != nil {
		n.failf("attribute %q: %w", name, err)
	}
	return dtype
}
