package pass

import (
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/octane/octane/internal/expr"
	"github.com/octane/octane/internal/graph"
	"github.com/octane/octane/internal/ops"
	"github.com/octane/octane/internal/tensor"
)

const open = tensor.Unknown

type value = *graph.Value

// net writes test graphs the way an exporter does: one primitive to a node, and scalars as inputs.
type net struct {
	*graph.Builder
	random *rand.Rand
}

func build(t *testing.T, describe func(n net) value) *graph.Graph {
	t.Helper()
	g, err := graph.Build(func(b *graph.Builder) { b.Output("y", describe(net{b, rand.New(rand.NewPCG(1, 2))})) })
	if err != nil {
		t.Fatal(err)
	}
	return g
}

func randomTensor(random *rand.Rand, dtype tensor.DType, shape tensor.Shape) *tensor.Tensor {
	t := tensor.New(dtype, shape)
	for i := range t.Len() {
		if t.SetFloat(i, random.NormFloat64()); dtype.IsInteger() { // tokens and masks
			t.SetInt(i, int64(min(1, (i+1)%5)))
		}
	}
	return t
}

func (n net) input(shape ...int) value { return n.Input("x", tensor.Float32, shape) }

func (n net) weights(shape ...int) value {
	return n.Const(randomTensor(n.random, tensor.Float32, shape))
}

func (n net) scalar(v float32) value { return n.Const(tensor.Scalar(v)) }

func (n net) apply(op expr.Prim, in ...value) value { return primitive(n.Builder, op, in...) }

func (n net) add(a, b value) value { return n.apply(expr.OpAdd, a, b) }
func (n net) sub(a, b value) value { return n.apply(expr.OpSub, a, b) }
func (n net) mul(a, b value) value { return n.apply(expr.OpMul, a, b) }
func (n net) div(a, b value) value { return n.apply(expr.OpDiv, a, b) }
func (n net) relu(x value) value   { return n.apply(expr.OpMax, n.scalar(0), x) }

func (n net) conv(x value, filters int) value {
	conv := ops.Conv{Kernel: []int{3, 3}, Pads: []int{1, 1, 1, 1}, Groups: 1}
	return n.Add(conv, x, n.weights(filters, x.Shape[1], 3, 3), n.weights(filters))
}

func (n net) batchNorm(x value) value {
	return n.apply(expr.OpFMA, x, n.weights(x.Shape[1], 1, 1), n.weights(x.Shape[1], 1, 1))
}

func (n net) transpose(x value, perm ...int) value { return n.Add(ops.Transpose{Perm: perm}, x) }

func (n net) reshape(x value, shape ...int) value { return n.Add(ops.Reshape{}, x, n.Ints(shape...)) }

func named(name string, v value) value {
	v.Names = append(v.Names, name)
	return v
}

// outline lists the operators of g, with the primitives of each Map.
func outline(g *graph.Graph) string {
	var words []string
	for _, node := range g.Nodes {
		word := graph.OpName(node.Op)
		if m, ok := node.Op.(ops.Map); ok {
			var prims []string
			for _, instr := range m.Expr.Flatten() {
				if instr.Op.Arity() > 0 {
					prims = append(prims, instr.Op.String())
				}
			}
			word = "{" + strings.Join(prims, " ") + "}"
		}
		words = append(words, word)
	}
	return strings.Join(words, " ")
}

// evaluate runs g on seeded inputs, whose unknown dimensions are 2 on the first axis, 3 on the second and so on.
func evaluate(t *testing.T, g *graph.Graph) []*tensor.Tensor {
	t.Helper()
	random := rand.New(rand.NewPCG(3, 4))
	var inputs []*tensor.Tensor
	for _, in := range g.Inputs {
		shape := slices.Clone(in.Shape)
		for axis, d := range shape {
			if d == open {
				shape[axis] = axis + 2
			}
		}
		inputs = append(inputs, randomTensor(random, in.DType, shape))
	}
	outputs, err := graph.Evaluate(g, inputs...)
	if err != nil {
		t.Fatalf("%v in\n%v", err, g)
	}
	return outputs
}

// requireAgreement compares outputs to within a fraction of their greatest magnitude.
func requireAgreement(t *testing.T, before, after *graph.Graph, tolerance float64) {
	t.Helper()
	outputs := evaluate(t, after)
	for i, want := range evaluate(t, before) {
		got, greatest := outputs[i], 0.0
		if got.String() != want.String() {
			t.Fatalf("got %v, want %v\nbefore:\n%vafter:\n%v", got, want, before, after)
		}
		for j := range want.Len() {
			greatest = max(greatest, math.Abs(want.Float(j)))
		}
		for j := range want.Len() {
			if got.Bits(j) != want.Bits(j) && !(math.Abs(got.Float(j)-want.Float(j)) <= tolerance*greatest) {
				t.Fatalf("element %d is %v, want %v\nbefore:\n%vafter:\n%v", j, got.Float(j), want.Float(j), before, after)
			}
		}
	}
}

