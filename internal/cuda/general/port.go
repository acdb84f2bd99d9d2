package general

import (
	"github.com/octane/octane/internal/cuda/kernel"
	"github.com/octane/octane/internal/cuda/ptx"
	"github.com/octane/octane/internal/expr"
	"github.com/octane/octane/internal/plan"
	"github.com/octane/octane/internal/tensor"
)

// access is what a kernel's code depends on of a view whose last axis is the vector.
type access struct {
	dtype       tensor.DType
	rank, width int  // the rank leaves out the vector
	run         int  // the elements that one instruction moves
	adjacent    bool // the vector's elements follow each other
	fixed       uint // a bit for each axis, the vector too, along which the view stays in place
	constant    bool
}

func accessOf(v plan.View) access {
	rank := len(v.Shape) - 1
	a := access{dtype: v.DType, rank: rank, width: v.Shape[rank], run: 1, adjacent: v.Strides[rank] == 1, constant: v.Buffer.Kind == plan.Constant}
	alignment := v.Offset | a.width | vectorBytes/v.DType.Size()
	for axis, stride := range v.Strides {
		if stride == 0 {
			a.fixed |= 1 << axis
		}
		if axis < rank && v.Shape[axis] > 1 {
			alignment |= stride
		}
	}
	if a.adjacent {
		a.run = alignment & -alignment
	}
	return a
}

func (a access) moves(axis int) bool { return a.fixed>>axis&1 == 0 }

// instructions is roughly what it takes to find and move a vector. Each word of an access takes its turn in the cache.
func (a access) instructions() int {
	if !a.moves(a.rank) {
		return 4 + a.rank
	}
	return 2 + a.rank + 3*max(a.width/a.run, a.width*a.dtype.Size()/wordBytes)
}

// port is a view within a kernel.
type port struct {
	access
	b       *ptx.Builder
	base    ptx.Address
	strides []ptx.Value // none along the fixed axes
}

func (g generator) port(a access, of func(*job) plan.View) port {
	pointer := g.Pointer(func(j *job) kernel.Memory { return j.memoryOf(of(j)) })
	p := port{access: a, b: g.Builder, base: ptx.Global(pointer), strides: make([]ptx.Value, a.rank+1)}
	if a.constant {
		p.base = ptx.Constant(pointer)
	}
	for axis := range p.strides {
		if a.moves(axis) && (axis < a.rank || !a.adjacent) {
			p.strides[axis] = g.Int(func(j *job) int { return of(j).Strides[axis] }).As(ptx.S32)
		}
	}
	return p
}

func (g generator) input(a access, i int) port {
	return g.port(a, func(j *job) plan.View { return j.inputs[i] })
}

// words moves aligned vectors of a 32-bit type, at addresses that the caller works out.
func (g generator) words(t tensor.DType, width int) port {
	return port{dtype: t, width: width, run: min(width&-width, vectorBytes/wordBytes), adjacent: true, b: g.Builder}
}

// at is the address of a vector. Coordinates that are missing, or are the zero Value, count as zero.
func (p port) at(coordinates ...ptx.Value) ptx.Address {
	var offset ptx.Value
	for axis, coordinate := range coordinates {
		switch {
		case !coordinate.Valid() || !p.moves(axis):
		case offset.Valid():
			offset = p.strides[axis].MulAdd(coordinate, offset)
		default:
			offset = p.strides[axis].Mul(coordinate)
		}
	}
	if !offset.Valid() {
		return p.base
	}
	return p.base.Index(offset, p.dtype.Size())
}

// element is the address of element i of the vector at an address.
func (p port) element(at ptx.Address, i int) ptx.Address {
	if p.adjacent || i == 0 {
		return at.At(i * p.dtype.Size())
	}
	return at.Index(p.strides[p.rank].Mul(i), p.dtype.Size())
}

// wordsPerRun is zero where an instruction moves less than a word.
func (a access) wordsPerRun() int { return a.run * a.dtype.Size() / wordBytes }

// vector is the registers that a vector was loaded into: words, or else elements.
type vector struct {
	access
	registers []ptx.Value
	packed    bool
}

// fetch loads a vector where the condition holds, and gives zeros elsewhere. The zero Value always holds.
func (p port) fetch(at ptx.Address, condition ptx.Value) vector {
	v := vector{access: p.access, packed: p.wordsPerRun() > 0}
	loaded, held, count, step := kernel.TypeOf(p.dtype), kernel.RegisterOf(p.dtype), 1, 1
	if v.packed {
		loaded, held, count, step = ptx.U32, ptx.U32, p.wordsPerRun(), p.run
	}
	for i := 0; i < p.width && (i == 0 || p.moves(p.rank)); i += step {
		registers, from := p.b.Registers(held, count), p.element(at, i)
		for _, register := range registers {
			if condition.Valid() {
				register.Set(ptx.Bits(0))
			}
		}
		p.b.Guard(condition, func() { from.LoadInto(loaded, registers...) })
		v.registers = append(v.registers, registers...)
	}
	return v
}

// elements are as if each had been loaded with kernel.TypeOf.
func (v vector) elements() []ptx.Value {
	elements := v.registers
	if v.packed {
		elements = kernel.Unpack(v.registers, v.dtype)
	}
	for len(elements) < v.width {
		elements = append(elements, elements[0])
	}
	return elements
}

func (p port) load(at ptx.Address) []ptx.Value { return p.fetch(at, ptx.Value{}).elements() }

// store writes an expression of vectors.
func (p port) store(at ptx.Address, e *expr.Expr, operands [][]ptx.Value) {
	if count := p.wordsPerRun(); count > 0 {
		words := kernel.ComputeWords(p.b, e, operands)
		for i := 0; i < p.width; i += p.run {
			p.element(at, i).Store(ptx.U32, words[i/p.run*count:][:count]...)
		}
		return
	}
	for i := range p.width {
		element := kernel.Compute(p.b, e, each(operands, func(operand []ptx.Value) ptx.Value { return operand[i] }))
		p.element(at, i).Store(kernel.TypeOf(p.dtype), element)
	}
}
