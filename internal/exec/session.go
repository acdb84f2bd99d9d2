package exec

import (
	"context"
	"fmt"
	"time"

	"github.com/octane/octane/internal/backend"
	"github.com/octane/octane/internal/graph"
	"github.com/octane/octane/internal/panics"
	"github.com/octane/octane/internal/tensor"
)

// Session is one caller's share of an Executor. It is not safe for concurrent use.
type Session struct {
	Worker   backend.Worker
	executor *Executor
	shapes   []tensor.Shape // kept to spare a run the allocation
	profile  *profile       // nil unless one is being taken
}

// NewSession returns a session, with the scratch memory of a closed one if there is one.
func (e *Executor) NewSession() (*Session, error) {
	e.mu.Lock()
	if last := len(e.idle) - 1; last >= 0 {
		defer e.mu.Unlock()
		s := e.idle[last]
		e.idle = e.idle[:last]
		return s, nil
	}
	e.mu.Unlock()
	worker, err := e.compiler.NewWorker()
	if err != nil {
		return nil, err
	}
	return &Session{Worker: worker, executor: e}, nil
}

// Close hands the session back, or frees it if many are idle already.
func (s *Session) Close() error {
	e := s.executor
	e.mu.Lock()
	kept := len(e.idle) < idlePerTurn*cap(e.turns)
	if kept {
		e.idle = append(e.idle, s)
	}
	e.mu.Unlock()
	if kept {
		return nil
	}
	return s.Worker.Close()
}

// Run computes the graph's outputs into the given tensors, and makes those that are nil.
func (s *Session) Run(ctx context.Context, inputs, outputs []*tensor.Tensor) (err error) {
	defer panics.Catch(&err)
	g := s.executor.graph
	if err := checkCall(g, inputs, outputs); err != nil {
		return err
	}
	return s.run(ctx, call{graph: g}, inputs, outputs)
}

// stage finds the stage for a call whose shapes are those of the inputs.
func (s *Session) stage(ctx context.Context, c call, inputs []*tensor.Tensor) (*Stage, error) {
	s.shapes = s.shapes[:0]
	for _, t := range inputs {
		s.shapes = append(s.shapes, t.Shape())
	}
	c.shapes = s.shapes
	return s.executor.stage(ctx, c)
}

func (s *Session) run(ctx context.Context, c call, inputs, outputs []*tensor.Tensor) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	stage, err := s.stage(ctx, c, inputs)
	if err != nil {
		return err
	}
	defer stage.Release()
	if stage.Program == nil {
		return s.runSplit(ctx, stage, inputs, outputs)
	}
	for i, port := range stage.Graph.Outputs {
		if outputs[i], err = provide(outputs[i], port.Name, port.Info); err != nil {
			return err
		}
	}
	if err := s.Worker.Run(ctx, stage.Program, inputs, outputs); err != nil || s.profile == nil {
		return err
	}
	return s.profile.addProgram(ctx, s.Worker, stage.Program, inputs)
}

func (s *Session) runSplit(ctx context.Context, stage *Stage, inputs, outputs []*tensor.Tensor) error {
	known := values{}
	known.set(stage.Graph.Inputs, inputs)
	if err := s.runPart(ctx, stage.split.head, nil, known); err != nil {
		return err
	}
	for _, node := range stage.split.host {
		if err := s.runOnHost(ctx, node, known); err != nil {
			return fmt.Errorf("node %q: %s: %w", node.Name, graph.OpName(node.Op), err)
		}
	}
	if err := s.runPart(ctx, stage.split.tail, stage.split.parameters, known); err != nil {
		return err
	}
	return known.deliver(stage.Graph.Outputs, outputs)
}

// runPart runs a graph that extract made, and adds its results to what is known.
func (s *Session) runPart(ctx context.Context, part *graph.Graph, parameters map[*graph.Value]bool, known values) error {
	if len(part.Outputs) == 0 {
		return nil
	}
	c := call{graph: part, parameters: make([]*tensor.Tensor, len(part.Inputs))}
	inputs, outputs := make([]*tensor.Tensor, len(part.Inputs)), make([]*tensor.Tensor, len(part.Outputs))
	for i, port := range part.Inputs {
		if inputs[i] = known[port.Value]; parameters[port.Value] {
			c.parameters[i] = inputs[i]
		}
	}
	err := s.run(ctx, c, inputs, outputs)
	known.set(part.Outputs, outputs)
	return err
}

func (s *Session) runOnHost(ctx context.Context, node *graph.Node, known values) error {
	inputs := make([]*tensor.Tensor, len(node.Inputs))
	for i, v := range node.Inputs {
		inputs[i] = known.get(v)
	}
	infos, err := graph.Describe(node.Op, inputs...)
	if err != nil {
		return err
	}
	for _, info := range infos {
		if err := backend.CheckHostMemory(info.Shape.Size() * info.DType.Size()); err != nil {
			return err
		}
	}
	var outputs []*tensor.Tensor
	var elapsed time.Duration // a controller's time is that of the layers it runs
	if controller, ok := node.Op.(graph.Controller); ok {
		outputs, err = controller.Control(s.runner(ctx), inputs, infos)
	} else {
		start := time.Now()
		outputs, err = node.Op.Eval(inputs, infos)
		elapsed = time.Since(start)
	}
	if err != nil {
		return err
	}
	for i, v := range node.Outputs {
		known[v] = outputs[i]
	}
	if s.profile != nil {
		s.profile.addNode(node, inputs, outputs, elapsed)
	}
	return nil
}

// runner runs a controller's graphs on the device.
func (s *Session) runner(ctx context.Context) graph.Runner {
	return func(g *graph.Graph, inputs ...*tensor.Tensor) ([]*tensor.Tensor, error) {
		outputs := make([]*tensor.Tensor, len(g.Outputs))
		if err := checkCall(g, inputs, outputs); err != nil {
			return nil, err
		}
		return outputs, s.run(ctx, call{graph: g}, inputs, outputs)
	}
}

// values holds the tensors that a run has computed so far.
type values map[*graph.Value]*tensor.Tensor

func (known values) set(ports []graph.Port, tensors []*tensor.Tensor) {
	for i, port := range ports {
		known[port.Value] = tensors[i]
	}
}

func (known values) get(v *graph.Value) *tensor.Tensor {
	if v.Const != nil {
		return v.Const
	}
	return known[v]
}

// deliver copies the results out, since they may share memory with inputs and constants.
func (known values) deliver(ports []graph.Port, outputs []*tensor.Tensor) (err error) {
	for i, port := range ports {
		result := known.get(port.Value)
		if outputs[i], err = provide(outputs[i], port.Name, graph.InfoOf(result)); err != nil {
			return err
		}
		copy(outputs[i].Bytes(), result.Bytes())
	}
	return nil
}
