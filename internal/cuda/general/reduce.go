package general

import (
	"math"

	"github.com/octane/octane/internal/cuda/ptx"
	"github.com/octane/octane/internal/ops"
	"github.com/octane/octane/internal/tensor"
)

func (k *groupKernel) reduce(kind ops.Reduction) {
	end, r := k.end.begin(k.group), newReducer(kind, k.data.dtype)
	k.hold()
	var results []ptx.Value
	if kind == ops.ArgMax || kind == ops.ArgMin {
		results = k.search(r)
	} else {
		totals := r.start(k.Builder, k.totals())
		k.pass(func(it *item) { r.add(totals, it.vector, it.exists) })
		results = r.results(k.team.agree(totals, pairwise(r.combine)))
	}
	k.ExitIf(k.live.And(k.member.Eq(0)).Not())
	if kind == ops.Mean {
		results = r.mean(results, k.elements())
	}
	end.finish(results)
}

// search finds the position of each group's first extreme.
func (k *groupKernel) search(r reducer) []ptx.Value {
	n := k.totals()
	best := r.start(k.Builder, n) // then their positions
	for range n {
		best = append(best, k.Var(ptx.U32, math.MaxInt32))
	}
	k.pass(func(it *item) {
		for i, value := range convert(it.elements(), r.data, r.carried) {
			position := it.position.MulAdd(it.width/n, i/n)
			k.Guard(it.exists.And(beats(r.kind, value, position, best[i%n], best[n+i%n])), func() {
				best[i%n].Set(value)
				best[n+i%n].Set(position)
			})
		}
	})
	best = k.team.agree(best, func(x, y []ptx.Value) []ptx.Value {
		winners := make([]ptx.Value, 2*n)
		for i := range n {
			wins := beats(r.kind, x[i], x[n+i], y[i], y[n+i])
			winners[i], winners[n+i] = wins.Select(x[i], y[i]), wins.Select(x[n+i], y[n+i])
		}
		return winners
	})
	return convert(best[n:], tensor.Uint32, tensor.Int64)
}

// beats orders elements by value and then by position. NaN beats every number.
func beats(kind ops.Reduction, x, xAt, y, yAt ptx.Value) ptx.Value {
	better, equal := x.Gt(y), x.Eq(y)
	if kind == ops.ArgMin {
		better = x.Lt(y)
	}
	if x.Type.IsFloat() {
		xNaN, yNumber := x.Eq(x).Not(), y.Eq(y)
		better, equal = better.Or(xNaN.And(yNumber)), equal.Or(xNaN.And(yNumber.Not()))
	}
	return better.Or(equal.And(xAt.Lt(yAt)))
}
