// Package export writes an engine's graph as an ONNX model in QDQ form.
//
// A tensor of codes is the result of a QuantizeLinear, and each reader takes it through a
// DequantizeLinear of its own. The engine has folded its scales into the weights, so most of those
// have a scale of one. 16-bit floats are widened, except at the ports.
package export

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/octane/octane/internal/graph"
	"github.com/octane/octane/internal/onnx/pb"
	"github.com/octane/octane/internal/ops"
	"github.com/octane/octane/internal/tensor"
)

const (
	irVersion = 8
	opset     = 18
)

type writer struct {
	graph     pb.Graph
	tensors   map[*graph.Value]string
	constants map[*tensor.Tensor]string
	taken     map[string]bool
	stem      string // of the names that are made next
	count     int
}

// Marshal returns the contents of the ONNX file.
func Marshal(g *graph.Graph) ([]byte, error) {
	g, err := graph.Rewrite(g, unrollRecurrence)
	if err != nil {
		return nil, err
	}
	w := &writer{graph: pb.Graph{Name: "octane"}, tensors: map[*graph.Value]string{}, constants: map[*tensor.Tensor]string{}, taken: map[string]bool{}}
	for _, port := range slices.Concat(g.Inputs, g.Outputs) {
		w.taken[port.Name] = true
	}
	for _, in := range g.Inputs {
		w.graph.Inputs = append(w.graph.Inputs, pb.ValueInfoOf(in.Name, in.DType, in.Shape))
		w.stem = in.Name
		w.tensors[in.Value] = w.cast(in.Name, in.DType, written(in.DType))
	}
	var refused []error
	for _, node := range g.Nodes {
		w.stem = node.Name
		if w.tensors[node.Outputs[0]] = w.node(node); w.tensors[node.Outputs[0]] == "" {
			refused = append(refused, fmt.Errorf("node %q: this %s cannot be exported to ONNX", node.Name, graph.OpName(node.Op)))
		}
	}
	if len(refused) > 0 {
		return nil, errors.Join(refused...)
	}
	for _, out := range g.Outputs {
		w.output(out)
	}
	data := pb.Marshal(&pb.Model{IRVersion: irVersion, Producer: "octane", Graph: &w.graph, Opsets: []*pb.Opset{{Version: opset}}})
	if len(data) > math.MaxInt32 {
		return nil, fmt.Errorf("the model takes %d bytes, and an ONNX file holds at most 2 GiB", len(data))
	}
	return data, nil
}

func unrollRecurrence(r *graph.Rewriter, node *graph.Node, in []*graph.Value) []*graph.Value {
	if recur, ok := node.Op.(ops.Recur); ok {
		return recur.AsLoop(r.Builder, in)
	}
	return nil
}

func (w *writer) output(out graph.Port) {
	w.graph.Outputs = append(w.graph.Outputs, pb.ValueInfoOf(out.Name, out.DType, out.Shape))
	if w.stem = out.Name; w.tensors[out.Value] != out.Name {
		w.add("Identity", nil, w.cast(w.read(out.Value), written(out.DType), out.DType))
		w.graph.Nodes[len(w.graph.Nodes)-1].Outputs[0] = out.Name
	}
}

// written is the type that the file has in place of t.
func written(t tensor.DType) tensor.DType {
	if t.IsHalf() {
		return tensor.Float32
	}
	return t
}

func (w *writer) fresh(kind string) string {
	for {
		w.count++
		if name := fmt.Sprintf("%s/%s_%d", w.stem, kind, w.count); !w.taken[name] {
			return name
		}
	}
}

// attributes hold ints, lists of them, bools, float32s and strings.
type attributes map[string]any

// add appends a node with one output, and returns the name of that.
func (w *writer) add(op string, given attributes, inputs ...string) string {
	name := w.fresh(op)
	node := &pb.Node{Name: name, OpType: op, Inputs: inputs, Outputs: []string{name}}
	for _, key := range slices.Sorted(maps.Keys(given)) {
		a := &pb.Attribute{Name: key}
		switch value := given[key].(type) {
		case int:
			a.Type, a.Int = pb.AttributeInt, int64(value)
		case bool:
			a.Type, a.Int = pb.AttributeInt, int64(tensor.BoolBits(value))
		case float32:
			a.Type, a.Float = pb.AttributeFloat, value
		case string:
			a.Type, a.String = pb.AttributeString, value
		case []int:
			a.Type, a.Ints = pb.AttributeInts, tensor.Data[int64](tensor.OfInts(value...))
		}
		if a.Type != pb.AttributeInts || len(a.Ints) > 0 {
			node.Attributes = append(node.Attributes, a)
		}
	}
	w.graph.Nodes = append(w.graph.Nodes, node)
	return name
}

func (w *writer) constant(t *tensor.Tensor) string {
	if w.constants[t] == "" {
		w.constants[t] = w.fresh("constant")
		w.graph.Initializers = append(w.graph.Initializers, pb.TensorOf(w.constants[t], t.Convert(written(t.DType()))))
	}
	return w.constants[t]
}

func (w *writer) ints(values ...int) string { return w.constant(tensor.OfInts(values...)) }

func (w *writer) number(t tensor.DType, value float64) string {
	scalar := tensor.New(t, nil)
	scalar.SetFloat(0, value)
	return w.constant(scalar)
}

func (w *writer) cast(x string, from, to tensor.DType) string {
	if from == to {
		return x
	}
	return w.add("Cast", attributes{"to": int(pb.DataTypeOf(to))}, x)
}

func (w *writer) read(v *graph.Value) string {
	if v.Const != nil {
		return w.constant(v.Const)
	}
	return w.tensors[v]
}

// wide reads v in the type that arithmetic on it has.
func (w *writer) wide(v *graph.Value) string {
	if v.DType.IsQuantized() {
		return w.linear("DequantizeLinear", w.read(v), v.DType, 1)
	}
	return w.read(v)
}

// linear quantises or dequantises with a zero point of zero.
func (w *writer) linear(op, x string, codes tensor.DType, scale float64) string {
	return w.add(op, nil, x, w.number(tensor.Float32, scale), w.number(codes, 0))
}

// node returns the name of the node's result, or nothing if ONNX has no word for it.
func (w *writer) node(node *graph.Node) string {
	switch op := node.Op.(type) {
	case ops.Map:
		return w.formula(op.Expr, node.Inputs)
	case ops.Dims:
		return w.add("Shape", attributes{"start": op.Start, "end": op.End}, w.read(node.Inputs[0]))
	}
	result := w.arithmetic(node)
	if result == "" {
		result = w.movement(node)
	}
	if t := node.Outputs[0].DType; t.IsQuantized() && result != "" {
		return w.linear("QuantizeLinear", result, t, 1)
	}
	return result
}
