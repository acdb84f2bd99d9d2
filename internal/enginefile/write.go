package enginefile

import (
	"encoding/json"
	"fmt"
	"io"
	"reflect"

	"github.com/octane/octane/internal/graph"
	"github.com/octane/octane/internal/plan"
	"github.com/octane/octane/internal/tensor"
)

// Write stores a graph, and metadata as JSON. Equal arguments give equal bytes.
func Write(w io.Writer, g *graph.Graph, metadata any) (int64, error) {
	e := encoder{known: map[*tensor.Tensor]reference{}}
	stored, err := e.graph(g)
	if err != nil {
		return 0, err
	}
	about, err := json.Marshal(metadata)
	if err != nil {
		return 0, err
	}
	text, err := json.Marshal(header{about, e.tensors, stored})
	if err != nil {
		return 0, err
	}
	return pack(w, text, e.blocks)
}

type encoder struct {
	known   map[*tensor.Tensor]reference
	tensors []storedTensor
	blocks  [][]byte
	offset  int
}

func (e *encoder) tensor(t *tensor.Tensor) reference {
	if _, ok := e.known[t]; !ok {
		e.tensors, e.blocks = append(e.tensors, storedTensor{t.DType(), t.Shape(), e.offset}), append(e.blocks, t.Bytes())
		e.known[t] = reference(-len(e.tensors))
		e.offset += plan.RoundUp(len(t.Bytes()), alignment)
	}
	return e.known[t]
}

func (e *encoder) graph(g *graph.Graph) (stored storedGraph, err error) {
	numbers := map[*graph.Value]reference{}
	refer := func(v *graph.Value) reference {
		if v.Const != nil {
			return e.tensor(v.Const)
		}
		return numbers[v]
	}
	for _, in := range g.Inputs {
		stored.Inputs, numbers[in.Value] = append(stored.Inputs, storedInput{in.Name, in.DType, in.Shape}), reference(len(numbers))
	}
	for _, node := range g.Nodes {
		s := storedNode{Name: node.Name, Operator: graph.OpName(node.Op)}
		if err := e.attributes(&s, node.Op); err != nil {
			return stored, fmt.Errorf("node %q: %w", node.Name, err)
		}
		for _, v := range node.Inputs {
			s.Inputs = append(s.Inputs, refer(v))
		}
		for _, v := range node.Outputs {
			s.Outputs, numbers[v] = append(s.Outputs, v.Names), reference(len(numbers))
		}
		stored.Nodes = append(stored.Nodes, s)
	}
	for _, out := range g.Outputs {
		stored.Outputs = append(stored.Outputs, storedOutput{out.Name, refer(out.Value)})
	}
	return stored, nil
}

func (e *encoder) attributes(s *storedNode, op graph.Op) (err error) {
	if operators()[s.Operator] != reflect.TypeOf(op) {
		return fmt.Errorf("operator %s cannot be stored", s.Operator)
	}
	plain := reflect.New(reflect.TypeOf(op)).Elem()
	plain.Set(reflect.ValueOf(op))
	s.Graphs, s.Tensors = map[string]storedGraph{}, map[string]reference{}
	for field, value := range plain.Fields() {
		switch {
		case field.Type == graphType:
			if s.Graphs[field.Name], err = e.graph(value.Interface().(*graph.Graph)); err != nil {
				return err
			}
			value.SetZero()
		case field.Type == tensorType && !value.IsNil():
			s.Tensors[field.Name] = e.tensor(value.Interface().(*tensor.Tensor))
			value.SetZero()
		}
	}
	s.Attributes, err = json.Marshal(plain.Interface())
	return err
}
