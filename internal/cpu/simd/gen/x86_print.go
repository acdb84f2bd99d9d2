package main

import (
	"fmt"
	"slices"

	"github.com/mmcloughlin/avo/attr"
	"github.com/mmcloughlin/avo/ir"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/pass"
	"github.com/mmcloughlin/avo/printer"
)

func (m *x86) Assembly() []byte {
	if len(m.constants) > 0 {
		m.asm.StaticGlobal("constants")
		m.asm.DataAttributes(attr.RODATA | attr.NOPTR)
		for _, bits := range m.constants {
			m.asm.AppendDatum(operand.U32(bits))
		}
	}
	file, err := m.asm.Result()
	check(err)
	file.Includes = append(file.Includes, "go_asm.h")
	check(pass.Compile.Execute(file))
	for _, function := range file.Functions() {
		function.ISA = nil // avo cannot know of the VEX encodings
		for _, instruction := range function.Instructions() {
			if encodeTiles(instruction); !m.wide() {
				keepToVEX(function, instruction)
			}
		}
	}
	text, err := printer.NewGoAsm(printer.Config{Name: generator}).Print(file)
	check(err)
	return text
}

// keepToVEX checks that an instruction has no register that only AVX-512 has,
// and spells out AVX-VNNI, which Go's assembler would encode for AVX-512.
func keepToVEX(function *ir.Function, instruction *ir.Instruction) {
	var numbers []byte
	var names []string
	for _, r := range instruction.Registers() {
		numbers, names = append(numbers, physical(r)), append(names, r.Asm())
	}
	if slices.ContainsFunc(numbers, func(n byte) bool { return n >= 16 }) {
		check(fmt.Errorf("%s needs more than 16 vector registers", function.Name))
	}
	if opcode, ok := map[string]byte{"VPDPBUSD": 0x50, "VPDPWSSD": 0x52}[instruction.Opcode]; ok {
		w, x, sum := numbers[0], numbers[1], numbers[2]
		spell(instruction, []byte{0xc4, 0x42 | ^sum&8<<4 | ^w&8<<2, ^x&15<<3 | 0x05, opcode, 0xc0 | sum&7<<3 | w&7}, names)
	}
}
