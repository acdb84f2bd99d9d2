package enginefile

import (
	"encoding/json"
	"reflect"

	"github.com/octane/octane/internal/graph"
	"github.com/octane/octane/internal/tensor"
)

// maxNesting limits how deeply graphs may lie within the nodes of other graphs.
const maxNesting = 64

type header struct {
	Metadata json.RawMessage `json:"metadata"`
	Tensors  []storedTensor  `json:"tensors"`
	Graph    storedGraph     `json:"graph"`
}

type storedTensor struct {
	DType  tensor.DType `json:"type"`
	Shape  tensor.Shape `json:"shape"`
	Offset int          `json:"offset"` // from the start of the data
}

type storedGraph struct {
	Inputs  []storedInput  `json:"inputs"`
	Nodes   []storedNode   `json:"nodes"`
	Outputs []storedOutput `json:"outputs"`
}

// reference numbers a graph's inputs and then its nodes' outputs from 0. It refers to tensor i as -1-i.
type reference int

type storedInput struct {
	Name  string       `json:"name"`
	DType tensor.DType `json:"type"`
	Shape tensor.Shape `json:"shape"`
}

type storedOutput struct {
	Name  string    `json:"name"`
	Value reference `json:"value"`
}

type storedNode struct {
	Name       string          `json:"name,omitempty"`
	Operator   string          `json:"operator"`
	Attributes json.RawMessage `json:"attributes"`
	// Graphs and Tensors hold the attributes of those types, by name.
	Graphs  map[string]storedGraph `json:"graphs,omitempty"`
	Tensors map[string]reference   `json:"tensors,omitempty"`
	Inputs  []reference            `json:"inputs"`
	Outputs [][]string             `json:"outputs"` // the model's names for each
}

var (
	graphType  = reflect.TypeFor[*graph.Graph]()
	tensorType = reflect.TypeFor[*tensor.Tensor]()
)
