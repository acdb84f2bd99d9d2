package cuda

import (
	"context"
	"errors"
	"time"

	"github.com/octane/octane/internal/backend"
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

// recordingRuns is the number of runs after which a frame has its graphs.
const recordingRuns = 2

func (w *worker) Time(ctx context.Context, compiled backend.Program, inputs []*tensor.Tensor, count int) ([]time.Duration, error) {
	p := compiled.(*program)
	var times []time.Duration
	err := w.start(p, inputs, nil)
	if err == nil {
		times, err = w.measure(recordingRuns+count, func(int) error { return p.enqueue(ctx, w, w.stream) })
	}
	if err := w.finish(p, err); err != nil {
		return nil, err
	}
	return times[recordingRuns:], nil
}

// Profile measures what the stopwatch adds to a run, and takes that off, so that the steps add up to the whole.
func (w *worker) Profile(ctx context.Context, compiled backend.Program, inputs []*tensor.Tensor, count int) ([]time.Duration, error) {
	p := compiled.(*program)
	watch := newStopwatch(p.target, len(p.actions), p.workspaceBytes)
	stamped, err := p.newProgram(ctx, p.plan, watch.around(p.actions))
	if err != nil {
		return nil, err
	}
	defer stamped.Close()
	var times []time.Duration
	if err = w.start(stamped, inputs, nil); err == nil {
		times, err = w.profile(ctx, p, stamped, watch, max(count, 1))
	}
	return times, w.finish(p, w.finish(stamped, err))
}

func (w *worker) profile(ctx context.Context, plain, stamped *program, watch *stopwatch, count int) ([]time.Duration, error) {
	// The first run of a round is not used: it would include the time that the host takes to launch it.
	round, samples := []*program{plain, plain, stamped}, make([][]time.Duration, len(plain.actions))
	var overheads []time.Duration
	for run := -recordingRuns; run < count; run++ {
		totals, err := w.measure(len(round), func(i int) error { return round[i].enqueue(ctx, w, w.stream) })
		if err != nil {
			return nil, err
		}
		times, err := watch.read(w)
		if err != nil {
			return nil, err
		}
		if run >= 0 {
			overheads = append(overheads, (totals[2]-totals[1])/time.Duration(len(watch.stamps)))
			for i, t := range times {
				samples[i] = append(samples[i], t)
			}
		}
	}
	times, overhead := make([]time.Duration, len(samples)), max(typical(overheads), 0)
	for i := range times {
		times[i] = max(typical(samples[i])-overhead, 0)
	}
	return times, nil
}
