package cuda

import (
	"fmt"
	"slices"
	"testing"

	"github.com/octane/octane/internal/backend"
	"github.com/octane/octane/internal/backend/backendtest"
	"github.com/octane/octane/internal/cuda/general"
	"github.com/octane/octane/internal/expr"
	"github.com/octane/octane/internal/graph"
	"github.com/octane/octane/internal/ops"
	"github.com/octane/octane/internal/tensor"
)

type builder = *backendtest.Builder

const f16, f32, s8, u8 = tensor.Float16, tensor.Float32, tensor.Int8, tensor.Uint8

func window(kernel, stride int) ops.Window {
	return ops.Window{Kernel: []int{kernel, kernel}, Strides: []int{stride, stride}, Padding: ops.PadSameUpper}
}

// layers are typical of real networks, at a given batch size.
func layers(n int) (cases []backendtest.Case) {
	add := func(name string, describe func(builder) *graph.Value) {
		cases = append(cases, backendtest.Case{Name: fmt.Sprint(name, "/", n), Describe: describe})
	}
	channelsLast := func(b builder, y *graph.Value, t tensor.DType) *graph.Value {
		return b.Transpose(b.Narrow(y, 0.7, t), 0, 2, 3, 1)
	}
	for _, t := range []tensor.DType{u8, f16} {
		for _, l := range [][4]int{{32, 112, 3, 1}, {96, 112, 3, 2}, {144, 56, 3, 1}, {384, 14, 3, 1}, {960, 7, 3, 1}, {240, 28, 5, 1}} {
			add(fmt.Sprint("depthwise ", t, l), func(b builder) *graph.Value {
				c, size, kernel, stride := l[0], l[1], l[2], l[3]
				in := []*graph.Value{b.ChannelsLast(t, n, c, size, size), b.Fixed(f16, c, 1, kernel, kernel), b.Fixed(f32, c)}
				if t == u8 {
					in = []*graph.Value{in[0], b.Fixed(s8, c, 1, kernel, kernel), in[2], b.Narrow(b.Fixed(f32, c), 0.01, f32)}
				}
				return channelsLast(b, b.Add(ops.Conv{Window: window(kernel, stride), Groups: c}, in...), t)
			})
		}
		add(fmt.Sprint("max pool ", t), func(b builder) *graph.Value {
			return b.Transpose(b.Add(ops.Pool{Window: window(3, 2)}, b.ChannelsLast(t, n, 64, 112, 112)), 0, 2, 3, 1)
		})
		for _, l := range [][2]int{{2048, 7}, {96, 56}} {
			add(fmt.Sprint("global average ", t, l), func(b builder) *graph.Value {
				return channelsLast(b, b.Add(ops.Reduce{Kind: ops.Mean, Axes: []int{2, 3}}, b.ChannelsLast(t, n, l[0], l[1], l[1])), t)
			})
		}
		add(fmt.Sprint("from planes ", t), func(b builder) *graph.Value { return channelsLast(b, b.In(f32, n, 64, 56, 56), t) })
		add(fmt.Sprint("to planes ", t), func(b builder) *graph.Value { return b.Narrow(b.ChannelsLast(t, n, 64, 56, 56), 0.7, f32) })
	}
	sequences := (n + 1) / 2
	add("quantise", func(b builder) *graph.Value { return b.Narrow(b.In(f16, n, 197, 768), 20.5, s8) })
	add("softmax", func(b builder) *graph.Value { return b.Add(ops.Softmax{Axis: 1}, b.In(f32, n, 1000)) })
	add("layer norm", func(b builder) *graph.Value {
		normal := b.Add(ops.Normalize{Axes: []int{2}, Epsilon: 1e-5}, b.In(f16, sequences, 197, 768))
		return b.Map(func(x ...*expr.Expr) *expr.Expr { return x[0].FMA(x[1], x[2]).Quantize(s8) }, normal, b.Fixed(f32, 768), b.Fixed(f32, 768))
	})
	for _, tokens := range []int{128, 197} {
		add(fmt.Sprint("attention ", tokens), func(b builder) *graph.Value {
			x := b.In(f16, sequences, tokens, 3*768)
			in := []*graph.Value{b.Slice(x, 2, 0, 768, 1), b.Slice(x, 2, 768, 2*768, 1), b.Slice(x, 2, 2*768, 3*768, 1)}
			if tokens == 128 {
				in = append(in, b.In(f32, sequences, 1, 1, tokens))
			}
			return b.Narrow(b.Add(ops.Attention{Heads: 12, Scale: 0.125}, in...), 20.5, s8)
		})
	}
	return cases
}

// BenchmarkLayers times the general kernels on a real GPU. OCTANE_TACTIC_LOG shows every tactic's time.
func BenchmarkLayers(b *testing.B) {
	d, err := Open(0)
	if err != nil {
		b.Skip(err)
	}
	for _, layer := range slices.Concat(layers(128), layers(1)) {
		b.Run(layer.Name, func(b *testing.B) {
			c := newCompiler(b, d, backend.Options{Effort: backend.EffortExhaustive})
			c.generators = []generator{general.Tactics}
			g, inputs := layer.Graph(b)
			p := compile(b, c, g)
			times, err := newWorker(b, c).Profile(b.Context(), p, inputs, max(b.N, 10))
			if err != nil {
				b.Fatal(err)
			}
			b.ReportMetric(float64(times[0]), "ns/op")
			b.ReportMetric(float64(p.plan.Steps[0].Traffic())/float64(times[0]), "GB/s")
		})
	}
}

// BenchmarkCopies times whole calls that do little but move an input of the given size.
func BenchmarkCopies(b *testing.B) {
	d, err := Open(0)
	if err != nil {
		b.Skip(err)
	}
	for _, bytes := range []int{4, 602_112, 77_070_336} {
		b.Run(fmt.Sprint(bytes), func(b *testing.B) {
			problem := backendtest.Case{Describe: func(b builder) *graph.Value { return b.Slice(b.In(u8, bytes), 0, 0, 4, 1) }}.Build(b)
			c := newCompiler(b, d, untimed)
			p, w, outputs := compile(b, c, problem.Graph), newWorker(b, c), problem.NewOutputs()
			b.SetBytes(int64(bytes))
			for range recordingRuns {
				_ = w.Run(b.Context(), p, problem.Inputs, outputs)
			}
			for b.Loop() {
				if err := w.Run(b.Context(), p, problem.Inputs, outputs); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
