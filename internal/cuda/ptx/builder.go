// Package ptx builds GPU kernels out of typed instructions, and alone turns them into text.
// An operand of the wrong type is a fault in the generator, and panics.
package ptx

import (
	"fmt"
	"slices"
)

// Arch is the oldest architecture that a kernel runs on, as a compute capability times ten.
type Arch int

// The architectures that kernels are generated for.
const (
	Pascal Arch = 61 // dp4a
	Turing Arch = 75 // mma.sync, ldmatrix
	Ampere Arch = 80 // cp.async, wider mma.sync; also serves every card after Hopper
	Hopper Arch = 90 // wgmma, the bulk copy engine, programmatic launch; runs on Hopper alone
)

// WarpSize is the number of threads in a warp.
const WarpSize = 32

// opcode is an instruction's name, followed by its modifiers and types.
type opcode []any

type instruction struct {
	guard    Value // of type Pred, or none
	negated  bool
	op       opcode
	operands []any
	label    symbol // set, alone, in a branch target
	comment  string // likewise
}

type parameter struct{ bytes, align int }

// Builder collects the body of one kernel.
type Builder struct {
	Arch Arch

	name        string
	threads     int
	blocksPerSM int
	parameters  []parameter
	registers   map[Type]int
	labels      int
	body        []instruction
	guard       Value
	bytes       map[Value]byteOf // where the results of Bytes came from
}

// New starts a kernel whose blocks have the given number of threads.
func New(name string, arch Arch, threads int) *Builder {
	return &Builder{Arch: arch, name: name, threads: threads, registers: map[Type]int{}, bytes: map[Value]byteOf{}}
}

// Name is the kernel's entry point.
func (b *Builder) Name() string { return b.name }

// Threads is the size of a block.
func (b *Builder) Threads() int { return b.threads }

// Occupy limits the registers so that this many blocks fit on a multiprocessor.
func (b *Builder) Occupy(blocksPerSM int) { b.blocksPerSM = blocksPerSM }

// Comment explains what follows, in the kernel's text.
func (b *Builder) Comment(text string) { b.body = append(b.body, instruction{comment: text}) }

// Register returns a new register that holds nothing yet.
func (b *Builder) Register(t Type) Value {
	b.registers[t.bits()]++
	return Value{t, b, b.registers[t.bits()] - 1}
}

// Registers returns count new registers that hold nothing yet.
func (b *Builder) Registers(t Type, count int) []Value {
	values := make([]Value, count)
	for i := range values {
		values[i] = b.Register(t)
	}
	return values
}

// Var returns a new register that starts as x, a Value or an immediate.
func (b *Builder) Var(t Type, x any) Value {
	v := b.Register(t)
	v.Set(x)
	return v
}

// Set overwrites v with x.
func (v Value) Set(x any) {
	delete(v.b.bytes, v)
	v.b.emit(opcode{"mov", v.Type.bits()}, v, operand(v.Type, x))
}

func (b *Builder) emit(op opcode, operands ...any) {
	for i, x := range operands {
		if registers, ok := x.(vector); ok {
			operands[i] = slices.Clone(registers) // the generator may go on to change its slice
		}
	}
	b.body = append(b.body, instruction{guard: b.guard, op: op, operands: operands})
}

// define emits an instruction whose first operand is a new register of type t.
func (b *Builder) define(t Type, op opcode, operands ...any) Value {
	v := b.Register(t)
	b.emit(op, append([]any{v}, operands...)...)
	return v
}

func (b *Builder) addParameter(bytes, align int) symbol {
	b.parameters = append(b.parameters, parameter{bytes, align})
	return symbol(fmt.Sprint("arg", len(b.parameters)-1))
}

// Param declares the kernel's next parameter and loads it.
func (b *Builder) Param(t Type) Value {
	return b.define(t, opcode{"ld.param", t}, bracket{b.addParameter(t.Bytes(), t.Bytes())})
}

// PointerParam declares the kernel's next parameter, an address in global memory.
func (b *Builder) PointerParam() Value {
	return b.define(U64, opcode{"cvta.to.global", U64}, b.Param(U64))
}

// ThreadID is the thread's number within its block.
func (b *Builder) ThreadID() Value { return b.special("%tid.x") }

// BlockID is the block's number within the grid.
func (b *Builder) BlockID() Value { return b.special("%ctaid.x") }

// GridSize is the number of blocks.
func (b *Builder) GridSize() Value { return b.special("%nctaid.x") }

// GlobalID is the thread's number within the grid.
func (b *Builder) GlobalID() Value { return b.BlockID().MulAdd(b.threads, b.ThreadID()) }

// Lane is the thread's number within its warp.
func (b *Builder) Lane() Value { return b.ThreadID().And(WarpSize - 1) }

// Warp is the warp's number within its block. It goes through a shuffle, which
// tells the assembler that all lanes agree; the whole warp must therefore ask.
func (b *Builder) Warp() Value { return b.ThreadID().Shr(5).ShuffleFrom(0) }

// Nanoseconds is the low word of a clock that all multiprocessors share.
func (b *Builder) Nanoseconds() Value { return b.special("%globaltimer_lo") }

func (b *Builder) special(name symbol) Value { return b.define(U32, opcode{"mov", U32}, name) }
