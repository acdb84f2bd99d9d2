package general

import (
	"github.com/octane/octane/internal/cuda/kernel"
	"github.com/octane/octane/internal/cuda/ptx"
	"github.com/octane/octane/internal/expr"
	"github.com/octane/octane/internal/ops"
	"github.com/octane/octane/internal/tensor"
)

// reducer sums, multiplies or takes the extremes of elements, as ops.Reduce does.
type reducer struct {
	kind                 ops.Reduction
	data, carried, final tensor.DType
}

func newReducer(kind ops.Reduction, data tensor.DType) reducer {
	r := reducer{kind, data, ops.Wide(data), ops.Wide(data)}
	switch {
	case r.selects():
		if r.final = data; !data.IsHalf() {
			r.carried = data
		}
	case data.IsQuantized() && kind != ops.Prod:
		r.carried = tensor.Int32
	}
	return r
}

func (r reducer) selects() bool { return r.kind != ops.Sum && r.kind != ops.Mean && r.kind != ops.Prod }

func (r reducer) identity(b *ptx.Builder) ptx.Value {
	return kernel.Constant(b, r.carried, ops.Reduce{Kind: r.kind}.Identity(r.carried))
}

// start returns the totals of no elements.
func (r reducer) start(b *ptx.Builder, count int) []ptx.Value {
	return each(make([]int, count), func(int) ptx.Value { return r.identity(b) })
}

func (r reducer) combine(x, y ptx.Value) ptx.Value {
	switch r.kind {
	case ops.Max:
		return x.MaxNaN(y)
	case ops.Min:
		return x.MinNaN(y)
	}
	step := expr.OpAdd
	if r.kind == ops.Prod {
		step = expr.OpMul
	}
	return kernel.Compute(x.Builder(), expr.Apply(step, expr.Arg(0, r.carried), expr.Arg(1, r.carried)), []ptx.Value{x, y})
}

// add takes a vector that was fetched under a condition into the totals: one for each element, or one for all.
func (r reducer) add(totals []ptx.Value, v vector, condition ptx.Value) {
	sums := r.kind == ops.Sum || r.kind == ops.Mean
	if sums && v.packed && r.data.IsQuantized() { // a dot product picks a byte and adds it
		for i := range v.width {
			total := totals[i%len(totals)]
			ptx.Dot4(total, v.registers[i/4], kernel.TypeOf(r.data), total.Builder().Var(ptx.U32, 1<<(8*(i%4))), ptx.S8)
		}
		return
	}
	for i, element := range convert(v.elements(), r.data, r.carried) {
		total := totals[i%len(totals)]
		combined := r.combine(total, element)
		if condition.Valid() && !sums { // what was not fetched is zero
			total.Builder().Guard(condition, func() { total.Set(combined) })
		} else {
			total.Set(combined)
		}
	}
}

func (r reducer) results(totals []ptx.Value) []ptx.Value { return convert(totals, r.carried, r.final) }

// mean divides results by a count.
func (r reducer) mean(results []ptx.Value, count ptx.Value) []ptx.Value {
	b, divisor := count.Builder(), convert([]ptx.Value{count}, tensor.Uint32, r.final)[0]
	if r.final != tensor.Float32 {
		quotient := expr.Arg(0, r.final).Div(expr.Arg(1, r.final))
		return each(results, func(sum ptx.Value) ptx.Value { return kernel.Compute(b, quotient, []ptx.Value{sum, divisor}) })
	}
	reciprocal := b.Var(ptx.F32, 1).Div(divisor)
	return each(results, func(sum ptx.Value) ptx.Value {
		quotient := sum.Mul(reciprocal)
		if r.data.IsQuantized() { // this must be the correctly rounded one, which a step of Newton's method gives
			return quotient.MulAdd(divisor.Neg(), sum).MulAdd(reciprocal, quotient)
		}
		return quotient
	})
}
