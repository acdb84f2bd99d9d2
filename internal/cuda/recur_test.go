package cuda

import (
	"fmt"
	"slices"
	"testing"

	"github.com/octane/octane/internal/backend/backendtest"
	"github.com/octane/octane/internal/cuda/cudatest"
	"github.com/octane/octane/internal/graph"
	"github.com/octane/octane/internal/ops"
)

func TestRecurrentKernelsMatchTheLoop(t *testing.T) {
	for name, l := range map[string]struct {
		turns, batch, units int
		gates               []int
		tiers               int // the newest, that have a kernel for it
	}{
		"one of each":   {1, 1, 1, []int{1}, 4},
		"odd sizes":     {5, 7, 37, []int{4, 0}, 4},
		"two exchanges": {5, 3, 64, []int{2, 1}, 4},
		"widest":        {5, 2, ops.MaxRecurUnits, []int{4, 0}, 1},
	} {
		r, c := backendtest.Recurrent(l.turns, l.batch, l.units, l.gates...)
		problem := c.Build(t)
		if !slices.ContainsFunc(problem.Graph.Nodes, func(node *graph.Node) bool { return graph.OpName(node.Op) == "Recur" }) {
			t.Fatalf("%s has become a loop", name)
		}
		for age, capability := range cudatest.Capabilities {
			t.Run(fmt.Sprint(name, "/", capability), func(t *testing.T) {
				t.Parallel()
				recurs := newCompiler(t, New(cudatest.Device(t, capability), 0, ""), untimed).Recurs(r, l.units)
				if recurs != (age < l.tiers) {
					t.Fatalf("the compiler's answer is %v", recurs)
				}
				if recurs {
					checkTactics(t, problem, capability, age)
				}
			})
		}
	}
}
