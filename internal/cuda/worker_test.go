package cuda

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/octane/octane/internal/backend"
	"github.com/octane/octane/internal/backend/backendtest"
	"github.com/octane/octane/internal/cuda/cudatest"
	"github.com/octane/octane/internal/cuda/driver"
	"github.com/octane/octane/internal/cuda/kernel"
	"github.com/octane/octane/internal/graph"
	"github.com/octane/octane/internal/ops"
	"github.com/octane/octane/internal/plan"
	"github.com/octane/octane/internal/tensor"
)

var untimed = backend.Options{Effort: backend.EffortNone}

func run(t *testing.T, w *worker, p *program, problem *backendtest.Problem) {
	t.Helper()
	got := problem.NewOutputs()
	if err := errors.Join(w.Run(t.Context(), p, problem.Inputs, got), problem.Compare(got)); err != nil {
		t.Fatal(err)
	}
}

func TestOneWorkerRunsProgramsOfAnySize(t *testing.T) {
	m := newMeter(t)
	c := newCompiler(t, New(m, 0, ""), untimed)
	small, large := network(t, 1, 2), network(t, 9, 2)
	programs := map[*backendtest.Problem]*program{small: compile(t, c, small.Graph), large: compile(t, c, large.Graph)}
	w := newWorker(t, c)
	for _, problem := range []*backendtest.Problem{small, small, small, large, small, large, small} {
		run(t, w, programs[problem], problem)
	}
	m.launched.Store(0)
	run(t, w, programs[large], large)
	if launched := m.launched.Load(); launched != 0 {
		t.Errorf("a repeated run launched %d kernels outside its graph", launched)
	}
}

// idle is a GPU that ignores the calls of a warm run, since the simulator allocates to do them.
type idle struct{ driver.Device }

func (idle) Upload(driver.Pointer, []byte, driver.Stream) error   { return nil }
func (idle) Download([]byte, driver.Pointer, driver.Stream) error { return nil }
func (idle) Replay(driver.Graph, driver.Stream) error             { return nil }
func (idle) Synchronize(driver.Stream) error                      { return nil }

func TestWarmRunAllocatesNothing(t *testing.T) {
	problem, gpu := network(t, 1, 2), cudatest.Device(t, 90)
	c := newCompiler(t, New(gpu, 0, ""), untimed)
	p, w, outputs := compile(t, c, problem.Graph), newWorker(t, c), problem.NewOutputs()
	run(t, w, p, problem)
	run(t, w, p, problem)
	if cudatest.Simulated(gpu) {
		c.gpu, w.ferry.gpu = idle{gpu}, idle{gpu}
	}
	if count := testing.AllocsPerRun(20, func() { _ = w.Run(context.Background(), p, problem.Inputs, outputs) }); count != 0 {
		t.Errorf("a run allocates %v times", count)
	}
}

type spoiled struct{ driver.Device }

func (spoiled) Capture(driver.Stream, func() error) (driver.Graph, error) {
	return 0, errors.New("the capture was invalidated")
}

func TestRunsWithoutAGraphIfCaptureFails(t *testing.T) {
	problem, c := network(t, 1, 1), newCompiler(t, New(spoiled{newMeter(t)}, 0, ""), untimed)
	p, w := compile(t, c, problem.Graph), newWorker(t, c)
	for range 3 {
		run(t, w, p, problem)
	}
}

func TestStepsWithoutKernelsRunOnTheHost(t *testing.T) {
	c, problem := newCompiler(t, New(newMeter(t), 0, ""), quickTiming), network(t, 2, 3)
	c.alter(func(step *plan.Step, tactics []kernel.Tactic) []kernel.Tactic {
		if step.Name == "pool 1" {
			return nil
		}
		return tactics
	})
	p, w := compile(t, c, problem.Graph), newWorker(t, c)
	for i, k := range p.Kernels() {
		if k.Reference != (i == 1) {
			t.Errorf("step %d is reported as %+v", i, k)
		}
	}
	for range 3 {
		run(t, w, p, problem)
	}
}

func TestEnqueueOnTheCallersMemory(t *testing.T) {
	m, problem := newMeter(t), network(t, 2, 1)
	c := newCompiler(t, New(m, 0, ""), untimed)
	p, w := compile(t, c, problem.Graph), newWorker(t, c)
	memory, stream := must(m.Alloc(1<<20)), must(m.NewStream())
	offsets := []int{0, 0, 0, 4, 4, 4, 20}
	if cudatest.Simulated(m.Device) { // a shared GPU would take long over so many turns
		for i := range maxRecordings + 2 {
			offsets = append(offsets, i*plan.BufferAlign, i*plan.BufferAlign)
		}
	}
	for _, offset := range offsets {
		in, got := memory+driver.Pointer(offset), problem.NewOutputs()
		out := in + 1<<19
		err := errors.Join(m.Upload(in, problem.Inputs[0].Bytes(), stream), m.Upload(out, got[0].Bytes(), stream),
			w.Enqueue(p, []driver.Pointer{in}, []driver.Pointer{out}, stream),
			m.Download(got[0].Bytes(), out, stream), m.Synchronize(stream), problem.Compare(got))
		if err != nil {
			t.Fatalf("at offset %d: %v", offset, err)
		}
	}
	if err := errors.Join(m.Free(memory), m.DestroyStream(stream)); err != nil || len(p.recordings) > maxRecordings {
		t.Errorf("%d recordings are kept; %v", len(p.recordings), err)
	}
}

