// Package graph is the network's intermediate form: an immutable, typed
// dataflow graph, the builder that makes one and the rewriter that derives one from another.
package graph

import (
	"fmt"
	"reflect"

	"github.com/octane/octane/internal/tensor"
)

// Info is what is known of a tensor before a run. The type and the rank always are.
type Info struct {
	DType tensor.DType
	Shape tensor.Shape   // may hold tensor.Unknown
	Const *tensor.Tensor // the elements, if they are known
	// Partial holds the elements of a shape, or of a piece of one, of which some are Open.
	Partial *tensor.Tensor
}

// InfoOf describes a constant.
func InfoOf(t *tensor.Tensor) Info { return Info{DType: t.DType(), Shape: t.Shape(), Const: t} }

func (i Info) String() string { return fmt.Sprintf("%v %v", i.DType, i.Shape) }

// Op is an operator: a struct value whose exported fields are its attributes.
type Op interface {
	// Infer checks the attributes against the inputs and describes the outputs.
	// It sets Const on an output that it can work out from shapes alone.
	Infer(in []Info) ([]Info, error)
	// Eval is the slow, obvious definition of the operator. It is given what Infer
	// made of these very inputs, changes none of them and may share their memory.
	Eval(in []*tensor.Tensor, out []Info) ([]*tensor.Tensor, error)
}

// Inliner is an operator that gives way to simpler ones once enough of its inputs are constant.
type Inliner interface {
	Op
	// Inline adds what stands for the operator and returns its outputs, or returns nil. Infer has accepted the inputs.
	Inline(b *Builder, in []*Value) []*Value
}

// Volatile is an operator whose results differ from run to run.
type Volatile interface {
	Op
	Volatile()
}

// OpName is the name of an operator's type, such as "Conv".
func OpName(op Op) string { return reflect.TypeOf(op).Name() }

// Value is a tensor that flows through a graph: an input, a constant or a node's output.
type Value struct {
	Info
	// Names are the model's names for this tensor. There are several where a
	// rewrite found tensors to be equal, and none where it made one up.
	Names []string
	Node  *Node // the producer; nil for inputs and constants
}

// Name is the value's first name, or else that of the node that produces it.
func (v *Value) Name() string {
	switch {
	case len(v.Names) > 0:
		return v.Names[0]
	case v.Node != nil:
		return v.Node.Name
	}
	return "constant"
}

// Node applies an operator. Its name is that of the model's node it came from, so it need not be unique.
type Node struct {
	Name    string
	Op      Op
	Inputs  []*Value
	Outputs []*Value
}

// Port is a named input or output of a graph.
type Port struct {
	Name string
	*Value
}

// Graph is a network. Nodes come after those that feed them. Ports keep the model's order.
type Graph struct {
	Inputs  []Port
	Outputs []Port
	Nodes   []*Node
}

// Uses lists, for each value, the nodes that read it, once for each operand. A nil entry stands for a graph output.
func (g *Graph) Uses() map[*Value][]*Node {
	uses := make(map[*Value][]*Node, len(g.Nodes))
	for _, node := range g.Nodes {
		for _, in := range node.Inputs {
			uses[in] = append(uses[in], node)
		}
	}
	for _, out := range g.Outputs {
		uses[out.Value] = append(uses[out.Value], nil)
	}
	return uses
}

// Infos returns what is known of each value.
func Infos(values []*Value) []Info {
	infos := make([]Info, len(values))
	for i, v := range values {
		infos[i] = v.Info
	}
	return infos
}

// ProducedBy returns the operator that makes v, if it is a T.
func ProducedBy[T Op](v *Value) (op T, ok bool) {
	if v.Node != nil {
		op, ok = v.Node.Op.(T)
	}
	return op, ok
}
