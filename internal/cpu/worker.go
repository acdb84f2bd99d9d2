package cpu

import (
	"context"
	"slices"
	"time"

	"github.com/octane/octane/internal/backend"
	"github.com/octane/octane/internal/plan"
	"github.com/octane/octane/internal/tensor"
)

type worker struct {
	scratch         []byte
	inputs, outputs []*tensor.Tensor
}

func (w *worker) memory(b *plan.Buffer) []byte {
	switch b.Kind {
	case plan.Input:
		return w.inputs[b.Index].Bytes()
	case plan.Output:
		return w.outputs[b.Index].Bytes()
	case plan.Constant:
		return b.Const.Bytes()
	}
	return w.scratch[b.Offset : b.Offset+b.Bytes]
}

func (w *worker) Run(ctx context.Context, p backend.Program, inputs, outputs []*tensor.Tensor) error {
	return w.run(ctx, p.(*program), inputs, outputs, nil)
}

func (w *worker) run(ctx context.Context, p *program, inputs, outputs []*tensor.Tensor, finished func(step int)) error {
	if len(w.scratch) < p.plan.ScratchBytes {
		w.scratch = tensor.New(tensor.Uint8, tensor.Shape{p.plan.ScratchBytes}).Bytes()
	}
	w.inputs, w.outputs = inputs, outputs
	for i, step := range p.plan.Steps {
		if err := ctx.Err(); err != nil {
			return err
		}
		if err := step.Eval(w.memory); err != nil {
			return err
		}
		if finished != nil {
			finished(i)
		}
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
	for range max(count, 1) {
		start := time.Now()
		err := w.run(ctx, p.(*program), inputs, outputs, func(step int) {
			samples[step] = append(samples[step], time.Since(start))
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
	*w = worker{}
	return nil
}
