package octane

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/octane/octane/internal/exec"
	"github.com/octane/octane/internal/graph"
	"github.com/octane/octane/internal/queue"
)

// ErrClosed matches the error of any use of something that was closed.
var ErrClosed = queue.ErrClosed

// Engine is a network that is ready to run on one device. It is immutable, and safe for concurrent use.
type Engine struct {
	graph    *graph.Graph
	metadata metadata
	device   Device
	executor *exec.Executor
	bindings []binding // the inputs, then the outputs

	mu     sync.Mutex
	closed bool
	users  int // calls under way and open contexts, which keep the executor alive
}

func newEngine(ctx context.Context, g *graph.Graph, about metadata, device Device, options Options) (*Engine, error) {
	executor, err := exec.New(g, device.backend, options.backend())
	if err != nil {
		return nil, err
	}
	e := &Engine{graph: g, metadata: about, device: device, executor: executor, bindings: bindingsOf(g)}
	if err := e.prepare(ctx); err != nil {
		return nil, errors.Join(err, e.Close())
	}
	return e, nil
}

// Inputs describes the inputs, in the model's order.
func (e *Engine) Inputs() []Port { return describePorts(e.graph.Inputs, e.metadata.Profiles) }

// Outputs describes the outputs, in the model's order.
func (e *Engine) Outputs() []Port { return describePorts(e.graph.Outputs, nil) }

// Info describes the engine.
func (e *Engine) Info() Info { return describe(e.graph, e.metadata) }

// Device is where the engine runs.
func (e *Engine) Device() Device { return e.device }

// Run computes the outputs, in new tensors. It converts nothing: each input must have the type of its Port.
func (e *Engine) Run(ctx context.Context, inputs Tensors) (Tensors, error) {
	return e.compute(ctx, inputs, (*exec.Session).Run)
}

// Debug is Run one layer at a time, unfused. Its error names the first layer that fails or yields NaN.
func (e *Engine) Debug(ctx context.Context, inputs Tensors) (Tensors, error) {
	return e.compute(ctx, inputs, (*exec.Session).Debug)
}

func (e *Engine) compute(ctx context.Context, named Tensors, run func(*exec.Session, context.Context, []*Tensor, []*Tensor) error) (Tensors, error) {
	outputs := make([]*Tensor, len(e.graph.Outputs))
	err := e.call(ctx, named, func(s *exec.Session, inputs []*Tensor) error { return run(s, ctx, inputs, outputs) })
	if err != nil {
		return nil, err
	}
	return byName(e.graph.Outputs, outputs), nil
}

// call checks inputs, and lends a session to work on them.
func (e *Engine) call(ctx context.Context, named Tensors, work func(*exec.Session, []*Tensor) error) (err error) {
	if err := e.acquire(); err != nil {
		return err
	}
	defer func() { err = cmp.Or(err, e.release()) }()
	inputs, err := inOrder(e.graph, named)
	if err != nil {
		return err
	}
	if err := e.checkInputs(inputs); err != nil {
		return err
	}
	return e.executor.Lend(ctx, func(s *exec.Session) error { return work(s, inputs) })
}

func (e *Engine) checkInputs(inputs []*Tensor) error {
	err := exec.CheckInputs(e.graph, inputs)
	for i := 0; err == nil && i < len(inputs); i++ {
		err = e.checkRange(i, inputs[i].Shape())
	}
	return err
}

func (e *Engine) checkRange(input int, shape Shape) error {
	name := e.graph.Inputs[input].Name
	if p, ok := e.metadata.Profiles[name]; ok && !p.Contains(shape) {
		return fmt.Errorf("input %q has shape %v, but the engine was built for %v to %v; build it with a wider range of shapes", name, shape, p.Min, p.Max)
	}
	return nil
}

// Close frees the engine's memory on the device, once the calls under way have returned and
// its contexts are closed. Those keep working. It does not wait, and may be called again.
func (e *Engine) Close() error {
	e.mu.Lock()
	unused := !e.closed && e.users == 0
	e.closed = true
	e.mu.Unlock()
	if unused {
		return e.executor.Close()
	}
	return nil
}

func (e *Engine) acquire() error {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.closed {
		return fmt.Errorf("the engine is %w; load it again, or close it later", ErrClosed)
	}
	e.users++
	return nil
}

func (e *Engine) release() error {
	e.mu.Lock()
	e.users--
	unused := e.closed && e.users == 0
	e.mu.Unlock()
	if unused {
		return e.executor.Close()
	}
	return nil
}
