package octane

import (
	"io"
	"math/rand/v2"
	"strings"

	"github.com/octane/octane/internal/expr"
	"github.com/octane/octane/internal/graph"
	"github.com/octane/octane/internal/graph/graphtest"
	"github.com/octane/octane/internal/ops"
	"github.com/octane/octane/internal/tensor"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func noise(seed uint64, shape ...int) *Tensor {
	t, random := tensor.New(Float32, shape), rand.New(rand.NewPCG(seed, 0))
	for i := range t.Len() {
		t.SetFloat(i, random.NormFloat64())
	}
	return t
}

func modelOf(describe func(b *graph.Builder)) *Model {
	return &Model{graph: must(graph.Build(describe))}
}

func relu(b *graph.Builder, x *graph.Value) *graph.Value {
	return b.Add(ops.Map{Expr: expr.Relu(expr.Arg(0, Float32))}, x)
}

func dense(b *graph.Builder, x *graph.Value, filters int) *graph.Value {
	return b.Add(ops.Dense{}, x, b.Const(noise(1, filters, x.Shape[len(x.Shape)-1])), b.Const(noise(2, filters)))
}

// classifier takes "image", N x 8 x H x W, and gives "scores", N x 5.
func classifier() *Model {
	return modelOf(func(b *graph.Builder) {
		x := b.Input("image", Float32, Shape{Unknown, 8, Unknown, Unknown})
		b.NodeName = "conv"
		x = b.Add(ops.Conv{Kernel: []int{3, 3}, Groups: 1}, x, b.Const(noise(3, 16, 8, 3, 3)), b.Const(noise(4, 16)))
		b.NodeName = "pool"
		x = b.Add(ops.Squeeze{Axes: []int{2, 3}}, b.Add(ops.Reduce{Kind: ops.Mean, Axes: []int{2, 3}}, relu(b, x)))
		b.NodeName = "fc"
		b.Output("scores", dense(b, x, 5))
	})
}

const maxBatch = 8

func images(batch int) *Tensor { return noise(uint64(batch), batch, 8, 4, 4) }

var batches = map[string]Profile{"image": {Shape{1, 8, 4, 4}, Shape{2, 8, 4, 4}, Shape{maxBatch, 8, 4, 4}}}

const canvasCells = 16

// pillars scatters features of "voxels", V x 4, to the cells "coors" of a canvas, as PointPillars does.
func pillars() *Model {
	return modelOf(func(b *graph.Builder) {
		voxels, coors := b.Input("voxels", Float32, Shape{Unknown, 4}), b.Input("coors", Int32, Shape{Unknown})
		features := relu(b, dense(b, voxels, 8))
		b.NodeName = "scatter"
		b.Output("canvas", b.Add(ops.Scatter{}, b.Const(tensor.New(Float32, Shape{canvasCells, 8})), features, coors))
	})
}

func scan(count int) Tensors {
	cells := rand.New(rand.NewPCG(uint64(count), 0)).Perm(canvasCells - 1)[:count]
	for i := range cells {
		cells[i]++ // zero has the same bits as an integer and as a float
	}
	return Tensors{"voxels": noise(uint64(count), count, 4), "coors": tensor.OfInts(cells...).Convert(Int32)}
}

// head gives "kept", the first "count" rows of "rows": a size that depends on the data.
func head() *Model {
	return modelOf(func(b *graph.Builder) {
		rows, count := b.Input("rows", Float32, Shape{6, 4}), b.Input("count", Int64, Shape{1})
		b.Output("kept", dense(b, b.Add(ops.Slice{Axes: []int{0}, Steps: []int{1}}, relu(b, rows), b.Ints(0), count), 3))
	})
}

// The error allowed, as a part of an output's range.
const (
	floatError = 1e-5
	int8Error  = 0.1
)

func reference(m *Model, inputs Tensors) Tensors {
	return byName(m.graph.Outputs, must(graph.Evaluate(m.graph, must(inOrder(m.graph, inputs))...)))
}

// agree compares outputs with the model's reference evaluation.
func (r rig) agree(m *Model, inputs, got Tensors, tolerance float64) {
	r.Helper()
	for name, want := range reference(m, inputs) {
		if err := graphtest.Compare(got[name], want, tolerance); err != nil {
			r.Fatalf("output %q: %v", name, err)
		}
	}
}

// keep closes something when the test ends.
func keep[T io.Closer](r rig, closer T) T {
	r.Cleanup(func() { r.ok(closer.Close()) })
	return closer
}

func (r rig) build(m *Model, options BuildOptions) *Engine {
	r.Helper()
	options.Options = r.options()
	e, err := Build(r.Context(), m, options)
	r.ok(err)
	return keep(r, e)
}

func (r rig) context(e *Engine) *Context { return keep(r, must(e.NewContext())) }
func (r rig) stream() *Stream            { return keep(r, must(r.NewStream())) }

func (r rig) buffer(dtype DType, shape ...int) *Buffer { return keep(r, must(r.Alloc(dtype, shape))) }

func (r rig) ok(errs ...error) {
	r.Helper()
	for _, err := range errs {
		if err != nil {
			r.Fatal(err)
		}
	}
}

// refused requires an error that says each of the given things.
func (r rig) refused(err error, says ...string) {
	r.Helper()
	for _, words := range says {
		if err == nil || !strings.Contains(err.Error(), words) {
			r.Fatalf("got the error %v, want one that says %q", err, says)
		}
	}
}

func errorOf[T any](_ T, err error) error { return err }

// infer runs through the low-level API, on buffers that are bound already.
func (r rig) infer(c *Context, s *Stream, buffers Buffers, inputs Tensors) (Tensors, error) {
	for name, t := range inputs {
		if err := c.SetShape(name, t.Shape()); err != nil {
			return nil, err
		}
		if err := s.Upload(buffers[name], t); err != nil {
			return nil, err
		}
	}
	if err := c.Enqueue(r.Context(), s); err != nil {
		return nil, err
	}
	outputs := Tensors{}
	for _, port := range must(c.Outputs(r.Context())) {
		outputs[port.Name] = must(Zeros(port.DType, port.Shape))
		if err := s.Download(outputs[port.Name], buffers[port.Name]); err != nil {
			return nil, err
		}
	}
	return outputs, nil
}

func yielding(batches ...Tensors) func(func(Tensors, error) bool) {
	return func(yield func(Tensors, error) bool) {
		for _, batch := range batches {
			if !yield(batch, nil) {
				return
			}
		}
	}
}
