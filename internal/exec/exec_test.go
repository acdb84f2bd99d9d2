package exec

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/octane/octane/internal/backend"
	"github.com/octane/octane/internal/cpu"
	"github.com/octane/octane/internal/cuda"
	"github.com/octane/octane/internal/cuda/cudatest"
	"github.com/octane/octane/internal/expr"
	"github.com/octane/octane/internal/graph"
	"github.com/octane/octane/internal/graph/graphtest"
	"github.com/octane/octane/internal/ops"
	"github.com/octane/octane/internal/tensor"
)

// counting counts the programs that a device compiles.
type counting struct {
	backend.Device
	backend.Compiler
	compiled atomic.Int64
}

func (c *counting) NewCompiler(options backend.Options) (_ backend.Compiler, err error) {
	c.Compiler, err = c.Device.NewCompiler(options)
	return c, err
}

func (c *counting) Compile(ctx context.Context, g *graph.Graph) (backend.Program, error) {
	c.compiled.Add(1)
	return c.Compiler.Compile(ctx, g)
}

type fixture struct {
	*testing.T
	*Executor
	device *counting
}

func prepare(t *testing.T, device backend.Device, g *graph.Graph) fixture {
	counted := &counting{Device: device}
	e, err := New(g, counted, backend.Options{Effort: backend.EffortNone})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := e.Close(); err != nil {
			t.Error(err)
		}
	})
	return fixture{t, e, counted}
}

func onEachDevice(t *testing.T, g *graph.Graph, test func(f fixture)) {
	t.Run("cpu", func(t *testing.T) { test(prepare(t, cpu.Device(), g)) })
	t.Run("cuda", func(t *testing.T) { test(prepare(t, cuda.New(cudatest.Device(t, 90), 0, ""), g)) })
}

func build(t *testing.T, describe func(b *graph.Builder, x *graph.Value)) *graph.Graph {
	g, err := graph.Build(func(b *graph.Builder) { describe(b, b.Input("x", tensor.Int64, tensor.Shape{tensor.Unknown})) })
	if err != nil {
		t.Fatal(err)
	}
	return g
}

func double(b *graph.Builder, x *graph.Value) *graph.Value {
	return ops.Elementwise(b, func(x ...*expr.Expr) *expr.Expr { return x[0].Add(x[0]) }, x)
}

func (f fixture) expect(want []int, inputs ...*tensor.Tensor) {
	f.Helper()
	if got, err := f.Executor.Run(f.Context(), inputs); err != nil {
		f.Error(err)
	} else if !slices.Equal(got[0].Ints(), want) {
		f.Errorf("got %v, want %v", got[0].Ints(), want)
	}
}

func (f fixture) expectCompiled(want int64) {
	f.Helper()
	if got := f.device.compiled.Load(); got != want {
		f.Errorf("%d programs were compiled, want %d", got, want)
	}
}

func TestEachShapeIsCompiledOnce(t *testing.T) {
	onEachDevice(t, build(t, func(b *graph.Builder, x *graph.Value) { b.Output("y", double(b, x)) }), func(f fixture) {
		var group sync.WaitGroup
		for i := range 24 {
			group.Go(func() { f.expect([]int{2, 4, 6}[:i%4], tensor.OfInts([]int{1, 2, 3}[:i%4]...)) })
		}
		group.Wait()
		f.expectCompiled(4)
	})
}

