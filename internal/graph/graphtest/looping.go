package graphtest

import (
	"github.com/octane/octane/internal/expr"
	"github.com/octane/octane/internal/graph"
	"github.com/octane/octane/internal/ops"
	"github.com/octane/octane/internal/tensor"
)

// Looping returns a graph with a branch inside a loop. From the int64 scalar "start", it follows the
// Collatz sequence down to one, for at most 200 steps, and gives the numbers on the way as "sequence".
func Looping() *graph.Graph {
	build := func(describe func(b *graph.Builder, scalar func(name string) value)) *graph.Graph {
		g, err := graph.Build(func(b *graph.Builder) {
			describe(b, func(name string) value { return b.Input(name, tensor.Int64, nil) })
		})
		if err != nil {
			panic(err)
		}
		return g
	}
	n := expr.Arg(0, tensor.Int64)
	branch := func(formula *expr.Expr) *graph.Graph {
		return build(func(b *graph.Builder, scalar func(string) value) {
			b.Output("next", b.Add(ops.Map{Expr: formula}, scalar("n")))
		})
	}
	step := ops.If{Then: branch(n.Mul(n.Like(3)).Add(n.Like(1))), Else: branch(n.Div(n.Like(2)))}
	body := build(func(b *graph.Builder, scalar func(string) value) {
		_, x := scalar("turn"), scalar("n")
		next := b.Add(step, b.Add(ops.Map{Expr: expr.Apply(expr.OpAnd, n, n.Like(1)).Cast(tensor.Bool)}, x), x, x)
		b.Output("more", b.Add(ops.Map{Expr: n.Like(1).Less(n)}, next))
		b.Output("carried", next)
		b.Output("collected", next)
	})
	return build(func(b *graph.Builder, scalar func(string) value) {
		results := b.AddN(ops.Loop{Body: body, Carried: 1}, b.Const(tensor.Scalar[int64](200)), b.Const(tensor.Scalar(true)), scalar("start"))
		b.Output("sequence", results[1])
	})
}
