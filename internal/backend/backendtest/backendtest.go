// Package backendtest holds the small graphs on which every back end must agree with the reference evaluator.
package backendtest

import (
	"fmt"
	"math"
	"math/rand/v2"
	"testing"

	"github.com/octane/octane/internal/backend"
	"github.com/octane/octane/internal/expr"
	"github.com/octane/octane/internal/graph"
	"github.com/octane/octane/internal/ops"
	"github.com/octane/octane/internal/tensor"
)

// How far a result may be from the reference. Floats are measured against the largest one of their tensor.
const (
	Exact  = 0
	Single = 2e-5 // float32 arithmetic in any order
	Half   = 2e-3 // a float16 result, or float16 values on the way
	Code   = 1    // quantised results of float arithmetic
)

// Case is a graph, its inputs and the tolerance of its outputs.
type Case struct {
	Name      string
	Tolerance float64
	Describe  func(*Builder) *graph.Value
}

// Cases lists the whole suite. Names start with the family: "map/", "pool/" and so on.
func Cases() (all []Case) {
	for _, family := range []struct {
		name  string
		cases []Case
	}{
		{"map", maps()}, {"pool", pools()}, {"reduce", reductions()}, {"normalize", normalizations()},
		{"depthwise", depthwise()}, {"matmul", products()}, {"attention", attentions()}, {"index", indexing()}, {"order", orders()},
	} {
		for _, c := range family.cases {
			c.Name = family.name + "/" + c.Name
			all = append(all, c)
		}
	}
	return all
}

// Run checks a device on the whole suite.
func Run(t *testing.T, device backend.Device, options backend.Options) {
	for _, c := range Cases() {
		t.Run(c.Name, func(t *testing.T) {
			compiler, err := device.NewCompiler(options)
			if err != nil {
				t.Fatal(err)
			}
			defer compiler.Close()
			c.Build(t).Check(t, compiler)
		})
	}
}

// Problem is a built Case with the reference's results.
type Problem struct {
	Graph        *graph.Graph
	Inputs, Want []*tensor.Tensor
	Tolerance    float64
}

// Graph makes the case's graph and inputs, which are the same every time.
func (c Case) Graph(t testing.TB) (*graph.Graph, []*tensor.Tensor) {
	t.Helper()
	b := &Builder{random: rand.New(rand.NewPCG(1, 2))}
	g, err := graph.Build(func(inner *graph.Builder) {
		b.Builder, inner.NodeName = inner, c.Name
		b.Output("y", c.Describe(b))
	})
	if err != nil {
		t.Fatal(err)
	}
	return g, b.inputs
}

// Build evaluates the case's graph.
func (c Case) Build(t testing.TB) *Problem {
	t.Helper()
	g, inputs := c.Graph(t)
	want, err := graph.Evaluate(g, inputs...)
	if err != nil {
		t.Fatal(err)
	}
	return &Problem{g, inputs, want, c.Tolerance}
}

// Check compiles and runs the problem, compares the results, and returns the kernels that gave them.
func (p *Problem) Check(t testing.TB, compiler backend.Compiler) []backend.Kernel {
	t.Helper()
	program, err := compiler.Compile(t.Context(), p.Graph)
	if err != nil {
		t.Fatal(err)
	}
	defer program.Close()
	worker, err := compiler.NewWorker()
	if err != nil {
		t.Fatal(err)
	}
	defer worker.Close()
	got := p.NewOutputs()
	if err = worker.Run(t.Context(), program, p.Inputs, got); err == nil {
		err = p.Compare(got)
	}
	if err != nil {
		t.Errorf("%v\nwith %v\n%v", err, program.Kernels(), program.Plan())
	}
	return program.Kernels()
}

// NewOutputs returns tensors for the results, in which every byte is wrong.
func (p *Problem) NewOutputs() (outputs []*tensor.Tensor) {
	for _, want := range p.Want {
		out := want.Clone()
		for i := range out.Bytes() {
			out.Bytes()[i] ^= 0xff
		}
		outputs = append(outputs, out)
	}
	return outputs
}