func TestBadIndexIsAnErrorAndTheNextRunWorks(t *testing.T) {
	for _, op := range []graph.Op{ops.Gather{}, ops.Scatter{}, ops.Scatter{Kind: ops.Max}} {
		problem := backendtest.Case{Name: "lookup", Describe: func(b builder) *graph.Value {
			rows, columns := b.Given(tensor.OfInts(0, 4)), b.Given(tensor.OfInts(-7, 6))
			if _, gathers := op.(ops.Gather); gathers {
				return b.Add(op, b.In(f32, 5, 7, 4), rows, columns)
			}
			return b.Add(op, b.In(f32, 5, 7, 4), b.In(f32, 2, 4), rows, columns)
		}}.Build(t)
		c := newCompiler(t, New(newMeter(t), 0, ""), untimed)
		p, w := compile(t, c, problem.Graph), newWorker(t, c)
		for input, want := range map[int]ops.IndexError{0: {Index: 1<<32 + 1, Size: 5}, 1: {Index: -8, Size: 7}} {
			inputs := slices.Clone(problem.Inputs)
			inputs[input] = tensor.OfInts(0, int(want.Index))
			err := w.Run(t.Context(), p, inputs, problem.NewOutputs())
			if got, ok := errors.AsType[*ops.IndexError](err); !ok || *got != want || !strings.Contains(err.Error(), `"lookup"`) {
				t.Errorf("%T gave %v, want %v", op, err, &want)
			}
			run(t, w, p, problem)
		}
	}
}

func TestOutOfMemoryLeavesTheWorkerUsable(t *testing.T) {
	m, small, large := newMeter(t), network(t, 1, 1), network(t, 100, 1)
	m.largest = 4096
	c := newCompiler(t, New(m, 0, ""), untimed)
	p, w := compile(t, c, small.Graph), newWorker(t, c)
	run(t, w, p, small)
	_, tuning := newCompiler(t, c.device, quickTiming).Compile(t.Context(), large.Graph)
	for _, err := range []error{w.Run(t.Context(), compile(t, c, large.Graph), large.Inputs, large.NewOutputs()), tuning} {
		if full, ok := errors.AsType[*backend.OutOfMemoryError](err); !ok || full.Needed <= m.largest {
			t.Errorf("got %v", err)
		}
	}
	run(t, w, p, small)
}

func TestMeasuring(t *testing.T) {
	c, problem := newCompiler(t, New(newMeter(t), 0, ""), untimed), network(t, 1, 2)
	p, w := compile(t, c, problem.Graph), newWorker(t, c)
	if times := must(w.Time(t.Context(), p, problem.Inputs, maxQueued+1)); len(times) != maxQueued+1 || slices.Min(times) <= 0 {
		t.Errorf("the runs took %v", times)
	}
	if times := must(w.Profile(t.Context(), p, problem.Inputs, 2)); len(times) != len(p.plan.Steps) {
		t.Errorf("%d steps took %v", len(p.plan.Steps), times)
	}
	run(t, w, p, problem)
}

func TestTensorsLargerThanThePinnedMemory(t *testing.T) {
	m := newMeter(t)
	w := newWorker(t, newCompiler(t, New(m, 0, ""), untimed))
	_, sent := backendtest.Case{Describe: func(b builder) *graph.Value { b.In(u8, 700_001); b.In(u8, 0); return b.In(f32, 90_000) }}.Graph(t)
	var received []*tensor.Tensor
	memory := must(m.Alloc(3 << 20))
	places := []driver.Pointer{memory, memory + 1<<20, memory + 2<<20}
	for _, x := range sent {
		received = append(received, tensor.New(x.DType(), x.Shape()))
	}
	if err := errors.Join(w.ferry.staging.grow(m, 300_000), w.ferry.upload(places, sent), w.ferry.download(received, places), m.Free(memory)); err != nil {
		t.Fatal(err)
	}
	if err := (&backendtest.Problem{Want: sent}).Compare(received); err != nil {
		t.Error(err)
	}
}

func TestTiers(t *testing.T) {
	for capability, want := range map[int]string{60: "", 72: "dp4a", 75: "mma75 dp4a", 90: "wgmma mma mma75 dp4a", 120: "mma mma75 dp4a"} {
		if got := strings.Join(Tiers(driver.Properties{Capability: capability}), " "); got != want {
			t.Errorf("capability %d has the tiers %q, want %q", capability, got, want)
		}
	}
	if _, err := New(cudatest.Device(t, 80), 0, "").NewCompiler(backend.Options{Kernels: "wgmma"}); err == nil || !strings.Contains(err.Error(), "mma75") {
		t.Errorf("forcing a tier that the card lacks gave %v", err)
	}
}
