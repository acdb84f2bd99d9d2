package octane

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/octane/octane/internal/exec"
	"github.com/octane/octane/internal/graph"
	"github.com/octane/octane/internal/queue"
)

// Context runs an engine on the caller's own buffers and streams. It holds the scratch memory of one
// run, so its runs never overlap: use several contexts for that. Making one is cheap, since the engine
// reuses the memory of closed ones. It is safe for concurrent use, though the callers share its bindings.
type Context struct {
	engine *Engine
	jobs   *queue.Resource

	mu      sync.Mutex
	session *exec.Session // nil once closed
	shapes  []Shape       // of the inputs
	buffers []*Buffer     // of the inputs, then the outputs
	call    *call         // nil unless it suits the shapes
	results []Shape       // of the outputs of the last run, if the host took part in it

	// worker keeps a stream that collects a run's failure out of the session while another run is enqueued.
	worker sync.Mutex
}

// NewContext returns a context with nothing bound. It keeps working if the engine is closed before it.
func (e *Engine) NewContext() (*Context, error) {
	if err := e.acquire(); err != nil {
		return nil, err
	}
	session, err := e.executor.NewSession()
	if err != nil {
		return nil, errors.Join(err, e.release())
	}
	c := &Context{engine: e, jobs: queue.NewResource(), session: session, buffers: make([]*Buffer, len(e.bindings))}
	for _, in := range e.graph.Inputs {
		c.shapes = append(c.shapes, in.Shape)
	}
	return c, nil
}

func (c *Context) lock() error {
	c.mu.Lock()
	if c.session == nil {
		c.mu.Unlock()
		return queue.ClosedError("the context")
	}
	return nil
}

// Run is Engine.Run on tensors in the order of the ports. It fills the outputs, which must have the
// right types and shapes, and makes those that are nil. Given all of them, it allocates nothing.
func (c *Context) Run(ctx context.Context, inputs, outputs []*Tensor) error {
	if err := c.lock(); err != nil {
		return err
	}
	defer c.mu.Unlock()
	if err := c.engine.checkInputs(inputs); err != nil {
		return err
	}
	c.jobs.Wait()
	return c.session.Run(ctx, inputs, outputs)
}

// SetShape sets an input's shape for the runs that are enqueued from now on. An input with open dimensions needs that.
func (c *Context) SetShape(input string, shape Shape) error {
	if err := c.lock(); err != nil {
		return err
	}
	defer c.mu.Unlock()
	i, err := findInput(c.engine.graph, input)
	if err != nil {
		return err
	}
	if err := exec.CheckShape(c.engine.graph.Inputs[i], shape); err != nil {
		return err
	}
	if err := c.engine.checkRange(i, shape); err != nil {
		return err
	}
	if !shape.Equal(c.shapes[i]) {
		c.shapes[i] = slices.Clone(shape)
		c.forgetCall()
	}
	return nil
}

// Inputs describes the inputs, with the shapes that were set.
func (c *Context) Inputs() []Port {
	c.mu.Lock()
	defer c.mu.Unlock()
	ports := c.engine.Inputs()
	for i := range ports {
		copy(ports[i].Shape, c.shapes[i])
	}
	return ports
}

// Outputs describes the outputs for the input shapes that were set. A dimension that depends
// on the data, as that of NonZero does, is Unknown until a run was enqueued, and then is that run's.
func (c *Context) Outputs(ctx context.Context) ([]Port, error) {
	if err := c.lock(); err != nil {
		return nil, err
	}
	defer c.mu.Unlock()
	if err := c.prepare(ctx); err != nil {
		return nil, err
	}
	ports := describePorts(c.call.stage.Graph.Outputs, nil)
	for i, result := range c.results {
		copy(ports[i].Shape, result)
	}
	return ports, nil
}