type example struct {
	name     string
	describe func(n net) value
	want     string
}

func checkExamples(t *testing.T, run func(*graph.Graph) (*graph.Graph, error), tolerance float64, examples []example) {
	for _, e := range examples {
		t.Run(e.name, func(t *testing.T) {
			before := build(t, e.describe)
			after, err := run(before)
			if err != nil {
				t.Fatal(err)
			}
			if got := outline(after); got != e.want {
				t.Errorf("got  %s\nwant %s", got, e.want)
			}
			requireAgreement(t, before, after, tolerance)
		})
	}
}

func checkSimplify(t *testing.T, examples []example) { checkExamples(t, Simplify, 1e-5, examples) }

func TestFolding(t *testing.T) {
	checkSimplify(t, []example{
		{"residual block", func(n net) value {
			x := n.input(open, 4, open, open)
			y := n.batchNorm(n.conv(n.relu(n.batchNorm(n.conv(x, 3))), 4))
			return n.relu(n.add(y, x))
		}, "Conv {max} Conv {add max}"},
		{"batch norm spelled out", func(n net) value {
			y := n.sub(n.conv(n.input(1, 2, 4, 4), 4), n.weights(4, 1, 1))
			return n.sub(n.weights(1, 4, 1, 1), n.mul(n.weights(4, 1, 1), n.div(y, n.scalar(3))))
		}, "Conv"},
		{"a scale along the width", func(n net) value {
			return n.mul(n.conv(n.input(1, 2, 4, 4), 4), n.weights(4))
		}, "Conv {mul}"},
		{"a division by the layer", func(n net) value {
			return n.div(n.weights(4, 1, 1), n.conv(n.input(1, 2, 4, 4), 4))
		}, "Conv {div}"},
		{"a division by zero", func(n net) value { return n.div(n.conv(n.input(1, 2, 4, 4), 4), n.scalar(0)) }, "Conv {div}"},
		{"a layer with two readers", func(n net) value {
			y := n.conv(n.input(1, 2, 4, 4), 4)
			return n.mul(n.batchNorm(y), y)
		}, "Conv {fma mul}"},
		{"matrix product and bias", func(n net) value {
			return n.add(n.weights(5), n.Add(ops.MatMul{}, n.input(open, open, 3), n.weights(1, 3, 5)))
		}, "Dense"},
		{"a batch of matrices", func(n net) value {
			return n.Add(ops.MatMul{}, n.input(2, 4, 3), n.weights(2, 3, 5))
		}, "MatMul"},
		{"an average after a 1x1 convolution", func(n net) value {
			y := n.Add(ops.Conv{Kernel: []int{1, 1}, Groups: 1}, n.input(1, 2, 5, 5), n.weights(3, 2, 1, 1), n.weights(3))
			return n.Add(ops.Pool{Kernel: []int{2, 2}, Strides: []int{2, 2}, Ceil: true, Average: true}, y)
		}, "Pool Conv"},
		{"zero padding", func(n net) value {
			return n.conv(n.Add(ops.Pad{}, n.input(1, 2, open, 4), n.Ints(0, 0, 1, 0, 0, 0, 2, 3), n.scalar(0)), 2)
		}, "Conv"},
		{"other padding", func(n net) value {
			return n.conv(n.Add(ops.Pad{}, n.input(1, 2, 4, 4), n.Ints(0, 0, 1, 0, 0, 0, 2, 3), n.scalar(1)), 2)
		}, "Pad Conv"},
		{"padded channels", func(n net) value {
			return n.conv(n.Add(ops.Pad{}, n.input(1, 2, 4, 4), n.Ints(0, 1, 0, 0, 0, 0, 0, 0), n.scalar(0)), 2)
		}, "Pad Conv"},
	})
}

func TestIdentitiesAndSharing(t *testing.T) {
	checkSimplify(t, []example{
		{"identities", func(n net) value {
			x := n.Add(ops.Concat{}, n.reshape(n.reshape(n.input(2, 3), 6), 2, 3))
			x = n.Add(ops.Pad{}, n.Add(ops.Expand{}, x, n.Ints(1, 3)), n.Ints(0, 0, 0, 0), n.scalar(1))
			x = n.Add(ops.Slice{Axes: []int{1}, Steps: []int{1}}, x, n.Ints(0), n.Ints(99))
			return n.mul(x, n.scalar(1))
		}, ""},
		{"a reversal", func(n net) value {
			return n.Add(ops.Slice{Axes: []int{0}, Steps: []int{-1}}, n.input(3), n.Ints(-1), n.Ints(-9))
		}, "Slice"},
		{"a constant that only broadcasts", func(n net) value {
			return n.mul(n.input(open), n.Const(tensor.Of(tensor.Shape{3, 1}, []float32{1, 1, 1})))
		}, "{}"},
		{"common subexpressions", func(n net) value {
			x := n.input(open, 6)
			branch := func() value { return n.Add(ops.Softmax{Axis: 1}, n.reshape(x, -1, 3)) }
			return n.add(n.add(branch(), branch()), n.Add(ops.Softmax{}, n.reshape(x, -1, 3)))
		}, "Reshape Softmax {add} Softmax {add}"},
	})
}

