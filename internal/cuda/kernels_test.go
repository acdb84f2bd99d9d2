package cuda

import (
	"fmt"
	"sync/atomic"
	"testing"

	"github.com/octane/octane/internal/backend"
	"github.com/octane/octane/internal/backend/backendtest"
	"github.com/octane/octane/internal/cuda/cudatest"
	"github.com/octane/octane/internal/cuda/general"
	"github.com/octane/octane/internal/cuda/kernel"
	"github.com/octane/octane/internal/plan"
)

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
		c.generators = []generator{general.Tactics}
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
