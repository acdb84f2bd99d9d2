package enginefile

import (
	"bytes"
	"encoding/json"
	"fmt"
	"reflect"
	"sync"

	"github.com/octane/octane/internal/graph"
	"github.com/octane/octane/internal/ops"
	"github.com/octane/octane/internal/tensor"
)

var operators = sync.OnceValue(func() map[string]reflect.Type {
	types := map[string]reflect.Type{}
	for _, op := range ops.All {
		types[graph.OpName(op)] = reflect.TypeOf(op)
	}
	return types
})

// Read returns the graph that a file holds, and fills in metadata. The graph's constants share the file's memory.
func Read(file []byte, metadata any) (*graph.Graph, error) {
	text, data, err := unpack(file)
	if err != nil {
		return nil, err
	}
	var h header
	if err := decodeStrictly(text, &h); err != nil {
		return nil, fmt.Errorf("the engine's header is not valid: %w", err)
	}
	if err := json.Unmarshal(h.Metadata, metadata); err != nil {
		return nil, fmt.Errorf("the engine's metadata is not valid: %w", err)
	}
	tensors, err := locate(h.Tensors, data)
	if err != nil {
		return nil, err
	}
	return decoder{tensors: tensors}.graph(h.Graph)
}

// decodeStrictly refuses unknown fields: a later release's attribute that was ignored would give wrong results.
func decodeStrictly(text []byte, into any) error {
	d := json.NewDecoder(bytes.NewReader(text))
	d.DisallowUnknownFields()
	return d.Decode(into)
}

// locate finds the tensors in the data. They may not overlap, so a small file cannot stand for a huge model.
func locate(stored []storedTensor, data []byte) ([]*tensor.Tensor, error) {
	tensors, end := make([]*tensor.Tensor, len(stored)), 0
	for i, s := range stored {
		size := s.Shape.Size() * s.DType.Size()
		if s.Offset < end || s.Offset%alignment != 0 || size < 0 || size > len(data)-s.Offset {
			return nil, fmt.Errorf("the engine's tensor %d, %v %v, cannot lie at offset %d", i, s.DType, s.Shape, s.Offset)
		}
		end = s.Offset + size
		var err error
		if tensors[i], err = tensor.FromBytes(s.DType, s.Shape, data[s.Offset:end:end]); err != nil {
			return nil, fmt.Errorf("the engine's tensor %d: %w", i, err)
		}
	}
	return tensors, nil
}

type decoder struct {
	tensors []*tensor.Tensor
	depth   int
}

func (d decoder) graph(stored storedGraph) (*graph.Graph, error) {
	if d.depth++; d.depth > maxNesting {
		return nil, fmt.Errorf("graphs are nested more than %d deep", maxNesting)
	}
	return graph.Build(func(b *graph.Builder) {
		var values []*graph.Value
		resolve := func(r reference) *graph.Value {
			if r < 0 || int(r) >= len(values) {
				return b.Const(d.tensor(b, r))
			}
			return values[r]
		}
		for _, in := range stored.Inputs {
			if !in.DType.Valid() {
				b.Failf("input %q has no type", in.Name)
			}
			values = append(values, b.Input(in.Name, in.DType, in.Shape))
		}
		for _, node := range stored.Nodes {
			b.NodeName = node.Name
			inputs := make([]*graph.Value, len(node.Inputs))
			for i, r := range node.Inputs {
				inputs[i] = resolve(r)
			}
			outputs := b.AddN(d.operator(b, node), inputs...)
			if len(outputs) != len(node.Outputs) {
				b.Failf("%s has %d outputs, not %d", node.Operator, len(outputs), len(node.Outputs))
			}
			for i, v := range outputs {
				v.Names = node.Outputs[i]
			}
			values = append(values, outputs...)
		}
		b.NodeName = ""
		for _, out := range stored.Outputs {
			b.Output(out.Name, resolve(out.Value))
		}
	})
}

func (d decoder) tensor(b *graph.Builder, r reference) *tensor.Tensor {
	if r >= 0 || int(-1-r) >= len(d.tensors) {
		b.Failf("there is no value %d", r)
	}
	return d.tensors[-1-r]
}

func (d decoder) operator(b *graph.Builder, node storedNode) graph.Op {
	opType, ok := operators()[node.Operator]
	if !ok {
		b.Failf("operator %q is unknown to this release; upgrade Octane or build the engine again", node.Operator)
	}
	op := reflect.New(opType)
	if err := decodeStrictly(node.Attributes, op.Interface()); err != nil {
		b.Failf("%s: %w", node.Operator, err)
	}
	for field, value := range op.Elem().Fields() {
		switch field.Type {
		case graphType:
			body, err := d.graph(node.Graphs[field.Name])
			if err != nil {
				b.Failf("%s: %w", field.Name, err)
			}
			value.Set(reflect.ValueOf(body))
		case tensorType:
			value.SetZero()
			if r, ok := node.Tensors[field.Name]; ok {
				value.Set(reflect.ValueOf(d.tensor(b, r)))
			}
		}
	}
	return op.Elem().Interface().(graph.Op)
}
