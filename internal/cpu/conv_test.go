package cpu

import (
	"fmt"
	"math"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/octane/octane/internal/backend/backendtest"
	"github.com/octane/octane/internal/cpu/simd"
	"github.com/octane/octane/internal/expr"
	"github.com/octane/octane/internal/graph"
	"github.com/octane/octane/internal/ops"
	"github.com/octane/octane/internal/tensor"
)

const (
	f16, f32    = tensor.Float16, tensor.Float32
	s8, u8, s32 = tensor.Int8, tensor.Uint8, tensor.Int32
)

func square(kernel, stride, pad int) ops.Window {
	return ops.Window{Kernel: []int{kernel, kernel}, Strides: []int{stride, stride}, Pads: []int{pad, pad, pad, pad}}
}

// layer is a convolution with a residual and a clamp, as a quantised network has them.
type layer struct {
	window          ops.Window
	input           tensor.Shape
	filters, groups int
	data            tensor.DType
	residual        bool
	variable        bool // the weights are an input
	fill            []int
}

func (l layer) describe(b *backendtest.Builder) *graph.Value {
	parameter := b.Fixed
	if l.variable {
		parameter = b.In
	}
	shape := append(tensor.Shape{l.filters, l.input[1] / l.groups}, l.window.Kernel...)
	input := b.In
	if len(l.input) == 4 && l.filters%2 == 0 { // then the kernel reads the caller's memory
		input = func(dtype tensor.DType, s ...int) *graph.Value { return b.ChannelsLast(dtype, s[0], s[1], s[2], s[3]) }
	}
	inputs := []*graph.Value{input(l.data, l.input...), nil, parameter(f32, l.filters)}
	chain := expr.Chain{Lo: -50, Hi: 120.5, Type: l.data}
	if l.data.IsFloat() {
		inputs[ops.InWeights] = parameter(l.data, shape...)
	} else {
		inputs[ops.InWeights] = parameter(s8, shape...)
		inputs = append(inputs, b.Narrow(b.Fixed(f32, l.filters), 0.02/float64(shape[1:].Size()), f32))
	}
	operands := []*graph.Value{b.Add(ops.Conv{Window: l.window, Groups: l.groups, Fill: l.fill}, inputs...)}
	if l.residual {
		chain.Residual, chain.ResidualType, chain.Factor = 1, l.data, 0.3
		operands = append(operands, input(l.data, operands[0].Shape...))
	}
	return b.Add(ops.Map{Expr: chain.Expr()}, operands...)
}

func (l layer) testCase() backendtest.Case {
	tolerance := map[tensor.DType]float64{f16: backendtest.Half, f32: backendtest.Single}[l.data]
	return backendtest.Case{Name: fmt.Sprint(l), Tolerance: tolerance, Describe: l.describe}
}

func TestConvolutions(t *testing.T) { check(t, convolutionCases()) }

func convolutionCases() (cases []backendtest.Case) {
	for _, l := range []layer{
		{window: square(7, 2, 3), input: tensor.Shape{1, 3, 30, 37}, filters: 64},
		{window: square(3, 1, 1), input: tensor.Shape{2, 64, 14, 15}, filters: 80, residual: true},
		{window: square(3, 1, 0), input: tensor.Shape{1, 40, 19, 12}, filters: 33},
		{window: square(3, 2, 1), input: tensor.Shape{1, 192, 13, 14}, filters: 48},
		{window: square(1, 1, 0), input: tensor.Shape{3, 128, 9, 11}, filters: 200, residual: true},
		{window: square(1, 2, 0), input: tensor.Shape{2, 64, 9, 12}, filters: 32},
		{window: square(1, 1, 0), input: tensor.Shape{1, 1100, 1, 1}, filters: 130},
		{window: square(3, 1, 1), input: tensor.Shape{1, 144, 20, 21}, filters: 144, groups: 144},
		{window: square(3, 2, 1), input: tensor.Shape{2, 260, 5, 90}, filters: 260, groups: 260},
		{window: square(5, 1, 2), input: tensor.Shape{1, 24, 6, 7}, filters: 24, groups: 24, residual: true},
		{window: square(5, 2, 6), input: tensor.Shape{1, 17, 4, 3}, filters: 17, groups: 17},
		{window: square(3, 1, 1), input: tensor.Shape{2, 48, 17, 19}, filters: 3, residual: true},
		{window: square(1, 1, 0), input: tensor.Shape{1, 256, 30, 9}, filters: 2},
		{window: square(2, 1, 1), input: tensor.Shape{1, 32, 6, 9}, filters: 128, groups: 32},
		{window: square(3, 1, 1), input: tensor.Shape{1, 72, 8, 9}, filters: 72, groups: 18},
	} {
		for _, l.data = range []tensor.DType{f32, f16, u8, s8} {
			l.groups = max(l.groups, 1)
			cases = append(cases, l.testCase())
		}
	}
	return cases
}

