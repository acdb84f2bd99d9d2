package main

import (
	"slices"

	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

func (m *x86) vector() reg.VecVirtual {
	if m.wide() {
		return m.asm.ZMM()
	}
	return m.asm.YMM()
}

func vec(v vector) reg.VecVirtual { return v.(reg.VecVirtual) }

func (m *x86) Accumulate(p product, sum, x, w vector) {
	switch {
	case !p.isInteger():
		m.asm.VFMADD231PS(vec(w), vec(x), vec(sum))
	case p == quads:
		m.asm.VPDPBUSD(vec(w), vec(x), vec(sum))
	case m.dots:
		m.asm.VPDPWSSD(vec(w), vec(x), vec(sum))
	default:
		products := m.vector()
		m.asm.VPMADDWD(vec(w), vec(x), products)
		m.asm.VPADDD(products, vec(sum), vec(sum))
	}
}

func (m *x86) Update(v vector, op operation, args ...vector) {
	m.compute(vec(v), op, append([]vector{v}, args...))
}

func (m *x86) Apply(op operation, args ...vector) vector {
	if predicate, ok := map[operation]uint8{isEqual: 0x00, isLess: 0x11, isLessOrEqual: 0x12}[op]; ok {
		return m.compare(predicate, args[0], args[1])
	}
	v := m.vector()
	m.compute(v, op, args)
	return v
}

func (m *x86) compare(predicate uint8, a, b vector) vector {
	var result reg.Register = m.vector()
	if m.wide() {
		result = m.asm.K()
	}
	m.asm.VCMPPS(operand.U8(predicate), vec(b), vec(a), result)
	return result
}

func (m *x86) compute(dst reg.VecVirtual, op operation, args []vector) {
	a := m.asm
	switch op {
	case replace:
		a.VMOVAPS(vec(args[1]), dst)
	case fma:
		if args[0] != dst {
			a.VMOVAPS(vec(args[0]), dst)
		}
		a.VFMADD213PS(vec(args[2]), vec(args[1]), dst)
	case atLeast: // these two yield the operand written first if either is NaN
		a.VMAXPS(vec(args[0]), vec(args[1]), dst)
	case atMost:
		a.VMINPS(vec(args[0]), vec(args[1]), dst)
	case minimum: // merging both orders keeps NaN and prefers -0
		m.compute(dst, or, []vector{m.Apply(atMost, args[0], args[1]), m.Apply(atMost, args[1], args[0])})
	case maximum:
		const unordered = 0x03
		both := m.Apply(and, m.Apply(atLeast, args[0], args[1]), m.Apply(atLeast, args[1], args[0]))
		m.compute(dst, choose, []vector{m.compare(unordered, args[0], args[1]), m.Bits(0x7fc00000), both})
	case choose:
		if m.wide() {
			a.VBLENDMPS(vec(args[1]), vec(args[2]), args[0].(reg.Register), dst)
		} else {
			a.VBLENDVPS(vec(args[0]), vec(args[1]), vec(args[2]), dst)
		}
	case round, floor, ceil:
		mode := map[operation]operand.U8{round: 8, floor: 9, ceil: 10}[op]
		if m.wide() {
			a.VRNDSCALEPS(mode, vec(args[0]), dst)
		} else {
			a.VROUNDPS(mode, vec(args[0]), dst)
		}
	default:
		operands := []operand.Op{dst}
		for _, arg := range args {
			operands = append(operands, vec(arg))
		}
		slices.Reverse(operands)
		map[operation]func(...operand.Op){
			add: a.VADDPS, sub: a.VSUBPS, mul: a.VMULPS, div: a.VDIVPS, sqrt: a.VSQRTPS,
			and: a.VANDPS, or: a.VORPS, xor: a.VXORPS, addInt: a.VPADDD, subInt: a.VPSUBD, mulInt: a.VPMULLD,
			minInt: a.VPMINSD, maxInt: a.VPMAXSD,
			toFloat: a.VCVTDQ2PS, toInt: a.VCVTPS2DQ, maxInt8: a.VPMAXSB, maxUint8: a.VPMAXUB,
			addInt16: a.VPADDW, subInt16: a.VPSUBW, mulInt16: a.VPMULLW,
		}[op](operands...)
	}
}

func (m *x86) Shift(op operation, v vector, bits int) vector {
	shift := m.asm.VPSLLD
	if op == shiftRight {
		shift = m.asm.VPSRAD
	}
	return m.shuffle(shift, uint8(bits), v)
}

// shuffle applies an instruction that takes an immediate. The sources are in Intel's order.
func (m *x86) shuffle(instruction func(...operand.Op), immediate uint8, sources ...vector) vector {
	v, operands := m.vector(), []operand.Op{operand.U8(immediate)}
	for _, source := range slices.Backward(sources) {
		operands = append(operands, vec(source))
	}
	instruction(append(operands, v)...)
	return v
}

func (m *x86) permute2F128(operands ...operand.Op) {
	m.asm.VPERM2F128(operands[0], operands[1], operands[2], operands[3])
}

func (m *x86) Across(op operation, v vector) vector {
	const swapHalves, swapNeighbours = 0b01_00_11_10, 0b10_11_00_01
	if m.wide() {
		v = m.Apply(op, v, m.shuffle(m.asm.VSHUFF32X4, swapHalves, v, v))
		v = m.Apply(op, v, m.shuffle(m.asm.VSHUFF32X4, swapNeighbours, v, v))
	} else {
		v = m.Apply(op, v, m.shuffle(m.permute2F128, 1, v, v))
	}
	v = m.Apply(op, v, m.shuffle(m.asm.VPERMILPS, swapHalves, v))
	return m.Apply(op, v, m.shuffle(m.asm.VPERMILPS, swapNeighbours, v))
}

// Transpose separates even from odd, first among the lanes of 128 bits and then among those groups.
func (m *x86) Transpose(rows []vector) []vector {
	const even, odd = 0b10_00_10_00, 0b11_01_11_01
	rows = slices.Clone(rows)
	for distance := 1; distance < m.lanes; distance *= 2 {
		instruction, first, second := m.asm.VSHUFPS, uint8(even), uint8(odd)
		if distance >= 4 {
			if instruction = m.asm.VSHUFF32X4; !m.wide() {
				instruction, first, second = m.permute2F128, 0x20, 0x31
			}
		}
		for i := range rows {
			if j := i + distance; i&distance == 0 {
				rows[i], rows[j] = m.shuffle(instruction, first, rows[i], rows[j]), m.shuffle(instruction, second, rows[i], rows[j])
			}
		}
	}
	return rows
}
