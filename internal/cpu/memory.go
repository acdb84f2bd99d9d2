package cpu

import (
	"sync/atomic"
	"unsafe"

	"github.com/octane/octane/internal/cpu/simd"
	"github.com/octane/octane/internal/plan"
	"github.com/octane/octane/internal/tensor"
)

const (
	cacheLine = 64
	hugePage  = 2 << 20
	wordBytes = 4
)

// allocate returns zeros that start on a cache line. A line to spare keeps a pointer to their end within the allocation.
func allocate(bytes int) []byte {
	memory := make([]byte, bytes+2*cacheLine)
	skip := int(-uintptr(start(memory)) % cacheLine)
	if bytes >= hugePage {
		preferHugePages(memory)
	}
	return memory[skip : skip+bytes]
}

func start[T any](memory []T) unsafe.Pointer { return unsafe.Pointer(unsafe.SliceData(memory)) }

func sliceAt[T any](p unsafe.Pointer, count int) []T { return unsafe.Slice((*T)(p), count) }

// thread is what a task runs on.
type thread struct {
	// bases are where the worker's scratch memory, the inputs and the outputs start.
	bases   []unsafe.Pointer
	memory  []byte
	failure *atomic.Pointer[error] // set by a task that meets bad data

	// Arguments live here because a call through a function value would move them to the heap.
	block     simd.Block
	product   simd.Product
	tiles     simd.TileProduct
	transform simd.Transform
	line      simd.Line
	values    []simd.Strided
	_         [2 * cacheLine]byte
}

func (t *thread) fail(err error) { t.failure.Store(&err) }

// local is an offset into a thread's own memory.
type local int

func (t *thread) local(offset local) unsafe.Pointer { return unsafe.Add(start(t.memory), offset) }

// place is where a view's first element lies.
type place struct {
	constant     unsafe.Pointer
	base, offset int
}

func (b *builder) place(v plan.View) place {
	p := place{offset: v.Offset * v.DType.Size()}
	switch v.Buffer.Kind {
	case plan.Scratch:
		p.offset += v.Buffer.Offset
	case plan.Input:
		p.base = 1 + v.Buffer.Index
	case plan.Output:
		p.base = 1 + b.ports + v.Buffer.Index
	case plan.Constant:
		p.constant = start(v.Buffer.Const.Bytes())
	}
	return p
}

// at is the address some bytes after p.
func (t *thread) at(p place, bytes int) unsafe.Pointer {
	if p.constant != nil {
		return unsafe.Add(p.constant, p.offset+bytes)
	}
	return unsafe.Add(t.bases[p.base], p.offset+bytes)
}

// unary runs a kernel of one operand.
func (t *thread) unary(k simd.Kernel, dst, src simd.Strided, rows, columns int) {
	b := &t.block
	b.Rows, b.Columns, b.Dst, b.DstStride, b.A, b.AStride = rows, columns, dst.Start, dst.Row, src.Start, src.Row
	k(b)
}

// binary runs a kernel of two operands.
func (t *thread) binary(k simd.Kernel, dst, x, y simd.Strided, rows, columns int) {
	t.block.B, t.block.BStride = y.Start, y.Row
	t.unary(k, dst, x, rows, columns)
}

// dense is a matrix whose columns are adjacent.
func dense(first unsafe.Pointer, pitch, size int) simd.Strided {
	return simd.Strided{Start: first, Row: pitch * size, Column: size}
}

// repeated returns count copies of an element.
func repeated(dtype tensor.DType, bits tensor.Bits, count int) []byte {
	row := allocate(count * dtype.Size())
	if bits != 0 {
		simd.Write(start(row), dtype.Size(), bits)
		for filled := dtype.Size(); filled < len(row); filled *= 2 {
			copy(row[filled:], row[:filled])
		}
	}
	return row
}
