package main

import (
	"fmt"
	"math/bits"
	"strconv"
)

// ring is arithmetic on float32, or on integers that wrap.
type ring struct {
	*builder
	element element
}

func (r ring) add(x, y vector) vector {
	return r.Apply(map[element]operation{f32: add, s32: addInt, s16: addInt16}[r.element], x, y)
}

func (r ring) sub(x, y vector) vector {
	return r.Apply(map[element]operation{f32: sub, s32: subInt, s16: subInt16}[r.element], x, y)
}

func (r ring) times(k int, x vector) vector {
	switch r.element {
	case f32:
		return r.Apply(mul, x, r.number(float64(k)))
	case s16:
		return r.Apply(mulInt16, x, r.Bits(uint32(uint16(k))*0x10001))
	}
	return r.Shift(shiftLeft, x, bits.TrailingZeros(uint(k))) // only powers of two occur
}

// plus is y + k*x.
func (r ring) plus(y vector, k int, x vector) vector {
	if r.element == f32 {
		return r.Apply(fma, r.number(float64(k)), x, y)
	}
	return r.add(y, r.times(k, x))
}

// scheme is Winograd's F(outputs, 3) along one axis, at the points 0, ±1, ±2 and infinity. The
// filter's transform is scaled to whole numbers, so the result comes out gain times too large.
type scheme struct {
	outputs, gain        int
	data, filter, result func(r ring, x []vector) []vector
}

var schemes = []scheme{
	{
		outputs: 2, gain: 2,
		data: func(r ring, d []vector) []vector {
			return []vector{r.sub(d[0], d[2]), r.add(d[1], d[2]), r.sub(d[2], d[1]), r.sub(d[1], d[3])}
		},
		filter: func(r ring, g []vector) []vector {
			ends := r.add(g[0], g[2])
			return []vector{r.times(2, g[0]), r.add(ends, g[1]), r.sub(ends, g[1]), r.times(2, g[2])}
		},
		result: func(r ring, m []vector) []vector {
			return []vector{r.add(r.add(m[1], m[2]), m[0]), r.sub(r.sub(m[1], m[2]), m[3])}
		},
	},
	{
		// A factor of four is left from the last point of the filter to the result, so that filters fit int16.
		outputs: 4, gain: 24,
		data: func(r ring, d []vector) []vector {
			even, odd := r.plus(d[4], -4, d[2]), r.plus(d[3], -4, d[1])
			near, far := r.sub(d[4], d[2]), r.sub(d[3], d[1])
			return []vector{
				r.plus(near, 4, r.sub(d[0], d[2])), r.add(even, odd), r.sub(even, odd),
				r.plus(near, 2, far), r.plus(near, -2, far), r.plus(r.sub(d[5], d[3]), -4, far),
			}
		},
		filter: func(r ring, g []vector) []vector {
			ends, spread := r.add(g[0], g[2]), r.plus(g[0], 4, g[2])
			return []vector{
				r.times(6, g[0]), r.times(-4, r.add(ends, g[1])), r.times(-4, r.sub(ends, g[1])),
				r.plus(spread, 2, g[1]), r.plus(spread, -2, g[1]), r.times(6, g[2]),
			}
		},
		result: func(r ring, m []vector) []vector {
			sum1, difference1, sum2, difference2 := r.add(m[1], m[2]), r.sub(m[1], m[2]), r.add(m[3], m[4]), r.sub(m[3], m[4])
			return []vector{
				r.add(r.add(sum1, sum2), m[0]), r.plus(difference1, 2, difference2),
				r.plus(sum1, 4, sum2), r.plus(r.plus(difference1, 8, difference2), 4, m[5]),
			}
		},
	},
}

func (b *builder) winograd() {
	for _, s := range schemes {
		emit := func(part string, t element, side int, along func(ring, []vector) []vector, finish func(column scalar) func(vector) vector) {
			name := fmt.Sprintf("winograd%d_%s_%s", s.outputs, part, t)
			b.define(name, "Transform", strconv.Quote(name), func() { ring{b, t}.transform(side, along, finish) })
		}
		asItIs := func(scalar) func(vector) vector { return func(v vector) vector { return v } }
		for _, t := range []element{f32, s16} {
			emit("data", t, s.outputs+2, s.data, asItIs)
			emit("filter", t, 3, s.filter, asItIs)
		}
		for _, t := range []element{f32, s32} {
			emit("result", t, s.outputs+2, s.result, func(column scalar) func(vector) vector { return ring{b, t}.rescale(s.gain*s.gain, column) })
		}
	}
}

// rescale divides by the gain, and applies the column's scale and bias. An integer is a multiple
// of the gain that may have wrapped: the odd factor has an inverse, and the even one costs the top bits.
func (r ring) rescale(gain int, column scalar) func(vector) vector {
	load := func(field string) vector {
		return r.Load(f32, address{base: r.pointer(field), index: column, scale: 1})
	}
	scale, bias := load("Scale"), load("Bias")
	if r.element == f32 {
		scale = r.Apply(div, scale, r.number(float64(gain)))
	}
	twos := bits.TrailingZeros(uint(gain))
	odd, inverse := uint32(gain>>twos), uint32(1)
	for range 5 { // Newton's method doubles the number of right bits
		inverse *= 2 - odd*inverse
	}
	return func(v vector) vector {
		if r.element != f32 {
			if odd > 1 {
				v = r.Apply(mulInt, v, r.Bits(inverse))
			}
			v = r.Apply(toFloat, r.Shift(shiftRight, v, twos))
		}
		return r.Apply(fma, v, scale, bias)
	}
}

// transform applies along to the columns of each square, and then to the rows of what that leaves in Spare.
func (r ring) transform(side int, along func(ring, []vector) []vector, finish func(column scalar) func(vector) vector) {
	src, dst, spare := r.local(r.Field("Src")), r.local(r.Field("Dst")), r.pointer("Spare")
	between := func(i, j int) address { return at(spare, (i*side+j)*r.vectorBytes()) }
	r.repeat("tile", r.Field("Tiles"), func() {
		column := r.register(0)
		r.doWhile("vector", column, less, r.Field("Bytes"), func() {
			line, height := r.register(src), 0
			for j := range side {
				cursor, x := r.register(line), make([]vector, side)
				for i := range x {
					x[i] = r.Load(f32, address{base: cursor, index: column, scale: 1})
					r.Add(cursor, r.Field("SrcRow"))
				}
				y := along(r, x)
				for i, v := range y {
					r.Store(f32, between(i, j), v)
				}
				height = len(y)
				r.Add(line, r.Field("SrcColumn"))
			}
			line = r.register(dst)
			last := finish(column)
			for i := range height {
				cursor, x := r.register(line), make([]vector, side)
				for j := range x {
					x[j] = r.Load(f32, between(i, j))
				}
				for _, v := range along(r, x) {
					r.Store(f32, address{base: cursor, index: column, scale: 1}, last(v))
					r.Add(cursor, r.Field("DstColumn"))
				}
				r.Add(line, r.Field("DstRow"))
			}
			r.Add(column, r.vectorBytes())
		})
		r.Add(src, r.Field("SrcTile"))
		r.Add(dst, r.Field("DstTile"))
	})
}
