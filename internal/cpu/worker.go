package cpu

import (
	"context"
	"fmt"
	"math"
	"slices"
	"sync/atomic"
	"time"

	"github.com/octane/octane/internal/backend"
	"github.com/octane/octane/internal/cpu/team"
	"github.com/octane/octane/internal/plan"
	"github.com/octane/octane/internal/tensor"
)

type worker struct {
	team            *team.Team
	threads         []thread
	scratch         []byte
	inputs, outputs [][]byte // of the slice that is running

	kernel    *kernel // the one that is running
	firstTask int
	failure   atomic.Pointer[error]
}

func newWorker(threads int) *worker {
	w := &worker{threads: make([]thread, threads)}
	for i := range w.threads {
		w.threads[i].failure = &w.failure
	}
	w.team = team.New(threads, func(member, task int) { w.kernel.run(&w.threads[member], w.firstTask+task) })
	return w
}

func (w *worker) memory(b *plan.Buffer) []byte {
	switch b.Kind {
	case plan.Input:
		return w.inputs[b.Index]
	case plan.Output:
		return w.outputs[b.Index]
	case plan.Constant:
		return b.Const.Bytes()
	}
	return w.scratch[b.Offset : b.Offset+b.Bytes]
}

func (w *worker) Run(ctx context.Context, p backend.Program, inputs, outputs []*tensor.Tensor) error {
	return w.run(ctx, p.(*program), inputs, outputs, nil)
}

func (w *worker) run(ctx context.Context, p *program, inputs, outputs []*tensor.Tensor, finished func(step int)) error {
	w.team.Begin()
	defer w.team.End()
	for slice := range p.slices {
		w.inputs, w.outputs = cut(w.inputs[:0], inputs, slice, p.slices), cut(w.outputs[:0], outputs, slice, p.slices)
		w.bind(p)
		for i, step := range p.slice.Steps {
			if err := ctx.Err(); err != nil {
				return err
			}
			if err := w.runStep(ctx, step, p.kernels[i]); err != nil {
				return err
			}
			if finished != nil {
				finished(i)
			}
		}
	}
	return nil
}

// cut appends the i-th of count equal parts of each tensor.
func cut(parts [][]byte, tensors []*tensor.Tensor, i, count int) [][]byte {
	for _, t := range tensors {
		size := len(t.Bytes()) / count
		parts = append(parts, t.Bytes()[i*size:][:size])
	}
	return parts
}

// bind gives the threads the memory that a program needs.
func (w *worker) bind(p *program) {
	if len(w.scratch) < p.scratchBytes {
		w.scratch = allocate(p.scratchBytes)
	}
	bases := w.threads[0].bases[:0]
	bases = append(bases, start(w.scratch))
	for _, ports := range [...][][]byte{w.inputs, w.outputs} {
		for _, memory := range ports {
			bases = append(bases, start(memory))
		}
	}
	if first := &w.threads[0]; len(first.bases) == len(bases) && len(first.memory) >= p.threadBytes {
		return // leave the other threads' cache lines alone
	}
	for i := range w.threads {
		t := &w.threads[i]
		if t.bases = bases; len(t.memory) < p.threadBytes {
			t.memory = allocate(p.threadBytes)
		}
	}
}

func (w *worker) runStep(ctx context.Context, step *plan.Step, k *kernel) error {
	if k == nil {
		return step.Eval(w.memory)
	}
	for w.kernel = k; w.kernel != nil; w.kernel = w.kernel.next {
		for round := range 1 + w.kernel.repeats {
			if round > 0 && ctx.Err() != nil {
				return ctx.Err()
			}
			for tasks := range piece(round, w.kernel.tasks, math.MaxInt).pieces(team.MaxTasks) {
				w.firstTask = tasks.first
				if err := w.team.Run(tasks.count); err != nil {
					return err
				}
			}
		}
	}
	if failure := w.failure.Load(); failure != nil {
		w.failure.Store(nil)
		return fmt.Errorf("node %q: %w", step.Name, *failure)
	}
	return nil
}

func (w *worker) Time(ctx context.Context, p backend.Program, inputs []*tensor.Tensor, count int) ([]time.Duration, error) {
	outputs, times := newOutputs(p), make([]time.Duration, count)
	for i := range times {
		start := time.Now()
		if err := w.Run(ctx, p, inputs, outputs); err != nil {
			return nil, err
		}
		times[i] = time.Since(start)
	}
	return times, nil
}

func (w *worker) Profile(ctx context.Context, p backend.Program, inputs []*tensor.Tensor, count int) ([]time.Duration, error) {
	outputs, samples := newOutputs(p), make([][]time.Duration, len(p.Plan().Steps))
	for run := range max(count, 1) {
		for step := range samples {
			samples[step] = append(samples[step], 0)
		}
		start := time.Now()
		err := w.run(ctx, p.(*program), inputs, outputs, func(step int) {
			samples[step][run] += time.Since(start)
			start = time.Now()
		})
		if err != nil {
			return nil, err
		}
	}
	medians := make([]time.Duration, len(samples))
	for step, times := range samples {
		slices.Sort(times)
		medians[step] = times[len(times)/2]
	}
	return medians, nil
}

func newOutputs(p backend.Program) []*tensor.Tensor {
	var outputs []*tensor.Tensor
	for _, v := range p.Plan().Outputs {
		outputs = append(outputs, tensor.New(v.DType, v.Shape))
	}
	return outputs
}

func (w *worker) Close() error {
	w.threads, w.scratch, w.inputs, w.outputs = nil, nil, nil, nil
	return nil
}
