package kernel

import (
	"slices"

	"github.com/octane/octane/internal/cuda/ptx"
	"github.com/octane/octane/internal/expr"
	"github.com/octane/octane/internal/tensor"
)

// Unpack takes 32-bit words apart into elements, as if each had been loaded with TypeOf.
func Unpack(words []ptx.Value, t tensor.DType) []ptx.Value {
	var elements []ptx.Value
	for i, word := range words {
		switch {
		case t == tensor.Float16:
			low, high := word.Split(ptx.F16)
			elements = append(elements, low, high)
		case t.Size() == 1:
			elements = append(elements, word.As(ptx.U32).Bytes(TypeOf(t))...)
		case t.Size() == 2:
			elements = append(elements, word.As(RegisterOf(t)).Field(0, 16), word.As(RegisterOf(t)).Shr(16))
		case t.Size() == 4:
			elements = append(elements, word.As(TypeOf(t)))
		case i%2 == 1:
			elements = append(elements, words[i-1].Join(word).As(TypeOf(t)))
		}
	}
	return elements
}

// ComputeWords emits e for several elements, operands[i][j] being operand i of element j, and
// packs the results into 32-bit words. Elements that do not fill the last word are followed by junk.
func ComputeWords(b *ptx.Builder, e *expr.Expr, operands [][]ptx.Value) []ptx.Value {
	elements := make([]*emitter, len(operands[0]))
	for j := range elements {
		elements[j] = newEmitter(b, e, make([]ptx.Value, len(operands)))
		for i := range operands {
			elements[j].operands[i] = operands[i][j]
		}
	}
	emit, pack := packing(Native(e))
	perWord := max(1, 4/e.Type.Size())
	var words []ptx.Value
	for group := range slices.Chunk(elements, perWord) {
		values := make([]ptx.Value, perWord)
		for j := range values {
			values[j] = emit(group[min(j, len(group)-1)])
		}
		if e.Type.Size() == 8 {
			low, high := values[0].Split(ptx.U32)
			words = append(words, low, high)
		} else {
			words = append(words, pack(values))
		}
	}
	return words
}

// packing splits e into what is done to each element and what is done to a word's elements together.
func packing(e *expr.Expr) (emit func(*emitter) ptx.Value, pack func([]ptx.Value) ptx.Value) {
	emit = func(m *emitter) ptx.Value { return m.stored(e) }
	narrows := e.Op == expr.OpCast && e.Args[0].Type == tensor.Float32
	switch {
	case narrows && e.Type.IsQuantized():
		return func(m *emitter) ptx.Value { return m.toInteger(e.Args[0], e.Type, ptx.S32) },
			func(v []ptx.Value) ptx.Value { return ptx.PackSaturated(TypeOf(e.Type), v) }
	case narrows && e.Type == tensor.Float16:
		return func(m *emitter) ptx.Value { return m.value(e.Args[0]) },
			func(v []ptx.Value) ptx.Value { return ptx.PackHalves(v[0], v[1]) }
	case e.Type == tensor.Float16:
		return emit, func(v []ptx.Value) ptx.Value { return v[0].Join(v[1]) }
	case e.Type.Size() == 1:
		return emit, ptx.PackBytes
	case e.Type.Size() == 2:
		return emit, func(v []ptx.Value) ptx.Value { return v[0].Permute(v[1], 0x5410).As(ptx.U32) }
	}
	return emit, func(v []ptx.Value) ptx.Value { return v[0].As(ptx.U32) }
}
