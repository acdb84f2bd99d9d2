package quant

import (
	"fmt"
	"iter"
	"math"
	"math/rand/v2"
	"testing"

	"github.com/octane/octane/internal/backend"
	"github.com/octane/octane/internal/cpu"
	"github.com/octane/octane/internal/exec"
	"github.com/octane/octane/internal/expr"
	"github.com/octane/octane/internal/graph"
	"github.com/octane/octane/internal/ops"
	"github.com/octane/octane/internal/pass"
	"github.com/octane/octane/internal/tensor"
)

const open = tensor.Unknown

// net writes small networks with seeded weights. Each layer and its result have the name given.
type net struct {
	*graph.Builder
	random *rand.Rand
}

func build(t *testing.T, describe func(n net) *graph.Value) *graph.Graph {
	t.Helper()
	g, err := graph.Build(func(b *graph.Builder) { b.Output("y", describe(net{b, rand.New(rand.NewPCG(1, 2))})) })
	if err == nil {
		g, err = pass.Simplify(g)
	}
	if err != nil {
		t.Fatal(err)
	}
	return g
}

func normal(random *rand.Rand, deviation float64, shape ...int) *tensor.Tensor {
	return tensor.Of(shape, tabulate(tensor.Shape(shape).Size(), func(int) float64 { return deviation * random.NormFloat64() }))
}

func (n net) input(shape ...int) *graph.Value { return n.Input("x", tensor.Float32, shape) }

func (n net) weights(shape ...int) *graph.Value {
	return n.Const(normal(n.random, math.Sqrt(2/float64(tensor.Shape(shape[1:]).Size())), shape...))
}

func (n net) named(name string, v *graph.Value) *graph.Value {
	v.Names = append(v.Names, name)
	return v
}

func (n net) grouped(name string, x *graph.Value, filters, size, stride, groups int) *graph.Value {
	n.NodeName = name
	window := ops.Window{Kernel: []int{size, size}, Strides: []int{stride, stride}, Pads: []int{size / 2, size / 2, size / 2, size / 2}}
	w, bias := n.weights(filters, x.Shape[1]/groups, size, size), n.Const(normal(n.random, 0.1, filters))
	return n.named(name, n.Add(ops.Conv{Window: window, Groups: groups}, x, w, bias))
}

func (n net) conv(name string, x *graph.Value, filters, size int) *graph.Value {
	return n.grouped(name, x, filters, size, 1, 1)
}

func (n net) dense(name string, x *graph.Value, filters int) *graph.Value {
	n.NodeName = name
	return n.named(name, n.Add(ops.Dense{}, x, n.weights(filters, x.Shape[len(x.Shape)-1]), n.Const(normal(n.random, 0.1, filters))))
}

func (n net) apply(f func(*expr.Expr) *expr.Expr, x *graph.Value) *graph.Value {
	return n.named(x.Name()+"/out", ops.Elementwise(n.Builder, func(x ...*expr.Expr) *expr.Expr { return f(x[0]) }, x))
}

func (n net) relu(x *graph.Value) *graph.Value { return n.apply(expr.Relu, x) }

func (n net) binary(op expr.Prim, a, b *graph.Value) *graph.Value {
	return n.named(a.Name()+"/"+op.String(), ops.Elementwise(n.Builder, func(x ...*expr.Expr) *expr.Expr { return expr.Apply(op, x...) }, a, b))
}

func (n net) maxPool(x *graph.Value) *graph.Value {
	return n.Add(ops.Pool{Kernel: []int{2, 2}, Strides: []int{2, 2}}, x)
}

func (n net) mean(x *graph.Value) *graph.Value {
	return n.Add(ops.Reduce{Kind: ops.Mean, Axes: []int{2, 3}}, x)
}

func (n net) classify(x *graph.Value) *graph.Value {
	return n.dense("fc", n.named("pooled", n.Add(ops.Squeeze{Axes: []int{2, 3}}, n.mean(x))), 10)
}

// uneven scales the channels by factors from one down to 1/spread.
func (n net) uneven(x *graph.Value, spread float64) *graph.Value {
	factors := tabulate(x.Shape[1], func(c int) float64 { return math.Pow(spread, -float64(c%4)/3) })
	return n.binary(expr.OpMul, x, n.Const(tensor.Of(tensor.Shape{len(factors), 1, 1}, factors)))
}

