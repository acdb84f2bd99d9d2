// Package backend is the contract between the runtime and the devices it runs on.
package backend

import (
	"context"
	"time"

	"github.com/octane/octane/internal/graph"
	"github.com/octane/octane/internal/plan"
	"github.com/octane/octane/internal/tensor"
)

// Options tune a Compiler. The zero value gives the defaults.
type Options struct {
	// Threads limits the CPU threads that one run uses. Zero means GOMAXPROCS.
	Threads int
	// Kernels forces a family of kernels by name, such as "portable", "avx2" or "dp4a".
	// Empty means the best that the device has.
	Kernels string
	// Effort is how hard to search for the fastest tactics.
	Effort Effort
	// TimingRounds is how often each candidate tactic is timed. Zero means a few times.
	TimingRounds int
	// Workspace limits the bytes of temporary memory that one tactic may use. Zero means no limit.
	Workspace int
}

// Effort is how much time a Compiler spends on choosing tactics. It never changes INT8 results.
type Effort int

// The levels of effort.
const (
	EffortDefault    Effort = iota // time a shortlist of tactics
	EffortNone                     // take the cost model's choice and time nothing
	EffortExhaustive               // time every tactic
)

// Device is a CPU or a GPU.
type Device interface {
	// Name is how users select the device: "cpu" or "cuda:0".
	Name() string
	// Description names the hardware and the kernels that it runs.
	Description() string
	NewCompiler(Options) (Compiler, error)
}

// Compiler serves one engine. Its programs share packed weights and compiled
// kernels. It is safe for concurrent use, and is closed after its programs and workers.
type Compiler interface {
	// Compile prepares a graph that plan.Lower accepts.
	Compile(ctx context.Context, g *graph.Graph) (Program, error)
	// Settle says that the programs so far span the sizes to come. Later ones make do with their kernels
	// where they can, and workers may reserve the memory of the largest. No other call is under way.
	Settle()
	NewWorker() (Worker, error)
	Close() error
}

// Recurrer is a Compiler with a kernel for recurrent layers. Other compilers are given them as loops.
type Recurrer interface {
	Recurs()
}

// Program is a graph compiled for one set of shapes. It is immutable, and any number of workers may run it at once.
type Program interface {
	// Plan is what the program computes.
	Plan() *plan.Program
	// Kernels describes each of the plan's steps.
	Kernels() []Kernel
	// Close frees what the program holds, in the workers too. None may be running it.
	Close() error
}

// Kernel says how a step is run.
type Kernel struct {
	Tactic string
	// Reference is set where the step has no kernel and runs on the host by its reference definition.
	Reference bool
}

// Worker holds one caller's scratch memory, and runs any program of its Compiler.
// It is not safe for concurrent use. The runtime has checked the tensors against the program.
type Worker interface {
	// Run computes the outputs from the inputs. It allocates nothing once it has run the program.
	Run(ctx context.Context, p Program, inputs, outputs []*tensor.Tensor) error
	// Time runs the program count times with its inputs already on the device, and returns each run's duration.
	Time(ctx context.Context, p Program, inputs []*tensor.Tensor, count int) ([]time.Duration, error)
	// Profile returns the typical duration of each of the plan's steps over count runs.
	Profile(ctx context.Context, p Program, inputs []*tensor.Tensor, count int) ([]time.Duration, error)
	Close() error
}
