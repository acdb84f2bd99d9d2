package onnx

import (
	"slices"

	"github.com/octane/octane/internal/compose"
	"github.com/octane/octane/internal/onnx/pb"
	"github.com/octane/octane/internal/tensor"
)

// nested is a subgraph as a function of values.
type nested struct {
	*node
	graph *pb.Graph
	// declared holds the model's types of the outputs, once the graph has been applied.
	declared []tensor.DType
}

func (n *node) nested(name string) *nested {
	a := n.attribute(name, pb.AttributeGraph)
	if a == nil || a.Graph == nil {
		n.failf("attribute %q is missing", name)
	}
	return &nested{node: n, graph: a.Graph}
}

func (g *nested) apply(inputs ...value) []value {
	bindings := make([]binding, len(inputs))
	for i, v := range inputs {
		if bindings[i] = bind(v); i < len(g.graph.Inputs) {
			bindings[i].declared = declaredType(g.graph.Inputs[i], bindings[i])
		}
	}
	var outputs []value
	g.declared = nil
	for _, out := range g.subgraph(g.graph, bindings) {
		if !out.Given() {
			g.failf("graph %q gives something other than a tensor, which is not supported", g.graph.Name)
		}
		outputs, g.declared = append(outputs, out.value), append(g.declared, out.declared)
	}
	return outputs
}

// yield makes values the node's results, with the types of the graph's last outputs.
func (g *nested) yield(values []value) []value {
	for i, v := range values {
		g.results = append(g.results, binding{value: v, declared: g.declared[len(g.declared)-len(values)+i]})
	}
	return nil
}

func ifThenElse(n *node) []value {
	then, otherwise := n.nested("then_branch"), n.nested("else_branch")
	if len(then.graph.Outputs) != len(otherwise.graph.Outputs) {
		n.failf("the branches have different numbers of outputs")
	}
	values := n.If(n.in(0).Scalar(), func() []value { return then.apply() }, func() []value { return otherwise.apply() })
	if then.declared == nil {
		return otherwise.yield(values)
	}
	return then.yield(values)
}

func loop(n *node) []value {
	body, always := n.nested("body"), n.Scalar(tensor.Bool, 1)
	turns, begin := n.Scalar(tensor.Int64, compose.End), always
	if n.has(0) {
		turns = n.in(0).Scalar()
	}
	if n.has(1) {
		begin = n.in(1).Scalar()
	} else if !n.has(0) {
		n.failf("has neither a count nor a condition, so it would never end")
	}
	var carried []value
	for i := 2; i < len(n.inputs); i++ {
		carried = append(carried, n.in(i))
	}
	if len(body.graph.Outputs) <= len(carried) {
		n.failf("the body has too few outputs")
	}
	last, stacked := n.Loop(turns, begin, carried, func(turn value, carried []value) (goOn value, next, collected []value) {
		out := body.apply(slices.Concat([]value{turn, always}, carried)...)
		if goOn = always; n.has(1) {
			goOn = out[0].Scalar()
		}
		return goOn, out[1 : 1+len(carried)], out[1+len(carried):]
	})
	return body.yield(slices.Concat(last, stacked))
}

func scan(n *node) []value {
	body, count, first := n.nested("body"), n.count("num_scan_inputs", 0), 0
	if n.opset < 9 {
		if first = 1; n.has(0) {
			n.failf("sequence_lens is not supported")
		}
	}
	var inputs []value
	for i := first; i < len(n.inputs); i++ {
		inputs = append(inputs, n.in(i))
	}
	states := len(inputs) - count
	if states < 0 || len(body.graph.Outputs) < states {
		n.failf("has too few inputs or outputs")
	}
	inAxes, outAxes := n.ints("scan_input_axes"), n.ints("scan_output_axes")
	inBackward, outBackward := append(n.ints("scan_input_directions"), n.ints("directions")...), n.ints("scan_output_directions")
	run := func(inputs []value) []value {
		sequences := slices.Clone(inputs[states:])
		for i, x := range sequences {
			if sequences[i] = x.Move(n.axis(elementOr(inAxes, i, 0), x.Rank()), 0); elementOr(inBackward, i, 0) != 0 {
				sequences[i] = sequences[i].Reverse(0)
			}
		}
		last, stacked := n.Scan(inputs[:states], sequences, func(state, parts []value) (next, collected []value) {
			out := body.apply(slices.Concat(state, parts)...)
			return out[:states], out[states:]
		})
		for i, y := range stacked {
			if elementOr(outBackward, i, 0) != 0 {
				y = y.Reverse(0)
			}
			stacked[i] = y.Move(0, n.axis(elementOr(outAxes, i, 0), y.Rank()))
		}
		return slices.Concat(last, stacked)
	}
	if n.opset >= 9 {
		return body.yield(run(inputs))
	}
	// In opset 8 everything has a batch axis in front.
	n.ranked(1, 1, tensor.MaxRank)
	_, stacked := n.Scan(nil, inputs, func(_, sample []value) (next, collected []value) { return nil, run(sample) })
	return body.yield(stacked)
}

func elementOr[T any](list []T, i int, absent T) T {
	if i < len(list) {
		return list[i]
	}
	return absent
}

// A tensor may stand for an optional that is present, and an input that is left out for one that is not.
func optionalHasElement(n *node) value { return n.Const(tensor.Scalar(n.has(0))) }

func logCumSumExp(n *node) value {
	x := n.in(0)
	axis := n.axis(n.int("axis", 0), x.Rank())
	x = x.Move(axis, 0)
	nothing := n.Scalar(x.DType, negativeInfinity).Expand(x.Dims(1, x.Rank()))
	_, sums := n.Scan([]value{nothing}, []value{x}, func(sum, term []value) (next, collected []value) {
		next = []value{n.Map(logAddExp, sum[0], term[0])}
		return next, next
	})
	return sums[0].Move(0, axis)
}
