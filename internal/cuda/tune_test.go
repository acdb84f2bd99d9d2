package cuda

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/octane/octane/internal/backend"
	"github.com/octane/octane/internal/backend/backendtest"
	"github.com/octane/octane/internal/cuda/general"
	"github.com/octane/octane/internal/cuda/kernel"
	"github.com/octane/octane/internal/expr"
	"github.com/octane/octane/internal/graph"
	"github.com/octane/octane/internal/ops"
	"github.com/octane/octane/internal/plan"
	"github.com/octane/octane/internal/tensor"
)

var quickTiming = backend.Options{TimingRounds: 1}

// The milliseconds of a network that is polished, and of one that is not.
const shortRun, longRun = 0.01, 100

func TestCachesSpareCompilingAndTiming(t *testing.T) {
	m, dir, problem := steadyMeter(t, shortRun), t.TempDir(), network(t, 1, 1)
	build := func() (assembled, timed int64) {
		c := newCompiler(t, New(m, 0, dir), quickTiming)
		timed = m.trials(t, c, problem.Graph)
		problem.Check(t, c)
		return m.assembled.Swap(0), timed
	}
	assembled, timed := build()
	if assembled == 0 || timed == 0 {
		t.Fatalf("a cold build compiled %d kernels and took %d timings", assembled, timed)
	}
	if assembled, timed := build(); assembled != 0 || timed != 0 {
		t.Errorf("a warm build compiled %d kernels and took %d timings", assembled, timed)
	}
	for i, path := range must(filepath.Glob(filepath.Join(dir, "*", "*"))) {
		data := must(os.ReadFile(path))
		if data[len(data)-1]++; i%2 == 0 {
			data = data[:i]
		}
		if err := os.WriteFile(path, data, 0o600); err != nil {
			t.Fatal(err)
		}
	}
	if again, timedAgain := build(); again != assembled || timedAgain != timed {
		t.Errorf("a damaged cache led to %d compilations and %d timings, want %d and %d", again, timedAgain, assembled, timed)
	}
}

func TestEqualLayersAreTimedOnce(t *testing.T) {
	for _, milliseconds := range []float64{shortRun, longRun} {
		timings := func(depth int) int64 {
			m := steadyMeter(t, milliseconds)
			return m.trials(t, newCompiler(t, New(m, 0, ""), quickTiming), network(t, 1, depth).Graph)
		}
		if shallow, deep := timings(2), timings(6); deep != shallow {
			t.Errorf("at %v ms a run, six equal layers took %d timings, and two took %d", milliseconds, deep, shallow)
		}
	}
}

func TestSizesWithinAProfileCompileNothing(t *testing.T) {
	m := newMeter(t)
	c := newCompiler(t, New(m, 0, ""), quickTiming)
	for _, batch := range []int{4, 1, 20} {
		network(t, batch, 2).Check(t, c)
	}
	c.Settle()
	m.assembled.Store(0)
	for _, batch := range []int{2, 3, 7, 19} {
		problem := network(t, batch, 2)
		if timed := m.trials(t, c, problem.Graph); timed != 0 || m.assembled.Load() != 0 {
			t.Errorf("batch %d compiled %d kernels and took %d timings", batch, m.assembled.Load(), timed)
		}
		problem.Check(t, c)
	}
}

func TestTheFastestIsChosenWhateverItsEstimate(t *testing.T) {
	c := newCompiler(t, New(newMeter(t), 0, ""), backend.Options{})
	c.alter(func(_ *plan.Step, tactics []kernel.Tactic) (slowed []kernel.Tactic) {
		for repeats := 21; repeats > 0; repeats -= 5 {
			slowed = append(slowed, kernel.Tactic{Name: fmt.Sprint(repeats), Cost: 100 - float64(repeats), Launches: func() []kernel.Launch {
				return slices.Repeat(tactics[0].Launches(), repeats)
			}})
		}
		return slowed
	})
	for step, k := range network(t, 1, 3).Check(t, c) {
		if k.Tactic != "1" {
			t.Errorf("step %d does its work %s times", step, k.Tactic)
		}
	}
}

