package octane

import (
	"context"
	"fmt"
	"slices"

	"github.com/octane/octane/internal/backend"
	"github.com/octane/octane/internal/cuda/driver"
	"github.com/octane/octane/internal/exec"
	"github.com/octane/octane/internal/graph"
	"github.com/octane/octane/internal/panics"
	"github.com/octane/octane/internal/queue"
	"github.com/octane/octane/internal/tensor"
)

// binding is an input or an output.
type binding struct {
	graph.Port
	buffer string // names its buffer in a message
}

func bindingsOf(g *graph.Graph) []binding {
	var bindings []binding
	for i, port := range slices.Concat(g.Inputs, g.Outputs) {
		// A model may pass an input through under the same name, but the output needs a buffer of its own.
		if _, err := findInput(g, port.Name); err == nil && i >= len(g.Inputs) {
			port.Name += ":output"
		}
		bindings = append(bindings, binding{port, "the buffer of " + exec.BindingName(g, i)})
	}
	return bindings
}

// call is what a context keeps for one set of shapes, so that enqueuing allocates nothing.
type call struct {
	stage    *exec.Stage
	ports    []Port // the bindings, with these shapes
	uses     []queue.Use
	pointers []driver.Pointer
	finish   func() error
}

func (c *Context) prepare(ctx context.Context) error {
	if c.call != nil {
		return nil
	}
	if err := c.checkShapesSet(c.shapes); err != nil {
		return err
	}
	stage, err := c.engine.executor.Stage(ctx, c.shapes)
	if err != nil {
		return err
	}
	worker := c.session.Worker
	c.call = &call{stage: stage, ports: describePorts(slices.Concat(stage.Graph.Inputs, stage.Graph.Outputs), nil)}
	c.call.finish = func() error {
		defer stage.Release()
		c.worker.Lock()
		defer c.worker.Unlock()
		return worker.(backend.Enqueuer).Fault(stage.Program)
	}
	return nil
}

func (c *Context) forgetCall() {
	if c.call != nil {
		c.call.stage.Release()
	}
	c.call, c.results = nil, nil
}

// Enqueue checks the bound buffers against the shapes that were set, and puts a run on the stream. A run
// that fails those checks is not started. What only the data can show, such as an index out of range, is
// reported when the stream is synchronised. Cancelling ctx stops the compilation of new shapes, not the run.
//
// It does not wait, unless the host takes part in the run: in a loop, a branch, or a size that depends on the data.
func (c *Context) Enqueue(ctx context.Context, s *Stream) (err error) {
	defer panics.Catch(&err)
	if err := c.lock(); err != nil {
		return err
	}
	defer c.mu.Unlock()
	if err := s.check(c.engine.device); err != nil {
		return err
	}
	if err := c.prepare(ctx); err != nil {
		return err
	}
	if err := c.checkBuffers(c.call.ports); err != nil {
		return err
	}
	switch {
	case ctx.Err() != nil:
		return ctx.Err()
	case c.call.stage.Program == nil:
		return c.runInStages(ctx, s)
	case s.gpu == nil:
		return c.enqueueOnHost(s)
	}
	return c.enqueueOnGPU(s)
}

func (c *Context) checkBuffers(ports []Port) error {
	for i, port := range ports {
		b, name := c.buffers[i], c.engine.bindings[i].buffer
		if b == nil {
			return fmt.Errorf("%s is missing; bind one", name)
		}
		if err := b.check(c.engine.device, name); err != nil {
			return err
		}
		if port.Bytes() > b.bytes {
			return fmt.Errorf("%s has %d bytes, but this call needs %d, for %v %v; allocate it for the largest shape, batch included",
				name, b.bytes, port.Bytes(), port.DType, port.Shape)
		}
	}
	return exec.CheckOverlap(c.engine.graph, func(i int) exec.Span {
		return exec.Span{Address: c.buffers[i].Address(), Bytes: max(ports[i].Bytes(), 0)}
	})
}

func (c *Context) uses() []queue.Use {
	uses := c.call.uses[:0]
	uses = append(uses, queue.Use{Resource: c.jobs, Writes: true})
	for i, b := range c.buffers {
		uses = append(uses, queue.Use{Resource: b.jobs, Writes: i >= len(c.shapes), Name: c.engine.bindings[i].buffer})
	}
	c.call.uses = uses
	return uses
}

func (c *Context) enqueueOnGPU(s *Stream) error {
	call, inputs := c.call, len(c.shapes)
	call.pointers = call.pointers[:0]
	for _, b := range c.buffers {
		call.pointers = append(call.pointers, b.pointer())
	}
	return s.queue.Launch(c.uses(), func(handle driver.Stream) (err error) {
		defer panics.Catch(&err)
		call.stage.Retain()
		c.worker.Lock()
		defer c.worker.Unlock()
		return c.session.Worker.(backend.Enqueuer).Enqueue(call.stage.Program, call.pointers[:inputs], call.pointers[inputs:], handle)
	}, call.finish)
}

func (c *Context) enqueueOnHost(s *Stream) (err error) {
	tensors := make([]*Tensor, len(c.buffers))
	for i, port := range c.call.ports {
		if tensors[i], err = tensor.FromBytes(port.DType, port.Shape, c.buffers[i].hostBytes()[:port.Bytes()]); err != nil {
			return err
		}
	}
	stage, worker, inputs := c.call.stage, c.session.Worker, len(c.shapes)
	stage.Retain()
	err = s.queue.Go(c.uses(), func() error {
		defer stage.Release()
		return worker.Run(context.Background(), stage.Program, tensors[:inputs], tensors[inputs:])
	})
	if err != nil {
		stage.Release()
	}
	return err
}

// runInStages takes the inputs to the host and the outputs back, whose sizes it can only check then.
func (c *Context) runInStages(ctx context.Context, s *Stream) (err error) {
	ports, count := slices.Clone(c.call.ports), len(c.shapes)
	tensors := make([]*Tensor, len(ports))
	for i, port := range ports[:count] {
		if tensors[i], err = Zeros(port.DType, port.Shape); err == nil {
			err = s.Download(tensors[i], c.buffers[i])
		}
		if err != nil {
			return fmt.Errorf("input %q: %w", port.Name, err)
		}
	}
	c.jobs.Wait() // other shapes may have let a run be enqueued
	if err := c.session.Run(ctx, tensors[:count], tensors[count:]); err != nil {
		return err
	}
	c.results = nil
	for i := count; i < len(ports); i++ {
		c.results, ports[i].Shape = append(c.results, tensors[i].Shape()), tensors[i].Shape()
	}
	if err := c.checkBuffers(ports); err != nil {
		return err
	}
	for i := count; i < len(ports); i++ {
		if err := s.Upload(c.buffers[i], tensors[i]); err != nil {
			return fmt.Errorf("output %q: %w", ports[i].Name, err)
		}
	}
	return nil
}
