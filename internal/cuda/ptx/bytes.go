package ptx

type byteOf struct {
	word  Value
	index int
}

// Bytes takes a word apart into four integers of type U8 or S8, extended to 32 bits.
func (v Value) Bytes(t Type) []Value {
	word, values := v.b.Var(U32, v), make([]Value, 4) // a copy, in case v is overwritten before ByteToFloat
	for i := range values {
		extension := 0x4440
		if t == S8 {
			extension = (8 + i) * 0x1110
		}
		values[i] = word.Permute(0, extension+i).As(t.inRegister())
		v.b.bytes[values[i]] = byteOf{word, i}
	}
	return values
}

// ByteToFloat converts an extended 8-bit integer to float32. The instruction that converts
// bytes is four times slower than this: putting the byte into the mantissa of 2^23, and subtracting.
func (v Value) ByteToFloat() Value {
	const power = 0x4b000000
	source, ok := v.b.bytes[v]
	if !ok {
		source.word = v.As(U32)
	}
	bias := 0
	if v.Type.IsSigned() {
		source.word, bias = source.word.Xor(0x80808080), 128
	}
	return source.word.Permute(power, 0x7440+source.index).As(F32).Sub(1<<23 + bias)
}
