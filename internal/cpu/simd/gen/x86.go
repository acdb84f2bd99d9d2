package main

import (
	"fmt"
	"slices"

	"github.com/mmcloughlin/avo/attr"
	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/gotypes"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// x86 is the machine for AVX2 and AVX-512. This file has its scalars and control flow.
type x86 struct {
	target
	asm       *build.Context
	constants []uint32

	// Of the current function:
	argument string
	pointer  reg.Register
	labels   int
	partial  bool
	mask     reg.Register // the lanes of Partial, with AVX-512
}

func newX86(t target) *x86 { return &x86{target: t, asm: build.NewContext()} }

func (m *x86) wide() bool { return m.lanes == 16 }

func (m *x86) Function(name, argument string, body func()) {
	m.asm.Function(name)
	m.asm.Attributes(attr.NOSPLIT)
	signature, err := gotypes.ParseSignature("func(args *byte)")
	check(err)
	m.asm.Signature(signature)
	m.argument, m.labels = argument, 0
	m.pointer = m.asm.Load(m.asm.Param("args"), m.asm.GP64())
	body()
	m.asm.VZEROUPPER()
	m.asm.RET()
}

func (m *x86) Register() scalar { return m.asm.GP64() }
func (m *x86) Local() scalar    { return m.asm.AllocLocal(8) }

func (m *x86) Field(name string) scalar {
	return operand.Mem{Symbol: operand.Symbol{Name: fieldOffset(m.argument, name)}, Base: m.pointer}
}

func scalarOperand(s scalar) operand.Op {
	if n, ok := s.(int); ok {
		return operand.I32(n)
	}
	return s.(operand.Op)
}

// pair makes operands for an instruction, which can have only one in memory.
func (m *x86) pair(dst, src scalar) (from, to operand.Op) {
	from, to = scalarOperand(src), scalarOperand(dst)
	if operand.IsMem(from) && operand.IsMem(to) {
		r := m.asm.GP64()
		m.asm.MOVQ(from, r)
		from = r
	}
	return from, to
}

func memory(a address) operand.Mem {
	mem := operand.Mem{Base: a.base.(reg.Register), Disp: a.offset}
	if a.index != nil {
		mem.Index, mem.Scale = a.index.(reg.Register), uint8(a.scale)
	}
	return mem
}

func (m *x86) Move(dst, src scalar)           { m.asm.MOVQ(m.pair(dst, src)) }
func (m *x86) Add(dst, src scalar)            { m.asm.ADDQ(m.pair(dst, src)) }
func (m *x86) Fetch(dst scalar, from address) { m.Move(dst, memory(from)) }
func (m *x86) Prefetch(at address)            { m.asm.PREFETCHT1(memory(at)) }
func (m *x86) Mark(l label)                   { m.asm.Label(string(l)) }

func (m *x86) Jump(to label) { m.asm.JMP(operand.LabelRef(to)) }

func (m *x86) NewLabel(name string) label {
	m.labels++
	return label(fmt.Sprint(name, m.labels))
}

func (m *x86) JumpIf(a scalar, c condition, b scalar, to label) {
	jumps := [...]func(operand.Op){equal: m.asm.JEQ, unequal: m.asm.JNE, less: m.asm.JLT, notLess: m.asm.JGE, below: m.asm.JCS, notBelow: m.asm.JCC}
	if _, constant := a.(int); constant { // only the second operand may be
		a, b, jumps[less], jumps[notLess] = b, a, m.asm.JGT, m.asm.JLE
	}
	second, first := m.pair(a, b)
	m.asm.CMPQ(first, second)
	jumps[c](operand.LabelRef(to))
}

// constant places words in the file's table.
func (m *x86) constant(words ...uint32) operand.Mem {
	at := 0
	for at < len(m.constants) && !slices.Equal(m.constants[at:min(at+len(words), len(m.constants))], words) {
		at++
	}
	if at == len(m.constants) {
		m.constants = append(m.constants, words...)
	}
	return operand.NewDataAddr(operand.NewStaticSymbol("constants"), 4*at)
}