// Bind gives an input or an output its buffer, for the runs that are enqueued from now on. The buffer stays the
// caller's to close. An output that has the name of an input is bound as NAME:output.
func (c *Context) Bind(name string, b *Buffer) error {
	if err := c.lock(); err != nil {
		return err
	}
	defer c.mu.Unlock()
	i := slices.IndexFunc(c.engine.bindings, func(port binding) bool { return port.Name == name })
	if i < 0 {
		g := c.engine.graph
		return fmt.Errorf("there is no input or output %q; the inputs are %q and the outputs %q", name, exec.Names(g.Inputs), exec.Names(g.Outputs))
	}
	return c.bind(i, b)
}

func (c *Context) bind(i int, b *Buffer) error {
	port := c.engine.bindings[i]
	switch err := b.check(c.engine.device, port.buffer); {
	case err != nil:
		return err
	case b.jobs.Closed():
		return queue.ClosedError(port.buffer)
	case b.pinned:
		return fmt.Errorf("%s is in host memory; bind one from Device.Alloc, and Stream.Copy between the two", port.buffer)
	case b.dtype != port.DType:
		return fmt.Errorf("%s holds %v, but the model has %v there; convert the data to %[3]v", port.buffer, b.dtype, port.DType)
	}
	c.buffers[i] = b
	return nil
}

// Buffers holds buffers by the names of their ports.
type Buffers map[string]*Buffer

// Close closes each buffer.
func (buffers Buffers) Close() (err error) {
	for _, b := range buffers {
		if b != nil {
			err = errors.Join(err, b.Close())
		}
	}
	return err
}

// Alloc allocates and binds a buffer for each port that has none, large enough for every shape in the profile.
// For an input without a profile, it goes by the shape that was set. It takes the memory from the pool, unless that is nil.
func (c *Context) Alloc(pool *Pool) (Buffers, error) {
	if err := c.lock(); err != nil {
		return nil, err
	}
	defer c.mu.Unlock()
	largest, err := c.largestShapes()
	if err != nil {
		return nil, err
	}
	allocate := c.engine.device.Alloc
	if pool != nil {
		allocate = pool.Alloc
	}
	made, before := Buffers{}, slices.Clone(c.buffers)
	for i, port := range c.engine.bindings {
		if c.buffers[i] != nil {
			continue
		}
		b, err := allocate(port.DType, largest[i])
		if err == nil {
			made[port.Name], err = b, c.bind(i, b)
		} else if !largest[i].Static() {
			err = fmt.Errorf("its shape, %v, depends on the data; first bind a buffer for the most that you expect", largest[i])
		}
		if err != nil {
			c.buffers = before
			return nil, errors.Join(fmt.Errorf("cannot allocate %s: %w", port.buffer, err), made.Close())
		}
	}
	return made, nil
}

// largestShapes returns a shape for each binding.
func (c *Context) largestShapes() ([]Shape, error) {
	shapes := slices.Clone(c.shapes)
	for i, in := range c.engine.graph.Inputs {
		if p, ok := c.engine.metadata.Profiles[in.Name]; ok {
			shapes[i] = p.Max
		}
	}
	if err := c.checkShapesSet(shapes); err != nil {
		return nil, err
	}
	g, err := graph.Specialize(c.engine.graph, shapes)
	if err != nil {
		return nil, err
	}
	for _, out := range g.Outputs {
		shapes = append(shapes, out.Shape)
	}
	return shapes, nil
}

func (c *Context) checkShapesSet(shapes []Shape) error {
	if i := slices.IndexFunc(shapes, func(s Shape) bool { return !s.Static() }); i >= 0 {
		return fmt.Errorf("input %q has the open shape %v; set its shape in the context first", c.engine.graph.Inputs[i].Name, shapes[i])
	}
	return nil
}

// Close waits for the context's runs, and hands its memory back to the engine. It may be called again.
func (c *Context) Close() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.session == nil {
		return nil
	}
	c.jobs.Wait()
	c.forgetCall()
	err := c.session.Close()
	c.session = nil
	return errors.Join(err, c.engine.release())
}
