package onnx

import (
	"cmp"
	"maps"
	"slices"

	"github.com/octane/octane/internal/compose"
	"github.com/octane/octane/internal/graph"
	"github.com/octane/octane/internal/onnx/pb"
	"github.com/octane/octane/internal/ops"
	"github.com/octane/octane/internal/tensor"
)

// Limits on the expansion of functions and subgraphs, which can multiply a small file.
const (
	maxNesting = 32
	maxNodes   = 1 << 20
)

type value = compose.Value

// binding is a tensor of the model. Where the model's type is a 16-bit float, the value is float32.
type binding struct {
	value
	declared tensor.DType
	items    []binding // not nil for a sequence, which has no value
}

func (b binding) exists() bool { return b.Given() || b.items != nil }

func bind(v value) binding {
	if v.DType.IsHalf() {
		return binding{value: v.Cast(tensor.Float32), declared: v.DType}
	}
	return binding{value: v, declared: v.DType}
}

type importer struct {
	*compose.Builder
	home      home
	functions map[operatorID]*pb.Function
	tensors   map[*pb.Tensor]*tensor.Tensor
	half      bool
	nodes     int
}

// scope holds the names of one graph or one call of a function.
type scope struct {
	*importer
	parent  *scope // nil for a function, which sees nothing of its caller
	depth   int
	opsets  map[string]int
	values  map[string]binding
	weights map[string]*pb.Tensor    // read when they are first used
	caller  map[string]*pb.Attribute // the attributes that a function's nodes may refer to
	prefix  string                   // sets the names of a function's nodes apart
	// named says that the names are unique in the model and stand for one tensor each.
	named bool
}

func newImporter(file *pb.Model, home home) *importer {
	im := &importer{home: home, functions: map[operatorID]*pb.Function{}, tensors: map[*pb.Tensor]*tensor.Tensor{}}
	for _, f := range file.Functions {
		im.functions[operatorID{canonical(f.Domain), f.Name, f.Overload}] = f
	}
	return im
}

func (im *importer) model(b *graph.Builder, file *pb.Model, outputs []string) {
	im.Builder = &compose.Builder{Graph: b}
	s := &scope{importer: im, opsets: opsetsOf(file.Opsets), values: map[string]binding{}, named: true}
	if len(outputs) == 0 {
		outputs = names(file.Graph.Outputs)
	}
	if len(outputs) == 0 {
		b.Failf("the model has no outputs")
	}
	nodes := im.schedule(file.Graph.Nodes, outputs)
	if err := im.checkSupport(nodes, s.opsets); err != nil {
		b.Failf("%w", err)
	}
	s.declareWeights(file.Graph)
	for _, in := range file.Graph.Inputs {
		// Older files list their weights among the inputs.
		if _, taken := s.values[in.Name]; !taken && s.weights[in.Name] == nil {
			s.values[in.Name] = bind(s.input(in))
		}
	}
	s.translate(nodes)
	b.NodeName = ""
	for i, name := range outputs {
		if slices.Index(outputs, name) == i {
			b.Output(name, s.output(name, file.Graph.Outputs).Value)
		}
	}
}

func names(ports []*pb.ValueInfo) []string {
	list := make([]string, len(ports))
	for i, port := range ports {
		list[i] = port.Name
	}
	return list
}

func (s *scope) input(port *pb.ValueInfo) value {
	if port.Type == nil || port.Type.Tensor == nil {
		s.Failf("input %q is not a tensor: sequences, maps and optionals are not supported", port.Name)
	}
	declared := port.Type.Tensor
	dtype, err := declared.Element.DType()
	if err != nil {
		s.Failf("input %q: %w", port.Name, err)
	}
	if declared.Shape == nil {
		s.Failf("input %q declares no shape: it needs at least a rank", port.Name)
	}
	shape := make(tensor.Shape, len(declared.Shape.Dims))
	for axis, d := range declared.Shape.Dims {
		if shape[axis] = tensor.Unknown; d.Value != nil && *d.Value >= 0 {
			shape[axis] = int(*d.Value)
		}
	}
	return s.Wrap(s.Graph.Input(port.Name, dtype, shape))
}

