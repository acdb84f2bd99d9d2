// Package exec runs graphs on a device. It compiles a graph for each set of
// input shapes that it meets, and runs in stages one whose sizes depend on data.
package exec

import (
	"context"
	"errors"
	"runtime"
	"sync"

	"github.com/octane/octane/internal/backend"
	"github.com/octane/octane/internal/graph"
	"github.com/octane/octane/internal/panics"
	"github.com/octane/octane/internal/tensor"
)

const (
	// minTurns lets a GPU overlap copies with compute, however few cores the host has.
	minTurns = 4
	// idlePerTurn bounds the scratch memory that a burst of sessions leaves behind.
	idlePerTurn = 4
)

// Executor runs one graph. It is safe for concurrent use.
type Executor struct {
	graph    *graph.Graph
	device   backend.Device
	compiler backend.Compiler
	// singleNodes returns a graph for each node, for debugging.
	singleNodes func() []*graph.Graph

	// More calls than can make progress at once would only hold more scratch memory.
	turns chan struct{}
	// Stages compile one at a time, so that none is compiled twice and tactics are timed undisturbed.
	compiling chan struct{}
	maxFolded int // zero for no limit

	mu     sync.Mutex
	stages map[stageKey]*Stage
	clock  uint64 // counts uses of stages
	idle   []*Session
}

// New prepares to run g. Nothing is compiled until it is needed.
func New(g *graph.Graph, device backend.Device, options backend.Options) (*Executor, error) {
	compiler, err := device.NewCompiler(options)
	if err != nil {
		return nil, err
	}
	return &Executor{
		graph: g, device: device, compiler: compiler, stages: map[stageKey]*Stage{},
		singleNodes: sync.OnceValue(func() []*graph.Graph { return singleNodes(g) }),
		turns:       make(chan struct{}, max(minTurns, runtime.GOMAXPROCS(0))), compiling: make(chan struct{}, 1),
	}, nil
}

// Run computes the graph's outputs.
func (e *Executor) Run(ctx context.Context, inputs []*tensor.Tensor) ([]*tensor.Tensor, error) {
	outputs := make([]*tensor.Tensor, len(e.graph.Outputs))
	if err := e.Lend(ctx, func(s *Session) error { return s.Run(ctx, inputs, outputs) }); err != nil {
		return nil, err
	}
	return outputs, nil
}

// Lend waits for the caller's turn, and gives it a session for the duration of work.
func (e *Executor) Lend(ctx context.Context, work func(*Session) error) (err error) {
	defer panics.Catch(&err)
	if err := take(ctx, e.turns); err != nil {
		return err
	}
	defer func() { <-e.turns }()
	s, err := e.NewSession()
	if err != nil {
		return err
	}
	defer s.Close()
	return work(s)
}

func take(ctx context.Context, semaphore chan<- struct{}) error {
	select {
	case semaphore <- struct{}{}:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Close frees everything. No call may be under way, and every session must be closed.
func (e *Executor) Close() error {
	var errs []error
	for _, stage := range e.stages {
		errs = append(errs, stage.close())
	}
	for _, s := range e.idle {
		errs = append(errs, s.Worker.Close())
	}
	e.stages, e.idle = nil, nil
	return errors.Join(append(errs, e.compiler.Close())...)
}
