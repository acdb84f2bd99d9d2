package main

import (
	"fmt"
	"math"
	"slices"
)

// neon is an instruction's name and its encoding with all registers zero. Go's assembler lacks most of them.
type neon struct {
	name string
	bits uint32
}

var neonOperations = map[operation]neon{
	add: {"fadd", 0x4e20d400}, sub: {"fsub", 0x4ea0d400}, mul: {"fmul", 0x6e20dc00}, div: {"fdiv", 0x6e20fc00},
	maximum: {"fmax", 0x4e20f400}, atLeast: {"fmax", 0x4e20f400}, minimum: {"fmin", 0x4ea0f400}, atMost: {"fmin", 0x4ea0f400},
	sqrt: {"fsqrt", 0x6ea1f800}, floor: {"frintm", 0x4e219800}, ceil: {"frintp", 0x4ea18800}, round: {"frintn", 0x4e218800},
	isEqual: {"fcmeq", 0x4e20e400}, isLess: {"fcmgt", 0x6ea0e400}, isLessOrEqual: {"fcmge", 0x6e20e400},
	and: {"and", 0x4e201c00}, or: {"orr", 0x4ea01c00}, xor: {"eor", 0x6e201c00},
	addInt: {"add.4s", 0x4ea08400}, subInt: {"sub.4s", 0x6ea08400}, mulInt: {"mul.4s", 0x4ea09c00},
	minInt: {"smin.4s", 0x4ea06c00}, maxInt: {"smax.4s", 0x4ea06400},
	addInt16: {"add.8h", 0x4e608400}, subInt16: {"sub.8h", 0x6e608400}, mulInt16: {"mul.8h", 0x4e609c00},
	toFloat: {"scvtf", 0x4e21d800}, toInt: {"fcvtns", 0x4e21a800}, maxInt8: {"smax.16b", 0x4e206400}, maxUint8: {"umax.16b", 0x6e206400},
}

var (
	neonFMA, neonFMAByLane, neonDotByLane = neon{"fmla", 0x4e20cc00}, neon{"fmla by lane 0", 0x4f801000}, neon{"sdot by lane 0", 0x4f80e000}
	neonProducts, neonAddPairs            = neon{"smull.4s", 0x0e60c000}, neon{"addp.4s", 0x4ea0bc00}
	neonSelect, neonZero, neonInsert      = neon{"bsl", 0x6e601c00}, neon{"movi 0", 0x6f00e400}, neon{"ins lane 0", 0x6e040400}
	neonSplat, neonSplatScalar            = neon{"dup lane 0", 0x4e040400}, neon{"dup from scalar", 0x4e040c00}
	neonSwapHalves, neonSwapNeighbours    = neon{"ext 8", 0x6e004000}, neon{"rev64.4s", 0x4ea00800}
	neonEven, neonOdd                     = neon{"uzp1.4s", 0x4e801800}, neon{"uzp2.4s", 0x4e805800}

	neonSigned16, neonUnsigned16, neonSigned32 = neon{"sxtl.8h", 0x0f08a400}, neon{"uxtl.8h", 0x2f08a400}, neon{"sxtl.4s", 0x0f10a400}
	neonNarrow16, neonNarrow8                  = neon{"xtn.4h", 0x0e612800}, neon{"xtn.8b", 0x0e212800}

	neonWidenings = map[element][]neon{
		f16: {{"fcvtl", 0x0e217800}}, s16: {neonSigned32}, bytePairs: {neonSigned16}, unsignedBytePairs: {neonUnsigned16},
		s8: {neonSigned16, neonSigned32}, u8: {neonUnsigned16, neonSigned32}, b8: {neonUnsigned16, neonSigned32},
	}
	neonNarrowings = map[element][]neon{
		f16: {{"fcvtn", 0x0e216800}}, s16: {neonNarrow16}, s8: {neonNarrow16, neonNarrow8}, u8: {neonNarrow16, neonNarrow8}, b8: {neonNarrow16, neonNarrow8},
	}
	neonSaturations = map[element]neon{s16: {"sqxtn.4h", 0x0e614800}, s8: {"sqxtn.8b", 0x0e214800}, u8: {"sqxtun.8b", 0x2e212800}}
)

// upper is the variant of a narrowing or widening instruction for a register's upper half.
func (n neon) upper() neon { return neon{n.name + " upper", n.bits | 1<<30} }

// into emits an instruction whose operands are a destination and up to two sources.
func (m *arm) into(n neon, operands ...vector) {
	untyped := make([]any, len(operands))
	for i, operand := range operands {
		untyped[i] = operand
	}
	m.add(func() string {
		word, comment := n.bits, n.name
		for i, operand := range operands {
			word |= operand.(*armRegister).number << []int{0, 5, 16}[i]
			comment += fmt.Sprint(" ", operand)
		}
		return fmt.Sprintf("\tWORD $0x%08x // %s", word, comment)
	}, untyped...)
}

func (m *arm) vector() vector { return &armRegister{vector: true, first: -1} }

func (m *arm) make(n neon, sources ...vector) vector {
	v := m.vector()
	m.into(n, append([]vector{v}, sources...)...)
	return v
}

func (m *arm) copyOf(v vector) vector { return m.Apply(or, v, v) }

var armMoves = map[int]string{1: "MOVB", 2: "MOVH", 4: "FMOVS", 8: "FMOVD", 16: "FMOVQ"}

func (m *arm) bytes(t element) int {
	if m.partial {
		return t.size()
	}
	return 4 * t.size()
}

