package cpu

import (
	"testing"

	"github.com/octane/octane/internal/backend/backendtest"
	"github.com/octane/octane/internal/cpu/simd"
	"github.com/octane/octane/internal/graph"
	"github.com/octane/octane/internal/ops"
	"github.com/octane/octane/internal/tensor"
)

func TestBatchesRunInSlicesOnlyWhereSamplesAreIndependent(t *testing.T) {
	type builder = backendtest.Builder
	for name, c := range map[string]struct {
		slices int
		ending func(b *builder, y *graph.Value) *graph.Value
	}{
		"softmax of a sample": {6, func(b *builder, y *graph.Value) *graph.Value { return b.Add(ops.Softmax{Axis: 1}, y) }},
		"concatenation": {6, func(b *builder, y *graph.Value) *graph.Value {
			return b.Add(ops.Concat{Axis: 1}, y, b.Narrow(y, 2, f32))
		}},
		"softmax of the batch": {1, func(b *builder, y *graph.Value) *graph.Value { return b.Add(ops.Softmax{}, y) }},
		"reversed batch":       {1, func(b *builder, y *graph.Value) *graph.Value { return b.Slice(y, 0, 5, -7, -1) }},
		"batch as channels": {1, func(b *builder, y *graph.Value) *graph.Value {
			return b.Add(ops.Softmax{Axis: 1}, b.Transpose(y, 1, 0, 2, 3))
		}},
		"constant per sample": {1, func(b *builder, y *graph.Value) *graph.Value {
			return b.Add(ops.Concat{Axis: 1}, y, b.Fixed(f32, y.Shape...))
		}},
	} {
		t.Run(name, func(t *testing.T) {
			first := layer{window: square(3, 1, 1), input: tensor.Shape{6, 4, 9, 9}, filters: 6, groups: 1, data: f32, residual: true}
			problem := backendtest.Case{Tolerance: backendtest.Single, Describe: func(b *builder) *graph.Value {
				return c.ending(b, b.Add(ops.Pool{Window: square(2, 1, 0)}, first.describe(b)))
			}}.Build(t)
			compiler := newCompiler(t, simd.Available()[0], 2)
			compiler.cacheBytes = 1
			problem.Check(t, compiler)
			if p, err := compiler.Compile(t.Context(), problem.Graph); err != nil || p.(*program).slices != c.slices {
				t.Errorf("got %+v and error %v, want %d slices", p, err, c.slices)
			}
		})
	}
}
