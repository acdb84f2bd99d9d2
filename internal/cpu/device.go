// Package cpu runs programs on the host's processors.
package cpu

import (
	"context"
	"runtime"

	"github.com/octane/octane/internal/backend"
	"github.com/octane/octane/internal/graph"
	"github.com/octane/octane/internal/plan"
)

// Device is the host's CPU.
func Device() backend.Device { return device{} }

type device struct{}

func (device) Name() string { return "cpu" }

func (device) Description() string { return runtime.GOARCH }

func (device) NewCompiler(backend.Options) (backend.Compiler, error) { return &compiler{}, nil }

type compiler struct{}

func (c *compiler) Compile(_ context.Context, g *graph.Graph) (backend.Program, error) {
	lowered, err := plan.Lower(g, plan.Target{})
	if err != nil {
		return nil, err
	}
	lowered.Allocate()
	return &program{lowered}, nil
}

func (c *compiler) NewWorker() (backend.Worker, error) { return &worker{}, nil }

func (c *compiler) Close() error { return nil }

type program struct{ plan *plan.Program }

func (p *program) Plan() *plan.Program { return p.plan }

func (p *program) Kernels() []backend.Kernel {
	kernels := make([]backend.Kernel, len(p.plan.Steps))
	for i := range kernels {
		kernels[i] = backend.Kernel{Tactic: "reference", Reference: true}
	}
	return kernels
}

func (p *program) Close() error { return nil }