func TestFilledPadding(t *testing.T) {
	r, cases := rand.New(rand.NewPCG(9, 1)), []backendtest.Case(nil)
	for i := range 24 {
		l := layer{window: square(7, 2, 3), input: tensor.Shape{1, 3, 30, 37}, filters: 1 + r.IntN(40), groups: 1, data: []tensor.DType{u8, s8}[i%2]}
		if i >= 2 {
			window, sizes := randomWindow(r)
			l.window, l.input = window, append(tensor.Shape{2, 1 + r.IntN(ops.MaxFilledChannels)}, sizes...)
		}
		least, _ := l.data.Limits()
		for range l.input[1] {
			l.fill = append(l.fill, int(least)+r.IntN(256))
		}
		cases = append(cases, l.testCase())
	}
	check(t, cases)
}

func randomWindow(r *rand.Rand) (ops.Window, tensor.Shape) {
	var w ops.Window
	var sizes tensor.Shape
	rank := 1 + r.IntN(3)
	for range rank {
		kernel, dilation := 1+r.IntN(3), 1+r.IntN(2)*r.IntN(4)
		w.Kernel, w.Dilations, w.Strides = append(w.Kernel, kernel), append(w.Dilations, dilation), append(w.Strides, 1+r.IntN(2)*r.IntN(3))
		w.Pads = append(w.Pads, r.IntN(2)*r.IntN(3), r.IntN(2)*r.IntN(3))
		sizes = append(sizes, (kernel-1)*dilation+1+r.IntN([]int{90, 12, 4}[rank-1]))
	}
	return w, sizes
}

func TestRandomWindows(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	var cases []backendtest.Case
	for _, window := range []ops.Window{square(2, 2, 0), square(3, 1, 1), square(3, 2, 1), square(5, 1, 2)} {
		for _, dtype := range []tensor.DType{f32, f16} {
			cases = append(cases, backendtest.Case{Name: fmt.Sprint(window, dtype), Describe: func(b *backendtest.Builder) *graph.Value {
				x := b.Random(dtype, 2, 43, 7, 10)
				x.SetFloat(123, math.NaN())
				return b.Add(ops.Pool{Window: window}, b.Given(x))
			}})
		}
	}
	for range 120 {
		window, sizes := randomWindow(r)
		l := layer{window: window, data: []tensor.DType{f32, f16, u8, s8}[r.IntN(4)], residual: r.IntN(2) == 0, variable: r.IntN(5) == 0}
		channels, filters := 1+r.IntN(20), 1+r.IntN(70)
		if l.groups = []int{1, 1, 3, 16, 37}[r.IntN(5)]; l.groups > 3 {
			channels, filters = 1+r.IntN(2)*r.IntN(4), 1+r.IntN(2)*r.IntN(4)
		}
		l.input, l.filters = append(tensor.Shape{1 + r.IntN(3), channels * l.groups}, sizes...), filters*l.groups
		pool := ops.Pool{Window: window, Average: r.IntN(2) == 0, CountPadding: r.IntN(2) == 0}
		cases = append(cases, l.testCase(), backendtest.Case{
			Name: fmt.Sprint(pool, l.input, l.data), Tolerance: backendtest.Single,
			Describe: func(b *backendtest.Builder) *graph.Value { return b.Add(pool, b.In(l.data, l.input...)) },
		})
	}
	check(t, cases)
}

