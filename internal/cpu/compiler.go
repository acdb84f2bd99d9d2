package cpu

import (
	"context"
	"sync"

	"github.com/octane/octane/internal/backend"
	"github.com/octane/octane/internal/cpu/simd"
	"github.com/octane/octane/internal/graph"
	"github.com/octane/octane/internal/ops"
	"github.com/octane/octane/internal/plan"
	"github.com/octane/octane/internal/tensor"
)

type compiler struct {
	set     *simd.Set
	threads int

	// Tests change these choices.
	cacheBytes    int // that activations may fill
	winogradSizes []int
	forceWinograd bool

	mutex       sync.Mutex // held while compiling
	packed      map[string]*packedWeights
	largestSums map[string]boundedSum
	paddings    map[tensor.Bits][]byte
}

// kernel is how a step runs.
type kernel struct {
	tactic string
	tasks  int
	run    func(t *thread, task int)
	// repeats is how many more rounds of as many tasks follow, numbered on. A round starts when the one before is done.
	repeats int
	next    *kernel // runs once all tasks are done
}

type program struct {
	plan                      *plan.Program
	slice                     *plan.Program // what is run, once for each slice of the batch
	slices                    int
	kernels                   []*kernel // nil for a step that runs by its reference definition
	scratchBytes, threadBytes int
}

// builder makes one step's kernel.
type builder struct {
	*compiler
	set         *simd.Set // the compiler's, unless the step suits another better
	step        *plan.Step
	ports       int // the number of the program's inputs
	threadBytes int
	scratchEnd  int
	overreach   int // how far the kernel may read past a scratch buffer
}

// reserve sets aside memory that each thread has for itself while the step runs.
func (b *builder) reserve(bytes int) local {
	start := b.threadBytes
	b.threadBytes += plan.RoundUp(bytes, cacheLine)
	return local(start)
}

// workspace is memory that all threads share while the step runs.
func (b *builder) workspace(bytes int) *plan.Buffer {
	buffer := &plan.Buffer{Kind: plan.Scratch, Offset: plan.RoundUp(b.scratchEnd, cacheLine), Bytes: bytes}
	b.scratchEnd = buffer.Offset + bytes
	return buffer
}

func (b *builder) kernel() *kernel {
	for _, v := range b.step.Views() {
		if v.Shape.Size() == 0 {
			return nil
		}
	}
	switch op := b.step.Op.(type) {
	case ops.Map:
		return b.elementwise(op)
	case ops.Conv:
		return b.convolution(op)
	case ops.Pool:
		return b.pool(op)
	case ops.Reduce:
		return b.reduce(op)
	case ops.Softmax:
		return b.softmax(op)
	case ops.Normalize:
		return b.normalize(op)
	case ops.MatMul:
		return b.matMul()
	case ops.Attention:
		return b.attention(op)
	case ops.Gather:
		return b.gather(op)
	case ops.Scatter:
		return b.scatter(op)
	case ops.Resample:
		return b.resample(op)
	case ops.RegionPool:
		return b.regionPool(op)
	case ops.Rank:
		return b.rank(op)
	case ops.Recur:
		return b.recur(op)
	}
	return nil
}

func fuses(node, _ *graph.Node) bool {
	switch node.Op.(type) {
	case ops.Conv, ops.Dense, ops.Pool, ops.Reduce, ops.Softmax, ops.Normalize, ops.MatMul, ops.Attention, ops.Resample:
		return true
	}
	return false
}

func (c *compiler) Compile(ctx context.Context, g *graph.Graph) (backend.Program, error) {
	lowered, err := plan.Lower(g, plan.Target{Fuses: fuses})
	if err != nil {
		return nil, err
	}
	lowered.Allocate()
	p := &program{plan: lowered}
	p.slice, p.slices = c.sliceBatch(lowered)
	if err := backend.CheckHostMemory(p.slice.ScratchBytes); err != nil {
		return nil, err
	}
	c.mutex.Lock()
	defer c.mutex.Unlock()
	for _, step := range p.slice.Steps {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		b := builder{compiler: c, set: c.set, step: step, ports: len(lowered.Inputs), scratchEnd: p.slice.ScratchBytes}
		p.kernels = append(p.kernels, b.kernel())
		p.scratchBytes, p.threadBytes = max(p.scratchBytes, b.scratchEnd+b.overreach), max(p.threadBytes, b.threadBytes)
	}
	return p, backend.CheckHostMemory(p.scratchBytes + p.threadBytes*c.threads)
}

// Settle has nothing to do: no code is generated, and scratch memory grows faster than a run fills it.
func (c *compiler) Settle() {}

func (c *compiler) NewWorker() (backend.Worker, error) { return newWorker(c.threads), nil }

func (c *compiler) Close() error {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	clear(c.packed)
	clear(c.largestSums)
	return nil
}

func (p *program) Plan() *plan.Program { return p.plan }

func (p *program) Kernels() []backend.Kernel {
	described := make([]backend.Kernel, len(p.kernels))
	for i, k := range p.kernels {
		if described[i] = (backend.Kernel{Tactic: "reference", Reference: true}); k != nil {
			described[i] = backend.Kernel{Tactic: k.tactic}
		}
	}
	return described
}

func (p *program) Close() error { return nil }
