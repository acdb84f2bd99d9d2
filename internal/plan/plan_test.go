package plan_test

import (
	"slices"
	"testing"

	"github.com/octane/octane/internal/expr"
	"github.com/octane/octane/internal/graph"
	"github.com/octane/octane/internal/graph/graphtest"
	"github.com/octane/octane/internal/ops"
	"github.com/octane/octane/internal/plan"
	"github.com/octane/octane/internal/tensor"
)

var (
	fusing = plan.Target{PitchAlign: 16, Fuses: func(_, _ *graph.Node) bool { return true }}
	fussy  = plan.Target{PitchAlign: 64, Accepts: func(*graph.Node, int, plan.View) bool { return false }}
)

func lower(t *testing.T, g *graph.Graph, target plan.Target) *plan.Program {
	t.Helper()
	p, err := plan.Lower(g, target)
	if err != nil {
		t.Fatal(err)
	}
	p.Allocate()
	return p
}

// run evaluates a program on scratch memory that is full of NaN.
func run(p *plan.Program, inputs []*tensor.Tensor) ([]*tensor.Tensor, error) {
	scratch := tensor.Reinterpret[byte](slices.Repeat([]int64{-1}, p.ScratchBytes/8))
	var outputs []*tensor.Tensor
	for _, v := range p.Outputs {
		outputs = append(outputs, tensor.New(v.DType, v.Shape))
	}
	memory := func(b *plan.Buffer) []byte {
		switch b.Kind {
		case plan.Input:
			return inputs[b.Index].Bytes()
		case plan.Output:
			return outputs[b.Index].Bytes()
		case plan.Constant:
			return b.Const.Bytes()
		}
		return scratch[b.Offset:][:b.Bytes:b.Bytes]
	}
	for _, step := range p.Steps {
		if err := step.Eval(memory); err != nil {
			return nil, err
		}
	}
	return outputs, nil
}

func places(v plan.View) map[int]bool {
	all := map[int]bool{}
	for _, index := range v.Shape.Indices() {
		all[v.At(index)] = true
	}
	return all
}

// checkContract tests what Step promises to the back ends.
func checkContract(t *testing.T, step *plan.Step, target plan.Target) {
	t.Helper()
	out := step.Out[0]
	written := places(out)
	if out.Buffer.Kind == plan.Input || out.Buffer.Kind == plan.Constant || len(written) != out.Shape.Size() || len(written) == 0 {
		t.Errorf("%v cannot write there", step)
	}
	for _, in := range slices.Concat(step.In, step.Operands) {
		for at := range places(in) {
			if in.Buffer == out.Buffer && written[at] {
				t.Fatalf("%v overwrites what it reads", step)
			}
		}
	}
	switch step.Op.(type) {
	case ops.Conv, ops.Pool:
		for _, v := range []plan.View{step.In[0], out} {
			pitch, ok := v.Pitch()
			size, align := v.DType.Size(), max(target.PitchAlign, 1)
			if !ok || len(v.Shape) < 4 || v.Offset*size%align != 0 || v.Shape.Size() > v.Shape[1] && pitch*size%align != 0 {
				t.Errorf("%v has a view without aligned pixels", step)
			}
		}
	}
}

func TestRandomPlansComputeTheirGraphs(t *testing.T) {
	for seed := range uint64(600) {
		c, err := graphtest.Random(seed)
		if err != nil {
			t.Fatal(seed, err)
		}
		target := []plan.Target{{}, fusing, fussy}[seed%3]
		p := lower(t, c.Graph, target)
		for _, step := range p.Steps {
			checkContract(t, step, target)
		}
		got, err := run(p, c.Inputs)
		if err == nil {
			err = c.Check(got)
		}
		if err != nil || t.Failed() {
			t.Fatalf("seed %d: %v\n%v%v", seed, err, c.Graph, p)
		}
	}
}

type network struct{ *graph.Builder }

func build(t *testing.T, input tensor.Shape, describe func(n network, x *graph.Value) *graph.Value) *graph.Graph {
	t.Helper()
	g, err := graph.Build(func(b *graph.Builder) {
		b.Output("y", describe(network{b}, b.Input("x", tensor.Float32, input)))
	})
	if err != nil {
		t.Fatal(err)
	}
	return g
}

func (n network) conv(x *graph.Value, filters, stride int) *graph.Value {
	op := ops.Conv{Kernel: []int{1, 1}, Strides: []int{stride, stride}, Groups: 1}
	weights, bias := tensor.New(tensor.Float32, tensor.Shape{filters, x.Shape[1], 1, 1}), tensor.New(tensor.Float32, tensor.Shape{filters})
	return n.Add(op, x, n.Const(weights), n.Const(bias))
}

func (n network) addRelu(a, b *graph.Value) *graph.Value {
	return ops.Elementwise(n.Builder, func(x ...*expr.Expr) *expr.Expr { return expr.Relu(x[0].Add(x[1])) }, a, b)
}

