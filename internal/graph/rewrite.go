package graph

import (
	"fmt"
	"slices"

	"github.com/octane/octane/internal/tensor"
)

// Rule decides what becomes of one node of the old graph. It is given the
// node's inputs as values of the new graph, and returns a value for each of the
// node's outputs, or nil to keep the node as it is. To replace a pattern, a rule
// fires on its last node and looks back from there; what it bypasses is dropped.
type Rule func(r *Rewriter, node *Node, in []*Value) []*Value

// Rewriter is the Builder of a graph that is derived from another.
type Rewriter struct {
	*Builder
	oldUses map[*Value][]*Node
	mapped  map[*Value]*Value
	uses    map[*Value]int
}

// Rewrite applies a rule to each node of g in order. Names pass to the values that replace their owners.
func Rewrite(g *Graph, rule Rule) (*Graph, error) {
	return Build(func(b *Builder) {
		inputs := make([]*Value, len(g.Inputs))
		for i, in := range g.Inputs {
			inputs[i] = b.Input(in.Name, in.DType, in.Shape)
		}
		b.outputs(g, b.Inline(g, inputs, rule))
	})
}

// Specialize returns g for inputs of the given shapes, with the arithmetic on those shapes folded away.
func Specialize(g *Graph, shapes []tensor.Shape) (*Graph, error) {
	if len(shapes) != len(g.Inputs) {
		return nil, fmt.Errorf("got %d shapes for %d inputs", len(shapes), len(g.Inputs))
	}
	return Build(func(b *Builder) {
		inputs := make([]*Value, len(g.Inputs))
		for i, in := range g.Inputs {
			if !in.Shape.Compatible(shapes[i]) {
				b.Failf("input %q has shape %v, but the model takes %v", in.Name, shapes[i], in.Shape)
			}
			inputs[i] = b.Input(in.Name, in.DType, shapes[i])
		}
		b.outputs(g, b.Inline(g, inputs, nil))
	})
}

func (b *Builder) outputs(like *Graph, values []*Value) {
	for i, out := range like.Outputs {
		b.Output(out.Name, values[i])
	}
}

// Inline adds the nodes of g, fed by inputs and changed by rule unless that is nil. It returns g's outputs.
func (b *Builder) Inline(g *Graph, inputs []*Value, rule Rule) []*Value {
	r := &Rewriter{Builder: b, mapped: make(map[*Value]*Value, 2*len(g.Nodes))}
	if rule != nil {
		r.oldUses, r.uses = g.Uses(), map[*Value]int{}
	}
	for i, in := range g.Inputs {
		r.replace(in.Value, inputs[i])
	}
	outer := b.NodeName
	for _, node := range g.Nodes {
		b.NodeName = node.Name
		in := make([]*Value, len(node.Inputs))
		for i, v := range node.Inputs {
			in[i] = r.Mapped(v)
		}
		var out []*Value
		if rule != nil {
			out = rule(r, node, in)
		}
		if out == nil {
			out = b.AddN(node.Op, in...)
		}
		for i, v := range node.Outputs {
			if v.Node != nil {
				r.replace(v, out[i])
			}
		}
	}
	b.NodeName = outer
	outputs := make([]*Value, len(g.Outputs))
	for i, out := range g.Outputs {
		outputs[i] = r.Mapped(out.Value)
	}
	return outputs
}

func (r *Rewriter) replace(old, replacement *Value) {
	r.mapped[old] = replacement
	for _, name := range old.Names {
		if !slices.Contains(replacement.Names, name) {
			replacement.Names = append(replacement.Names, name)
		}
	}
	if r.uses != nil {
		r.uses[replacement] += len(r.oldUses[old])
	}
}

// Mapped returns the value that stands for a constant or an already visited value of the old graph.
func (r *Rewriter) Mapped(old *Value) *Value {
	if _, ok := r.mapped[old]; !ok && old.Const != nil {
		r.replace(old, r.Const(old.Const))
	}
	return r.mapped[old]
}

// Users lists the readers of a value of the old graph, as Graph.Uses does.
func (r *Rewriter) Users(old *Value) []*Node { return r.oldUses[old] }

// SoleUse reports whether a value of the new graph replaces one that has a single reader,
// so that bypassing it drops its producer. It errs towards false.
func (r *Rewriter) SoleUse(v *Value) bool { return r.uses[v] == 1 }
