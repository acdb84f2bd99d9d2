package main

import (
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
