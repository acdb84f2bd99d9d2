package backendtest

import (
	"fmt"
	"math"

	"github.com/octane/octane/internal/expr"
	"github.com/octane/octane/internal/graph"
	"github.com/octane/octane/internal/ops"
	"github.com/octane/octane/internal/tensor"
)

// Recurrent has a state for each count of gates. Its operands are a reversed sequence, a constant for each unit, and a mask.
func Recurrent(turns, batch, units int, gates ...int) (r ops.Recur, c Case) {
	total, computed := 0, 0
	for _, count := range gates {
		total += count
	}
	arg := func(i int) *expr.Expr { return expr.Arg(i, tensor.Float32) }
	operands := total + len(gates)
	for i, count := range gates {
		computed += count
		next := arg(operands).Mul(arg(operands + 1)).Add(arg(total + (i+1)%len(gates)))
		for gate := range computed {
			next = expr.Apply(expr.OpTanh, next.Mul(next.Like(0.7)).Add(arg(gate)))
		}
		r.Updates = append(r.Updates, ops.Update{Gates: count, Expr: expr.Arg(operands+2, tensor.Bool).Select(next, arg(total+i))})
	}
	return r, Case{Name: fmt.Sprint(turns, batch, units, gates), Tolerance: Single, Describe: func(b *Builder) *graph.Value {
		weights := b.Narrow(b.Fixed(tensor.Float32, total*units, units), 1/math.Sqrt(float64(units)), tensor.Float32)
		in := []*graph.Value{weights, b.Fixed(tensor.Float32, total*units)}
		for range gates {
			in = append(in, b.In(tensor.Float32, batch, units))
		}
		sequence := b.Slice(b.Transpose(b.In(tensor.Float32, batch, turns, units), 1, 0, 2), 0, -1, -turns-1, -1)
		out := b.AddN(r, append(in, sequence, b.Fixed(tensor.Float32, units), b.In(tensor.Bool, turns, batch, 1))...)
		for _, state := range out[1:] {
			b.Output("", state)
		}
		return out[0]
	}}
}
