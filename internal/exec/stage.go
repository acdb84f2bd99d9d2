package exec

import (
	"context"
	"encoding/binary"
	"slices"

	"github.com/octane/octane/internal/backend"
	"github.com/octane/octane/internal/graph"
	"github.com/octane/octane/internal/ops"
	"github.com/octane/octane/internal/panics"
	"github.com/octane/octane/internal/plan"
	"github.com/octane/octane/internal/tensor"
)

// spareStages is how many stages are kept, beyond one for each node, which is the most that one run is likely to need.
const spareStages = 64

// Stage is a graph made ready for one set of input shapes.
type Stage struct {
	// Graph has those shapes. Only the shapes of outputs that depend on data are still open.
	Graph *graph.Graph
	// Program computes the whole graph. It is nil where the host has a part in that.
	Program backend.Program
	split   *split

	executor  *Executor
	users     int // the cache counts as one
	lastUse   uint64
	permanent bool
}

type stageKey struct {
	graph     *graph.Graph
	signature string
}

// call is what a graph is specialised for.
type call struct {
	graph  *graph.Graph
	shapes []tensor.Shape
	// parameters, unless nil, holds the values of those inputs that become constants.
	parameters []*tensor.Tensor
}

func (c call) appendSignature(signature []byte) []byte {
	for _, shape := range c.shapes {
		signature = append(signature, byte(len(shape)))
		for _, d := range shape {
			signature = binary.AppendVarint(signature, int64(d))
		}
	}
	for _, t := range c.parameters {
		if t != nil {
			signature = append(signature, t.Bytes()...)
		}
	}
	return signature
}

// Stage returns the executor's graph made ready for inputs of the given shapes. The caller releases it.
func (e *Executor) Stage(ctx context.Context, shapes []tensor.Shape) (*Stage, error) {
	return e.stage(ctx, call{graph: e.graph, shapes: shapes})
}

// Prepare compiles what it can for inputs of the given shapes, and keeps that for as long as the executor lives.
func (e *Executor) Prepare(ctx context.Context, shapes []tensor.Shape) error {
	return e.prepare(ctx, call{graph: e.graph, shapes: shapes})
}

func (e *Executor) prepare(ctx context.Context, c call) error {
	stage, err := e.stage(ctx, c)
	if err != nil {
		return err
	}
	defer stage.Release()
	e.mu.Lock()
	stage.permanent = true
	e.mu.Unlock()
	if stage.split == nil || len(stage.split.head.Outputs) == 0 {
		return nil
	}
	head := call{graph: stage.split.head}
	for _, in := range head.graph.Inputs {
		head.shapes = append(head.shapes, in.Shape)
	}
	return e.prepare(ctx, head)
}

// Settle says that the prepared shapes span those to come, which will then compile as little as they can. It comes before any run.
func (e *Executor) Settle() {
	// A new size is not to wait for the reference evaluation of a mask or of position embeddings: kernels make those in microseconds.
	e.maxFolded = 4096
	e.compiler.Settle()
}

func (e *Executor) stage(ctx context.Context, c call) (*Stage, error) {
	var room [128]byte
	signature := c.appendSignature(room[:0])
	if stage := e.find(c.graph, signature); stage != nil {
		return stage, nil
	}
	if err := take(ctx, e.compiling); err != nil {
		return nil, err
	}
	defer func() { <-e.compiling }()
	if stage := e.find(c.graph, signature); stage != nil {
		return stage, nil
	}
	stage, err := e.compile(ctx, c)
	if err != nil {
		return nil, err
	}
	if evicted := e.keep(stageKey{c.graph, string(signature)}, stage); evicted != nil {
		evicted.Release()
	}
	return stage, nil
}

func (e *Executor) find(g *graph.Graph, signature []byte) *Stage {
	e.mu.Lock()
	defer e.mu.Unlock()
	stage := e.stages[stageKey{g, string(signature)}]
	if stage != nil {
		e.use(stage)
	}
	return stage
}

func (e *Executor) use(stage *Stage) {
	e.clock++
	stage.users, stage.lastUse = stage.users+1, e.clock
}

// keep caches a stage for its first user. It returns the least recently used one if that has to make room.
func (e *Executor) keep(key stageKey, stage *Stage) *Stage {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.stages[key], stage.users = stage, 1
	e.use(stage)
	if len(e.stages) <= spareStages+len(e.graph.Nodes) {
		return nil
	}
	for otherKey, other := range e.stages {
		if !other.permanent && other.lastUse < stage.lastUse {
			key, stage = otherKey, other
		}
	}
	delete(e.stages, key)
	return stage
}

func (e *Executor) compile(ctx context.Context, c call) (_ *Stage, err error) {
	defer panics.Catch(&err)
	g, err := e.specialize(c)
	if err != nil {
		return nil, err
	}
	stage := &Stage{Graph: g, executor: e}
	if slices.ContainsFunc(g.Nodes, func(node *graph.Node) bool { return !plan.Plannable(node) }) {
		stage.split = splitGraph(g)
		return stage, nil
	}
	if err := backend.CheckHostMemory(portBytes(g)); err != nil {
		return nil, err
	}
	if stage.Program, err = e.compiler.Compile(ctx, g); err != nil {
		return nil, err
	}
	return stage, nil
}

// specialize looks for recurrent layers afterwards, as some may come out of branches and loops.
func (e *Executor) specialize(c call) (*graph.Graph, error) {
	g, err := e.rebuild(c, nil)
	if err != nil || !slices.ContainsFunc(g.Nodes, e.lacksKernel) {
		return g, err
	}
	c.graph = g
	return e.rebuild(c, func(r *graph.Rewriter, node *graph.Node, in []*graph.Value) []*graph.Value {
		if !e.lacksKernel(node) {
			return nil
		}
		return node.Op.(ops.Recur).AsLoop(r.Builder, in)
	})
}

func (e *Executor) lacksKernel(node *graph.Node) bool {
	_, recurs := node.Op.(ops.Recur)
	_, can := e.compiler.(backend.Recurrer)
	return recurs && !can
}

func (e *Executor) rebuild(c call, rule graph.Rule) (*graph.Graph, error) {
	return graph.Build(func(b *graph.Builder) {
		b.MaxFolded = e.maxFolded
		inputs := make([]*graph.Value, len(c.shapes))
		for i, in := range c.graph.Inputs {
			inputs[i] = b.Input(in.Name, in.DType, slices.Clone(c.shapes[i]))
			if c.parameters != nil && c.parameters[i] != nil {
				inputs[i] = b.Const(c.parameters[i].Clone())
			}
		}
		for i, v := range b.Inline(c.graph, inputs, rule) {
			b.Output(c.graph.Outputs[i].Name, v)
		}
	})
}

// portBytes is the host memory that a run's inputs and outputs take.
func portBytes(g *graph.Graph) (bytes int) {
	for _, port := range slices.Concat(g.Inputs, g.Outputs) {
		bytes += port.Shape.Size() * port.DType.Size()
	}
	return bytes
}

// Retain adds a use of a stage that the caller already holds.
func (s *Stage) Retain() {
	s.executor.mu.Lock()
	defer s.executor.mu.Unlock()
	s.users++
}

// Release ends the caller's use of the stage.
func (s *Stage) Release() {
	s.executor.mu.Lock()
	s.users--
	unused := s.users == 0
	s.executor.mu.Unlock()
	if unused {
		s.close() // a device that fails here also fails the next run, which can report it
	}
}

func (s *Stage) close() error {
	if s.Program == nil {
		return nil
	}
	return s.Program.Close()
}
