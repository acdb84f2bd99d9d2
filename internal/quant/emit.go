package quant

import (
	"slices"

	"github.com/octane/octane/internal/expr"
	"github.com/octane/octane/internal/graph"
	"github.com/octane/octane/internal/ops"
	"github.com/octane/octane/internal/tensor"
)

// recipe holds the numbers that a conversion needs. They stay the same while the guard widens layers.
type recipe struct {
	codings map[*graph.Value]*Coding
	seen    map[*graph.Value]*statistics // empty without data
	weights map[*graph.Node]*codedWeights
	halves  map[*tensor.Tensor]*tensor.Tensor
	named   map[string]*Coding // filled in by the emitter
}

func newRecipe() *recipe {
	return &recipe{
		map[*graph.Value]*Coding{}, map[*graph.Value]*statistics{},
		map[*graph.Node]*codedWeights{}, map[*tensor.Tensor]*tensor.Tensor{}, map[string]*Coding{},
	}
}

// emitter writes the graph that a storage describes.
type emitter struct {
	*storage
	*recipe
	b     *graph.Builder
	forms map[*graph.Value]*[full + 1]stored
}

// emit writes the graph. It has the model's ports if the harness is nil.
func (s *storage) emit(r *recipe, h *harness) (*graph.Graph, error) {
	return graph.Build(func(b *graph.Builder) {
		e := &emitter{s, r, b, map[*graph.Value]*[full + 1]stored{}}
		for _, in := range s.Inputs {
			e.set(in.Value, full, stored{Value: b.Input(in.Name, in.DType, in.Shape)})
		}
		if h != nil {
			e.inHarness(h)
			return
		}
		for _, node := range s.Nodes {
			e.node(node)
		}
		for _, out := range s.Outputs {
			b.Output(out.Name, e.get(out.Value, full).Value)
		}
	})
}

// set records a form of the old value v, and gives it v's names.
func (e *emitter) set(v *graph.Value, f form, s stored) {
	if e.forms[v] == nil {
		e.forms[v] = new([full + 1]stored)
	}
	e.forms[v][f] = s
	for i, name := range e.names[v] {
		if s.coding != nil {
			if name += codesSuffix; i == 0 {
				e.named[name] = s.coding
			}
		}
		if !slices.Contains(s.Names, name) {
			s.Names = append(s.Names, name)
		}
	}
}

// codesSuffix ends the name of a tensor that holds the codes of the model's tensor, not its values.
const codesSuffix = "#codes"

// read returns v in the form that is kept.
func (e *emitter) read(v *graph.Value) stored { return e.get(v, e.form(v)) }

// get returns v in the given form.
func (e *emitter) get(v *graph.Value, f form) stored {
	if forms := e.forms[v]; forms != nil && forms[f].Value != nil {
		return forms[f]
	}
	switch {
	case v.Const == nil:
		source, formula := e.forms[v][full], formula{b: e.b}
		if source.Value == nil {
			source = e.read(v)
		}
		e.finish(v, f, &formula, formula.decode(source))
	case f == full:
		e.set(v, f, stored{Value: e.b.Const(v.Const)})
	case f == half:
		if e.halves[v.Const] == nil {
			e.halves[v.Const] = halves(v.Const)
		}
		e.set(v, f, stored{Value: e.b.Const(e.halves[v.Const])})
	}
	return e.forms[v][f]
}

// finish adds the Map that stores x, the real value of v, in a form.
func (e *emitter) finish(v *graph.Value, to form, f *formula, x *expr.Expr) {
	var coding *Coding
	switch to {
	case codes:
		coding = e.codings[v]
		x = f.encode(x, coding, len(v.Shape))
	case half:
		x = x.Cast(tensor.Float16)
	}
	e.set(v, to, stored{f.add(x, v.Shape), coding})
}

func (e *emitter) node(node *graph.Node) {
	e.b.NodeName = node.Name
	out := node.Outputs[0]
	switch {
	case e.hosted(out): // its turn comes with its epilogue
	case e.chained(out):
	case isMap(node):
		e.mapping(node)
	case len(operands(node, moves)) > 0:
		e.move(node)
	default:
		e.computeAndStore(node)
	}
}

func (e *emitter) computeAndStore(node *graph.Node) {
	for i, result := range e.compute(node) {
		if v := node.Outputs[i]; v.DType == tensor.Float32 {
			f := formula{b: e.b}
			e.finish(v, e.form(v), &f, f.decode(result))
		} else {
			e.set(v, full, result)
		}
	}
}

func (e *emitter) mapping(node *graph.Node) {
	sources := make([]stored, len(node.Inputs))
	for i, in := range node.Inputs {
		if first := slices.Index(node.Inputs, in); first < i {
			sources[i] = sources[first]
		} else if in == e.host[node] {
			sources[i] = e.compute(in.Node)[0]
		} else {
			sources[i] = e.read(in)
		}
	}
	f, args := formula{b: e.b}, make([]*expr.Expr, len(node.Inputs))
	for i, in := range node.Inputs {
		if args[i] = f.operand(sources[i].Value); in.DType == tensor.Float32 {
			args[i] = f.decode(sources[i])
		}
	}
	e.b.NodeName = node.Name
	e.finish(node.Outputs[0], e.form(node.Outputs[0]), &f, node.Op.(ops.Map).Expr.Bind(args...))
}

func (e *emitter) move(node *graph.Node) {
	out := node.Outputs[0]
	result, inputs := stored{}, make([]*graph.Value, len(node.Inputs))
	if e.form(out) == codes {
		result.coding = e.codings[out]
	}
	for i, in := range node.Inputs {
		switch {
		case roleOf(node, i) != moves:
			inputs[i] = e.get(in, full).Value
		case in.Const != nil && result.coding != nil: // zeros
			inputs[i] = e.b.Const(tensor.New(result.coding.Type, in.Shape))
		default:
			inputs[i] = e.get(in, e.form(out)).Value
		}
	}
	result.Value = e.b.Add(node.Op, inputs...)
	e.set(out, e.form(out), result)
}

// compute adds a node that has a kernel of its own, and returns its wide results.
func (e *emitter) compute(node *graph.Node) []stored {
	e.b.NodeName = node.Name
	if isLayer(node) && e.works[node].form == codes {
		return []stored{{Value: e.codedLayer(node, realCoding, noOffsets)}}
	}
	var coding *Coding
	inputs := make([]*graph.Value, len(node.Inputs))
	for i, in := range node.Inputs {
		f := e.form(in)
		switch role := roleOf(node, i); {
		case role == weighs, role == multiplies, isLayer(node) && i == ops.InWeights:
			f = e.works[node].form
		case role == opaque:
			f = full
		case role == averages:
			coding = e.read(in).coding
		case role == normalizes:
			f = max(f, half)
		}
		inputs[i] = e.get(in, f).Value
	}
	var results []stored
	for _, v := range e.b.AddN(node.Op, inputs...) {
		results = append(results, stored{v, coding})
	}
	return results
}
