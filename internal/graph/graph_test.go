package graph_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/octane/octane/internal/graph"
	"github.com/octane/octane/internal/ops"
	"github.com/octane/octane/internal/tensor"
)

// flatten reshapes N x 2 x 3 data by way of its own shape, beside a node that nothing reads.
func flatten(t *testing.T) *graph.Graph {
	t.Helper()
	g, err := graph.Build(func(b *graph.Builder) {
		x := b.Input("x", tensor.Int64, tensor.Shape{tensor.Unknown, 2, 3})
		b.Add(ops.Transpose{Perm: []int{2, 1, 0}}, x)
		y := b.Add(ops.Reshape{}, x, b.Add(ops.Concat{}, b.Add(ops.Dims{End: 1}, x), b.Ints(6)))
		y.Names = []string{"flat"}
		b.Output("y", y)
	})
	if err != nil {
		t.Fatal(err)
	}
	return g
}

func TestSpecializeFoldsShapeArithmetic(t *testing.T) {
	open := flatten(t)
	g, err := graph.Specialize(open, []tensor.Shape{{4, 2, 3}})
	if err != nil {
		t.Fatal(err)
	}
	if y := g.Outputs[0]; len(open.Nodes) != 3 || len(g.Nodes) != 1 || !y.Shape.Equal(tensor.Shape{4, 6}) || y.Value.Name() != "flat" {
		t.Errorf("got\n%vfrom\n%v", g, open)
	}
	if _, err := graph.Specialize(open, []tensor.Shape{{4, 3, 2}}); err == nil {
		t.Error("a shape that contradicts the model was accepted")
	}
}

func TestEvaluate(t *testing.T) {
	values := []int64{1, 2, 3, 4, 5, 6}
	out, err := graph.Evaluate(flatten(t), tensor.Of(tensor.Shape{1, 2, 3}, values))
	if err != nil || !out[0].Shape().Equal(tensor.Shape{1, 6}) || !slices.Equal(tensor.Data[int64](out[0]), values) {
		t.Errorf("got %v, %v", out, err)
	}
	if _, err := graph.Evaluate(flatten(t), tensor.OfInts(1)); err == nil || !strings.Contains(err.Error(), `"x"`) {
		t.Errorf("got %v, want an error that names the input", err)
	}
}

func TestErrorsNameTheNode(t *testing.T) {
	_, err := graph.Build(func(b *graph.Builder) {
		b.NodeName = "view"
		b.Add(ops.Reshape{}, b.Input("x", tensor.Float32, tensor.Shape{5}), b.Ints(2, 2))
	})
	if err == nil || !strings.HasPrefix(err.Error(), `node "view": Reshape`) {
		t.Errorf("got %v", err)
	}
}
