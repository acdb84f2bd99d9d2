package main

import (
	"math"

	"github.com/octane/octane/internal/expr"
	"github.com/octane/octane/internal/tensor"
)

// statistics emits the kernels that combine the elements of each row.
func (b *builder) statistics() {
	perRow := func(name string, body func(*row)) {
		b.defineBlock(name, func() { b.eachRow([]element{f32, f32}, body) })
	}
	perRow("row_add", func(r *row) { r.storeFirst(r.combine(add, 0, r.source)) })
	perRow("log_softmax", (*row).logSoftmax)
	b.bundling(func() {
		perRow("row_max", func(r *row) { r.storeFirst(r.combine(maximum, math.Inf(-1), r.source)) })
		perRow("row_min", func(r *row) { r.storeFirst(r.combine(minimum, math.Inf(1), r.source)) })
		perRow("softmax", (*row).softmax)
		perRow("normalize", func(r *row) { r.standardize(r.mean(r.source)) })
		perRow("normalize_rms", func(r *row) { r.standardize(r.Bits(0)) })
	})
}

func (r *row) source() vector { return r.load(1) }

func (r *row) storeFirst(v vector) {
	r.Partial(1, func() { r.Store(f32, at(r.starts[0], 0), v) })
}

// combine folds the terms of a row, and leaves the result in every lane.
func (r *row) combine(op operation, identity float64, term func() vector) vector {
	total := r.number(identity)
	r.eachVector(func() { r.Update(total, op, r.Pad(r.merge(op, term()), identity)) })
	return r.Across(op, total)
}

// mean expects Factor to be the number of columns.
func (r *row) mean(term func() vector) vector {
	return r.Apply(div, r.combine(add, 0, term), r.SplatField("Factor"))
}

// standardize expects Lo to be epsilon.
func (r *row) standardize(mean vector) {
	variance := r.mean(func() vector {
		deviation := r.Apply(sub, r.source(), mean)
		return r.Apply(mul, deviation, deviation)
	})
	scale := r.Apply(div, r.number(1), r.Apply(sqrt, r.Apply(add, variance, r.SplatField("Lo"))))
	r.eachVector(func() { r.store(r.Apply(mul, r.Apply(sub, r.source(), mean), scale)) })
}

// softmax raises the greatest score to Lo, and the sum to Hi: they decide what a row of minus infinity gives.
func (r *row) softmax() {
	top := r.Apply(atLeast, r.combine(atLeast, math.Inf(-1), r.source), r.SplatField("Lo"))
	total := r.combine(add, 0, func() vector {
		weight := r.normalExp(r.Apply(sub, r.source(), top))
		r.store(weight)
		return weight
	})
	scale := r.Apply(div, r.number(1), r.Apply(atLeast, total, r.SplatField("Hi")))
	r.eachVector(func() { r.store(r.Apply(mul, r.load(0), scale)) })
}

func (r *row) logSoftmax() {
	top := r.combine(atLeast, math.Inf(-1), r.source)
	total := r.combine(add, 0, func() vector { return r.normalExp(r.Apply(sub, r.source(), top)) })
	logarithm := r.evaluate(expr.Apply(expr.OpLog, expr.Arg(0, tensor.Float32)), total)
	r.eachVector(func() { r.store(r.Apply(sub, r.Apply(sub, r.source(), top), logarithm)) })
}
