package cpu

import (
	"testing"

	"github.com/octane/octane/internal/backend/backendtest"
	"github.com/octane/octane/internal/cpu/simd/fused"
	"github.com/octane/octane/internal/graph"
	"github.com/octane/octane/internal/ops"
	"github.com/octane/octane/internal/pass"
	"github.com/octane/octane/internal/tensor"
)

func TestFusedFunctions(t *testing.T) {
	var cases []backendtest.Case
	for _, f := range fused.Functions {
		cases = append(cases, backendtest.Case{Name: f.Name, Tolerance: backendtest.Single, Describe: func(b *backendtest.Builder) *graph.Value {
			x, y := b.In(f32, 3, 171), b.In(f32, 171)
			b.Output("far from zero", b.Add(ops.Map{Expr: f.Expr}, b.Narrow(x, 70, f32), y))
			return b.Add(ops.Map{Expr: f.Expr}, x, y)
		}})
	}
	check(t, cases)
}

// A function that the passes respell would never be found.
func TestFusedFunctionsSurviveThePasses(t *testing.T) {
	for _, f := range fused.Functions {
		g := backendtest.Case{Describe: func(b *backendtest.Builder) *graph.Value {
			return b.Add(ops.Map{Expr: f.Expr}, b.In(f32, 9), b.In(f32, 9))
		}}.Build(t).Graph
		g, err := pass.Simplify(g)
		if err == nil {
			g, err = pass.FuseMaps(g)
		}
		if err != nil {
			t.Fatal(err)
		}
		if got := g.Nodes[0].Op.(ops.Map).Expr; !got.Equal(f.Expr) {
			t.Errorf("%s becomes %v", f.Name, got)
		}
	}
}

func TestImagesBecomePixels(t *testing.T) {
	var cases []backendtest.Case
	for _, dtype := range []tensor.DType{f32, f16, s8} {
		cases = append(cases, backendtest.Case{Name: dtype.String(), Describe: func(b *backendtest.Builder) *graph.Value {
			return b.Transpose(b.Narrow(b.In(f32, 2, 3, 23, 19), 40, dtype), 0, 2, 3, 1)
		}})
	}
	check(t, cases)
}
