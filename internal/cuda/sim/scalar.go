package sim

import (
	"math"

	"github.com/x448/float16"
)

// scalar is an instruction's type.
type scalar struct {
	kind byte // 'b', 'u', 's' or 'f'
	bits uint8
	pair bool // two of them share a register
}

var (
	f16 = scalar{kind: 'f', bits: 16}
	f32 = scalar{kind: 'f', bits: 32}
	s32 = scalar{kind: 's', bits: 32}

	predicate = scalar{kind: 'b', bits: 1}
)

var scalars = map[string]scalar{
	"pred": predicate, "f16": f16, "f16x2": {'f', 16, true}, "f32": f32, "f64": {kind: 'f', bits: 64},
	"b8": {kind: 'b', bits: 8}, "b16": {kind: 'b', bits: 16}, "b32": {kind: 'b', bits: 32}, "b64": {kind: 'b', bits: 64},
	"u8": {kind: 'u', bits: 8}, "u16": {kind: 'u', bits: 16}, "u32": {kind: 'u', bits: 32}, "u64": {kind: 'u', bits: 64},
	"s8": {kind: 's', bits: 8}, "s16": {kind: 's', bits: 16}, "s32": s32, "s64": {kind: 's', bits: 64},
}

func (t scalar) isFloat() bool  { return t.kind == 'f' }
func (t scalar) isSigned() bool { return t.kind == 's' }
func (t scalar) bytes() int     { return int(t.bits / 8) }

// extend widens an integer to 64 bits.
func (t scalar) extend(x uint64) uint64 {
	unused := (64 - t.bits) & 63
	if t.isSigned() {
		return uint64(int64(x<<unused) >> unused)
	}
	return x << unused >> unused
}

func (t scalar) less(x, y uint64) bool {
	if t.isSigned() {
		return int64(t.extend(x)) < int64(t.extend(y))
	}
	return t.extend(x) < t.extend(y)
}

// limits returns an integer type's least and greatest values, extended.
func (t scalar) limits() (least int64, greatest uint64) {
	if t.isSigned() {
		return -1 << (t.bits - 1), 1<<(t.bits-1) - 1
	}
	return 0, t.extend(math.MaxUint64)
}

func (t scalar) float(x uint64) float64 {
	switch t.bits {
	case 32:
		return float64(math.Float32frombits(uint32(x)))
	case 16:
		return float64(float16.Frombits(uint16(x)).Float32())
	}
	return math.Float64frombits(x)
}

// round returns the nearest float of type t. Every NaN becomes the one that hardware makes.
func (t scalar) round(x float64) uint64 {
	switch {
	case math.IsNaN(x):
		return 1<<(t.bits-1) - 1
	case t.bits == 32:
		return uint64(math.Float32bits(float32(x)))
	case t.bits == 16:
		return uint64(float16.Fromfloat32(roundToOdd(x)).Bits())
	}
	return math.Float64bits(x)
}

// roundToOdd narrows x so that rounding it further is as good as rounding once.
func roundToOdd(x float64) float32 {
	narrow := float32(x)
	if float64(narrow) == x || math.Float32bits(narrow)&1 == 1 {
		return narrow
	}
	return math.Nextafter32(narrow, float32(math.Copysign(math.Inf(1), x-float64(narrow))))
}

func boolean(b bool) uint64 {
	if b {
		return 1
	}
	return 0
}

// operation computes one lane's result. It ignores the operands that its instruction lacks.
type operation func(a, b, c uint64) uint64

// lanewise makes the statement apply an operation to its operands after the first.
func (s *statement) lanewise(op operation) {
	d, a, b, c := s.lanewiseOperands()
	width := widthOf(s.operands[0])
	s.run = func(w *warp, active mask) {
		to, x, y, z := &w.values[d], &w.values[a], &w.values[b], &w.values[c]
		for lane := range active.lanes() {
			to[lane] = op(x[lane], y[lane], z[lane]) & width
		}
		w.define(d, active, w.defined[a]&w.defined[b]&w.defined[c])
	}
}

func (s *statement) lanewiseOperands() (d, a, b, c register) {
	at := func(i int) register { return s.register(s.operands[min(i, len(s.operands)-1)]) }
	return at(0), at(1), at(2), at(3)
}
