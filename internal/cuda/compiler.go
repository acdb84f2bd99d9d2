package cuda

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"

	"github.com/octane/octane/internal/backend"
	"github.com/octane/octane/internal/cuda/conv"
	"github.com/octane/octane/internal/cuda/driver"
	"github.com/octane/octane/internal/cuda/general"
	"github.com/octane/octane/internal/cuda/kernel"
	"github.com/octane/octane/internal/graph"
	"github.com/octane/octane/internal/ops"
	"github.com/octane/octane/internal/plan"
)

// pitchAlign is what vector accesses and the bulk copy engine need of each pixel.
const pitchAlign = 16

// generator lists the ways in which its kernels can run a step.
type generator func(*plan.Step, kernel.Target) []kernel.Tactic

type compiler struct {
	*device
	options    backend.Options
	target     kernel.Target
	generators []generator
	uploads    driver.Stream
	modules    *shared[*kernel.Code, module]
	constants  *shared[any, driver.Pointer]
	faultSites atomic.Uint32

	choosing sync.Mutex          // also keeps two searches from disturbing each other's timings
	used     map[string][]string // the tactics that each layer has had at some size, which need no compiling
	kept     sync.Map            // a module for each *kernel.Code that a program has used: another size will want it again
	settled  bool                // nothing is timed any more
	largest  int                 // the bytes of the largest program's arena
	reserved int                 // those that each worker sets aside
}

func (d *device) NewCompiler(options backend.Options) (backend.Compiler, error) {
	tier, err := d.tier(options.Kernels)
	if err != nil {
		return nil, err
	}
	uploads, err := d.gpu.NewStream()
	if err != nil {
		return nil, err
	}
	return &compiler{
		device: d, options: options, target: kernel.Target{Arch: tier.arch, Properties: d.gpu.Properties()},
		generators: []generator{conv.Tactics, general.Tactics, customTactics}, uploads: uploads, used: map[string][]string{},
		modules:   newShared[*kernel.Code](func(m module) error { return d.gpu.Unload(m.handle) }),
		constants: newShared[any](d.gpu.Free),
	}, nil
}

func (c *compiler) Compile(ctx context.Context, g *graph.Graph) (backend.Program, error) {
	lowered, err := plan.Lower(g, plan.Target{PitchAlign: pitchAlign, Fuses: fuses})
	if err != nil {
		return nil, err
	}
	conv.Fuse(lowered, c.target)
	general.Fuse(lowered, c.target)
	lowered.OverwriteOperands()
	lowered.Allocate()
	actions, search, err := c.choose(ctx, lowered)
	if err != nil {
		return nil, err
	}
	if search != nil {
		defer search.close() // afterwards, so that the winners stay on the device
	}
	return c.newProgram(ctx, lowered, actions)
}

func (c *compiler) Settle() {
	c.settled = true
	c.reserved = c.largest
}

// fuses keeps an epilogue that only the host can compute from taking its layer there too.
func fuses(node, epilogue *graph.Node) bool {
	e := epilogue.Op.(ops.Map).Expr
	switch node.Op.(type) {
	case ops.Conv, ops.Dense:
		return conv.Fuses(e, len(epilogue.Inputs)-1)
	}
	return general.TakesEpilogue(node.Op) && kernel.Computes(e)
}

func (c *compiler) Close() (err error) {
	for code, m := range c.kept.Range {
		err = errors.Join(err, c.modules.release(code.(*kernel.Code), m.(module)))
	}
	return errors.Join(err, c.gpu.DestroyStream(c.uploads))
}
