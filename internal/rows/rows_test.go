package rows

import (
	"testing"

	"github.com/octane/octane/internal/expr"
	"github.com/octane/octane/internal/graph"
	"github.com/octane/octane/internal/ops"
	"github.com/octane/octane/internal/tensor"
)

type (
	builder = *graph.Builder
	value   = *graph.Value
)

func add(b builder, x, y value) value {
	return ops.Elementwise(b, func(v ...*expr.Expr) *expr.Expr { return v[0].Add(v[1]) }, x, ops.Cast(b, y, x.DType))
}

func transpose(b builder, x value) value { return b.Add(ops.Transpose{Perm: []int{1, 0}}, x) }

func reshape(b builder, x value, shape ...int) value {
	return b.Add(ops.Reshape{}, x, b.Ints(shape...))
}

func batchSize(b builder, x value) value { return b.Add(ops.Dims{Start: 0, End: 1}, x) }

// recur runs a layer of two units over a sequence, and returns its results.
func recur(b builder, sequence value) value {
	update := ops.Update{Gates: 1, Expr: expr.Arg(0, tensor.Float32).Add(expr.Arg(2, tensor.Float32))}
	weights, bias := b.Const(tensor.Of(tensor.Shape{2, 2}, []float32{1, 2, 3, 4})), b.Const(tensor.New(tensor.Float32, tensor.Shape{2}))
	first := b.Add(ops.Expand{}, bias, b.Add(ops.Dims{Start: 1, End: 3}, sequence))
	return b.AddN(ops.Recur{Updates: []ops.Update{update}}, weights, bias, first, sequence)[0]
}

// Each network takes ?x6. Those that mix rows nearly all have an output of the right shape.
func TestIndependent(t *testing.T) {
	for name, c := range map[string]struct {
		independent bool
		network     func(b builder, x value) value
	}{
		"softmax of each row": {true, func(b builder, x value) value { return b.Add(ops.Softmax{Axis: 1}, x) }},
		"softmax of columns":  {false, func(b builder, x value) value { return b.Add(ops.Softmax{Axis: 0}, x) }},
		"rows by way of a transpose": {true, func(b builder, x value) value {
			return transpose(b, b.Add(ops.Softmax{Axis: 0}, transpose(b, x)))
		}},
		"heads folded into the batch": {true, func(b builder, x value) value {
			return reshape(b, b.Add(ops.Softmax{Axis: 1}, reshape(b, x, -1, 2)), -1, 6)
		}},
		"reshape across rows": {false, func(b builder, x value) value { return transpose(b, reshape(b, x, 6, -1)) }},
		"the batch's mean": {false, func(b builder, x value) value {
			return add(b, x, b.Add(ops.Reduce{Kind: ops.Mean, Axes: []int{0}}, x))
		}},
		"reversed rows": {false, func(b builder, x value) value {
			return b.Add(ops.Slice{Axes: []int{0}, Steps: []int{-1}}, x, b.Ints(-1), b.Ints(-1000))
		}},
		"shifted rows": {false, func(b builder, x value) value {
			return b.Add(ops.Pad{}, x, b.Ints(1, 0, -1, 0), b.Const(tensor.Scalar[float32](0)))
		}},
		"rows that attend to each other": {false, func(b builder, x value) value {
			return b.Add(ops.MatMul{}, b.Add(ops.MatMul{}, x, transpose(b, x)), x)
		}},
		"rows picked by the data": {false, func(b builder, x value) value { return b.Add(ops.Gather{}, x, ops.Cast(b, x, tensor.Int64)) }},
		"embedding": {true, func(b builder, x value) value {
			return b.Add(ops.Gather{}, b.Ints(5, 6, 7), ops.Cast(b, x, tensor.Int64))
		}},
		"a token for each row": {true, func(b builder, x value) value {
			return add(b, x, reshape(b, b.Add(ops.Expand{}, b.Ints(7), batchSize(b, x)), -1, 1))
		}},
		"the row's number": {false, func(b builder, x value) value {
			return add(b, x, reshape(b, b.Add(ops.Iota{}, batchSize(b, x)), -1, 1))
		}},
		"a sequence in each row": {true, func(b builder, x value) value {
			swap := ops.Transpose{Perm: []int{1, 0, 2}}
			return b.Add(swap, recur(b, b.Add(swap, reshape(b, x, -1, 3, 2))))
		}},
		"rows as the turns of a sequence": {false, func(b builder, x value) value { return recur(b, reshape(b, x, -1, 3, 2)) }},
		"the batch size":                  {false, func(b builder, x value) value { return add(b, x, batchSize(b, x)) }},
		"stacked twice":                   {false, func(b builder, x value) value { return reshape(b, b.Add(ops.Concat{}, x, x), -1, 12) }},
		"rows of the output doubled":      {false, func(b builder, x value) value { return reshape(b, x, -1, 3) }},
	} {
		g, err := graph.Build(func(b builder) {
			b.Output("y", c.network(b, b.Input("x", tensor.Float32, tensor.Shape{tensor.Unknown, 6})))
		})
		if err != nil {
			t.Fatal(name, err)
		}
		if err := Independent(g, []tensor.Shape{{1, 6}}); (err == nil) != c.independent {
			t.Errorf("%s: got %v", name, err)
		}
	}
}