func TestWrongTacticsAreNeverChosen(t *testing.T) {
	log := filepath.Join(t.TempDir(), "log")
	t.Setenv("OCTANE_TACTIC_LOG", log)
	c := newCompiler(t, New(newMeter(t), 0, ""), quickTiming)
	c.alter(func(step *plan.Step, tactics []kernel.Tactic) []kernel.Tactic {
		if _, ok := step.Op.(ops.Pool); !ok {
			return tactics[:1]
		}
		cheat := func(name string, out, in plan.View) kernel.Tactic {
			copying := &plan.Step{Op: ops.Map{Expr: expr.Arg(0, u8)}, In: []plan.View{in}, Out: []plan.View{out}}
			return kernel.Tactic{Name: name, Cost: 1, Launches: general.Tactics(copying, c.target)[0].Launches}
		}
		out, in := step.Out[0], step.In[0]
		corner := func(v plan.View) plan.View { return v.With(v.Slice(2, 2, 1, 1).Slice(3, 2, 1, 1)) } // right, as far as it goes
		return append(tactics, cheat("copy", out, in), cheat("corner", corner(out), corner(in)))
	})
	network(t, 2, 1).Check(t, c)
	if text := string(must(os.ReadFile(log))); strings.Count(text, "WRONG") != 2 {
		t.Errorf("the log does not show two wrong tactics:\n%s", text)
	}
}

func TestTacticsWithoutAMajority(t *testing.T) {
	for _, dtype := range []tensor.DType{f32, s8} {
		g, _ := backendtest.Case{Describe: func(b builder) *graph.Value { return b.In(dtype, 64) }}.Graph(t)
		c := newCompiler(t, New(newMeter(t), 0, ""), quickTiming)
		c.alter(func(step *plan.Step, tactics []kernel.Tactic) []kernel.Tactic {
			reversing := *step
			reversing.In = []plan.View{step.In[0].With(step.In[0].Slice(0, 63, 64, -1))}
			return []kernel.Tactic{tactics[0], {Name: "other", Cost: tactics[0].Cost, Launches: general.Tactics(&reversing, c.target)[0].Launches}}
		})
		p, err := c.Compile(t.Context(), g)
		if err == nil {
			closing(t, p)
		}
		if (err == nil) != dtype.IsFloat() {
			t.Errorf("two tactics that disagree on %v gave %v", dtype, err)
		}
	}
}

func TestWorkspaceLimit(t *testing.T) {
	const greed = 1 << 20
	d, problem := New(newMeter(t), 0, ""), network(t, 1, 0)
	compiler := func(limit int, modest bool) *compiler {
		c := newCompiler(t, d, backend.Options{Effort: backend.EffortNone, Workspace: limit})
		c.alter(func(_ *plan.Step, tactics []kernel.Tactic) []kernel.Tactic {
			greedy := kernel.Tactic{Name: "greedy", Launches: func() []kernel.Launch {
				return append(tactics[0].Launches(), general.Stamp(kernel.Memory{Buffer: &plan.Buffer{Bytes: greed}, Offset: greed - 4}, c.target))
			}}
			if modest {
				return append(slices.Clip(tactics), greedy)
			}
			return []kernel.Tactic{greedy}
		})
		return c
	}
	for limit, fits := range map[int]bool{0: true, greed: true, greed - 1: false} {
		if chosen := problem.Check(t, compiler(limit, true))[0].Tactic; chosen == "greedy" != fits {
			t.Errorf("a limit of %d bytes chose %s", limit, chosen)
		}
	}
	if _, err := compiler(1, false).Compile(t.Context(), problem.Graph); err == nil || !strings.Contains(err.Error(), `"mean"`) {
		t.Errorf("a limit that no tactic meets gave %v", err)
	}
}
