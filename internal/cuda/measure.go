package cuda

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/octane/octane/internal/backend"
	"github.com/octane/octane/internal/cuda/driver"
	"github.com/octane/octane/internal/cuda/general"
	"github.com/octane/octane/internal/cuda/kernel"
	"github.com/octane/octane/internal/plan"
	"github.com/octane/octane/internal/tensor"
)

// maxQueued is how many timed runs are put on the stream before the host waits for them.
const maxQueued = 64

// measure times on the device what each call of enqueue puts on the worker's stream.
func (w *worker) measure(count int, enqueue func(i int) error) ([]time.Duration, error) {
	for len(w.events) < 2*min(count, maxQueued) {
		e, err := w.gpu.NewEvent()
		if err != nil {
			return nil, err
		}
		w.events = append(w.events, e)
	}
	times := make([]time.Duration, 0, count)
	for len(times) < count {
		queued := min(count-len(times), maxQueued)
		for i := range queued {
			if err := errors.Join(w.gpu.Record(w.events[2*i], w.stream), enqueue(len(times)+i), w.gpu.Record(w.events[2*i+1], w.stream)); err != nil {
				return nil, err
			}
		}
		for i := range queued {
			milliseconds, err := w.gpu.Elapsed(w.events[2*i], w.events[2*i+1])
			if err != nil {
				return nil, err
			}
			times = append(times, time.Duration(milliseconds*float64(time.Millisecond)))
		}
	}
	return times, nil
}

func median(times []time.Duration) time.Duration {
	slices.Sort(times)
	return times[len(times)/2]
}

// recordingRuns is the number of runs after which a frame has its graphs.
const recordingRuns = 2

func (w *worker) Time(ctx context.Context, compiled backend.Program, inputs []*tensor.Tensor, count int) ([]time.Duration, error) {
	p := compiled.(*program)
	var times []time.Duration
	err := w.start(p, inputs)
	if err == nil {
		times, err = w.measure(recordingRuns+count, func(int) error { return p.enqueue(ctx, w, w.stream) })
	}
	if err := w.finish(p, err); err != nil {
		return nil, err
	}
	return times[recordingRuns:], nil
}

// Profile times the steps where they run, with the caches as their predecessors leave them and with
// launches overlapping. A tiny kernel reads the clock between steps; what those cost is measured and taken off.
func (w *worker) Profile(ctx context.Context, compiled backend.Program, inputs []*tensor.Tensor, count int) ([]time.Duration, error) {
	p := compiled.(*program)
	clocks := &plan.Buffer{Bytes: 4 * (len(p.actions) + 1)}
	stamp := func(i int) *action {
		a := &action{step: &plan.Step{Name: "clock"}, workspace: map[*plan.Buffer]int{}, workspaceBytes: p.workspaceBytes}
		a.launches = []kernel.Launch{general.Stamp(kernel.Memory{Buffer: clocks, Offset: 4 * i}, p.target)}
		a.reserve(clocks)
		return a
	}
	actions := []*action{stamp(0)}
	for i, a := range p.actions {
		own := *a
		actions = append(actions, &own, stamp(i+1))
	}
	stamped, err := p.newProgram(ctx, p.plan, actions)
	if err != nil {
		return nil, err
	}
	defer stamped.Close()
	times, err := w.profile(ctx, p, stamped, inputs, max(count, 1))
	return times, w.finish(p, w.finish(stamped, err))
}

func (w *worker) profile(ctx context.Context, plain, stamped *program, inputs []*tensor.Tensor, count int) ([]time.Duration, error) {
	if err := w.start(stamped, inputs); err != nil {
		return nil, err
	}
	steps, both := len(plain.actions), []*program{plain, stamped}
	clocks, samples := make([]uint32, steps+1), make([][]time.Duration, steps)
	var overheads []time.Duration
	for run := -recordingRuns; run < count; run++ {
		// Of three runs the first is not used: it would include the time that the host takes to launch it.
		totals, err := w.measure(3, func(i int) error { return both[i/2].enqueue(ctx, w, w.stream) })
		if err != nil {
			return nil, err
		}
		place := w.frame.workspace + driver.Pointer(plain.workspaceBytes)
		if err := errors.Join(w.gpu.Download(tensor.Reinterpret[byte](clocks), place, w.stream), w.gpu.Synchronize(w.stream)); err != nil {
			return nil, err
		}
		if run >= 0 {
			overheads = append(overheads, (totals[2]-totals[1])/time.Duration(len(clocks)))
			for i := range samples {
				samples[i] = append(samples[i], time.Duration(clocks[i+1]-clocks[i]))
			}
		}
	}
	times, overhead := make([]time.Duration, steps), max(median(overheads), 0)
	for i := range times {
		times[i] = max(median(samples[i])-overhead, 0)
	}
	return times, nil
}
