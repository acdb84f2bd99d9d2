package cuda

import (
	"fmt"
	"math"
	"slices"
	"testing"

	"github.com/octane/octane/internal/backend/backendtest"
	"github.com/octane/octane/internal/cuda/cudatest"
	"github.com/octane/octane/internal/expr"
	"github.com/octane/octane/internal/graph"
	"github.com/octane/octane/internal/ops"
	"github.com/octane/octane/internal/tensor"
)

// recurrent has a state for each count of gates. Its operands are a reversed sequence, a constant for each unit, and a mask.
func recurrent(turns, batch, units int, gates ...int) (r ops.Recur, c backendtest.Case) {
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
	return r, backendtest.Case{Tolerance: backendtest.Single, Describe: func(b builder) *graph.Value {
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

func TestRecurrentKernelsMatchTheLoop(t *testing.T) {
	for name, l := range map[string]struct {
		turns, batch, units int
		gates               []int
		tiers               int // the newest, that have a kernel for it
	}{
		"one of each":   {1, 1, 1, []int{1}, 4},
		"odd sizes":     {5, 7, 37, []int{4, 0}, 4},
		"two exchanges": {5, 3, 64, []int{2, 1}, 4},
		"widest":        {5, 2, ops.MaxRecurUnits, []int{4, 0}, 1},
	} {
		r, c := recurrent(l.turns, l.batch, l.units, l.gates...)
		problem := c.Build(t)
		if !slices.ContainsFunc(problem.Graph.Nodes, func(node *graph.Node) bool { return graph.OpName(node.Op) == "Recur" }) {
			t.Fatalf("%s has become a loop", name)
		}
		for age, capability := range cudatest.Capabilities {
			t.Run(fmt.Sprint(name, "/", capability), func(t *testing.T) {
				t.Parallel()
				recurs := newCompiler(t, New(cudatest.Device(t, capability), 0, ""), untimed).Recurs(r, l.units)
				if recurs != (age < l.tiers) {
					t.Fatalf("the compiler's answer is %v", recurs)
				}
				if recurs {
					checkTactics(t, problem, capability, age)
				}
			})
		}
	}
}
