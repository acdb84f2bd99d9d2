package onnx

import (
	"github.com/octane/octane/internal/onnx/pb"
	"github.com/octane/octane/internal/ops"
)

// custom applies an operator that the program has registered, to tensors of the model's own types.
func custom(n *node) []value {
	op := ops.Custom{Name: idOf(n.proto).String(), Attributes: ops.Attributes{}}
	for name, a := range n.attributes {
		switch a.Type {
		case pb.AttributeInt:
			op.Attributes[name] = ops.Attribute{Ints: []int64{a.Int}}
		case pb.AttributeFloat:
			op.Attributes[name] = ops.Attribute{Floats: []float32{a.Float}}
		case pb.AttributeString:
			op.Attributes[name] = ops.Attribute{Strings: []string{a.String}}
		case pb.AttributeInts, pb.AttributeFloats, pb.AttributeStrings:
			op.Attributes[name] = ops.Attribute{Ints: a.Ints, Floats: a.Floats, Strings: a.Strings}
		default:
			continue
		}
		n.ignore(name)
	}
	inputs := make([]value, len(n.inputs))
	for i, in := range n.inputs {
		inputs[i] = n.in(i).Cast(in.declared)
	}
	n.floatType = 0
	return n.AddN(op, inputs...)
}
