package octane

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/octane/octane/internal/graph"
)

// trained opens a model from the folder that the test scripts fill.
func trained(b *testing.B, name string) *Model {
	folder := os.Getenv("OCTANE_TEST_MODELS")
	if folder == "" {
		b.Skip("OCTANE_TEST_MODELS is not set")
	}
	m, err := Open(filepath.Join(folder, name+".onnx"), ModelOptions{})
	if err != nil {
		b.Skip(err)
	}
	return m
}

func benchmarkOnEachDevice(b *testing.B, benchmark func(b *testing.B, r rig)) {
	b.Run("cpu", func(b *testing.B) { benchmark(b, onCPU(b)) })
	b.Run("cuda", func(b *testing.B) { benchmark(b, onGPU(b)) })
}

// BenchmarkNewSize times the planning that the first call with a size adds to its run.
func BenchmarkNewSize(b *testing.B) {
	for _, c := range []struct {
		model, profile string // with more sizes than an engine remembers
		axis           int
	}{
		{"resnet50", "1x3x224x224:8x3x224x224:400x3x224x224", 0},
		{"all-MiniLM-L6-v2", "1x2:1x128:1x512", 1},
	} {
		b.Run(c.model, func(b *testing.B) {
			benchmarkOnEachDevice(b, func(b *testing.B, r rig) {
				m, p, shapes := trained(b, c.model), must(ParseProfile(c.profile)), map[string]Profile{}
				for _, in := range m.Inputs() {
					shapes[in.Name] = p
				}
				context := r.context(r.build(m, BuildOptions{Precision: FP16, Shapes: shapes}))
				compiled := r.compiled()
				for i := 0; b.Loop(); i++ {
					for name := range shapes {
						r.ok(context.SetShape(name, p.Opt.With(c.axis, p.Max[c.axis]-i%(p.Max[c.axis]-1))))
					}
					must(context.Outputs(b.Context()))
				}
				b.ReportMetric(float64(r.compiled()-compiled), "kernels")
			})
		})
	}
}

// BenchmarkEnqueue times the host's share of a run on a GPU. On the simulator that is Octane's checks and bookkeeping alone.
func BenchmarkEnqueue(b *testing.B) {
	enqueue := enqueuing(onGPU(b))
	for b.Loop() {
		enqueue()
	}
}

// BenchmarkContextPerCall times the making and closing of a context.
func BenchmarkContextPerCall(b *testing.B) {
	benchmarkOnEachDevice(b, func(b *testing.B, r rig) {
		e := r.build(classifier(), BuildOptions{Shapes: batches})
		for b.Loop() {
			_ = must(e.NewContext()).Close()
		}
	})
}

// BenchmarkCallOverhead times a run on the CPU of a model that does next to nothing.
func BenchmarkCallOverhead(b *testing.B) {
	r := onCPU(b)
	e := r.build(modelOf(func(b *graph.Builder) { b.Output("y", relu(b, b.Input("x", Float32, Shape{Unknown}))) }), BuildOptions{})
	c, inputs, outputs := r.context(e), []*Tensor{noise(0, 16)}, []*Tensor{nil}
	b.ReportAllocs()
	for b.Loop() {
		if err := c.Run(b.Context(), inputs, outputs); err != nil {
			b.Fatal(err)
		}
	}
}
