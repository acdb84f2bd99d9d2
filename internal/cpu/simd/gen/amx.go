package main

import (
	"fmt"
	"strings"

	"github.com/mmcloughlin/avo/ir"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// A tile register has 16 rows of 64 bytes. Four hold sums, two data and two weights.
const (
	tileRows, tileRowBytes  = 16, 64
	firstData, firstWeights = 4, 6
)

// amx emits the kernels of simd.TileProduct, for one or two groups of rows by one or two vectors.
func (b *builder) amx() {
	m := b.machine.(*x86)
	for _, data := range []element{u8, s8} {
		for groups := 1; groups <= 2; groups++ {
			for width := 1; width <= 2; width++ {
				key := fmt.Sprintf("{%t, %d, %d}", data == s8, groups, width)
				b.define(fmt.Sprintf("%s_%dx%d", data, groups, width), "TileProduct", key, func() {
					b.configureTiles(m)
					b.multiplyTiles(m, data, groups, width)
				})
			}
		}
	}
}

// configureTiles loads the configuration unless the thread has it already: a goroutine may change threads between calls.
func (b *builder) configureTiles(m *x86) {
	wanted, found, differences := b.pointer("Configuration"), b.Register(), m.asm.K()
	m.asm.LEAQ(scalarOperand(b.Field("Found")), scalarOperand(found))
	m.tileInstruction("STTILECFG", memory(address{base: found, index: b.register(0), scale: 1}))
	m.asm.VPCMPD(operand.U8(4), memory(at(found, 0)), vec(b.Load(f32, at(wanted, 0))), differences)
	bits := m.asm.GP64()
	m.asm.KMOVQ(differences, bits)
	b.when("configure", bits, unequal, 0, func() {
		m.tileInstruction("LDTILECFG", memory(address{base: wanted, index: b.register(0), scale: 1}))
	})
}

func (b *builder) multiplyTiles(m *x86, data element, groups, width int) {
	const prefetches = 8
	multiply := map[element]string{u8: "TDPBUSD", s8: "TDPBSSD"}[data]
	rows := func(base, stride scalar, offset int) operand.Op { return memory(address{base, stride, 1, offset}) }
	tile := func(n int) operand.Op { return operand.U8(n) }

	group, dst, ahead, wordsEnd := b.local(b.Field("Groups")), b.local(b.Field("Dst")), b.pointer("Prefetch"), b.local(b.Field("Words"))
	b.Add(wordsEnd, b.Field("WordBytes"))
	dataStride, weightStride := b.pointer("Stride"), b.pointer("WeightStep")
	b.repeat("block", b.Field("Blocks"), func() {
		for sum := range groups * width {
			m.tileInstruction("TILEZERO", tile(sum))
		}
		starts := b.locate(group, groups)
		word, weights := b.pointer("Words"), b.pointer("Weights")
		b.doWhile("step", word, unequal, wordsEnd, func() {
			for i, start := range starts {
				place := b.Register()
				b.Fetch(place, at(word, 0))
				b.Add(place, start)
				m.tileInstruction("TILELOADD", tile(firstData+i), rows(place, dataStride, 0))
				for j := range width {
					if i == 0 {
						m.tileInstruction("TILELOADD", tile(firstWeights+j), rows(weights, weightStride, j*tileRowBytes))
					}
					m.tileInstruction(multiply, tile(i*width+j), tile(firstData+i), tile(firstWeights+j))
				}
			}
			for line := range prefetches {
				b.Prefetch(at(ahead, line*tileRowBytes))
			}
			b.Add(ahead, b.Field("PrefetchStep"))
			for range 2 { // 16 rows on
				m.asm.LEAQ(memory(address{base: weights, index: weightStride, scale: tileRows / 2}), scalarOperand(weights))
			}
			b.Add(word, 8)
		})
		place, stride := b.register(dst), b.register(4*tileRowBytes)
		for sum := range groups * width {
			m.tileInstruction("TILESTORED", tile(sum), rows(place, stride, sum/width*tileRows*4*tileRowBytes+sum%width*tileRowBytes))
		}
		b.Add(dst, groups*tileRows*4*tileRowBytes)
	})
}

// tileInstruction stands in for an instruction that avo and Go's assembler lack, until its registers are known.
func (m *x86) tileInstruction(opcode string, operands ...operand.Op) {
	m.asm.Instruction(&ir.Instruction{Opcode: opcode, Operands: operands, Inputs: operands})
}

// tileEncodings gives the implied prefix and the opcode.
var tileEncodings = map[string][2]byte{
	"LDTILECFG": {0, 0x49}, "STTILECFG": {1, 0x49}, "TILEZERO": {3, 0x49},
	"TILELOADD": {3, 0x4b}, "TILESTORED": {2, 0x4b}, "TDPBUSD": {1, 0x5e}, "TDPBSSD": {3, 0x5e},
}

func encodeTiles(instruction *ir.Instruction) {
	encoding, ok := tileEncodings[instruction.Opcode]
	if !ok {
		return
	}
	var tiles [3]byte
	var names []string
	var base, index byte
	var operands []byte
	for i, op := range instruction.Operands {
		if n, ok := op.(operand.U8); ok {
			tiles[i], names = byte(n), append(names, fmt.Sprint("TMM", int(n)))
			operands = []byte{0xc0 | tiles[0]<<3 | tiles[1]}
			continue
		}
		mem := op.(operand.Mem)
		base, index, names = physical(mem.Base), physical(mem.Index), append(names, mem.Asm())
		operands = []byte{0x84 | tiles[0]<<3, index&7<<3 | base&7, byte(mem.Disp), byte(mem.Disp >> 8), 0, 0}
	}
	spell(instruction, append([]byte{0xc4, 0x82 | ^index&8<<3 | ^base&8<<2, ^tiles[2]&15<<3 | encoding[0], encoding[1]}, operands...), names)
}

func physical(r reg.Register) byte { return byte(reg.ToPhysical(r).PhysicalIndex()) }

// spell replaces an instruction with its bytes, and keeps its name in a comment.
func spell(instruction *ir.Instruction, code []byte, operands []string) {
	bytes := make([]string, len(code))
	for i, b := range code {
		bytes[i] = fmt.Sprintf("BYTE $0x%02x", b)
	}
	instruction.Opcode = fmt.Sprintf("%s // %s %s", strings.Join(bytes, "; "), instruction.Opcode, strings.Join(operands, ", "))
	instruction.Operands = nil
}
