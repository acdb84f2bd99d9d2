package general

import (
	"math"

	"github.com/octane/octane/internal/cuda/ptx"
	"github.com/octane/octane/internal/ops"
	"github.com/octane/octane/internal/tensor"
)

// elementwise computes something of an element, which belongs to the thread's group with the given number.
type elementwise func(x ptx.Value, group int) ptx.Value

func itself(x ptx.Value, _ int) ptx.Value { return x }

// fold sums a function of the elements over each group, or takes its maximum.
func (k *groupKernel) fold(kind ops.Reduction, f elementwise) []ptx.Value {
	r := newReducer(kind, tensor.Float32)
	totals := r.start(k.Builder, k.totals())
	k.pass(func(it *item) {
		parts := make([]ptx.Value, len(totals))
		for i, x := range it.values {
			group := i % len(totals)
			if x = f(x, group); parts[group].Valid() {
				x = r.combine(parts[group], x)
			}
			parts[group] = x
		}
		for i, total := range totals {
			total.Set(it.exists.Select(r.combine(total, parts[i]), total))
		}
	})
	return k.team.agree(totals, pairwise(r.combine))
}

// store ends the kernel with a function of each element. The assembler shares what a fold has computed of held elements.
func (k *groupKernel) store(f elementwise) {
	k.ExitIf(k.live.Not())
	k.pass(func(it *item) {
		k.If(it.exists, func() {
			if it.end == nil {
				it.end = k.end.begin(it.coordinates)
			}
			it.end.finish(each(sequence(0, it.width), func(i int) ptx.Value { return f(it.values[i], i%k.totals()) }))
		})
	})
}

// maskedSoftmax gives zeros where every element is minus infinity.
type maskedSoftmax struct{ ops.Softmax }

func (k *groupKernel) softmax(log, masked bool) {
	k.hold()
	greatest := k.fold(ops.Max, itself)
	if masked {
		greatest = each(greatest, func(x ptx.Value) ptx.Value { return x.MaxNaN(-math.MaxFloat32) })
	}
	shifted := func(x ptx.Value, group int) ptx.Value { return x.Sub(greatest[group]) }
	exp := func(x ptx.Value, group int) ptx.Value { return shifted(x, group).Mul(math.Log2E).Approx(ptx.Exp2) }
	sums := k.fold(ops.Sum, exp)
	if log {
		logs := each(sums, func(sum ptx.Value) ptx.Value { return sum.Approx(ptx.Log2).Mul(math.Ln2) })
		k.store(func(x ptx.Value, group int) ptx.Value { return shifted(x, group).Sub(logs[group]) })
		return
	}
	factors := each(sums, normalizer)
	k.store(func(x ptx.Value, group int) ptx.Value { return exp(x, group).Mul(factors[group]) })
}

// normalizer is the reciprocal of a sum of exponentials, which is at least one unless all are zero.
func normalizer(sum ptx.Value) ptx.Value { return sum.MaxNaN(0.5).Approx(ptx.Reciprocal) }

// normalize takes the variance around the mean, in a pass of its own: from the sum of squares it would cancel.
func (k *groupKernel) normalize(op ops.Normalize) {
	share := k.Var(ptx.F32, 1).Div(k.elements().Convert(ptx.F32))
	k.hold()
	centred := itself
	if !op.RMS {
		means := each(k.fold(ops.Sum, itself), func(sum ptx.Value) ptx.Value { return sum.Mul(share) })
		centred = func(x ptx.Value, group int) ptx.Value { return x.Sub(means[group]) }
	}
	squares := k.fold(ops.Sum, func(x ptx.Value, group int) ptx.Value { return centred(x, group).Mul(centred(x, group)) })
	factors := each(squares, func(sum ptx.Value) ptx.Value { return sum.MulAdd(share, op.Epsilon).Approx(ptx.ReciprocalSqrt) })
	k.store(func(x ptx.Value, group int) ptx.Value { return centred(x, group).Mul(factors[group]) })
}