// Compare reports the first element that is further from the reference than the tolerance allows.
func (p *Problem) Compare(got []*tensor.Tensor) error {
	for o, want := range p.Want {
		allowed := p.Tolerance
		if want.DType().IsFloat() {
			allowed *= largestFinite(want)
		}
		for i := range want.Len() {
			x, y := got[o].Float(i), want.Float(i)
			near := (want.DType().IsFloat() || allowed > 0) && math.Abs(x-y) <= allowed
			if !near && got[o].Bits(i) != want.Bits(i) && (!math.IsNaN(x) || !math.IsNaN(y)) {
				return fmt.Errorf("element %d of output %d (%v) is %v, want %v", i, o, want, x, y)
			}
		}
	}
	return nil
}

func largestFinite(t *tensor.Tensor) (largest float64) {
	for i := range t.Len() {
		if x := math.Abs(t.Float(i)); x <= math.MaxFloat64 {
			largest = max(largest, x)
		}
	}
	return largest
}

// Builder is a graph builder that also makes up the inputs.
type Builder struct {
	*graph.Builder
	random *rand.Rand
	inputs []*tensor.Tensor
}

// Random returns normally distributed floats, or integers of which eight bits vary.
func (b *Builder) Random(dtype tensor.DType, shape ...int) *tensor.Tensor {
	t := tensor.New(dtype, shape)
	const period = 65521 // spares benchmarks the time
	for i := range min(t.Len(), period) {
		switch {
		case dtype.IsFloat():
			t.SetFloat(i, b.random.NormFloat64())
		case dtype == tensor.Bool:
			t.SetInt(i, b.random.Int64N(2))
		default:
			t.SetInt(i, b.random.Int64N(256)-128)
		}
	}
	for done := period * dtype.Size(); done < len(t.Bytes()); done *= 2 {
		copy(t.Bytes()[done:], t.Bytes()[:done])
	}
	return t
}

// Given declares an input with the given contents.
func (b *Builder) Given(t *tensor.Tensor) *graph.Value {
	b.inputs = append(b.inputs, t)
	return b.Input(fmt.Sprint("x", len(b.inputs)), t.DType(), t.Shape())
}

// In declares a random input.
func (b *Builder) In(dtype tensor.DType, shape ...int) *graph.Value {
	return b.Given(b.Random(dtype, shape...))
}

// Fixed makes a random constant.
func (b *Builder) Fixed(dtype tensor.DType, shape ...int) *graph.Value {
	return b.Const(b.Random(dtype, shape...))
}

// ChannelsLast declares a random N x C x H x W input that lies in memory as N x H x W x C.
func (b *Builder) ChannelsLast(dtype tensor.DType, n, c, h, w int) *graph.Value {
	return b.Transpose(b.In(dtype, n, h, w, c), 0, 3, 1, 2)
}

// Transpose permutes axes.
func (b *Builder) Transpose(x *graph.Value, perm ...int) *graph.Value {
	return b.Add(ops.Transpose{Perm: perm}, x)
}

// Slice keeps a range of one axis.
func (b *Builder) Slice(x *graph.Value, axis, from, to, step int) *graph.Value {
	return b.Add(ops.Slice{Axes: []int{axis}, Steps: []int{step}}, x, b.Ints(from), b.Ints(to))
}

// Map adds an elementwise formula.
func (b *Builder) Map(formula func(x ...*expr.Expr) *expr.Expr, inputs ...*graph.Value) *graph.Value {
	return ops.Elementwise(b.Builder, formula, inputs...)
}

// Narrow scales floats and stores them in another type, rounding if that is quantised.
func (b *Builder) Narrow(x *graph.Value, scale float64, to tensor.DType) *graph.Value {
	return b.Map(func(x ...*expr.Expr) *expr.Expr {
		scaled := x[0].Mul(x[0].Like(scale))
		if to.IsQuantized() {
			return scaled.Quantize(to)
		}
		return scaled.Cast(to)
	}, x)
}

// Short names for the cases.
const (
	f16, f32, f64    = tensor.Float16, tensor.Float32, tensor.Float64
	s8, u8, s32, s64 = tensor.Int8, tensor.Uint8, tensor.Int32, tensor.Int64
)

type value = *graph.Value
