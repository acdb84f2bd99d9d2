package quant

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/octane/octane/internal/expr"
	"github.com/octane/octane/internal/graph"
	"github.com/octane/octane/internal/ops"
	"github.com/octane/octane/internal/tensor"
)

// randomStep makes a value of shape 2x8x4x4 from two others.
func (n net) randomStep(name string, x, y *graph.Value) *graph.Value {
	slice := func(v *graph.Value, axis, from, to, step int) *graph.Value {
		return n.Add(ops.Slice{Axes: []int{axis}, Steps: []int{step}}, v, n.Ints(from), n.Ints(to))
	}
	window := ops.Window{Kernel: []int{3, 3}, Pads: []int{1, 1, 1, 1}}
	switch n.random.IntN(16) {
	case 0:
		return n.conv(name, x, 8, 1)
	case 1:
		return n.relu(n.uneven(n.conv(name, x, 8, 3), 5))
	case 2:
		return n.relu(n.binary(expr.OpAdd, n.conv(name, x, 8, 1), y))
	case 3:
		return n.binary(expr.OpAdd, n.conv(name, x, 8, 3), n.conv(name+".side", y, 8, 1+2*n.random.IntN(2)))
	case 4:
		return n.apply(func(x *expr.Expr) *expr.Expr { return expr.Clamp(x, -1, 2) }, n.grouped(name, x, 8, 3, 1, 2<<n.random.IntN(3)))
	case 5:
		return n.apply(expr.Gelu, n.conv(name, n.Add(ops.Concat{Axis: 1}, x, y), 8, 1))
	case 6:
		return n.Add(ops.Concat{Axis: 1}, slice(x, 1, 7, 0, -2), slice(y, 1, 2, 6, 1))
	case 7:
		return n.Add(ops.Concat{Axis: 2}, slice(x, 2, 0, 2, 1), slice(y, 2, 2, 4, 1))
	case 8:
		return n.Add(ops.Pool{Window: window, Average: n.random.IntN(2) == 0}, x)
	case 9:
		return n.shuffle(x)
	case 10:
		return n.binary(expr.OpMul, x, n.apply(expr.Sigmoid, n.conv(name, n.mean(y), 8, 1)))
	case 11:
		return n.dense(name, x, 4)
	case 12:
		return n.Add(ops.Normalize{Axes: []int{1, 2}, Epsilon: 1e-2}, x)
	case 13:
		fill := n.Const(tensor.Scalar(float32(n.random.IntN(2))))
		return n.Add(ops.Pad{}, x, n.Ints(0, 0, 1, 0, 0, 0, -1, 0), fill)
	case 14:
		return n.binary(expr.OpAdd, n.Add(ops.Reduce{Kind: []ops.Reduction{ops.Mean, ops.Max}[n.random.IntN(2)], Axes: []int{1}}, x), y)
	}
	return n.Add(ops.Gather{Axis: 1 + n.random.IntN(3)}, n.Add(ops.Transpose{Perm: []int{0, 1, 3, 2}}, x), n.Ints(3, 0, 0, 1))
}

func randomNetwork(seed uint64) func(net) *graph.Value {
	return func(n net) *graph.Value {
		n.random = rand.New(rand.NewPCG(seed, 7))
		values := []*graph.Value{n.input(2, 8, 4, 4)}
		for i := range 8 {
			recent := func() *graph.Value { return values[max(len(values)-1-n.random.IntN(3), 0)] }
			v := n.randomStep(fmt.Sprint("step", i), values[len(values)-1], recent())
			if v.Shape[1] == 4 {
				v = n.Add(ops.Concat{Axis: 1}, v, v)
			}
			values = append(values, v)
		}
		return n.conv("last", values[len(values)-1], 8, 1)
	}
}

// Whatever is widened, by pins or by the guard, the scales must stay consistent.
func TestRandomNetworks(t *testing.T) {
	for seed := range uint64(60) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			g, random := build(t, randomNetwork(seed)), rand.New(rand.NewPCG(seed, 8))
			o := Options{Precision: INT8, Tolerance: []float64{ToleranceOff, 0.015}[seed%2], Signed: seed%5 == 0, Precisions: map[string]Precision{}}
			for _, layer := range analyze(g).layers {
				if random.IntN(5) == 0 {
					o.Precisions[layer.Name] = []Precision{FP16, FP32}[random.IntN(2)]
				}
			}
			converted, report := convert(t, g, o)
			if err := errorOf(t, converted, g); !(err < 0.15) || len(report.Warnings) > 0 {
				t.Errorf("the error is %g\n%v\n%v", err, report, converted)
			}
		})
	}
}
