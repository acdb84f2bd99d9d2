package quant

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/octane/octane/internal/graph"
	"github.com/octane/octane/internal/ops"
	"github.com/octane/octane/internal/plan"
	"github.com/octane/octane/internal/tensor"
)

var networks = map[string]func(net) *graph.Value{
	"residual": resNet, "fire": fireNet, "mobile": mobileNet, "gated": gatedNet, "shuffle": shuffleNet, "transformer": transformer,
}

func TestConvertedNetworksStayClose(t *testing.T) {
	for name, describe := range networks {
		t.Run(name, func(t *testing.T) {
			g := build(t, describe)
			for precision, bound := range map[Precision]float64{FP32: 1e-5, FP16: 2e-3, INT8: 0.05} {
				converted, report := convert(t, g, Options{Precision: precision, Tolerance: ToleranceOff})
				if err := errorOf(t, converted, g); !(err < bound) {
					t.Errorf("%s: the error is %g, want less than %g\n%v", precision, err, bound, converted)
				}
				if slices.ContainsFunc(report.Layers, func(l Layer) bool { return l.Precision != precision && l.Reason != classifierReason }) {
					t.Errorf("%s: layers are %v", precision, report.Layers)
				}
			}
		})
	}
}

// kernels lists what a back end that fuses every epilogue would run: the operator, its data and its result.
func kernels(t *testing.T, g *graph.Graph) []string {
	t.Helper()
	var shapes []tensor.Shape
	for _, inputs := range samples(g, 1, 1) {
		shapes = []tensor.Shape{inputs[0].Shape()}
	}
	g, err := graph.Specialize(g, shapes)
	if err != nil {
		t.Fatal(err)
	}
	program, err := plan.Lower(g, plan.Target{Fuses: func(_, _ *graph.Node) bool { return true }})
	if err != nil {
		t.Fatal(err)
	}
	var lines []string
	for _, step := range program.Steps {
		line := fmt.Sprintf("%s %v>%v", graph.OpName(step.Op), step.In[0].DType, step.Out[0].DType)
		if _, ok := step.Op.(ops.Conv); ok {
			if chain, ok := step.Epilogue.Chain(); !ok {
				line += " unchained"
			} else if chain.Residual != 0 {
				line += fmt.Sprint(" +", chain.ResidualType)
			}
		}
		lines = append(lines, line)
	}
	return lines
}

func TestOnlyALightClassifierIsWidened(t *testing.T) {
	for filters, want := range map[int]Precision{3: FP16, 4: INT8} { // beside 27 weights a channel in the stem
		g := build(t, func(n net) *graph.Value {
			return n.dense("fc", n.Add(ops.Squeeze{Axes: []int{2, 3}}, n.mean(n.conv("stem", n.input(open, 3, 8, 8), 8, 3))), filters)
		})
		if _, report := convert(t, g, Options{Precision: INT8}); report.Layers[1].Precision != want {
			t.Errorf("with %d classes the layers are %v", filters, report.Layers)
		}
	}
}

func TestCanonicalForm(t *testing.T) {
	for _, test := range []struct {
		network   string
		precision Precision
		want      string
	}{
		{"residual", INT8, `Map float32>uint8, Conv uint8>uint8, Pool uint8>uint8, Conv uint8>uint8, Conv uint8>float16,
			Conv uint8>uint8 +float16, Conv uint8>uint8, Conv uint8>uint8, Conv uint8>uint8 +uint8,
			Conv uint8>uint8, Conv uint8>uint8 +uint8, Reduce uint8>float16, Conv float16>float32`},
		{"residual", FP16, `Map float32>float16, Conv float16>float16, Pool float16>float16, Conv float16>float16, Conv float16>float16,
			Conv float16>float16 +float16, Conv float16>float16, Conv float16>float16,
			Conv float16>float16 +float16, Conv float16>float16, Conv float16>float16 +float16, Reduce float16>float16, Conv float16>float32`},
		{"fire", INT8, `Map float32>uint8, Conv uint8>uint8, Conv uint8>uint8, Conv uint8>uint8, Pool uint8>uint8, Map uint8>uint8, Conv uint8>float32`},
		{"mobile", INT8, `Map float32>uint8, Conv uint8>uint8, Conv uint8>uint8, Conv uint8>uint8, Conv uint8>int8 +uint8, Reduce int8>float16, Conv float16>float32`},
		{"transformer", INT8, `Map float32>uint8, Conv uint8>float16, Normalize float16>uint8, Conv uint8>float16, Attention float16>uint8,
			Conv uint8>float16 +float16, Normalize float16>float16, Map float16>uint8, Conv uint8>uint8 unchained, Conv uint8>float32 +float16,
			Normalize float32>float32`},
	} {
		converted, _ := convert(t, build(t, networks[test.network]), Options{Precision: test.precision, Tolerance: ToleranceOff})
		if got := strings.Join(kernels(t, converted), ", "); got != strings.Join(strings.Fields(test.want), " ") {
			t.Errorf("%s in %s runs\n%s, want\n%s", test.network, test.precision, got, test.want)
		}
	}
}

func TestRecurrenceCountsAsFloatArithmetic(t *testing.T) {
	if _, report := convert(t, build(t, recurrentNet), Options{Precision: INT8, Tolerance: ToleranceOff}); report.Int8Share != 0.75 {
		t.Errorf("INT8 does %v of the work, want three quarters", report.Int8Share)
	}
}
