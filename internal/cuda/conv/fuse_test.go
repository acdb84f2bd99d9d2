package conv_test

import (
	"bytes"
	"fmt"
	"math"
	"math/rand/v2"
	"testing"

	"github.com/octane/octane/internal/cuda/conv"
	"github.com/octane/octane/internal/cuda/cudatest"
	"github.com/octane/octane/internal/expr"
	"github.com/octane/octane/internal/graph"
	"github.com/octane/octane/internal/ops"
	"github.com/octane/octane/internal/plan"
	"github.com/octane/octane/internal/tensor"
)

// network adds layers whose results have one type.
type network struct {
	*graph.Builder
	random *rand.Rand
	data   tensor.DType
}

func (n network) image(shape ...int) *graph.Value {
	mean := n.Const(cudatest.Random(n.random, tensor.Float32, tensor.Shape{shape[1], 1, 1}, 1))
	return ops.Elementwise(n.Builder, func(x ...*expr.Expr) *expr.Expr {
		if n.data == tensor.Float16 {
			return x[0].Sub(x[1]).Cast(n.data)
		}
		return x[0].Sub(x[1]).Mul(x[0].Like(30)).Quantize(tensor.Int8)
	}, n.Input("image", tensor.Float32, shape), mean)
}

// conv is followed by a ReLU. It may add one residual.
func (n network) conv(x *graph.Value, filters int, window ops.Window, residual ...*graph.Value) *graph.Value {
	return n.layer(x, filters, ops.Conv{Window: window, Groups: 1}, residual...)
}

// filled pads an image of codes with others than zero.
func (n network) filled(x *graph.Value, filters int, window ops.Window) *graph.Value {
	return n.layer(x, filters, ops.Conv{Window: window, Groups: 1, Fill: []int{-128, 37, 127, -5}[:x.Shape[1]]})
}

func (n network) layer(x *graph.Value, filters int, op ops.Conv, residual ...*graph.Value) *graph.Value {
	inputs := []*graph.Value{x}
	for _, c := range randomConstants(n.random, x.DType, append(tensor.Shape{filters, x.Shape[1]}, op.Kernel...)) {
		inputs = append(inputs, n.Const(c))
	}
	chain := expr.Chain{Hi: float32(math.Inf(1)), Type: n.data, Factor: 0.3}
	if len(residual) > 0 {
		chain.Residual, chain.ResidualType = 1, residual[0].DType
	}
	return n.Add(ops.Map{Expr: chain.Expr()}, append([]*graph.Value{n.Add(op, inputs...)}, residual...)...)
}

func (n network) features(shape ...int) *graph.Value {
	return n.Input(fmt.Sprint("features", shape[1]), n.data, shape)
}

var pointwise, spatial = square(1, 1, 0), square(3, 1, 1)

// fusions merge the given number of steps into one.
var fusions = []struct {
	name       string
	parts      int
	hopperOnly bool
	bytesOnly  bool // float16 takes no fill, or its weights would not fit
	describe   func(n network) *graph.Value
}{
	{name: "stem and pool of 3", parts: 3, describe: func(n network) *graph.Value {
		return n.Add(ops.Pool{Window: square(3, 2, 1)}, n.conv(n.image(2, 3, 19, 131), 64, square(7, 2, 3)))
	}},
	{name: "stem and overhanging pool", parts: 3, describe: func(n network) *graph.Value {
		pool := square(3, 2, 0)
		pool.Ceil = true
		return n.Add(ops.Pool{Window: pool}, n.conv(n.image(1, 3, 21, 25), 48, square(3, 2, 0)))
	}},
	{name: "stem and pool of 2", parts: 3, describe: func(n network) *graph.Value {
		return n.Add(ops.Pool{Window: square(2, 2, 0)}, n.conv(n.image(1, 1, 9, 70), 20, square(5, 1, 2)))
	}},
	{name: "stem", parts: 2, describe: func(n network) *graph.Value { return n.conv(n.image(2, 4, 9, 67), 33, spatial) }},
	{name: "filled stem and pool", parts: 3, bytesOnly: true, describe: func(n network) *graph.Value {
		return n.Add(ops.Pool{Window: square(3, 2, 1)}, n.filled(n.image(2, 3, 19, 131), 64, square(7, 2, 3)))
	}},
	{name: "filled stem", parts: 2, bytesOnly: true, describe: func(n network) *graph.Value { return n.filled(n.image(1, 4, 9, 67), 32, spatial) }},
	{name: "bottleneck", parts: 3, hopperOnly: true, describe: func(n network) *graph.Value {
		wide := n.conv(n.conv(n.features(2, 64, 17, 19), 64, spatial), 256, pointwise, n.features(2, 256, 17, 19))
		n.Output("wide", wide)
		return n.conv(wide, 64, pointwise)
	}},
	{name: "bottleneck with a projection", parts: 4, hopperOnly: true, describe: func(n network) *graph.Value {
		x := n.features(1, 64, 9, 30)
		return n.conv(n.conv(x, 128, pointwise, n.conv(n.conv(x, 64, spatial), 128, pointwise)), 64, pointwise)
	}},
	{name: "projection to float16", parts: 2, hopperOnly: true, describe: func(n network) *graph.Value {
		x := n.features(1, 64, 23, 29)
		return n.conv(x, 128, pointwise, network{n.Builder, n.random, tensor.Float16}.conv(x, 128, pointwise))
	}},
	{name: "pair", parts: 2, hopperOnly: true, bytesOnly: true, describe: func(n network) *graph.Value {
		return n.conv(n.conv(n.features(1, 128, 23, 29), 512, pointwise, n.features(1, 512, 23, 29)), 128, pointwise)
	}},
	{name: "strided pair", parts: 2, hopperOnly: true, describe: func(n network) *graph.Value {
		return n.conv(n.conv(n.features(2, 64, 31, 33), 128, square(1, 2, 0)), 64, pointwise)
	}},
}

