package cuda

import (
	"cmp"
	"context"
	"errors"

	"github.com/octane/octane/internal/backend"
	"github.com/octane/octane/internal/cuda/driver"
	"github.com/octane/octane/internal/tensor"
)

// worker has a stream of its own, so one worker's copies overlap another's kernels.
type worker struct {
	*device
	stream     driver.Stream
	arena      driver.Pointer
	arenaBytes int
	reserved   int // the least to allocate for the arena
	faults     pinned
	ferry      *ferry
	events     []driver.Event
	frame      frame
	key        []byte // of the frame; kept to spare a run the allocation
}

func (c *compiler) NewWorker() (backend.Worker, error) {
	w, err := c.newWorker()
	if err != nil {
		return nil, err
	}
	w.reserved = c.reserved
	return w, nil
}

func (d *device) newWorker() (*worker, error) {
	stream, err := d.gpu.NewStream()
	return &worker{device: d, stream: stream, ferry: newFerry(d.gpu, stream)}, err
}

func (w *worker) Run(ctx context.Context, compiled backend.Program, inputs, outputs []*tensor.Tensor) error {
	p := compiled.(*program)
	err := w.start(p, inputs, outputs)
	if err == nil {
		err = p.enqueue(ctx, w, w.stream)
	}
	if err == nil {
		err = w.ferry.download(outputs, w.frame.outputs)
	}
	return w.finish(p, err)
}

// start places a run in the worker's own memory, and uploads its inputs.
func (w *worker) start(p *program, inputs, outputs []*tensor.Tensor) error {
	if err := w.place(&p.footprint, nil, nil, w.stream); err != nil {
		return err
	}
	if err := w.ferry.reserve(inputs, outputs); err != nil {
		return err
	}
	return w.ferry.upload(w.frame.inputs, inputs)
}

// finish leaves nothing in flight, even after an error. A bad index comes first, as it may have caused that error.
func (w *worker) finish(p *program, err error) error {
	failed := w.gpu.Synchronize(w.stream)
	return cmp.Or(w.Fault(p), err, failed)
}

func (w *worker) Enqueue(compiled backend.Program, inputs, outputs []driver.Pointer, s driver.Stream) error {
	p := compiled.(*program)
	if err := w.place(&p.footprint, inputs, outputs, s); err != nil {
		return err
	}
	for i, place := range w.frame.inputs {
		if err := w.move(place, inputs[i], p.plan.Inputs[i].Buffer.Bytes, s); err != nil {
			return err
		}
	}
	if err := p.enqueue(context.Background(), w, s); err != nil {
		return err
	}
	for i, place := range w.frame.outputs {
		if err := w.move(outputs[i], place, p.plan.Outputs[i].Buffer.Bytes, s); err != nil {
			return err
		}
	}
	return nil
}

func (w *worker) move(to, from driver.Pointer, bytes int, s driver.Stream) error {
	if to == from {
		return nil
	}
	return w.gpu.Copy(to, from, bytes, s)
}

func (w *worker) Close() error {
	errs := []error{w.gpu.Synchronize(w.stream), w.freeArena(), w.faults.free(w.gpu), w.ferry.staging.free(w.gpu), w.gpu.DestroyStream(w.stream)}
	for _, e := range w.events {
		errs = append(errs, w.gpu.DestroyEvent(e))
	}
	return errors.Join(errs...)
}
