package cuda

import (
	"cmp"
	"fmt"
	"sync/atomic"
	"testing"

	"github.com/octane/octane/internal/backend"
	"github.com/octane/octane/internal/backend/backendtest"
	"github.com/octane/octane/internal/cuda/cudatest"
	"github.com/octane/octane/internal/cuda/driver"
	"github.com/octane/octane/internal/cuda/kernel"
	"github.com/octane/octane/internal/graph"
	"github.com/octane/octane/internal/ops"
	"github.com/octane/octane/internal/plan"
)

// meter counts what is asked of a GPU, and fails the test if anything is left on it.
type meter struct {
	driver.Device
	assembled, downloaded, launched, held atomic.Int64
	largest                               int     // allocation that succeeds; zero means any
	milliseconds                          float64 // that every run seems to take; zero means the truth
}

func newMeter(t *testing.T) *meter {
	m := &meter{Device: cudatest.Device(t, 90)}
	t.Cleanup(func() {
		if left := m.held.Load(); left != 0 {
			t.Errorf("%d allocations, modules or graphs were not freed", left)
		}
	})
	return m
}

func (m *meter) count(change int64, err error) error {
	if err == nil {
		m.held.Add(change)
	}
	return err
}

func (m *meter) Assemble(ptx string) ([]byte, error) {
	m.assembled.Add(1)
	return m.Device.Assemble(ptx)
}

func (m *meter) Download(to []byte, from driver.Pointer, s driver.Stream) error {
	m.downloaded.Add(1)
	return m.Device.Download(to, from, s)
}

// steadyMeter hides how long runs take, on which the tuner's choice of method depends.
func steadyMeter(t *testing.T, milliseconds float64) *meter {
	m := newMeter(t)
	m.milliseconds = milliseconds
	return m
}

func (m *meter) Elapsed(start, end driver.Event) (float64, error) {
	milliseconds, err := m.Device.Elapsed(start, end)
	return cmp.Or(m.milliseconds, milliseconds), err
}

// trials counts the results that are read back while g compiles: comparisons and timings.
func (m *meter) trials(t *testing.T, c *compiler, g *graph.Graph) int64 {
	m.downloaded.Store(0)
	compile(t, c, g)
	return m.downloaded.Load()
}

func (m *meter) Launch(l driver.Launch, s driver.Stream) error {
	m.launched.Add(1)
	return m.Device.Launch(l, s)
}

func (m *meter) Alloc(bytes int) (driver.Pointer, error) {
	if m.largest > 0 && bytes > m.largest {
		return 0, driver.ErrOutOfMemory
	}
	p, err := m.Device.Alloc(bytes)
	return p, m.count(1, err)
}

func (m *meter) Load(image []byte, name string, sharedBytes int) (driver.Module, driver.Function, error) {
	module, function, err := m.Device.Load(image, name, sharedBytes)
	return module, function, m.count(1, err)
}

func (m *meter) Capture(s driver.Stream, enqueue func() error) (driver.Graph, error) {
	g, err := m.Device.Capture(s, enqueue)
	return g, m.count(1, err)
}

func (m *meter) Free(p driver.Pointer) error       { return m.count(-1, m.Device.Free(p)) }
func (m *meter) Unload(module driver.Module) error { return m.count(-1, m.Device.Unload(module)) }
func (m *meter) DestroyGraph(g driver.Graph) error { return m.count(-1, m.Device.DestroyGraph(g)) }

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func closing[T interface{ Close() error }](t testing.TB, value T) T {
	t.Cleanup(func() {
		if err := value.Close(); err != nil {
			t.Error(err)
		}
	})
	return value
}

func newCompiler(t testing.TB, d backend.Device, options backend.Options) *compiler {
	return closing(t, must(d.NewCompiler(options))).(*compiler)
}

func compile(t testing.TB, c *compiler, g *graph.Graph) *program {
	return closing(t, must(c.Compile(t.Context(), g))).(*program)
}

func newWorker(t testing.TB, c *compiler) *worker { return closing(t, must(c.newWorker())) }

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

// network is a few quantised layers, each with a choice of tactics.
func network(t testing.TB, batch, depth int) *backendtest.Problem {
	return backendtest.Case{Describe: func(b builder) *graph.Value {
		x := b.ChannelsLast(u8, batch, 16, 3, 3)
		for i := range depth {
			b.NodeName = fmt.Sprint("pool ", i)
			x = b.Add(ops.Pool{Window: window(2, 1)}, x)
		}
		b.NodeName = "mean"
		return b.Add(ops.Reduce{Kind: ops.Mean, Axes: []int{2, 3}}, x)
	}}.Build(t)
}