func (n net) layerNorm(x *graph.Value) *graph.Value {
	width := x.Shape[2]
	x = n.binary(expr.OpMul, n.Add(ops.Normalize{Axes: []int{2}, Epsilon: 1e-12}, x), n.Const(normal(n.random, 1, width)))
	return n.binary(expr.OpAdd, x, n.Const(normal(n.random, 0.5, width)))
}

func resNet(n net) *graph.Value {
	x := n.maxPool(n.relu(n.conv("stem", n.input(open, 3, open, open), 8, 3)))
	for i := range 3 {
		name := fmt.Sprint("block", i)
		y := n.conv(name+".b", n.relu(n.conv(name+".a", x, 8, 3)), 16, 1)
		if i < 2 {
			x = n.conv(name+".shortcut", x, 16, 1+2*i)
		}
		x = n.relu(n.binary(expr.OpAdd, y, x))
	}
	return n.classify(x)
}

func fireNet(n net) *graph.Value {
	x := n.relu(n.conv("squeeze", n.input(open, 3, 8, 8), 8, 1))
	x = n.Add(ops.Concat{Axis: 1}, n.relu(n.conv("left", x, 8, 1)), n.relu(n.uneven(n.conv("right", x, 8, 3), 10)))
	return n.dense("fc", n.Add(ops.Reshape{ZeroCopies: true}, n.maxPool(x), n.Ints(0, -1)), 10)
}

func mobileNet(n net) *graph.Value {
	relu6 := func(x *expr.Expr) *expr.Expr { return expr.Clamp(x, 0, 6) }
	x := n.conv("stem", n.input(open, 3, 8, 8), 8, 3)
	y := n.apply(relu6, n.uneven(n.conv("expand", x, 16, 1), 100))
	y = n.apply(relu6, n.uneven(n.grouped("depthwise", y, 16, 3, 1, 16), 0.01))
	return n.classify(n.binary(expr.OpAdd, n.conv("project", y, 8, 1), x))
}

func gatedNet(n net) *graph.Value {
	silu := func(x *expr.Expr) *expr.Expr { return x.Mul(expr.Sigmoid(x)) }
	x := n.apply(silu, n.conv("stem", n.input(open, 3, 8, 8), 16, 3))
	gate := n.apply(expr.Sigmoid, n.conv("excite", n.apply(silu, n.conv("squeeze", n.mean(x), 8, 1)), 16, 1))
	return n.conv("head", n.binary(expr.OpMul, x, gate), 4, 1)
}

func shuffleNet(n net) *graph.Value {
	x := n.relu(n.conv("stem", n.input(2, 3, 8, 8), 8, 3))
	part := func(from, to int) *graph.Value {
		return n.Add(ops.Slice{Axes: []int{1}, Steps: []int{1}}, x, n.Ints(from), n.Ints(to))
	}
	x = n.Add(ops.Concat{Axis: 1}, part(4, 8), n.conv("branch", part(0, 4), 4, 3))
	x = n.Add(ops.Pad{}, n.shuffle(x), n.Ints(0, 1, 0, 0, 0, 1, 0, 0), n.Const(tensor.Scalar[float32](0)))
	return n.conv("head", x, 4, 1)
}

// shuffle interleaves the halves of the channels, as torchvision's ShuffleNet does.
func (n net) shuffle(x *graph.Value) *graph.Value {
	grouped := n.Add(ops.Reshape{}, x, n.Ints(-1, 2, x.Shape[1]/2, x.Shape[2], x.Shape[3]))
	return n.Add(ops.Reshape{}, n.Add(ops.Transpose{Perm: []int{0, 2, 1, 3, 4}}, grouped), n.Ints(x.Shape...))
}

// oddChannels picks every second channel, as some of ShuffleNet's descendants do.
func (n net) oddChannels(x *graph.Value) *graph.Value {
	pairs := n.Add(ops.Transpose{Perm: []int{1, 0, 2}}, n.Add(ops.Reshape{}, x, n.Ints(x.Shape[1]/2, 2, -1)))
	return n.Add(ops.Gather{}, n.Add(ops.Reshape{}, pairs, n.Ints(2, 1, -1, x.Shape[2], x.Shape[3])), n.Const(tensor.Scalar[int64](1)))
}

