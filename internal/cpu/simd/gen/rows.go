package main

import (
	"fmt"
	"strconv"
)

// operands names the matrices of a simd.Block, in the order in which kernels take them.
var operands = []string{"Dst", "A", "B", "C"}

// row is the current row of each matrix of a simd.Block.
type row struct {
	*builder
	starts []scalar
	types  []element
	column scalar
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

// eachVector loops along the row. It emits body twice: for whole vectors and for the rest.
func (r *row) eachVector(body func()) {
	r.column = r.register(0)
	limit := r.pointer("Columns")
	r.Add(limit, 1-r.lanes)
	r.while("vector", r.column, less, limit, func() {
		body()
		r.Add(r.column, r.lanes)
	})
	r.while("rest", r.column, less, r.Field("Columns"), func() {
		r.Add(r.column, r.Partial(r.Field("Columns"), body))
	})
}

func (r *row) place(operand int) address {
	return address{base: r.starts[operand], index: r.column, scale: r.types[operand].size()}
}

func (r *row) load(operand int) vector  { return r.Load(r.types[operand], r.place(operand)) }
func (r *row) float(operand int) vector { return r.loadFloat(r.types[operand], r.place(operand)) }
func (r *row) store(v vector)           { r.Store(r.types[0], r.place(0), v) }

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

// arithmetic emits the float32 primitives of package expr, under their names there.
func (b *builder) arithmetic() {
	type primitive struct {
		name string
		op   operation
	}
	unary, binary, ternary := []element{f32, f32}, []element{f32, f32, f32}, []element{f32, f32, f32, f32}
	direct := func(types []element, primitives ...primitive) {
		for _, p := range primitives {
			b.elementwise(p.name, types, func(x ...vector) vector { return b.Apply(p.op, x...) })
		}
	}
	direct(unary, primitive{"sqrt", sqrt}, primitive{"floor", floor}, primitive{"ceil", ceil}, primitive{"round", round})
	direct(binary, primitive{"add", add}, primitive{"sub", sub}, primitive{"mul", mul}, primitive{"div", div},
		primitive{"min", minimum}, primitive{"max", maximum})
	direct(ternary, primitive{"fma", fma})
	for _, p := range []primitive{{"eq", isEqual}, {"lt", isLess}, {"le", isLessOrEqual}} {
		b.elementwise(p.name, []element{b8, f32, f32}, func(x ...vector) vector {
			return b.Apply(choose, b.Apply(p.op, x...), b.Bits(1), b.Bits(0))
		})
	}
	b.elementwise("select", []element{f32, b8, f32, f32}, func(x ...vector) vector {
		return b.Apply(choose, b.Apply(isEqual, b.Apply(toFloat, x[0]), b.Bits(0)), x[2], x[1])
	})
	b.elementwise("leaky", ternary[:3], func(x ...vector) vector {
		return b.Apply(choose, b.Apply(isLess, x[0], b.Bits(0)), b.Apply(mul, x[0], x[1]), x[0])
	})
	for _, f := range []struct {
		name    string
		formula func(vector) vector
	}{{"neg", b.negate}, {"abs", b.abs}, {"exp", b.exp}} {
		b.elementwise(f.name, unary, func(x ...vector) vector { return f.formula(x[0]) })
	}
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
	b.elementwise("flip", []element{s32, s32}, func(x ...vector) vector { return b.Apply(xor, x[0], b.Bits(0x80808080)) })
}

// chains emits expr.Chain for each type of residual and of result.
func (b *builder) chains() {
	stored := []element{f32, f16, s8, u8}
	for _, result := range stored {
		b.chain(fmt.Sprintf("chain_%s", result), result, f32)
		for _, residual := range stored {
			b.chain(fmt.Sprintf("chain_%s_%s", result, residual), result, f32, residual)
		}
	}
}

func (b *builder) chain(name string, types ...element) {
	b.defineBlock(name, func() {
		factor, lo, hi := b.SplatField("Factor"), b.SplatField("Lo"), b.SplatField("Hi")
		b.eachRow(types, func(r *row) {
			r.eachVector(func() {
				y := r.load(1)
				if len(types) > 2 {
					b.Accumulate(lanewise, y, r.float(2), factor)
				}
				if y = b.clamp(y, lo, hi); types[0].isCode() {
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
