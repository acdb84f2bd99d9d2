package cuda

import (
	"fmt"
	"sync/atomic"
	"testing"

	"github.com/octane/octane/internal/backend"
	"github.com/octane/octane/internal/backend/backendtest"
	"github.com/octane/octane/internal/cuda/cudatest"
	"github.com/octane/octane/internal/cuda/kernel"
	"github.com/octane/octane/internal/plan"
)

func newCompiler(t testing.TB, d backend.Device, options backend.Options) *compiler {
	t.Helper()
	c, err := d.NewCompiler(options)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { c.Close() })
	return c.(*compiler)
}

// alter changes the tactics that the compiler finds for each step.
func (c *compiler) alter(change func(*plan.Step, []kernel.Tactic) []kernel.Tactic) {
	generators := c.generators
	c.generators = []generator{func(step *plan.Step, target kernel.Target) (tactics []kernel.Tactic) {
		for _, generate := range generators {
			tactics = append(tactics, generate(step, target)...)
		}
		return change(step, tactics)
	}}
}

func TestEveryTacticMatchesTheReference(t *testing.T) {
	for _, c := range backendtest.Cases() {
		t.Run(c.Name, func(t *testing.T) {
			t.Parallel()
			problem := c.Build(t)
			for _, capability := range cudatest.Capabilities {
				t.Run(fmt.Sprint(capability), func(t *testing.T) { checkEveryTactic(t, problem, capability) })
			}
		})
	}
}

func checkEveryTactic(t *testing.T, problem *backendtest.Problem, capability int) {
	d := New(cudatest.Device(t, capability), 0, "")
	var more atomic.Bool
	for turn := 0; turn == 0 || more.Swap(false) && !t.Failed(); turn++ {
		c := newCompiler(t, d, backend.Options{})
		c.alter(func(step *plan.Step, tactics []kernel.Tactic) []kernel.Tactic {
			if len(tactics) == 0 {
				t.Errorf("no kernel for %v", step)
				return nil
			}
			if turn+1 < len(tactics) {
				more.Store(true)
			}
			return tactics[turn%len(tactics):][:1]
		})
		problem.Check(t, c)
	}
}
