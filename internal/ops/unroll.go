package ops

import (
	"slices"

	"github.com/octane/octane/internal/expr"
	"github.com/octane/octane/internal/graph"
	"github.com/octane/octane/internal/tensor"
)

const (
	// maxUnrolled is the most nodes that a loop of known length is replaced by.
	maxUnrolled = 4096
	// A longer one takes its turns in blocks of about so many nodes, since each visit to the host costs as much as a dozen.
	blockNodes = 512
)

// Inline implements graph.Inliner: a loop of known length is unrolled, wholly or in blocks.
func (l Loop) Inline(b *graph.Builder, in []*graph.Value) []*graph.Value {
	holds := func(v *graph.Value) bool { return v.Const != nil && v.Const.Bits(0) != 0 }
	if in[0].Const == nil || !holds(in[1]) || !holds(l.Body.Outputs[0].Value) {
		return nil
	}
	turns, nodes := in[0].Const.Int(0), 1+l.Sliced+size(l.Body)
	switch {
	case turns < 1:
		return l.skip(b, in)
	case turns <= int64(maxUnrolled/nodes):
		return l.unroll(b, b.Const(tensor.Scalar[int64](0)), int(turns), in[2:])
	case 2*nodes <= blockNodes && turns <= tensor.MaxElements:
		return l.inBlocks(b, in, int(turns), blockNodes/nodes)
	}
	return nil
}

// unroll adds some turns, numbered from first on. Its inputs and results are those of the loop, less the count and the condition.
func (l Loop) unroll(b *graph.Builder, first *graph.Value, turns int, in []*graph.Value) []*graph.Value {
	in, collected := slices.Clone(in), make([][]*graph.Value, len(l.Body.Outputs)-1-l.Carried)
	for turn := range turns {
		number := Elementwise(b, func(x ...*expr.Expr) *expr.Expr { return x[0].Add(x[0].Like(float64(turn))) }, first)
		results := l.turn(b, number, in, func(sequence *graph.Value) *graph.Value {
			if sequence.Shape[0] <= turn { // the length is open, or too short
				return b.Add(Gather{}, sequence, b.Const(tensor.Scalar(int64(turn))))
			}
			return b.Add(Squeeze{Axes: []int{0}}, rows(b, sequence, turn, turn+1))
		})
		copy(in, results[:l.Carried])
		for i, v := range results[l.Carried:] {
			collected[i] = append(collected[i], b.Add(Unsqueeze{Axes: []int{0}}, v))
		}
	}
	outputs := in[:l.Carried]
	for _, parts := range collected {
		outputs = append(outputs, b.Add(Concat{}, parts...))
	}
	return outputs
}

// turn adds the body once, and returns its results after the condition.
func (l Loop) turn(b *graph.Builder, number *graph.Value, in []*graph.Value, row func(*graph.Value) *graph.Value) []*graph.Value {
	in = slices.Clone(in)
	for i := l.Carried; i < l.Carried+l.Sliced; i++ {
		in[i] = row(in[i])
	}
	return b.Inline(l.Body, append([]*graph.Value{number}, in...), nil)[1:]
}

func rows(b *graph.Builder, v *graph.Value, from, to int) *graph.Value {
	return b.Add(Slice{Axes: []int{0}, Steps: []int{1}}, v, b.Ints(from), b.Ints(to))
}

// inBlocks adds a loop whose body takes several turns, and then the turns that are left over.
// It returns nil unless every shape is known and stays the same.
func (l Loop) inBlocks(b *graph.Builder, in []*graph.Value, turns, block int) []*graph.Value {
	whole, rest := slices.Clone(in[2:]), slices.Clone(in[2:])
	if slices.ContainsFunc(whole, func(v *graph.Value) bool { return !v.Shape.Static() }) ||
		slices.ContainsFunc(whole[l.Carried:][:l.Sliced], func(v *graph.Value) bool { return v.Shape[0] != turns || len(v.Shape) == tensor.MaxRank }) {
		return nil
	}
	body := l.blockBody(block, graph.Infos(whole))
	if body == nil {
		return nil
	}
	blocks, done := turns/block, turns/block*block
	for i := l.Carried; i < l.Carried+l.Sliced; i++ {
		split := b.Ints(slices.Concat([]int{blocks, block}, whole[i].Shape[1:])...)
		whole[i], rest[i] = b.Add(Reshape{}, rows(b, whole[i], 0, done), split), rows(b, whole[i], done, turns)
	}
	results := b.AddN(Loop{body, l.Carried, l.Sliced}, slices.Concat([]*graph.Value{b.Const(tensor.Scalar(int64(blocks))), in[1]}, whole)...)
	results = slices.Clone(results)
	for i, v := range results[l.Carried:] {
		results[l.Carried+i] = b.Add(Reshape{}, v, b.Ints(slices.Concat([]int{done}, v.Shape[2:])...))
	}
	if done == turns {
		return results
	}
	copy(rest, results[:l.Carried])
	last := l.unroll(b, b.Const(tensor.Scalar(int64(done))), turns-done, rest)
	for i := l.Carried; i < len(last); i++ {
		last[i] = b.Add(Concat{}, results[i], last[i])
	}
	return last
}

// blockBody returns the body that takes so many turns at once, or nil if they could change a shape.
func (l Loop) blockBody(block int, in []graph.Info) *graph.Graph {
	body, err := graph.Build(func(b *graph.Builder) {
		number, inputs := b.Input("block", tensor.Int64, nil), make([]*graph.Value, len(in))
		for i, info := range in {
			if i >= l.Carried && i < l.Carried+l.Sliced {
				info.Shape = info.Shape.With(0, block)
			}
			inputs[i] = b.Input(l.Body.Inputs[1+i].Name, info.DType, info.Shape)
		}
		first := Elementwise(b, func(x ...*expr.Expr) *expr.Expr { return x[0].Mul(x[0].Like(float64(block))) }, number)
		b.Output("", b.Const(tensor.Scalar(true)))
		for _, v := range l.unroll(b, first, block, inputs) {
			b.Output("", v)
		}
	})
	if err != nil { // the plain loop reports it, with the number of the turn
		return nil
	}
	for i, out := range body.Outputs[1:] {
		if !out.Shape.Static() || i < l.Carried && !out.Shape.Equal(in[i].Shape) || len(out.Shape) == tensor.MaxRank {
			return nil
		}
	}
	return body
}

// skip gives the results of no turns. The body is only added to learn the shapes of what it would collect.
func (l Loop) skip(b *graph.Builder, in []*graph.Value) []*graph.Value {
	anyTurn, outputs := b.Add(Seed{}), slices.Clone(in[2:2+l.Carried])
	anyRow := func(sequence *graph.Value) *graph.Value { return b.Add(Gather{}, sequence, anyTurn) }
	for _, v := range l.turn(b, anyTurn, in[2:], anyRow)[l.Carried:] {
		if !v.Shape.Static() {
			return nil
		}
		outputs = append(outputs, b.Const(tensor.New(v.DType, slices.Concat(tensor.Shape{0}, v.Shape))))
	}
	return outputs
}

// size counts a graph's nodes. One that has graphs of its own, and may multiply in turn, counts as too many to unroll.
func size(g *graph.Graph) int {
	for _, node := range g.Nodes {
		if _, ok := node.Op.(graph.Controller); ok {
			return maxUnrolled
		}
	}
	return len(g.Nodes)
}
