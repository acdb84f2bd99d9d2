package cuda

import (
	"flag"
	"fmt"
	"sync/atomic"
	"testing"

	"github.com/octane/octane/internal/backend/backendtest"
	"github.com/octane/octane/internal/cuda/cudatest"
	"github.com/octane/octane/internal/cuda/general"
	"github.com/octane/octane/internal/cuda/kernel"
	"github.com/octane/octane/internal/graph"
	"github.com/octane/octane/internal/ops"
	"github.com/octane/octane/internal/plan"
	"github.com/octane/octane/internal/tensor"
)

var everyTactic = flag.Bool("every", false, "run every tactic on every tier, and not a sample")

func TestTacticsMatchTheReference(t *testing.T) {
	for _, c := range backendtest.Cases() {
		t.Run(c.Name, func(t *testing.T) {
			t.Parallel()
			problem := c.Build(t)
			for i, capability := range cudatest.Capabilities {
				t.Run(fmt.Sprint(capability), func(t *testing.T) { checkTactics(t, problem, capability, i) })
			}
		})
	}
}

// The other generators are asked about every step too, and the cost model chooses.
func TestWholeBackEnd(t *testing.T) {
	backendtest.Run(t, New(cudatest.Device(t, 90), 0, ""), untimed)
}

func TestFilledPaddingOnEveryTier(t *testing.T) {
	padded := ops.Window{Kernel: []int{3, 3}, Strides: []int{2, 2}, Pads: []int{1, 1, 1, 1}}
	for name, l := range map[string]struct {
		window  ops.Window
		input   tensor.Shape
		filters int
	}{
		"stem":         {padded, tensor.Shape{2, 3, 9, 12}, 16},
		"one filter":   {padded, tensor.Shape{1, 1, 7, 7}, 1},
		"many filters": {padded, tensor.Shape{1, 3, 5, 6}, 130},
		"overhanging":  {ops.Window{Kernel: []int{3, 2}, Strides: []int{2, 3}, Dilations: []int{2, 1}, Pads: []int{1, 0, 0, 0}, Ceil: true}, tensor.Shape{1, 4, 9, 7}, 8},
		"one axis":     {ops.Window{Kernel: []int{5}, Padding: ops.PadSameUpper}, tensor.Shape{2, 2, 11}, 8},
		"three axes":   {ops.Window{Kernel: []int{2, 3, 3}, Padding: ops.PadSameLower}, tensor.Shape{1, 3, 3, 4, 5}, 8},
	} {
		problem := backendtest.Case{Describe: func(b *backendtest.Builder) *graph.Value {
			op := ops.Conv{Window: l.window, Groups: 1, Fill: []int{124, 255, 1, 200}[:l.input[1]]}
			weights := b.Fixed(tensor.Int8, append([]int{l.filters, l.input[1]}, op.Kernel...)...)
			return b.Add(op, b.In(tensor.Uint8, l.input...), weights, b.Fixed(tensor.Float32, l.filters), b.Fixed(tensor.Float32, l.filters))
		}}.Build(t)
		for _, capability := range cudatest.Capabilities {
			t.Run(fmt.Sprint(name, "/", capability), func(t *testing.T) {
				problem.Check(t, newCompiler(t, New(cudatest.Device(t, capability), 0, ""), untimed))
			})
		}
	}
}

// checkTactics runs the problem with each step's first tactic, then with its second, and so on. A sample
// has the first, the last and one between on the newest tier, and a different one on each of the others.
func checkTactics(t *testing.T, problem *backendtest.Problem, capability, age int) {
	d := New(cudatest.Device(t, capability), 0, "")
	var more atomic.Bool
	for turn := 0; turn == 0 || more.Swap(false) && !t.Failed(); turn++ {
		c := newCompiler(t, d, untimed)
		c.generators = []generator{general.Tactics}
		c.alter(func(step *plan.Step, tactics []kernel.Tactic) []kernel.Tactic {
			switch count := len(tactics); {
			case count == 0:
				t.Errorf("no kernel for %v", step)
				return nil
			case !*everyTactic && age > 0:
				tactics = tactics[count*age/len(cudatest.Capabilities):][:1]
			case !*everyTactic && count > 3:
				tactics = []kernel.Tactic{tactics[0], tactics[count/2], tactics[count-1]}
			}
			if turn+1 < len(tactics) {
				more.Store(true)
			}
			return tactics[turn%len(tactics):][:1]
		})
		problem.Check(t, c)
	}
}
