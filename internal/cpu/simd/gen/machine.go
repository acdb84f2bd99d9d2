package main

import "strings"

// A machine emits one instruction set's code. Kernels are written once, against
// this interface. Vectors have lanes of 32 bits, and registers are virtual.
type machine interface {
	// Function emits a function whose only parameter points to a struct of the named type.
	Function(name, argument string, body func())

	// Assembly prints all functions.
	Assembly() []byte

	Register() scalar
	// Local is a variable that need not have a register.
	Local() scalar
	// Field is a 64-bit field of the function's argument.
	Field(name string) scalar
	Move(dst, src scalar)
	Add(dst, src scalar)
	Fetch(dst scalar, from address)
	Prefetch(at address)
	NewLabel(name string) label
	Mark(label)
	Jump(to label)
	JumpIf(a scalar, c condition, b scalar, to label)

	// Load reads a vector. It widens integers to int32 and float16 to float32.
	Load(t element, from address) vector
	// Store undoes Load. Integers wrap.
	Store(t element, to address, v vector)
	// StoreCodes stores adjacent vectors of int32, at most a tile's width, and saturates them.
	StoreCodes(t element, to address, vectors []vector)
	// StoreTriples stores the first lane of each of three vectors, then the second of each, and so on.
	StoreTriples(to scalar, planes []vector)
	// Partial has the loads and stores in body touch only the first lanes, at least
	// one and at most count, and returns how many.
	Partial(count scalar, body func()) scalar
	// Masking returns a function under which loads and stores keep to the elements whose
	// bits are set in a field. A machine without masks ignores it.
	Masking(field string) func(body func())
	// Pad replaces the lanes that Partial leaves out.
	Pad(v vector, filler float64) vector
	// Splat reads 32 bits into every lane.
	Splat(from address) vector
	SplatField(name string) vector
	Bits(bits uint32) vector
	// Word reads 32 bits for use as Accumulate's x in every lane.
	Word(p product, from address) vector
	Accumulate(p product, sum, x, w vector)
	// Update applies an operation to v and args, in place.
	Update(v vector, op operation, args ...vector)
	Apply(op operation, args ...vector) vector
	Shift(op operation, v vector, bits int) vector
	// Across combines all lanes, and leaves the result in each.
	Across(op operation, v vector) vector
	// Transpose mirrors a square of as many vectors as there are lanes.
	Transpose(rows []vector) []vector
}

type (
	scalar any // a machine's own, or an int
	vector any
	label  string
)

// address is base + index*scale + offset, in bytes. Base and index are Registers.
type address struct {
	base, index   scalar
	scale, offset int
}

func at(base scalar, offset int) address { return address{base: base, offset: offset} }

type condition int

const (
	equal condition = iota
	unequal
	less
	notLess
	below // without sign
	notBelow
)

// element is a type in memory, named as package tensor names it.
type element string

const (
	f32 element = "float32"
	f16 element = "float16"
	s32 element = "int32"
	s16 element = "int16"
	s8  element = "int8"
	u8  element = "uint8"
	b8  element = "bool"

	// Load widens these to the halves of a lane.
	bytePairs         element = "two int8"
	unsignedBytePairs element = "two uint8"
)

func (t element) size() int {
	return map[element]int{f32: 4, s32: 4, f16: 2, s16: 2, s8: 1, u8: 1, b8: 1, bytePairs: 2, unsignedBytePairs: 2}[t]
}

func (t element) isCode() bool { return t == s8 || t == u8 }

type operation int

const (
	add operation = iota
	sub
	mul
	div
	fma     // a*b + c
	minimum // NaN if either is
	maximum
	atLeast // the first operand, raised to the second, which is not NaN
	atMost
	sqrt
	floor
	ceil
	round
	isEqual // comparisons yield a condition, which only choose takes
	isLess
	isLessOrEqual
	choose // condition, yes, no
	and
	or
	xor
	addInt
	subInt
	mulInt
	minInt
	maxInt
	toFloat
	toInt // to nearest even; the low byte of a NaN's result is zero
	shiftLeft
	shiftRight // arithmetic
	maxInt8    // on each of a lane's four bytes
	maxUint8
	addInt16 // on each of a lane's halves
	subInt16
	mulInt16
	replace // yields the second operand
)

// fieldOffset spells a field's offset with the names of go_asm.h. An embedded struct's field is written as Type.Field.
func fieldOffset(argument, field string) string {
	if embedded, inner, ok := strings.Cut(field, "."); ok {
		return fieldOffset(argument, embedded) + "+" + fieldOffset(embedded, inner)
	}
	return argument + "_" + field
}
