package pass

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/octane/octane/internal/expr"
	"github.com/octane/octane/internal/graph"
	"github.com/octane/octane/internal/ops"
	"github.com/octane/octane/internal/tensor"
)

func TestViews(t *testing.T) {
	checkSimplify(t, []example{
		{"shape arithmetic", func(n net) value {
			x := n.relu(n.input(open, open, 6))
			return n.like(n.apply(expr.OpExp, x), x, 2, -1)
		}, "{max exp} Reshape"},
		{"the size of a feature map", func(n net) value {
			x, w := n.input(1, 2, open, open), ops.Window{Kernel: []int{3, 3}, Strides: []int{2, 2}, Pads: []int{1, 1, 1, 1}}
			shortcut := n.Add(ops.Pool{Kernel: []int{1, 1}, Strides: []int{2, 2}}, x)
			sum := n.add(shortcut, n.Add(ops.Conv{Window: w, Groups: 1}, x, n.weights(2, 2, 3, 3), n.weights(2)))
			n.Output("size", n.Add(ops.Dims{Start: 3, End: 4}, sum))
			return n.relu(sum)
		}, "Pool Conv Dims {add div} {add max}"},
		{"a part of a packed projection", func(n net) value {
			x := n.input(open, open, 12)
			packed := n.transpose(n.like(x, x, 3, 2, 2), 2, 0, 3, 1, 4)
			return n.like(n.transpose(n.Add(ops.Gather{}, packed, n.Const(tensor.Scalar[int64](1))), 0, 2, 1, 3), x, 4)
		}, "Slice"},
		{"rows flattened for a product", func(n net) value {
			x := n.input(open, open, 3)
			return n.relu(n.like(n.linear(n.reshape(x, -1, 3), 5), x, 5))
		}, "Dense {max}"},
		{"uneven indices", func(n net) value { return n.Add(ops.Gather{}, n.input(4), n.Ints(0, 1, 3)) }, "Gather"},
		{"batch norm after a pixel shuffle", func(n net) value {
			y := n.transpose(n.reshape(n.conv(n.input(open, 2, 3, 3), 8), -1, 2, 2, 2, 3, 3), 0, 3, 4, 1, 5, 2)
			return n.relu(n.batchNorm(n.reshape(y, -1, 2, 6, 6)))
		}, "Conv {max} Reshape Transpose Reshape"},
		{"a detector's heads", func(n net) value {
			x := n.input(1, 2, 3, 3)
			n.Output("boxes", n.conv(x, 4))
			n.Output("features", n.conv(n.conv(x, 2), 2))
			return n.Add(ops.Softmax{Axis: 1}, n.reshape(n.conv(x, 6), 1, 2, -1))
		}, "Conv Slice Conv Conv Slice Reshape Softmax"},
		{"an activation of joined heads", func(n net) value {
			x := n.input(1, 2, 3, 3)
			return n.relu(n.Add(ops.Concat{Axis: 1}, n.reshape(n.conv(x, 2), 1, -1), n.reshape(n.conv(x, 30), 1, -1)))
		}, "Conv Conv {max} Reshape {max} Reshape Concat"},
	})
}

func TestConcatenationsNest(t *testing.T) {
	before := build(t, func(n net) value {
		features := []value{n.input(1, 2, 3, 3)}
		for range 4 {
			features = append(features, n.conv(n.Add(ops.Concat{Axis: 1}, features...), 2))
		}
		return features[4]
	})
	after, err := Simplify(before)
	if err != nil {
		t.Fatal(err)
	}
	for _, node := range after.Nodes {
		if _, ok := node.Op.(ops.Concat); ok && len(node.Inputs) != 2 {
			t.Errorf("a Concat has %d inputs", len(node.Inputs))
		}
	}
	requireAgreement(t, before, after, 0)
}

// randomStep adds a view or a Map. Shapes are computed at run time, as an exporter's are.
func (n net) randomStep(x value) value {
	rank := len(x.Shape)
	axis := n.random.IntN(rank)
	dims := func(from, to int) value { return n.Add(ops.Dims{Start: from, End: to}, x) }
	replace := func(count int, with ...value) value {
		return n.Add(ops.Reshape{}, x, n.Add(ops.Concat{}, slices.Concat([]value{dims(0, axis)}, with, []value{dims(axis+count, rank)})...))
	}
	switch d := x.Shape[axis]; n.random.IntN(9) {
	case 0, 1:
		return n.transpose(x, n.random.Perm(rank)...)
	case 2:
		if axis+1 < rank {
			return replace(2, n.mul(dims(axis, axis+1), dims(axis+1, axis+2)))
		}
	case 3:
		if d > 0 && d%2 == 0 {
			return replace(1, n.Ints(2), n.Ints(-1))
		}
	case 4:
		return n.Add(ops.Slice{Axes: []int{axis}, Steps: []int{1 + n.random.IntN(4)/3}}, x, n.Ints(-1-n.random.IntN(4)), n.Ints(math.MaxInt64))
	case 5:
		return n.Add(ops.Unsqueeze{Axes: []int{axis}}, x)
	case 6:
		if d > 0 && rank > 1 {
			return n.Add(ops.Gather{Axis: axis}, x, n.Const(tensor.Scalar(int64(n.random.IntN(2*d)-d))))
		}
	case 7:
		if d > 0 {
			return n.add(x, n.weights(append([]int{d}, slices.Repeat([]int{1}, rank-1-axis)...)...))
		}
	case 8:
		if x.Shape[rank-1] > 0 {
			return n.linear(n.Add(ops.Unsqueeze{Axes: []int{0}}, x), 4)
		}
	}
	return x
}

func TestRandomViewsKeepTheirValues(t *testing.T) {
	for seed := range uint64(3000) {
		before, err := graph.Build(func(b *graph.Builder) {
			n := net{b, rand.New(rand.NewPCG(seed, 0))}
			x := n.relu(n.input([][]int{{2, 4, 6}, {open, 4, 6}, {open, open, 8}, {1, 4, open}}[seed%4]...))
			for range 2 + seed%7 {
				x = n.randomStep(x)
			}
			b.Output("y", x)
		})
		if err != nil {
			t.Fatal(err)
		}
		after, err := Simplify(before)
		if err != nil {
			t.Fatalf("%v in\n%v", err, before)
		}
		requireAgreement(t, before, after, 1e-5)
	}
}

func TestFlattenChannelsLast(t *testing.T) {
	flattened := func(n net, x value) value {
		return n.Add(ops.Dense{}, n.reshape(x, -1, 24), n.weights(5, 24), n.weights(5))
	}
	checkExamples(t, FlattenChannelsLast, 1e-6, []example{
		{"after a convolution", func(n net) value { return flattened(n, n.relu(n.conv(n.input(open, 1, 2, 3), 4))) }, "Conv {max} Transpose Reshape Dense"},
		{"of an input", func(n net) value { return flattened(n, n.input(open, 4, 2, 3)) }, "Reshape Dense"},
	})
}
