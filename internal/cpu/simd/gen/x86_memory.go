package main

import (
	"math"
	"slices"

	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// Partial masks lanes with AVX-512, and takes one lane at a time with AVX2.
func (m *x86) Partial(count scalar, body func()) scalar {
	m.partial = true
	defer func() { m.partial, m.mask = false, nil }()
	if !m.wide() {
		body()
		return 1
	}
	lanes, bits := m.asm.GP64(), m.asm.GP64()
	m.Move(lanes, count)
	m.asm.ANDQ(operand.I8(m.lanes-1), lanes)
	m.Move(bits, -1)
	m.asm.BZHIQ(lanes, bits, bits)
	m.mask = m.asm.K()
	m.asm.KMOVW(bits.As32(), m.mask)
	body()
	return m.lanes
}

func (m *x86) Masking(field string) func(body func()) {
	if !m.wide() {
		return func(body func()) { body() }
	}
	mask := m.asm.K()
	m.asm.KMOVQ(scalarOperand(m.Field(field)), mask)
	return func(body func()) {
		m.mask = mask
		body()
		m.mask = nil
	}
}

func (m *x86) Pad(v vector, filler float64) vector {
	if !m.partial {
		return v
	}
	padded := vec(m.Bits(math.Float32bits(float32(filler))))
	if m.wide() {
		m.asm.VBLENDMPS(vec(v), padded, m.mask, padded)
	} else {
		m.asm.VBLENDPS(operand.U8(1), vec(v), padded, padded)
	}
	return padded
}

func (m *x86) Load(t element, from address) vector {
	v, src := m.vector(), operand.Op(memory(from))
	if m.mask != nil {
		map[element]func(_, _, _ operand.Op){
			f32: m.asm.VMOVUPS_Z, s32: m.asm.VMOVUPS_Z, f16: m.asm.VCVTPH2PS_Z,
			s8: m.asm.VPMOVSXBD_Z, u8: m.asm.VPMOVZXBD_Z, b8: m.asm.VPMOVZXBD_Z, s16: m.asm.VPMOVSXWD_Z,
		}[t](src, m.mask, v)
		return v
	}
	if m.partial {
		if t.size() == 4 {
			return m.Splat(from)
		}
		lane := m.asm.XMM()
		map[int]func(...operand.Op){1: m.asm.VPBROADCASTB, 2: m.asm.VPBROADCASTW}[t.size()](src, lane)
		src = lane
	}
	map[element]func(...operand.Op){
		f32: m.asm.VMOVUPS, s32: m.asm.VMOVUPS, f16: m.asm.VCVTPH2PS, bytePairs: m.asm.VPMOVSXBW, unsignedBytePairs: m.asm.VPMOVZXBW,
		s8: m.asm.VPMOVSXBD, u8: m.asm.VPMOVZXBD, b8: m.asm.VPMOVZXBD, s16: m.asm.VPMOVSXWD,
	}[t](src, v)
	return v
}

const toNearest = operand.U8(0)

func (m *x86) Store(t element, to address, v vector) {
	if !m.wide() {
		m.storeAVX2(t, memory(to), vec(v))
		return
	}
	operands := []operand.Op{vec(v), memory(to)}
	if m.mask != nil {
		operands = slices.Insert(operands, 1, operand.Op(m.mask))
	}
	if t == f16 {
		m.asm.VCVTPS2PH(append([]operand.Op{toNearest}, operands...)...)
		return
	}
	map[int]func(...operand.Op){1: m.asm.VPMOVDB, 2: m.asm.VPMOVDW, 4: m.asm.VMOVUPS}[t.size()](operands...)
}

func (m *x86) storeAVX2(t element, to operand.Mem, v reg.VecVirtual) {
	bytes, narrow := t.size()*m.lanes, v.AsX()
	if m.partial {
		bytes = t.size()
	}
	switch {
	case t == f16:
		narrow = m.asm.XMM()
		m.asm.VCVTPS2PH(toNearest, v, narrow)
	case t.size() < 4 && !m.partial:
		narrow = m.pack(t, v)
	}
	switch bytes {
	case 1:
		m.asm.VPEXTRB(operand.U8(0), narrow, to)
	case 2:
		m.asm.VPEXTRW(operand.U8(0), narrow, to)
	case 4:
		m.asm.VMOVD(narrow, to)
	case 8:
		m.asm.VMOVQ(narrow, to)
	case 16:
		m.asm.VMOVUPS(narrow, to)
	default:
		m.asm.VMOVUPS(v, to)
	}
}

// pack narrows eight lanes. Packing saturates, so int8 is first cut to its low byte.
func (m *x86) pack(t element, v reg.VecVirtual) reg.Register {
	if t == s8 {
		v = vec(m.Apply(and, v, m.Bits(0xff)))
	}
	packed := m.asm.XMM()
	m.asm.VEXTRACTI128(operand.U8(1), v, packed)
	m.asm.VPACKSSDW(packed, v.AsX(), packed)
	if t.size() == 1 {
		m.asm.VPACKUSWB(packed, packed, packed)
	}
	return packed
}

// StoreCodes packs within each 128 bits, and then sorts the words.
func (m *x86) StoreCodes(t element, to address, vectors []vector) {
	halves := func(first int) reg.VecVirtual {
		v, last := m.vector(), len(vectors)-1
		m.asm.VPACKSSDW(vec(vectors[min(first+1, last)]), vec(vectors[first]), v)
		return v
	}
	codes := halves(0)
	rest := codes
	if len(vectors) > 2 {
		rest = halves(2)
	}
	map[element]func(...operand.Op){s8: m.asm.VPACKSSWB, u8: m.asm.VPACKUSWB}[t](rest, codes, codes)
	order, groups := make([]uint32, m.lanes), m.lanes/4
	for i := range order {
		order[i] = uint32(i%groups*4 + i/groups)
	}
	codes = m.permute(codes, order)
	switch {
	case m.wide():
		m.asm.VMOVDQU8([]operand.Op{codes.AsX(), codes.AsY(), codes, codes}[len(vectors)-1], m.mask, memory(to))
	case len(vectors) == 1:
		m.asm.VMOVQ(codes.AsX(), memory(to))
	default:
		m.asm.VMOVUPS(codes.AsX(), memory(to))
	}
}

func (m *x86) lanesOf(words []uint32) reg.VecVirtual {
	v := m.vector()
	m.asm.VMOVUPS(m.constant(words...), v)
	return v
}

func (m *x86) permute(v vector, order []uint32) reg.VecVirtual {
	permuted := m.lanesOf(order)
	m.asm.VPERMD(vec(v), permuted, permuted)
	return permuted
}

// StoreTriples moves each word to the lane in which it is stored, and then merges the planes.
func (m *x86) StoreTriples(to scalar, planes []vector) {
	moved := make([]vector, len(planes))
	for p, plane := range planes {
		order := make([]uint32, m.lanes)
		for i := range order {
			order[(3*i+p)%m.lanes] = uint32(i)
		}
		moved[p] = m.permute(plane, order)
	}
	for part := range 3 {
		merged := m.Bits(0)
		for p := range planes {
			mask := make([]uint32, m.lanes)
			for lane := range mask {
				if (part*m.lanes+lane)%3 == p {
					mask[lane] = math.MaxUint32
				}
			}
			m.Update(merged, or, m.Apply(and, moved[p], m.lanesOf(mask)))
		}
		m.Store(f32, at(to, part*4*m.lanes), merged)
	}
}

func (m *x86) broadcast(from operand.Op) vector {
	v := m.vector()
	m.asm.VBROADCASTSS(from, v)
	return v
}

func (m *x86) Splat(from address) vector           { return m.broadcast(memory(from)) }
func (m *x86) Word(_ product, from address) vector { return m.Splat(from) }
func (m *x86) SplatField(name string) vector       { return m.broadcast(scalarOperand(m.Field(name))) }

func (m *x86) Bits(bits uint32) vector {
	if bits != 0 {
		return m.broadcast(m.constant(bits))
	}
	v := m.vector()
	m.asm.VXORPS(v, v, v)
	return v
}
