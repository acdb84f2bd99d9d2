package compose_test

import (
	"slices"
	"testing"

	"github.com/octane/octane/internal/compose"
	"github.com/octane/octane/internal/graph"
	"github.com/octane/octane/internal/tensor"
)

// ONNX's cases, in package onnx, check the values of what this package composes.

func build(t *testing.T, describe func(b *compose.Builder, x compose.Value) compose.Value) *graph.Graph {
	g, err := graph.Build(func(inner *graph.Builder) {
		b := &compose.Builder{Graph: inner}
		inner.Output("y", describe(b, b.Wrap(inner.Input("x", tensor.Int64, tensor.Shape{tensor.Unknown}))).Value)
	})
	if err != nil {
		t.Fatal(err)
	}
	return g
}

func hasControl(g *graph.Graph) bool {
	return slices.ContainsFunc(g.Nodes, func(node *graph.Node) bool {
		_, ok := node.Op.(graph.Controller)
		return ok
	})
}

// settles requires control flow that depends on the input's size alone to go once that is known, with the same result.
func settles(t *testing.T, g *graph.Graph, x *tensor.Tensor, want ...int) {
	t.Helper()
	settled, err := graph.Specialize(g, []tensor.Shape{x.Shape()})
	if err != nil || !hasControl(g) || hasControl(settled) {
		t.Fatalf("%v; before:\n%v\nafter:\n%v", err, g, settled)
	}
	for _, form := range []*graph.Graph{g, settled} {
		if y, err := graph.Evaluate(form, x); err != nil {
			t.Error(err)
		} else if !slices.Equal(y[0].Ints(), want) {
			t.Errorf("got %v, want %v", y[0].Ints(), want)
		}
	}
}

func TestLoopOfKnownLengthIsUnrolled(t *testing.T) {
	g := build(t, func(b *compose.Builder, x compose.Value) compose.Value {
		_, sums := b.Repeat(x.Dim(0), []compose.Value{b.Scalar(tensor.Int64, 10)}, func(turn compose.Value, sum []compose.Value) (_, _ []compose.Value) {
			next := []compose.Value{sum[0].Add(x.Gather(0, turn))}
			return next, next
		})
		return sums[0]
	})
	settles(t, g, tensor.OfInts(1, 2, 4), 11, 13, 17)
	settles(t, g, tensor.OfInts())
}

func TestNestedBranchesOnSizesAreDecided(t *testing.T) {
	g := build(t, func(b *compose.Builder, x compose.Value) compose.Value {
		just := func(v compose.Value) func() []compose.Value {
			return func() []compose.Value { return []compose.Value{v} }
		}
		return b.If(x.Dim(0).Less(2), just(x.Neg()), func() []compose.Value {
			return b.If(x.Dim(0).Less(3), just(x.Reverse(0)), just(x.Slice(0, 1, 2)))
		})[0]
	})
	settles(t, g, tensor.OfInts(1), -1)
	settles(t, g, tensor.OfInts(1, 2), 2, 1)
	settles(t, g, tensor.OfInts(1, 2, 3), 2)
}

func TestLongLoopsTakeTheirTurnsInBlocks(t *testing.T) {
	scan := build(t, func(b *compose.Builder, x compose.Value) compose.Value {
		last, sums := b.Scan([]compose.Value{b.Scalar(tensor.Int64, 10)}, []compose.Value{x}, func(sum, element []compose.Value) (_, _ []compose.Value) {
			next := []compose.Value{sum[0].Add(element[0])}
			return next, next
		})
		return sums[0].Add(last[0].Mul(0))
	})
	counted := build(t, func(b *compose.Builder, x compose.Value) compose.Value {
		_, sums := b.Repeat(x.Dim(0), []compose.Value{b.Scalar(tensor.Int64, 10)}, func(turn compose.Value, sum []compose.Value) (_, _ []compose.Value) {
			next := []compose.Value{sum[0].Add(x.Gather(0, turn))}
			return next, next
		})
		return sums[0]
	})
	for _, g := range []*graph.Graph{scan, counted} {
		for _, length := range []int{0, 3, 1700, 1701, 2345} {
			elements, want, sum := make([]int, length), make([]int, length), 10
			for i := range elements {
				elements[i] = i * i % 97
				sum += elements[i]
				want[i] = sum
			}
			x := tensor.OfInts(elements...)
			settled, err := graph.Specialize(g, []tensor.Shape{x.Shape()})
			if err != nil {
				t.Fatal(err)
			}
			for _, node := range settled.Nodes {
				if _, ok := node.Op.(graph.Controller); ok && node.Inputs[0].Const.Int(0) > 20 {
					t.Errorf("%d elements take %v turns", length, node.Inputs[0].Const)
				}
			}
			for _, form := range []*graph.Graph{g, settled} {
				if y, err := graph.Evaluate(form, x); err != nil || !slices.Equal(y[0].Ints(), want) {
					t.Errorf("the sums of %d elements are wrong, or fail with %v", length, err)
				}
			}
		}
	}
}
