package main

import (
	"fmt"
	"math"
)

// conversions emits the casts that lose nothing, those from float32 to integers, and the moves that staging needs.
func (b *builder) conversions() {
	same := func(x ...vector) vector { return x[0] }
	float := func(x ...vector) vector { return b.Apply(toFloat, x[0]) }
	cast := func(to element, formula func(...vector) vector, from ...element) {
		for _, t := range from {
			b.elementwise(fmt.Sprintf("cast_%s_%s", t, to), []element{to, t}, formula)
		}
	}
	cast(f32, same, f32, f16)
	cast(f32, float, s8, u8, b8, s32)
	cast(s16, same, s8, u8)
	cast(s32, same, s8, u8)
	cast(s8, func(x ...vector) vector {
		return b.truncate(b.clamp(x[0], b.number(math.MinInt8), b.number(math.MaxInt8)))
	}, f32)
	cast(u8, func(x ...vector) vector { return b.truncate(b.clamp(x[0], b.number(0), b.number(math.MaxUint8))) }, f32)
	cast(s32, func(x ...vector) vector {
		saturated := b.Apply(choose, b.Apply(isLess, x[0], b.number(1<<31)), b.truncate(x[0]), b.Bits(math.MaxInt32))
		return b.Apply(choose, b.Apply(isEqual, x[0], x[0]), saturated, b.Bits(0))
	}, f32)
	b.widen(s8, bytePairs)
	b.widen(u8, unsignedBytePairs)
	b.elementwise("flip", []element{s32, s32}, func(x ...vector) vector { return b.Apply(xor, x[0], b.Bits(0x80808080)) })
}

func (b *builder) truncate(x vector) vector {
	return b.Apply(toInt, b.Apply(choose, b.Apply(isLess, x, b.Bits(0)), b.Apply(ceil, x), b.Apply(floor, x)))
}

// widen emits a cast of whole vectors of pairs to int16.
func (b *builder) widen(from, pair element) {
	b.defineBlock(fmt.Sprintf("widen_%s", from), func() {
		b.eachRow([]element{s32, pair}, func(r *row) { r.eachWholeVector(func() { r.store(r.load(1)) }) })
	})
}

// chains emits expr.Chain for each type of residual and of result, and its variant that scales A instead of adding B.
func (b *builder) chains() {
	stored := []element{f32, f16, s8, u8}
	for _, result := range stored {
		b.chain(fmt.Sprintf("chain_%s", result), []element{result, f32}, func(r *row, _ vector) vector { return r.load(1) })
		for _, t := range stored {
			b.chain(fmt.Sprintf("chain_%s_%s", result, t), []element{result, f32, t}, func(r *row, factor vector) vector {
				y := r.load(1)
				b.Accumulate(lanewise, y, r.float(2), factor)
				return y
			})
			b.chain(fmt.Sprintf("scale_%s_%s", result, t), []element{result, t}, func(r *row, factor vector) vector {
				return b.Apply(mul, r.float(1), factor)
			})
		}
	}
}

func (b *builder) chain(name string, types []element, head func(r *row, factor vector) vector) {
	b.defineBlock(name, func() {
		factor, lo, hi := b.SplatField("Factor"), b.SplatField("Lo"), b.SplatField("Hi")
		b.eachRow(types, func(r *row) {
			r.eachVector(func() {
				y := b.clamp(head(r, factor), lo, hi)
				if types[0].isCode() {
					y = b.Apply(toInt, y)
				}
				r.store(y)
			})
		})
	})
}

// transpose emits a kernel that mirrors A, of Columns x Rows words, into Dst. Both are multiples of the lanes.
func (b *builder) transpose() {
	b.defineBlock("transpose", func() {
		dst, top, row := b.pointer("Dst"), b.pointer("A"), b.register(0)
		b.doWhile("rows", row, less, b.Field("Rows"), func() {
			src, column, to := b.register(top), b.register(0), b.Register()
			b.doWhile("square", column, less, b.Field("Columns"), func() {
				square := make([]vector, b.lanes)
				for i := range square {
					square[i] = b.Load(f32, at(src, 0))
					b.Add(src, b.Field("AStride"))
				}
				b.Move(to, dst)
				for _, v := range b.Transpose(square) {
					b.Store(f32, address{base: to, index: column, scale: 4}, v)
					b.Add(to, b.Field("DstStride"))
				}
				b.Add(column, b.lanes)
			})
			b.Move(dst, to)
			b.Add(top, b.vectorBytes())
			b.Add(row, b.lanes)
		})
	})
}

// splat emits a kernel that fills each row of Dst with the first word of that row of A.
func (b *builder) splat() {
	b.defineBlock("splat", func() {
		b.eachRow([]element{f32, f32}, func(r *row) {
			v := b.Splat(at(r.starts[1], 0))
			r.eachVector(func() { r.store(v) })
		})
	})
}

// interleave emits kernels that turn the planes A, B and C of one row into pixels. Columns counts whole vectors of words.
func (b *builder) interleave() {
	for _, size := range []int{1, 4} {
		b.defineBlock(fmt.Sprint("interleave", size), func() {
			b.eachRow([]element{f32, f32, f32, f32}, func(r *row) {
				r.eachWholeVector(func() {
					planes := []vector{r.load(1), r.load(2), r.load(3)}
					if size == 1 {
						planes = b.interleaveBytes(planes)
					}
					b.StoreTriples(r.starts[0], planes)
					b.Add(r.starts[0], 3*b.vectorBytes())
				})
			})
		})
	}
}

// interleaveBytes turns a word of each plane into the three words of those four pixels.
func (b *builder) interleaveBytes(planes []vector) []vector {
	words := []vector{b.Bits(0), b.Bits(0), b.Bits(0)}
	for i := range 12 {
		v, distance := planes[i%3], 8*(i%4-i/3)
		if distance > 0 {
			v = b.Shift(shiftLeft, v, distance)
		} else if distance < 0 {
			v = b.Shift(shiftRight, v, -distance)
		}
		b.Update(words[i/4], or, b.Apply(and, v, b.Bits(0xff<<(i%4*8))))
	}
	return words
}