// output narrows a tensor to the type that the model gives it.
func (s *scope) output(name string, ports []*pb.ValueInfo) value {
	out := s.lookup(name)
	if !out.Given() {
		s.Failf("output %q is not a tensor: sequences are not supported as outputs", name)
	}
	if i := slices.Index(names(ports), name); i >= 0 {
		out.declared = declaredType(ports[i], out)
	}
	return out.Cast(out.declared)
}

// declaredType is the float type that a port gives a tensor, if that suits it.
func declaredType(port *pb.ValueInfo, v binding) tensor.DType {
	if port.Type != nil && port.Type.Tensor != nil {
		if declared, err := port.Type.Tensor.Element.DType(); err == nil && declared.IsFloat() && v.DType == ops.Wide(declared) {
			return declared
		}
	}
	return v.declared
}

func (s *scope) declareWeights(g *pb.Graph) {
	s.weights = make(map[string]*pb.Tensor, len(g.Initializers))
	for _, t := range g.Initializers {
		s.weights[t.Name] = t
	}
	for _, t := range g.SparseInitializers {
		dense := s.sparse(t)
		s.values[t.Values.Name] = bind(dense)
	}
}

func (s *scope) lookup(name string) binding {
	for at := s; at != nil; at = at.parent {
		if _, ok := at.values[name]; !ok && at.weights[name] != nil {
			at.define(name, bind(s.Const(s.tensor(at.weights[name]))))
		}
		if v, ok := at.values[name]; ok {
			return v
		}
	}
	s.Failf("the model has no tensor named %q", name)
	return binding{}
}

func (s *scope) define(name string, v binding) {
	if s.values[name] = v; s.named && v.Given() {
		v.Names = append(v.Names, name)
	}
}

func (s *scope) translate(nodes []*pb.Node) {
	if s.depth > maxNesting {
		s.Failf("functions and subgraphs are nested more than %d deep", maxNesting)
	}
	outer := s.Graph.NodeName
	for _, proto := range nodes {
		if s.nodes++; s.nodes > maxNodes {
			s.Failf("the model has more than %d nodes", maxNodes)
		}
		s.Graph.NodeName = s.prefix + cmp.Or(proto.Name, proto.Outputs[0], proto.OpType)
		results := s.newNode(proto).translate()
		for i, name := range proto.Outputs {
			switch {
			case name == "":
			case i >= len(results) || !results[i].exists():
				s.Failf("%s: output %d is not supported", proto.OpType, i)
			default:
				s.define(name, results[i])
			}
		}
	}
	s.Graph.NodeName = outer
}

// subgraph imports a graph that an attribute holds.
func (s *scope) subgraph(g *pb.Graph, inputs []binding) []binding {
	if len(inputs) != len(g.Inputs) {
		s.Failf("graph %q has %d inputs, but is given %d", g.Name, len(g.Inputs), len(inputs))
	}
	inner := *s
	inner.parent, inner.depth, inner.values, inner.named = s, s.depth+1, map[string]binding{}, false
	inner.declareWeights(g)
	return inner.body(g.Nodes, names(g.Inputs), names(g.Outputs), inputs)
}

// call expands a function of the model.
func (n *node) call(f *pb.Function) []binding {
	inner := &scope{
		importer: n.importer, depth: n.depth + 1, opsets: opsetsOf(f.Opsets), values: map[string]binding{},
		caller: map[string]*pb.Attribute{}, prefix: n.Graph.NodeName + "/",
	}
	for _, a := range f.Defaults {
		inner.caller[a.Name] = a
	}
	maps.Copy(inner.caller, n.attributes)
	inputs := make([]binding, len(f.Inputs))
	copy(inputs, n.inputs)
	return inner.body(f.Nodes, f.Inputs, f.Outputs, inputs)
}

func (s *scope) body(nodes []*pb.Node, inputNames, outputNames []string, inputs []binding) []binding {
	for i, name := range inputNames {
		s.values[name] = inputs[i]
	}
	s.translate(s.schedule(nodes, outputNames))
	outputs := make([]binding, len(outputNames))
	for i, name := range outputNames {
		outputs[i] = s.lookup(name)
	}
	return outputs
}
