package octane

import (
	"os"
	"path/filepath"
	"testing"
)

// trained opens a model that bench/networks.py has written.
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

// BenchmarkNewSize times the planning that the first call with a batch size adds to its run.
func BenchmarkNewSize(b *testing.B) {
	const most = 400 // more sizes than an engine remembers
	for _, name := range []string{"resnet50", "minilm"} {
		b.Run(name, func(b *testing.B) {
			benchmarkOnEachDevice(b, func(b *testing.B, r rig) {
				m := trained(b, name)
				in := m.Inputs()[0]
				batch := func(size int) Shape { return in.Shape.With(0, size) }
				e := r.build(m, BuildOptions{Precision: FP16, Shapes: map[string]Profile{in.Name: {batch(1), batch(8), batch(most)}}})
				c := r.context(e)
				b.ReportAllocs()
				for i := 0; b.Loop(); i++ {
					r.ok(c.SetShape(in.Name, batch(1+i%most)), errorOf(c.Outputs(b.Context())))
				}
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
