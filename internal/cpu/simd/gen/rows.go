package main

import (
	"fmt"
	"slices"
	"strconv"
)

// operands names the matrices of a simd.Block, in the order in which kernels take them.
var operands = []string{"Dst", "A", "B", "C"}

// row is the current row of each matrix of a simd.Block.
type row struct {
	*builder
	starts  []scalar
	types   []element
	column  scalar
	members int // of the bundles that the current loop loads
}

func (b *builder) defineBlock(name string, body func()) {
	b.define(name, "Block", strconv.Quote(name), body)
}

// eachRow loops over the rows of matrices of the given types, the result's first.
func (b *builder) eachRow(types []element, body func(*row)) {
	r := &row{builder: b, types: types}
	for i := range types {
		r.starts = append(r.starts, b.pointer(operands[i]))
	}
	left := b.pointer("Rows")
	b.doWhile("row", 0, less, left, func() {
		body(r)
		for i, start := range r.starts {
			b.Add(start, b.Field(operands[i]+"Stride"))
		}
		b.Add(left, -1)
	})
}

// eachWholeVector loops along the row, first in bundles if the kernel asks for those.
func (r *row) eachWholeVector(body func()) {
	r.column = r.register(0)
	for _, r.members = range slices.Compact([]int{max(1, r.bundled), 1}) {
		limit := r.pointer("Columns")
		r.Add(limit, 1-r.members*r.lanes)
		r.while("vector", r.column, less, limit, func() {
			body()
			r.Add(r.column, r.members*r.lanes)
		})
	}
}

// eachVector loops along the row. It emits body for whole vectors and for the rest.
func (r *row) eachVector(body func()) {
	r.eachWholeVector(body)
	r.while("rest", r.column, less, r.Field("Columns"), func() {
		r.Add(r.column, r.Partial(r.Field("Columns"), body))
	})
}

func (r *row) place(operand, member int) address {
	size := r.types[operand].size()
	return address{base: r.starts[operand], index: r.column, scale: size, offset: member * r.lanes * size}
}

func (r *row) load(operand int) vector {
	members := make(bundle, r.members)
	for i := range members {
		members[i] = r.Load(r.types[operand], r.place(operand, i))
	}
	if len(members) == 1 {
		return members[0]
	}
	return members
}

func (r *row) float(operand int) vector { return r.loadFloat(r.types[operand], r.place(operand, 0)) }

func (r *row) store(v vector) {
	member := 0
	across([]vector{v}, func(own []vector) vector {
		r.Store(r.types[0], r.place(0, member), own[0])
		member++
		return nil
	})
}

// elementwise emits a kernel that applies formula to what Load makes of each operand.
func (b *builder) elementwise(name string, types []element, formula func(x ...vector) vector) {
	b.defineBlock(name, func() {
		b.eachRow(types, func(r *row) {
			r.eachVector(func() {
				x := make([]vector, len(types)-1)
				for i := range x {
					x[i] = r.load(i + 1)
				}
				r.store(formula(x...))
			})
		})
	})
}

// conversions emits the casts that lose nothing, and the moves that staging needs.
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
	b.widen(s8, bytePairs)
	b.widen(u8, unsignedBytePairs)
	b.elementwise("flip", []element{s32, s32}, func(x ...vector) vector { return b.Apply(xor, x[0], b.Bits(0x80808080)) })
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
