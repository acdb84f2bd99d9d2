package general

import (
	"math"
	"slices"

	"github.com/octane/octane/internal/cuda/kernel"
	"github.com/octane/octane/internal/cuda/ptx"
	"github.com/octane/octane/internal/expr"
	"github.com/octane/octane/internal/ops"
	"github.com/octane/octane/internal/plan"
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
		results = r.results(k.team.gather(totals, pairwise(r.combine), k.leaveToFirstWarp))
	}
	k.ExitIf(k.live.And(k.member.Eq(0)).Not())
	if kind == ops.Mean {
		results = r.mean(results, k.elements())
	}
	end.finish(results)
}

func (k *groupKernel) leaveToFirstWarp() { k.ExitIf(k.member.Ge(ptx.WarpSize / k.team.spacing)) }

// splitTactics reduce parts of each group and then the parts' results, so that a few long groups still fill the GPU.
func splitTactics(step *plan.Step, op ops.Reduce, target kernel.Target) (tactics []kernel.Tactic) {
	const leastLength, mostExactCodes = 1024, 1 << 16 // a float32 holds the sum of so many
	data, out := step.In[0], step.Out[0]
	length := data.Shape.Size() / out.Shape.Size()
	if op.Kind == ops.ArgMax || op.Kind == ops.ArgMin || length < 2 || length < leastLength && target.Wanted == nil || data.DType.IsQuantized() && length > mostExactCodes {
		return nil
	}
	axis := data.MemoryOrder()[slices.IndexFunc(data.MemoryOrder(), func(axis int) bool { return slices.Contains(op.Axes, axis) && data.Shape[axis] > 1 })]
	parts := min(data.Shape[axis], int(math.Sqrt(float64(length))))
	for data.Shape[axis]%parts != 0 {
		parts--
	}
	// The parts are a new first axis.
	data.Layout = data.Slice(axis, 0, data.Shape[axis]/parts, 1)
	data.Shape, data.Strides = slices.Insert(data.Shape, 0, parts), slices.Insert(data.Strides, 0, data.Shape[axis]*data.Strides[axis])
	shape, kind, wide := slices.Concat(tensor.Shape{parts}, out.Shape), op.Kind, newReducer(op.Kind, data.DType).final
	second := *step
	if kind == ops.Mean {
		mean := expr.Arg(0, wide).Div(expr.Number(wide, float64(length)))
		kind, second.Epilogue = ops.Sum, storedBy(step).Rewrite(func(node *expr.Expr) *expr.Expr {
			if node.Op == expr.OpArg && node.Bits == 0 {
				return mean
			}
			return node
		})
	}
	partial := []plan.View{plan.NewScratch(wide, shape)}
	first := &plan.Step{Op: ops.Reduce{Kind: kind, Axes: each(op.Axes, func(axis int) int { return axis + 1 })}, In: []plan.View{data}, Out: partial}
	second.Op, second.In = ops.Reduce{Kind: kind, Axes: []int{0}}, partial
	return chain("in parts", target, groupTactics(first, target), groupTactics(&second, target))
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
	best = k.team.gather(best, func(x, y []ptx.Value) []ptx.Value {
		winners := make([]ptx.Value, 2*n)
		for i := range n {
			wins := beats(r.kind, x[i], x[n+i], y[i], y[n+i])
			winners[i], winners[n+i] = wins.Select(x[i], y[i]), wins.Select(x[n+i], y[n+i])
		}
		return winners
	}, k.leaveToFirstWarp)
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