func (m *arm) Load(t element, from address) vector {
	v := m.vector()
	if bytes := m.bytes(t); bytes >= 4 {
		m.read(armMoves[bytes], from, v)
	} else {
		r := m.scalar()
		m.read(armMoves[bytes], from, r)
		m.emit("\tFMOVS %v, %v", r, v)
	}
	for _, widen := range neonWidenings[t] {
		v = m.make(widen, v)
	}
	return v
}

func (m *arm) Store(t element, to address, v vector) {
	for _, narrow := range neonNarrowings[t] {
		v = m.make(narrow, v)
	}
	if bytes := m.bytes(t); bytes >= 4 {
		m.write(armMoves[bytes], v, to)
	} else {
		r := m.scalar()
		m.emit("\tFMOVS %v, %v", v, r)
		m.write(armMoves[bytes], r, to)
	}
}

func (m *arm) StoreCodes(t element, to address, vectors []vector) {
	pack := func(n neon, sources []vector) vector {
		v := m.make(n, sources[0])
		if len(sources) > 1 {
			m.into(n.upper(), v, sources[1])
		}
		return v
	}
	var halves []vector
	for pair := range slices.Chunk(vectors, 2) {
		halves = append(halves, pack(neonSaturations[s16], pair))
	}
	codes := pack(neonSaturations[t], halves)
	if len(vectors) == 3 {
		m.write("FMOVD", codes, to)
		codes, vectors, to.offset = m.make(neonSwapHalves, codes, codes), vectors[2:], to.offset+8
	}
	m.write(armMoves[4*len(vectors)], codes, to)
}

// StoreTriples goes lane by lane, since st3 would need adjacent registers.
func (m *arm) StoreTriples(to scalar, planes []vector) {
	for part := range 3 {
		merged := m.make(neonZero)
		for lane := range 4 {
			word := uint32(4*part + lane)
			name := fmt.Sprintf("ins lane %d from lane %d", lane, word/3)
			m.into(neon{name, neonInsert.bits | uint32(lane)<<19 | word/3<<13}, merged, planes[word%3])
		}
		m.Store(f32, at(to, 16*part), merged)
	}
}

// Partial takes one lane at a time.
func (m *arm) Partial(_ scalar, body func()) scalar {
	m.partial = true
	body()
	m.partial = false
	return 1
}

func (m *arm) Masking(string) func(body func()) { return func(body func()) { body() } }

func (m *arm) Pad(v vector, filler float64) vector {
	if !m.partial {
		return v
	}
	padded := m.Bits(math.Float32bits(float32(filler)))
	m.into(neonInsert, padded, v)
	return padded
}

func (m *arm) Word(p product, from address) vector {
	v := m.vector()
	if from.index != nil && from.scale == 1 && from.offset == 0 {
		m.emit("\tFMOVS (%v)(%v), %v", from.base, from.index, v)
	} else {
		m.read("FMOVS", from, v)
	}
	if p == floats || p == quads {
		return v
	}
	return m.make(neonSplat, v)
}

func (m *arm) Splat(from address) vector { return m.Word(lanewise, from) }

func (m *arm) SplatField(name string) vector {
	v := m.vector()
	m.emit("\tFMOVS %s(%v), %v", m.Field(name), m.pointer, v)
	return m.make(neonSplat, v)
}

func (m *arm) Bits(bits uint32) vector {
	if bits == 0 {
		return m.make(neonZero)
	}
	return m.make(neonSplatScalar, m.inRegister(int(bits)))
}

func (m *arm) Accumulate(p product, sum, x, w vector) {
	if n, ok := map[product]neon{floats: neonFMAByLane, quads: neonDotByLane, lanewise: neonFMA}[p]; ok {
		m.into(n, sum, w, x)
		return
	}
	m.Update(sum, addInt, m.make(neonAddPairs, m.make(neonProducts, w, x), m.make(neonProducts.upper(), w, x)))
}

func (m *arm) Update(v vector, op operation, args ...vector) {
	switch op {
	case fma:
		m.Update(v, replace, m.Apply(fma, v, args[0], args[1]))
	case replace:
		m.into(neonOperations[or], v, args[0], args[0])
	default:
		m.into(neonOperations[op], append([]vector{v, v}, args...)...)
	}
}

func (m *arm) Apply(op operation, args ...vector) vector {
	switch op {
	case fma:
		v := m.copyOf(args[2])
		m.into(neonFMA, v, args[0], args[1])
		return v
	case choose:
		v := m.copyOf(args[0])
		m.into(neonSelect, v, args[1], args[2])
		return v
	case isLess, isLessOrEqual:
		return m.make(neonOperations[op], args[1], args[0])
	}
	return m.make(neonOperations[op], args...)
}

func (m *arm) Shift(op operation, v vector, bits int) vector {
	if op == shiftLeft {
		return m.make(neon{fmt.Sprint("shl ", bits), 0x4f005400 | uint32(32+bits)<<16}, v)
	}
	return m.make(neon{fmt.Sprint("sshr ", bits), 0x4f000400 | uint32(64-bits)<<16}, v)
}

func (m *arm) Across(op operation, v vector) vector {
	v = m.Apply(op, v, m.make(neonSwapHalves, v, v))
	return m.Apply(op, v, m.make(neonSwapNeighbours, v))
}

func (m *arm) Transpose(rows []vector) []vector {
	rows = slices.Clone(rows)
	for _, pair := range [][2]int{{0, 1}, {2, 3}, {0, 2}, {1, 3}} {
		i, j := pair[0], pair[1]
		rows[i], rows[j] = m.make(neonEven, rows[i], rows[j]), m.make(neonOdd, rows[i], rows[j])
	}
	return rows
}