func TestOldShapesMakeRoomButPreparedAndHeldOnesLast(t *testing.T) {
	onEachDevice(t, build(t, func(b *graph.Builder, x *graph.Value) { b.Output("y", double(b, x)) }), func(f fixture) {
		zeros := func(n int) *tensor.Tensor { return tensor.New(tensor.Int64, tensor.Shape{n}) }
		held, err := f.Stage(f.Context(), []tensor.Shape{{2}})
		if err != nil || f.Prepare(f.Context(), []tensor.Shape{{1}}) != nil {
			f.Fatal(err)
		}
		defer held.Release()
		const sizes = 2 * spareStages
		for n := 3; n <= sizes; n++ {
			f.expect(make([]int, n), zeros(n))
		}
		f.expect([]int{0}, zeros(1))
		f.expectCompiled(sizes)
		f.expect([]int{0, 0, 0}, zeros(3))
		f.expectCompiled(sizes + 1)

		got := []*tensor.Tensor{zeros(2)}
		err = f.Lend(f.Context(), func(s *Session) error {
			return s.Worker.Run(f.Context(), held.Program, []*tensor.Tensor{tensor.OfInts(4, 5)}, got)
		})
		if err != nil || !slices.Equal(got[0].Ints(), []int{8, 10}) {
			f.Errorf("got %v, %v", got[0].Ints(), err)
		}
	})
}

func TestSizesThatDependOnData(t *testing.T) {
	g := build(t, func(b *graph.Builder, x *graph.Value) {
		x = double(b, x)
		places := b.Add(ops.NonZero{}, ops.Cast(b, x, tensor.Bool))
		b.Output("y", double(b, b.Add(ops.Gather{}, x, places)))
	})
	onEachDevice(t, g, func(f fixture) {
		if err := f.Prepare(f.Context(), []tensor.Shape{{4}}); err != nil {
			f.Fatal(err)
		}
		f.expectCompiled(1)
		f.expect([]int{4, 12}, tensor.OfInts(0, 1, 0, 3))
		f.expect([]int{20, 24}, tensor.OfInts(5, 6, 0, 0))
		f.expectCompiled(2)
		f.expect(nil, tensor.OfInts(0, 0, 0, 0))
	})
}

func TestAShapeThatIsAnInputSpecialisesWhatFollows(t *testing.T) {
	g := build(t, func(b *graph.Builder, x *graph.Value) {
		table := b.Add(ops.Reshape{}, b.Add(ops.Unsqueeze{Axes: []int{0}}, x), b.Input("shape", tensor.Int64, tensor.Shape{2}))
		b.Output("y", b.Add(ops.Reduce{Kind: ops.Sum, Axes: []int{1}}, table))
	})
	onEachDevice(t, g, func(f fixture) {
		x := tensor.OfInts(1, 2, 3, 4, 5, 6)
		f.expect([]int{6, 15}, x, tensor.OfInts(2, 3))
		f.expect([]int{3, 7, 11}, x, tensor.OfInts(3, 2))
		if _, err := f.Executor.Run(f.Context(), []*tensor.Tensor{x, tensor.OfInts(4, 4)}); err == nil {
			f.Error("6 elements were reshaped to 4x4")
		}
		f.expect([]int{6, 15}, x, tensor.OfInts(2, 3))
	})
}

func TestLoopsCompileTheirBodiesOnce(t *testing.T) {
	onEachDevice(t, graphtest.Looping(), func(f fixture) {
		f.expect([]int{3, 10, 5, 16, 8, 4, 2, 1}, tensor.Scalar[int64](6))
		compiled := f.device.compiled.Load()
		f.expect([]int{22, 11, 34, 17, 52, 26, 13, 40, 20, 10, 5, 16, 8, 4, 2, 1}, tensor.Scalar[int64](7))
		f.expectCompiled(compiled)
	})
}

func TestOutputsShareNoMemory(t *testing.T) {
	constant := tensor.OfInts(7)
	g := build(t, func(b *graph.Builder, x *graph.Value) {
		b.Output("same", x)
		b.Output("again", x)
		b.Output("constant", b.Const(constant))
		b.Output("places", b.Add(ops.NonZero{}, ops.Cast(b, x, tensor.Bool)))
	})
	onEachDevice(t, g, func(f fixture) {
		x := tensor.OfInts(1)
		got, err := f.Executor.Run(f.Context(), []*tensor.Tensor{x})
		if err != nil {
			f.Fatal(err)
		}
		got[0].SetInt(0, 2)
		got[2].SetInt(0, 2)
		if x.Int(0) != 1 || got[1].Int(0) != 1 || constant.Int(0) != 7 {
			f.Error("writing to an output changed another tensor")
		}
	})
}
