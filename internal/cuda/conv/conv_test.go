package conv_test

import (
	"cmp"
	"flag"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/octane/octane/internal/cuda/conv"
	"github.com/octane/octane/internal/cuda/cudatest"
	"github.com/octane/octane/internal/cuda/kernel"
	"github.com/octane/octane/internal/expr"
	"github.com/octane/octane/internal/graph"
	"github.com/octane/octane/internal/ops"
	"github.com/octane/octane/internal/plan"
	"github.com/octane/octane/internal/tensor"
)

var stride = flag.Int("stride", 13, "test every n-th tactic of a layer; 1 tests all")

// layer is a convolution followed by a ReLU, and by a return to the type of its data.
type layer struct {
	name            string
	input           tensor.Shape
	filters, groups int
	window          ops.Window
	residual        bool
	computed        bool // the weights are not constants
}

func square(kernel, stride, pad int) ops.Window {
	return ops.Window{Kernel: []int{kernel, kernel}, Strides: []int{stride, stride}, Pads: []int{pad, pad, pad, pad}}
}

var layers = []layer{
	{name: "one pixel", input: tensor.Shape{1, 100, 1, 1}, filters: 10, window: square(1, 1, 0)},
	{name: "whole tiles", input: tensor.Shape{1, 128, 16, 16}, filters: 128, window: square(1, 1, 0), residual: true},
	{name: "just over tiles", input: tensor.Shape{1, 33, 1, 257}, filters: 129, window: square(1, 1, 0), residual: true},
	{name: "just under tiles", input: tensor.Shape{1, 31, 1, 127}, filters: 255, window: square(1, 1, 0)},
	{name: "deep", input: tensor.Shape{3, 1400, 1, 1}, filters: 40, window: square(1, 1, 0)},
	{name: "few rows", input: tensor.Shape{3, 2640, 1, 1}, filters: 22, window: square(1, 1, 0), residual: true},
	{name: "3x3", input: tensor.Shape{2, 32, 9, 10}, filters: 48, window: square(3, 1, 1), residual: true},
	{name: "strided 1x1", input: tensor.Shape{2, 48, 9, 9}, filters: 64, window: square(1, 2, 0)},
	{name: "stem", input: tensor.Shape{2, 3, 17, 19}, filters: 24, window: square(7, 2, 3)},
	{name: "lopsided", input: tensor.Shape{2, 6, 11, 13}, filters: 7, window: ops.Window{
		Kernel: []int{2, 3}, Strides: []int{1, 2}, Dilations: []int{3, 2}, Pads: []int{0, 3, 2, 1},
	}},
	{name: "patches", input: tensor.Shape{1, 1, 36, 36}, filters: 16, window: square(12, 12, 0)},
	{name: "grouped", input: tensor.Shape{1, 72, 6, 6}, filters: 96, groups: 12, window: square(3, 1, 1)},
	{name: "odd groups", input: tensor.Shape{1, 57, 5, 5}, filters: 69, groups: 3, window: square(2, 1, 0)},
	{name: "computed weights", input: tensor.Shape{2, 38, 5, 5}, filters: 48, groups: 2, window: square(2, 1, 0), computed: true},
	{name: "volume", input: tensor.Shape{2, 16, 4, 5, 6}, filters: 16, window: ops.Window{
		Kernel: []int{2, 3, 2}, Strides: []int{1, 2, 1}, Pads: []int{1, 1, 0, 0, 1, 1},
	}},
}

// pixels is a channels-last view whose pixels are aligned, with a gap after each.
func pixels(dtype tensor.DType, shape tensor.Shape) plan.View {
	pitch, count := plan.RoundUp(shape[1]+1, 16/dtype.Size()), shape.Size()/shape[1]
	strides := shape.With(1, 1).Strides()
	for i := range strides {
		strides[i] *= pitch
	}
	strides[1] = 1
	return plan.View{
		Buffer: &plan.Buffer{Bytes: plan.RoundUp(((count-1)*pitch+shape[1])*dtype.Size(), 16)}, DType: dtype,
		Shape: shape, Strides: strides,
	}
}

// randomConstants returns weights, a bias and, for codes, a scale, which keep the results in range.
func randomConstants(random *rand.Rand, data tensor.DType, weights tensor.Shape) []*tensor.Tensor {
	gain, bias := 1/math.Sqrt(float64(weights[1:].Size())), cudatest.Random(random, tensor.Float32, weights[:1], 1)
	if !data.IsQuantized() {
		return []*tensor.Tensor{cudatest.Random(random, data, weights, gain), bias}
	}
	scale := cudatest.Random(random, tensor.Float32, weights[:1], gain/100)
	for i := range scale.Len() {
		scale.SetFloat(i, math.Abs(scale.Float(i)))
	}
	return []*tensor.Tensor{cudatest.Random(random, tensor.Int8, weights, 1), bias, scale}
}

func (l layer) step(t *testing.T, data tensor.DType) *plan.Step {
	op := ops.Conv{Window: l.window, Groups: cmp.Or(l.groups, 1)}
	constants := randomConstants(rand.New(rand.NewPCG(3, 4)), data, append(tensor.Shape{l.filters, l.input[1] / op.Groups}, l.window.Kernel...))
	step := &plan.Step{Op: op, In: []plan.View{pixels(data, l.input)}}
	infos := []graph.Info{{DType: data, Shape: l.input}}
	for _, c := range constants {
		step.In, infos = append(step.In, plan.ConstantView(c)), append(infos, graph.InfoOf(c))
	}
	if l.computed {
		step.In[ops.InWeights] = plan.NewScratch(constants[0].DType(), constants[0].Shape())
	}
	results, err := op.Infer(infos)
	if err != nil {
		t.Fatal(err)
	}
	chain := expr.Chain{Hi: float32(math.Inf(1)), Type: data}
	if l.residual {
		chain.Residual, chain.ResidualType, chain.Factor = 1, data, 0.3
		step.Operands = []plan.View{pixels(data, results[0].Shape)}
	}
	step.Epilogue, step.Out = chain.Expr(), []plan.View{pixels(data, results[0].Shape)}
	return step
}

// sample takes every few tactics. Successive calls start at successive ones, so that the layers between them cover all.
func sample(tactics []kernel.Tactic, call int) (chosen []kernel.Tactic) {
	for group := range slices.Chunk(tactics, *stride) {
		chosen = append(chosen, group[call%len(group)])
	}
	return chosen
}

func TestTacticsAgreeWithTheReference(t *testing.T) {
	for i, capability := range cudatest.Capabilities {
		for j, data := range []tensor.DType{tensor.Int8, tensor.Uint8, tensor.Float16, tensor.Float32} {
			for k, l := range layers {
				t.Run(fmt.Sprintf("sm_%d/%v/%s", capability, data, l.name), func(t *testing.T) {
					t.Parallel()
					d, step := cudatest.Device(t, capability), l.step(t, data)
					cudatest.CheckTactics(t, d, step, sample(conv.Tactics(step, cudatest.Target(d)), 3*i+5*j+k))
				})
			}
		}
	}
}
