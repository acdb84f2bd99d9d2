package graph

import (
	"fmt"
	"slices"

	"github.com/octane/octane/internal/tensor"
)

// maxFoldGrowth is how many more elements than its inputs a folded node may have.
// A larger result, such as a canvas of zeros, is cheaper to compute than to store.
const maxFoldGrowth = 1 << 16

// Builder assembles a graph, inferring each node's outputs and folding those
// that are constant. Its methods return no errors, so that formulas can nest:
// the first failure unwinds to Build.
type Builder struct {
	// NodeName names the nodes added next, and appears in their errors.
	NodeName string
	// MaxFolded, unless zero, leaves a node that makes more elements than that unfolded.
	MaxFolded int
	graph     Graph
	given     int // the elements in all constants that were not folded here
}

type failure struct{ err error }

// Build runs describe and returns the graph it made, less the nodes that no output needs.
func Build(describe func(*Builder)) (g *Graph, err error) {
	defer func() {
		switch r := recover().(type) {
		case nil:
		case failure:
			g, err = nil, r.err
		default:
			panic(r)
		}
	}()
	var b Builder
	describe(&b)
	return b.finish(), nil
}

// Failf abandons the build with an error that names the current node.
func (b *Builder) Failf(format string, args ...any) {
	err := fmt.Errorf(format, args...)
	if b.NodeName != "" {
		err = fmt.Errorf("node %q: %w", b.NodeName, err)
	}
	panic(failure{err})
}

// Input declares the graph's next input.
func (b *Builder) Input(name string, dtype tensor.DType, shape tensor.Shape) *Value {
	if err := shape.Check(); err != nil {
		b.Failf("input %q: %w", name, err)
	}
	v := &Value{DType: dtype, Shape: shape, Names: []string{name}}
	b.graph.Inputs = append(b.graph.Inputs, Port{name, v})
	return v
}

// Output declares the graph's next output.
func (b *Builder) Output(name string, v *Value) {
	b.graph.Outputs = append(b.graph.Outputs, Port{name, v})
}

// Const makes a value of t, which must not change afterwards.
func (b *Builder) Const(t *tensor.Tensor) *Value {
	b.given += t.Len()
	return &Value{Info: InfoOf(t)}
}

// Ints makes a constant int64 vector.
func (b *Builder) Ints(values ...int) *Value { return b.Const(tensor.OfInts(values...)) }

// Add applies an operator that has one output.
func (b *Builder) Add(op Op, inputs ...*Value) *Value { return b.AddN(op, inputs...)[0] }

// AddN applies an operator and returns all its outputs.
func (b *Builder) AddN(op Op, inputs ...*Value) []*Value {
	in := Infos(inputs)
	out, err := infer(op, in)
	if err == nil {
		if inliner, ok := op.(Inliner); ok {
			if simpler := inliner.Inline(b, inputs); simpler != nil {
				return simpler
			}
		}
		err = b.fold(op, in, out)
	}
	if err != nil {
		b.Failf("%s: %w", OpName(op), err)
	}
	carry(op, in, out)
	node := &Node{Name: b.NodeName, Op: op, Inputs: slices.Clone(inputs), Outputs: make([]*Value, len(out))}
	for i, info := range out {
		if node.Outputs[i] = (&Value{Info: info}); info.Const == nil {
			node.Outputs[i].Node = node
		}
	}
	b.graph.Nodes = append(b.graph.Nodes, node)
	return node.Outputs
}

func infer(op Op, in []Info) ([]Info, error) {
	out, err := op.Infer(in)
	if err != nil {
		return nil, err
	}
	for _, info := range out {
		if err := info.Shape.Check(); err != nil {
			return nil, err
		}
	}
	return out, nil
}

// fold evaluates a node whose inputs are constant and records the results in out.
func (b *Builder) fold(op Op, in, out []Info) error {
	switch op.(type) {
	case Controller, Volatile: // a loop may never end
		return nil
	}
	inputs, total, largest, made := make([]*tensor.Tensor, len(in)), 0, b.given, 0
	for i, info := range in {
		if inputs[i] = info.Const; info.Const == nil {
			return nil
		}
		total, largest = total+info.Const.Len(), max(largest, info.Const.Len())
	}
	for _, info := range out {
		made += info.Shape.Size()
	}
	// Inputs may repeat, so a bound on their total alone would let a few nodes double a constant without end.
	if made > min(total, largest)+maxFoldGrowth || b.MaxFolded > 0 && made > b.MaxFolded {
		return nil
	}
	results, err := op.Eval(inputs, out)
	for i, result := range results {
		out[i] = InfoOf(result)
	}
	return err
}

func (b *Builder) finish() *Graph {
	g := b.graph
	needed := make(map[*Node]bool, len(g.Nodes))
	for _, out := range g.Outputs {
		needed[out.Node] = true
	}
	for _, node := range slices.Backward(g.Nodes) {
		if needed[node] {
			for _, in := range node.Inputs {
				needed[in.Node] = true
			}
		}
	}
	g.Nodes = slices.DeleteFunc(g.Nodes, func(node *Node) bool { return !needed[node] })
	return &g
}
