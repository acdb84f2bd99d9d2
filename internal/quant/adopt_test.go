package quant

import (
	"fmt"
	"math"
	"strings"
	"testing"

	"github.com/octane/octane/internal/expr"
	"github.com/octane/octane/internal/graph"
	"github.com/octane/octane/internal/ops"
	"github.com/octane/octane/internal/tensor"
)

// pair is a QuantizeLinear and a DequantizeLinear, as the importer spells them.
func (n net) pair(x *graph.Value, g grid) *graph.Value {
	x = n.apply(func(x *expr.Expr) *expr.Expr {
		return expr.Apply(expr.OpRound, x.Div(x.Like(g.scale))).Add(x.Like(g.zero)).Cast(g.dtype)
	}, x)
	return n.apply(func(x *expr.Expr) *expr.Expr {
		x = x.Cast(tensor.Float32)
		return x.Sub(x.Like(g.zero)).Mul(x.Like(g.scale))
	}, x)
}

// codedConv has weights whose codes, less their zero point, run from lo to hi.
func (n net) codedConv(x *graph.Value, lo, hi int) *graph.Value {
	const filters = 8
	size := x.Shape[1] * 9
	weights := tabulate(filters*size, func(i int) float64 {
		return float64(lo+n.random.IntN(hi-lo+1)) * float64(float32(0.001+0.0001*float64(i/size)))
	})
	conv := ops.Conv{Kernel: []int{3, 3}, Pads: []int{1, 1, 1, 1}, Groups: 1}
	return n.Add(conv, x, n.Const(tensor.Of(tensor.Shape{filters, x.Shape[1], 3, 3}, weights)), n.Const(normal(n.random, 0.1, filters)))
}

func TestQuantizedModelsRunInInt8(t *testing.T) {
	const scale = 0.05
	for _, test := range []struct {
		grid   grid
		lo, hi int
		want   string
	}{
		{grid{tensor.Int8, scale, 0}, -128, 127, "Map float32>int8, Conv int8>int8, Pool int8>int8, Conv int8>int8 +int8, Map int8>float32"},
		{grid{tensor.Uint8, scale, 128}, -127, 127, "Map float32>int8, Conv int8>int8, Pool int8>int8, Conv int8>int8 +int8, Map int8>float32"},
		{grid{tensor.Int8, scale, -128}, -64, 63, "Map float32>uint8, Conv uint8>uint8, Pool uint8>uint8, Conv uint8>uint8 +uint8, Map uint8>float32"},
		{grid{tensor.Uint8, scale, 77}, -127, 128, ""},
		{grid{tensor.Int8, scale, -9}, -100, 155, ""},
	} {
		t.Run(fmt.Sprint(test.grid), func(t *testing.T) {
			g := build(t, func(n net) *graph.Value {
				x := n.pair(n.relu(n.codedConv(n.pair(n.input(open, 4, open, open), test.grid), test.lo, test.hi)), test.grid)
				x = n.pair(n.maxPool(x), test.grid)
				return n.pair(n.binary(expr.OpAdd, x, n.codedConv(x, test.lo, test.hi)), test.grid)
			})
			converted, report, err := Convert(t.Context(), g, Options{})
			if err != nil {
				t.Fatal(err)
			}
			if got := strings.Join(kernels(t, converted), ", "); report.Int8Share != 1 || test.want != "" && got != test.want {
				t.Errorf("INT8 does %v of\n%s, want all of\n%s", report.Int8Share, got, test.want)
			}
			for _, inputs := range samples(g, 1, 4) {
				want, _ := graph.Evaluate(g, inputs...)
				got, differing := run(t, converted, inputs)[0], 0
				for i := range got.Len() {
					if math.Abs(got.Float(i)-want[0].Float(i)) > scale/100 {
						differing++
					}
				}
				// A sum that lies on the edge between two codes may fall either way.
				if differing > got.Len()/50 {
					t.Errorf("%d of %d codes differ", differing, got.Len())
				}
			}
		})
	}
}

func TestFloatWeightsAreNotAdopted(t *testing.T) {
	g := build(t, func(n net) *graph.Value {
		return n.conv("conv", n.pair(n.input(1, 4, 8, 8), grid{tensor.Int8, 0.05, 0}), 8, 3)
	})
	converted, report := convert(t, g, Options{})
	if err := errorOf(t, converted, g); report.Int8Share != 0 || err > 1e-5 {
		t.Errorf("INT8 does %v of the work, with an error of %g", report.Int8Share, err)
	}
}