func transformer(n net) *graph.Value {
	x := n.dense("embed", n.input(open, open, 8), 16)
	qkv := n.dense("qkv", n.layerNorm(x), 48)
	third := func(i int) *graph.Value {
		return n.Add(ops.Slice{Axes: []int{2}, Steps: []int{1}}, qkv, n.Ints(16*i), n.Ints(16*i+16))
	}
	x = n.binary(expr.OpAdd, n.dense("project", n.Add(ops.Attention{Heads: 2, Scale: 0.1}, third(0), third(1), third(2)), 16), x)
	x = n.layerNorm(x)
	return n.layerNorm(n.binary(expr.OpAdd, n.dense("down", n.apply(expr.Gelu, n.dense("up", x, 32)), 16), x))
}

// samples makes seeded batches for a graph. An open dimension is 2 on the first axis and 8 on the others.
func samples(g *graph.Graph, seed uint64, count int) [][]*tensor.Tensor {
	random, all := rand.New(rand.NewPCG(seed, 0)), make([][]*tensor.Tensor, count)
	for i := range all {
		for _, in := range g.Inputs {
			shape := in.Shape
			for axis, d := range shape {
				if d == open {
					shape = shape.With(axis, min(2+6*axis, 8))
				}
			}
			all[i] = append(all[i], normal(random, 1, shape...).Convert(in.DType))
		}
	}
	return all
}

func batches(g *graph.Graph, seed uint64, count int) iter.Seq2[[]*tensor.Tensor, error] {
	return func(yield func([]*tensor.Tensor, error) bool) {
		for _, inputs := range samples(g, seed, count) {
			if !yield(inputs, nil) {
				return
			}
		}
	}
}

// convert completes the options with a device, and with data unless there is a table.
func convert(t *testing.T, g *graph.Graph, o Options) (*graph.Graph, *Report) {
	t.Helper()
	if o.Device = cpu.Device(); o.Data == nil && o.Table == nil {
		o.Data = batches(g, 1, 32)
	}
	converted, report, err := Convert(t.Context(), g, o)
	if err != nil {
		t.Fatal(err)
	}
	return converted, report
}

func run(t *testing.T, g *graph.Graph, inputs []*tensor.Tensor) []*tensor.Tensor {
	t.Helper()
	executor, err := exec.New(g, cpu.Device(), backend.Options{})
	if err != nil {
		t.Fatal(err)
	}
	defer executor.Close()
	outputs, err := executor.Run(t.Context(), inputs)
	if err != nil {
		t.Fatal(err)
	}
	return outputs
}

// errorOf is the relative error of the first output, on samples that calibration has not seen.
func errorOf(t *testing.T, converted, model *graph.Graph) float64 {
	t.Helper()
	var got, want []*tensor.Tensor
	for _, inputs := range samples(model, 2, 4) {
		exact, err := graph.Evaluate(model, inputs...)
		if err != nil {
			t.Fatal(err)
		}
		got, want = append(got, run(t, converted, inputs)[0]), append(want, exact[0])
	}
	return relativeError(got, want)
}

func relativeError(got, want []*tensor.Tensor) float64 {
	var differences, squares float64
	for k := range want {
		if !got[k].Shape().Equal(want[k].Shape()) {
			return math.Inf(1)
		}
		for i := range want[k].Len() {
			differences, squares = differences+square(got[k].Float(i)-want[k].Float(i)), squares+square(want[k].Float(i))
		}
	}
	return math.Sqrt(differences / squares)
}

// recurrentNet has 24 inputs and 8 units, so a quarter of its arithmetic is the recurrence.
func recurrentNet(n net) *graph.Value {
	const turns, batch, inputs, units = 5, 2, 24, 8
	random := func(spread float64, shape ...int) *graph.Value { return n.Const(normal(n.random, spread, shape...)) }
	sequence := n.Add(ops.Dense{}, n.input(turns, batch, inputs), random(0.2, units, inputs), random(1, units))
	update := ops.Update{Gates: 1, Expr: expr.Apply(expr.OpTanh, expr.Arg(0, tensor.Float32).Add(expr.Arg(2, tensor.Float32)))}
	return n.AddN(ops.Recur{Updates: []ops.Update{update}}, random(0.3, units, units), random(1, units), random(1, batch, units), sequence)[0]
}