func TestStepsThatNeedNoKernelAreLeftOut(t *testing.T) {
	nchw, nhwc := ops.Transpose{Perm: []int{0, 3, 1, 2}}, ops.Transpose{Perm: []int{0, 2, 3, 1}}
	for name, c := range map[string]struct {
		describe func(n network, x *graph.Value) *graph.Value
		want     []string
	}{
		"residual": {func(n network, x *graph.Value) *graph.Value {
			return n.addRelu(n.conv(n.conv(x, 4, 1), 8, 1), x)
		}, []string{"Conv", "Conv"}},
		"concatenation": {func(n network, x *graph.Value) *graph.Value {
			return n.Add(ops.Concat{Axis: 1}, n.conv(x, 4, 1), n.conv(x, 12, 1))
		}, []string{"Conv", "Conv"}},
		"slice": {func(n network, x *graph.Value) *graph.Value {
			return n.conv(n.Add(ops.Slice{Axes: []int{1}, Steps: []int{1}}, x, n.Ints(4), n.Ints(8)), 4, 1)
		}, []string{"Conv"}},
		"misaligned slice": {func(n network, x *graph.Value) *graph.Value {
			return n.conv(n.Add(ops.Slice{Axes: []int{1}, Steps: []int{1}}, x, n.Ints(1), n.Ints(8)), 4, 1)
		}, []string{"Map", "Conv"}},
	} {
		g := build(t, tensor.Shape{2, 5, 5, 8}, func(n network, x *graph.Value) *graph.Value {
			return n.Add(nhwc, c.describe(n, n.Add(nchw, x)))
		})
		var got []string
		for _, step := range lower(t, g, fusing).Steps {
			got = append(got, graph.OpName(step.Op))
		}
		if !slices.Equal(got, c.want) {
			t.Errorf("%s: got the steps %v, want %v", name, got, c.want)
		}
	}
}

func TestAnOutputIsEnlargedInItsOwnLayout(t *testing.T) {
	double := func(n network, x *graph.Value, axis int) *graph.Value {
		table := tensor.Shape{2 * x.Shape[axis], 2}
		return n.Add(ops.Resample{Axis: axis}, x, n.Const(tensor.New(tensor.Int32, table)), n.Const(tensor.New(tensor.Float32, table)))
	}
	for _, final := range []bool{true, false} {
		g := build(t, tensor.Shape{1, 4, 5, 5}, func(n network, x *graph.Value) *graph.Value {
			if x = double(n, double(n, n.conv(x, 8, 1), 3), 2); !final {
				x = n.conv(x, 8, 1)
			}
			return x
		})
		steps := lower(t, g, fusing).Steps
		first := steps[slices.IndexFunc(steps, func(s *plan.Step) bool { return graph.OpName(s.Op) == "Resample" })]
		if first.Out[0].IsRowMajor() != final {
			t.Errorf("final is %v, but the first enlargement is %v", final, first)
		}
	}
}

// liveBytes is the most scratch memory that holds data at any one step.
func liveBytes(p *plan.Program) (most int) {
	first, last := map[*plan.Buffer]int{}, map[*plan.Buffer]int{}
	for i, step := range p.Steps {
		for _, v := range step.Views() {
			if _, seen := first[v.Buffer]; !seen {
				first[v.Buffer] = i
			}
			last[v.Buffer] = i
		}
	}
	for i := range p.Steps {
		live := 0
		for b := range first {
			if b.Kind == plan.Scratch && first[b] <= i && i <= last[b] {
				live += b.Bytes
			}
		}
		most = max(most, live)
	}
	return most
}

func TestScratchIsCloseToTheLiveSet(t *testing.T) {
	for name, describe := range map[string]func(n network, x *graph.Value) *graph.Value{
		"residual": func(n network, x *graph.Value) *graph.Value {
			for width := 16; width <= 128; width *= 2 {
				x = n.conv(x, 4*width, 2)
				for range 3 {
					x = n.addRelu(n.conv(n.conv(n.conv(x, width, 1), width, 1), 4*width, 1), x)
				}
			}
			return x
		},
		"inverted residual": func(n network, x *graph.Value) *graph.Value {
			for _, width := range []int{16, 24, 32, 96} {
				x = n.conv(n.conv(n.conv(x, 6*x.Shape[1], 1), 6*x.Shape[1], 2), width, 1)
				x = n.addRelu(n.conv(n.conv(n.conv(x, 6*width, 1), 6*width, 1), width, 1), x)
			}
			return x
		},
		"dense": func(n network, x *graph.Value) *graph.Value {
			for range 3 {
				x = n.conv(x, 64, 2)
				for range 6 {
					x = n.Add(ops.Concat{Axis: 1}, x, n.conv(n.conv(n.addRelu(x, x), 128, 1), 32, 1))
				}
			}
			return x
		},
	} {
		p := lower(t, build(t, tensor.Shape{2, 3, 112, 112}, describe), fusing)
		if live := liveBytes(p); float64(p.ScratchBytes) > 1.2*float64(live) || p.ScratchBytes < live {
			t.Errorf("%s: %d bytes of scratch for a live set of %d", name, p.ScratchBytes, live)
		}
	}
}

func TestOpenShapesAreRefused(t *testing.T) {
	g := build(t, tensor.Shape{tensor.Unknown, 4, 1, 1}, func(n network, x *graph.Value) *graph.Value { return n.conv(x, 4, 1) })
	if _, err := plan.Lower(g, fusing); err == nil {
		t.Error("a graph with an open batch was planned")
	}
}
