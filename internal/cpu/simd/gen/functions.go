package main

import "math"

const signBit = 1 << 31

func (b *builder) negate(x vector) vector { return b.Apply(xor, x, b.Bits(signBit)) }
func (b *builder) abs(x vector) vector    { return b.Apply(and, x, b.Bits(signBit-1)) }

// polynomial evaluates by Horner's rule. The coefficients start with the constant.
func (b *builder) polynomial(x vector, coefficients ...float64) vector {
	last := len(coefficients) - 1
	sum := b.number(coefficients[last])
	for i := last - 1; i >= 0; i-- {
		b.Update(sum, fma, x, b.number(coefficients[i]))
	}
	return sum
}

// Adding roundingBias rounds a float to an integer, which the low bits then hold.
const roundingBias = 3 << 22

// splitExp writes exp(x) as fraction * 2^n. It returns n + roundingBias.
func (b *builder) splitExp(x vector) (fraction, biased vector) {
	const ln2High = 0.693359375 // few enough bits that its product with n is exact
	biased = b.Apply(fma, x, b.number(math.Log2E), b.number(roundingBias))
	n := b.Apply(sub, biased, b.number(roundingBias))
	r := b.Apply(fma, n, b.number(-ln2High), x)
	b.Accumulate(lanewise, r, n, b.number(ln2High-math.Ln2))
	return b.polynomial(r, 1, 1, 1./2, 1./6, 1./24, 1./120, 1./720, 1./5040), biased
}

func (b *builder) exp(x vector) vector {
	fraction, biased := b.splitExp(b.clamp(x, b.number(-104), b.number(89)))
	// Scaling in two halves reaches both the subnormals and infinity.
	n := b.Apply(subInt, biased, b.number(roundingBias))
	half := b.Shift(shiftRight, n, 1)
	return b.Apply(mul, b.Apply(mul, fraction, b.powerOfTwo(half)), b.powerOfTwo(b.Apply(subInt, n, half)))
}

func (b *builder) powerOfTwo(n vector) vector {
	return b.Apply(addInt, b.Shift(shiftLeft, n, 23), b.number(1))
}
