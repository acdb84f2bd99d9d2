package cpu

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/octane/octane/internal/backend"
	"github.com/octane/octane/internal/backend/backendtest"
	"github.com/octane/octane/internal/cpu/simd"
	"github.com/octane/octane/internal/graph"
	"github.com/octane/octane/internal/ops"
	"github.com/octane/octane/internal/tensor"
)

func newCompiler(t testing.TB, set *simd.Set, threads int) *compiler {
	t.Helper()
	c, err := Device().NewCompiler(backend.Options{Threads: threads})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { c.Close() })
	c.(*compiler).set = set
	return c.(*compiler)
}

// check runs cases on every instruction set, divided for one thread and for many.
func check(t *testing.T, cases []backendtest.Case) {
	for _, c := range cases {
		t.Run(c.Name, func(t *testing.T) {
			problem := c.Build(t)
			for i, in := range problem.Inputs {
				problem.Inputs[i] = guarded(t, in)
			}
			for _, set := range sets() {
				for _, threads := range []int{1, 7} {
					t.Run(fmt.Sprint(set.Name, " on ", threads), func(t *testing.T) {
						kernels := problem.Check(t, newCompiler(t, set, threads))
						if slices.Contains(kernels, backend.Kernel{Tactic: "reference", Reference: true}) && !mayUseReference(problem) {
							t.Errorf("the kernels are %v", kernels)
						}
					})
				}
			}
		})
	}
}

// mayUseReference allows what networks spend no time in: rare operators, and wide types in all but maps and indexing.
func mayUseReference(p *backendtest.Problem) bool {
	return slices.ContainsFunc(p.Graph.Nodes, func(node *graph.Node) bool {
		switch node.Op.(type) {
		case ops.Map, ops.Viewer, ops.Concat, ops.Pad, ops.Gather, ops.Recur:
			return false
		case ops.Scatter:
			return node.Inputs[0].DType.IsHalf()
		case ops.Conv, ops.Dense, ops.Pool, ops.Reduce, ops.Softmax, ops.Normalize, ops.MatMul, ops.Attention, ops.Resample, ops.Rank:
			return ops.Wide(node.Inputs[0].DType) != tensor.Float32
		}
		return true
	})
}

func TestUnknownKernels(t *testing.T) {
	if _, err := Device().NewCompiler(backend.Options{Kernels: "mmx"}); err == nil || !strings.Contains(err.Error(), "portable") {
		t.Errorf("got %v, want an error that lists the choices", err)
	}
}

func TestRunsAllocateNothing(t *testing.T) {
	c := newCompiler(t, simd.Available()[0], 2)
	for _, test := range slices.Concat(backendtest.Cases(), convolutionCases()[:8], recurrentCases()) {
		problem := test.Build(t)
		if mayUseReference(problem) {
			continue
		}
		program, err := c.Compile(t.Context(), problem.Graph)
		if err != nil {
			t.Fatal(err)
		}
		w, outputs := newWorker(c.threads), problem.NewOutputs()
		if n := testing.AllocsPerRun(5, func() { err = w.Run(t.Context(), program, problem.Inputs, outputs) }); n > 0 || err != nil {
			t.Errorf("%s: %v allocations, error %v", test.Name, n, err)
		}
	}
}

func TestBackendSuite(t *testing.T) { check(t, backendtest.Cases()) }