func lower(t *testing.T, data tensor.DType, describe func(network) *graph.Value) *plan.Program {
	g, err := graph.Build(func(b *graph.Builder) { b.Output("y", describe(network{b, rand.New(rand.NewPCG(5, 6)), data})) })
	if err != nil {
		t.Fatal(err)
	}
	program, err := plan.Lower(g, plan.Target{PitchAlign: 16, Fuses: func(node, _ *graph.Node) bool { _, ok := node.Op.(ops.Conv); return ok }})
	if err != nil {
		t.Fatal(err)
	}
	return program
}

func TestMergedStepsAgreeWithTheirParts(t *testing.T) {
	for _, capability := range []int{90, 80} {
		for _, data := range []tensor.DType{tensor.Uint8, tensor.Float16} {
			for _, f := range fusions {
				if f.hopperOnly && capability != 90 || f.bytesOnly && data == tensor.Float16 {
					continue
				}
				t.Run(fmt.Sprintf("sm_%d/%v/%s", capability, data, f.name), func(t *testing.T) {
					t.Parallel()
					d, program := cudatest.Device(t, capability), lower(t, data, f.describe)
					target := cudatest.Target(d)
					target.Multiprocessors = 3 // so that small layers are worth merging, and blocks take several tiles
					conv.Fuse(program, target)
					for _, step := range program.Steps {
						if merged, ok := step.Op.(plan.Merged); ok && len(merged.Parts) == f.parts {
							cudatest.CheckTactics(t, d, step, conv.Tactics(step, target))
							return
						}
					}
					t.Fatalf("no step merges %d parts:\n%v", f.parts, program)
				})
			}
		}
	}
}

// checkRewrite fuses a program for a card, and requires the same result by the reference. It returns the convolution's data.
func checkRewrite(t *testing.T, program *plan.Program, capability int) plan.View {
	image := cudatest.Random(rand.New(rand.NewPCG(7, 8)), tensor.Float32, program.Inputs[0].Shape, 1)
	evaluate := func() []byte {
		memory := map[*plan.Buffer][]byte{program.Inputs[0].Buffer: image.Bytes()}
		for _, step := range program.Steps {
			if err := step.Eval(func(b *plan.Buffer) []byte {
				if b.Kind == plan.Constant {
					return b.Const.Bytes()
				}
				if memory[b] == nil {
					memory[b] = make([]byte, b.Bytes)
				}
				return memory[b]
			}); err != nil {
				t.Fatal(err)
			}
		}
		return memory[program.Outputs[0].Buffer]
	}
	want := evaluate()
	conv.Fuse(program, cudatest.Target(cudatest.Device(t, capability)))
	if !bytes.Equal(evaluate(), want) {
		t.Error("the result changed")
	}
	return program.Steps[len(program.Steps)-2].In[ops.InData]
}

func TestGatheredPatchesGiveTheSameResult(t *testing.T) {
	program := lower(t, tensor.Int8, func(n network) *graph.Value { return n.conv(n.image(2, 3, 10, 15), 130, square(5, 5, 0)) })
	if channels := checkRewrite(t, program, 90).Shape[1]; channels != 75 {
		t.Errorf("the convolution reads %d channels, want a whole window's 75", channels)
	}
}

func TestAFillWithoutAStemIsCopiedIn(t *testing.T) {
	program := lower(t, tensor.Int8, func(n network) *graph.Value { return n.filled(n.image(2, 3, 10, 15), 20, square(7, 2, 3)) })
	if shape := checkRewrite(t, program, 75).Shape; !shape.Equal(tensor.Shape{2, 3, 15, 21}) {
		t.Errorf("the convolution reads %v", shape)
	}
}
