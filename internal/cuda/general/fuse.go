package general

import (
	"slices"

	"github.com/octane/octane/internal/cuda/kernel"
	"github.com/octane/octane/internal/expr"
	"github.com/octane/octane/internal/ops"
	"github.com/octane/octane/internal/plan"
)

// Fuse merges each Normalize with a Map of its result that follows it. A transformer
// needs a layer norm's result twice: as floats for the residual, and as codes for the next product.
func Fuse(program *plan.Program, target kernel.Target) {
	for i := 0; i+1 < len(program.Steps); i++ {
		if parts := slices.Clone(program.Steps[i : i+2]); follows(parts) && len(pairTactics(parts, target)) > 0 {
			program.Steps = slices.Replace(program.Steps, i, i+2, plan.Merge(parts))
		}
	}
}

func follows(parts []*plan.Step) bool {
	if _, ok := parts[0].Op.(ops.Normalize); !ok || len(parts) != 2 {
		return false
	}
	result, next := parts[0].Out[0], parts[1]
	m, ok := next.Op.(ops.Map)
	return ok && kernel.Computes(m.Expr) && slices.ContainsFunc(next.In, result.Same) && !slices.ContainsFunc(next.In, func(v plan.View) bool {
		return !v.Same(result) && v.Buffer.Kind != plan.Constant
	})
}

// pairTactics writes the Map's expression over the operands of the first step, as a second epilogue.
func pairTactics(parts []*plan.Step, target kernel.Target) []kernel.Tactic {
	first, next := *parts[0], parts[1]
	if slices.ContainsFunc(slices.Concat(first.Views(), next.Views()), unreachable) {
		return nil
	}
	first.Out, first.Operands = []plan.View{first.Out[0], next.Out[0]}, slices.Clone(first.Operands)
	args := each(next.In, func(v plan.View) *expr.Expr {
		if v.Same(first.Out[0]) {
			return storedBy(&first)
		}
		first.Operands = append(first.Operands, v)
		return expr.Arg(len(first.Operands), v.DType)
	})
	return groupTactics(&first, target, next.Op.(ops.Map).Expr.Bind(args...))
}
