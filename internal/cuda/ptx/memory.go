package ptx

import "fmt"

const sharedSymbol symbol = "smem"

// Address is a place in global or shared memory: a register plus a constant.
type Address struct {
	space  string
	base   Value
	offset int
	hint   string
}

// Global is the address that a 64-bit pointer holds.
func Global(pointer Value) Address { return Address{space: "global", base: pointer} }

// Constant is Global for memory that no kernel writes, whose loads the assembler may move freely.
func Constant(pointer Value) Address { return Address{space: "global", base: pointer, hint: "nc"} }

// Shared is the start of the block's shared memory, which is aligned to 1024 bytes.
func (b *Builder) Shared() Address { return Address{space: "shared", base: b.special(sharedSymbol)} }

// At is the address a constant number of bytes further on.
func (a Address) At(bytes int) Address {
	a.offset += bytes
	return a
}

// Index is the address index*stride bytes further on, for a 32-bit index.
func (a Address) Index(index Value, stride any) Address {
	if a.space == "shared" {
		a.base = index.MulAdd(stride, a.base).As(U32)
	} else {
		a.base = a.base.Index(index, stride)
	}
	return a
}

// Value is the address as a number.
func (a Address) Value() Value {
	if a.offset == 0 {
		return a.base
	}
	return a.base.Add(a.offset)
}

func vectorOperand(values []Value) (width string, operand any) {
	if len(values) == 1 {
		return "", values[0]
	}
	return fmt.Sprint("v", len(values)), vector(values)
}

func memoryType(t Type) Type {
	if t == F16 {
		return t.bits()
	}
	return t
}

// Load reads one element.
func (a Address) Load(t Type) Value { return a.LoadVector(t, 1)[0] }

// LoadVector reads 1, 2 or 4 adjacent elements, which are aligned to their total size of at most 16 bytes.
func (a Address) LoadVector(t Type, count int) []Value {
	values := a.base.b.Registers(t.inRegister(), count)
	a.LoadInto(t, values...)
	return values
}

// LoadInto is LoadVector into existing registers, which keep their contents where a Guard fails.
func (a Address) LoadInto(t Type, values ...Value) {
	width, to := vectorOperand(values)
	a.base.b.emit(opcode{"ld", a.space, a.hint, width, memoryType(t)}, to, a)
}

// Store writes 1, 2 or 4 adjacent elements of type t, aligned as for LoadVector.
func (a Address) Store(t Type, values ...Value) {
	width, from := vectorOperand(values)
	a.base.b.emit(opcode{"st", a.space, width, memoryType(t)}, a, from)
}

// AtomicAdd adds x, and returns what was there before.
func (a Address) AtomicAdd(x Value) Value {
	return x.b.define(x.Type, opcode{"atom", a.space, "add", x.Type}, a, x)
}

// CompareAndSwap writes x if old is there, and returns what was there before.
func (a Address) CompareAndSwap(old any, x Value) Value {
	return x.b.define(x.Type, opcode{"atom", a.space, "cas", x.Type.bits()}, a, operand(x.Type, old), x)
}

// Prefetch starts moving a line of global memory into the L2 cache.
func (a Address) Prefetch() { a.base.b.emit(opcode{"prefetch.global.L2"}, a) }

// CopyAsync starts a copy of 4, 8 or 16 bytes to shared memory. It reads only the first valid bytes, and zeroes the rest.
func CopyAsync(to, from Address, bytes int, valid any) {
	cache := "ca"
	if bytes == 16 {
		cache = "cg"
	}
	to.base.b.emit(opcode{"cp.async", cache, "shared.global.L2::128B"}, to, from, bytes, operand(U32, valid))
}

// CommitCopies closes a group of the thread's CopyAsync calls.
func (b *Builder) CommitCopies() { b.emit(opcode{"cp.async.commit_group"}) }

// AwaitCopies waits until at most the given number of the thread's groups are still under way.
func (b *Builder) AwaitCopies(pending int) { b.emit(opcode{"cp.async.wait_group"}, pending) }