func TestTransposes(t *testing.T) {
	keras := func(n net, x value, filters int) value {
		y := n.transpose(n.conv(n.transpose(x, 0, 3, 1, 2), filters), 0, 2, 3, 1)
		return n.apply(expr.OpFMA, y, n.weights(filters), n.weights(filters))
	}
	checkSimplify(t, []example{
		{"channels last", func(n net) value {
			x := n.relu(keras(n, n.input(open, 5, 4, 2), 3))
			x = n.relu(n.add(x, keras(n, x, 3)))
			x = n.Add(ops.Concat{Axis: 3}, x, keras(n, x, 2))
			x = n.Add(ops.Slice{Axes: []int{1}, Steps: []int{2}}, x, n.Ints(0), n.Ints(5))
			x = keras(n, n.Add(ops.Pad{}, x, n.Ints(0, 1, 2, 0, 0, 0, 1, 0), n.scalar(0)), 2)
			return n.Add(ops.Reduce{Kind: ops.Mean, Axes: []int{1, 2}}, x)
		}, "Transpose Conv {max} Conv {add max} Conv Concat Slice Conv Reduce Transpose"},
		{"an epilogue stays with its layer", func(n net) value {
			x := n.input(1, 3, 3, 3)
			return n.add(n.conv(x, 3), n.transpose(x, 0, 2, 3, 1))
		}, "Conv Transpose {add}"},
	})
}

func TestFuseMaps(t *testing.T) {
	quantize := func(n net, x value) value {
		return ops.Elementwise(n.Builder, func(x ...*expr.Expr) *expr.Expr { return x[0].Quantize(tensor.Int8) }, x)
	}
	widen := func(n net, x value) value { return ops.Cast(n.Builder, x, tensor.Float32) }
	checkExamples(t, FuseMaps, 0, []example{
		{"diamond", func(n net) value {
			x := n.relu(n.input(open, 3))
			return n.mul(n.apply(expr.OpExp, x), n.apply(expr.OpTanh, x))
		}, "{max exp tanh mul}"},
		{"broadcast", func(n net) value {
			return n.mul(n.apply(expr.OpExp, n.input(open, 1)), n.input(open, 3))
		}, "{exp} {mul}"},
		{"another reader", func(n net) value {
			x := n.relu(n.input(2, 3))
			return n.add(x, n.Add(ops.Softmax{}, x))
		}, "{max} Softmax {add}"},
		{"two epilogues", func(n net) value {
			x := n.input(1, 2, 3, 3)
			y := n.conv(x, 2)
			return n.relu(n.add(y, widen(n, quantize(n, n.relu(n.conv(x, 2))))))
		}, "Conv Conv {max round cast} {cast add max}"},
		{"a widening is repeated", func(n net) value {
			x := widen(n, n.Input("x", tensor.Float16, tensor.Shape{2, 3}))
			return n.add(x, n.Add(ops.Softmax{}, n.relu(x)))
		}, "{cast max} Softmax {cast add}"},
	})
}

func TestFusionIsBounded(t *testing.T) {
	before := build(t, func(n net) value {
		x := n.input(3)
		for range 5000 {
			x = n.add(n.apply(expr.OpSin, x), x)
		}
		return x
	})
	after, err := Simplify(before)
	if err != nil {
		t.Fatal(err)
	}
	for _, node := range after.Nodes {
		if steps := len(node.Op.(ops.Map).Expr.Flatten()); steps > maxFusedSteps {
			t.Fatalf("a Map has %d steps", steps)
		}
	}
	if len(after.Nodes) > len(before.Nodes)/10 {
		t.Errorf("%d of %d nodes are left", len(after.Nodes), len(before.Nodes))
	}
	requireAgreement(t, before, after, 0)
}

func TestNamesFollowValues(t *testing.T) {
	g, err := Simplify(build(t, func(n net) value {
		y := named("bn", n.batchNorm(named("conv", n.conv(n.input(1, 2, 3, 3), 2))))
		return named("same", n.mul(named("relu", n.relu(named("sum", n.add(y, n.weights(3))))), n.scalar(1)))
	}))
	if err != nil {
		t.Fatal(err)
	}
	for i, want := range [][]string{{"bn"}, {"relu", "same"}} {
		if got := g.Nodes[i].Outputs[0].Names; !slices.Equal(got, want) {
			t.Errorf("node %d is named %v, want %v", i, got, want)
		}
	}
}
