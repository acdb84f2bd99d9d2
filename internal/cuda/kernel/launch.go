// Package kernel is what the GPU's kernel generators share: the description of a
// launch, templates that serve every size of a problem, and the emitter of expressions.
package kernel

import (
	"slices"
	"strings"

	"github.com/octane/octane/internal/cuda/driver"
	"github.com/octane/octane/internal/cuda/ptx"
	"github.com/octane/octane/internal/plan"
	"github.com/octane/octane/internal/tensor"
)

// Target is the GPU that kernels are generated for. Arch may be older than the card.
type Target struct {
	Arch ptx.Arch
	driver.Properties
	// Wanted, unless nil, names the only tactics that will be used, so that a generator may skip the others.
	Wanted []string
	// Versatile asks for tactics that will serve other sizes too, at some cost in speed.
	Versatile bool
}

// Wants reports whether a tactic whose name starts so may be used.
func (t Target) Wants(prefix string) bool {
	return t.Wanted == nil || slices.ContainsFunc(t.Wanted, func(name string) bool { return strings.HasPrefix(name, prefix) })
}

// Code is a generated kernel. There is one for each configuration, so its address identifies it.
type Code struct {
	Name, PTX string
	Threads   int
	Arch      ptx.Arch
}

// Launch runs a kernel once. On Hopper it may start while the one before it
// still runs: every kernel calls ptx.Builder.AwaitPrevious.
type Launch struct {
	*Code
	Grid        int
	SharedBytes int
	Args        []Arg
}

// Tactic is one way to run a step. Every tactic of an INT8 step gives the same codes.
type Tactic struct {
	// Name tells the step's tactics apart, in reports and in the timing cache.
	Name string
	// Cost is the estimated time in microseconds. It ranks a step's tactics.
	Cost float64
	// Launches generates the kernels, which only the shortlisted tactics need.
	Launches func() []Launch
}

// Arg is a kernel's argument: a Word, a Memory, a TensorMap or a Fault.
type Arg interface{ isArg() }

// Word is a 32-bit argument.
type Word uint32

// Memory is an address in a buffer of the program or, if Buffer is nil, in packed constants.
// A scratch buffer that is not one of the step's is the tactic's workspace: it holds junk
// when the step starts. Every buffer is aligned to plan.BufferAlign.
type Memory struct {
	Buffer *plan.Buffer
	Packed *Packed
	Offset int // in bytes
}

// MemoryOf is the address of a view's first element.
func MemoryOf(v plan.View) Memory { return Memory{Buffer: v.Buffer, Offset: v.Offset * v.DType.Size()} }

// Packed is constant data, rearranged for a kernel. It is made and uploaded once for each Key.
type Packed struct {
	Key  any // comparable; it holds the source tensors' addresses and whatever decides the arrangement
	Make func() []byte
}

// TensorMap describes Memory to the bulk copy engine. The spec's Base is filled in at launch.
type TensorMap struct {
	Memory Memory
	Spec   driver.TensorMapSpec
}

// Fault is the address of a 64-bit integer, to which a kernel writes an index that is out of range, and so not zero.
type Fault struct {
	Check   int // tells a step's checks apart
	Explain func(index int64) error
}

func (Fault) isArg()     {}
func (Word) isArg()      {}
func (Memory) isArg()    {}
func (TensorMap) isArg() {}

var memoryTypes = map[tensor.DType]ptx.Type{
	tensor.Float32: ptx.F32, tensor.Float16: ptx.F16, tensor.BFloat16: ptx.U16, tensor.Float64: ptx.F64,
	tensor.Int8: ptx.S8, tensor.Int16: ptx.S16, tensor.Int32: ptx.S32, tensor.Int64: ptx.S64,
	tensor.Uint8: ptx.U8, tensor.Uint16: ptx.U16, tensor.Uint32: ptx.U32, tensor.Uint64: ptx.U64,
	tensor.Bool: ptx.U8,
}

// TypeOf is the type in which elements are loaded and stored. A bool is 0 or 1, and a bfloat16 is its bits.
func TypeOf(t tensor.DType) ptx.Type { return memoryTypes[t] }