// The largest codes overflow any sum that is narrower than 32 bits.
func TestSumsOfExtremeCodes(t *testing.T) {
	var cases []backendtest.Case
	for _, x := range []*tensor.Tensor{full(u8, 255, 1, 192, 12, 12), full(s8, -128, 1, 192, 12, 12)} {
		for _, weight := range []int64{127, -128} {
			cases = append(cases, backendtest.Case{Name: fmt.Sprint(x.DType(), weight), Describe: func(b *backendtest.Builder) *graph.Value {
				return b.Add(ops.Conv{Window: square(3, 1, 1), Groups: 1}, b.Given(x), b.Const(full(s8, weight, 32, 192, 3, 3)), b.Fixed(s32, 32))
			}})
		}
	}
	check(t, cases)
}

func TestWinograd(t *testing.T) {
	for _, l := range []layer{
		{window: square(3, 1, 1), input: tensor.Shape{3, 17, 7, 5}, filters: 70, residual: true},
		{window: square(3, 1, 0), input: tensor.Shape{1, 48, 11, 70}, filters: 16},
		{window: ops.Window{Kernel: []int{3, 3}, Pads: []int{0, 3, 2, 1}}, input: tensor.Shape{1, 130, 18, 9}, filters: 131},
	} {
		for _, l.data = range []tensor.DType{f32, f16, u8, s8} {
			l.groups = 1
			checkWinograd(t, l.testCase(), func(int) bool { return true })
		}
	}
}

// checkWinograd forces each size of tile, and expects it to be used wherever fits says so.
func checkWinograd(t *testing.T, c backendtest.Case, fits func(outputs int) bool) {
	problem := c.Build(t)
	form := simd.Floats
	if problem.Inputs[0].DType().IsQuantized() {
		form = simd.Pairs
	}
	for _, set := range simd.Available() {
		if _, ok := set.Winograd(2, form); !ok {
			continue
		}
		for outputs, threads := range map[int]int{2: 1, 4: 5} {
			t.Run(fmt.Sprint(c.Name, set.Name, outputs), func(t *testing.T) {
				compiler := newCompiler(t, set, threads)
				compiler.winogradSizes, compiler.forceWinograd = []int{outputs}, true
				if kernels := fmt.Sprint(problem.Check(t, compiler)); strings.Contains(kernels, "Winograd") != fits(outputs) {
					t.Errorf("the kernels are %s", kernels)
				}
			})
		}
	}
}

// With these weights, 114 channels are the most whose sum survives the transforms of 4x4 tiles.
func TestWinogradKeepsToItsLimit(t *testing.T) {
	for _, channels := range []int{114, 115} {
		checkWinograd(t, backendtest.Case{Name: fmt.Sprint(channels), Describe: func(b *backendtest.Builder) *graph.Value {
			x, w := full(u8, 255, 1, channels, 9, 9), full(s8, -128, 16, channels, 3, 3)
			return b.Add(ops.Conv{Window: square(3, 1, 1), Groups: 1}, b.Given(x), b.Const(w), b.Fixed(f32, 16), b.Fixed(f32, 16))
		}}, func(outputs int) bool { return outputs == 2 || channels == 114 })
	}
}

func full(dtype tensor.DType, value int64, shape ...int) *tensor.Tensor {
	codes := tensor.New(dtype, shape)
	for i := range codes.Len() {
		codes.SetInt(i, value)
	}
	return codes
}
