package quant

import (
	"context"
	"errors"
	"iter"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/octane/octane/internal/cpu"
	"github.com/octane/octane/internal/expr"
	"github.com/octane/octane/internal/graph"
	"github.com/octane/octane/internal/ops"
	"github.com/octane/octane/internal/tensor"
)

func layersIn(report *Report, p Precision) (names []string) {
	for _, layer := range report.Layers {
		if layer.Precision == p {
			names = append(names, layer.Name)
		}
	}
	return names
}

// riding makes "fragile" read a small signal that rides on a large one, which its weights cancel.
func riding(height float64) func(net) *graph.Value {
	return func(n net) *graph.Value {
		x := n.dense("second", n.relu(n.dense("first", n.input(open, 16), 16)), 16)
		carrier := n.apply(func(x *expr.Expr) *expr.Expr { return x.Mul(x.Like(height)) }, n.Add(ops.Reduce{Kind: ops.Max, Axes: []int{1}}, x))
		differences := tabulate(16*16, func(i int) float64 { return float64(tensor.BoolBits(i%16 == i/16)) - 1.0/16 })
		n.NodeName = "fragile"
		x = n.Add(ops.Dense{}, n.binary(expr.OpAdd, x, carrier), n.Const(tensor.Of(tensor.Shape{16, 16}, differences)), n.Const(tensor.New(tensor.Float32, tensor.Shape{16})))
		return n.dense("last", n.relu(x), 16)
	}
}

func TestGuardWidensOnlyTheHarmfulLayer(t *testing.T) {
	for height, want := range map[float64]Precision{50: FP16, 1000: FP32} {
		g := build(t, riding(height))
		unguarded, _ := convert(t, g, Options{Precision: INT8, Tolerance: ToleranceOff})
		guarded, report := convert(t, g, Options{Precision: INT8})
		if before, after := errorOf(t, unguarded, g), errorOf(t, guarded, g); before < 2*DefaultTolerance || after > DefaultTolerance {
			t.Errorf("at %v the error goes from %g to %g", height, before, after)
		}
		if got := layersIn(report, want); !slices.Equal(got, []string{"fragile"}) || want == FP16 && len(layersIn(report, INT8)) != 3 {
			t.Errorf("at %v the layers are %v", height, report.Layers)
		}
		if text := report.String(); !strings.Contains(text, `"fragile"`) || !strings.Contains(text, "tolerance") {
			t.Errorf("the summary is:\n%s", text)
		}
	}
}

func TestGuardSeesScoresBesideLargeCoordinates(t *testing.T) {
	g := build(t, func(n net) *graph.Value {
		scores := n.apply(expr.Sigmoid, riding(50)(n))
		pixels := n.apply(func(x *expr.Expr) *expr.Expr { return x.Mul(x.Like(640)) }, n.Input("boxes", tensor.Float32, tensor.Shape{open, 4}))
		return n.Add(ops.Concat{Axis: 1}, pixels, scores)
	})
	if _, report := convert(t, g, Options{Precision: INT8}); !slices.Equal(layersIn(report, FP16), []string{"fragile"}) {
		t.Errorf("the report is:\n%v", report)
	}
}

func TestPins(t *testing.T) {
	g := build(t, riding(50))
	_, report := convert(t, g, Options{Precision: INT8, Precisions: map[string]Precision{"fragile": INT8, "first/out": FP32}})
	if !slices.Contains(layersIn(report, INT8), "fragile") || !slices.Contains(layersIn(report, FP32), "first") || len(report.Warnings) != 1 {
		t.Errorf("layers %v, warnings %q", report.Layers, report.Warnings)
	}

	g = build(t, func(n net) *graph.Value { return n.dense("layer", n.input(1, 16), 4) })
	converted, _ := convert(t, g, Options{Precision: INT8, Tolerance: ToleranceOff, Ranges: map[string]float64{"x": 0.5}})
	at := func(v float32) float64 {
		return run(t, converted, []*tensor.Tensor{tensor.Of(tensor.Shape{1, 16}, slices.Repeat([]float32{v}, 16))})[0].Float(0)
	}
	if at(0.5) != at(2) || at(0.49) == at(0.5) {
		t.Errorf("a range of 0.5 gives %v, %v and %v at 0.49, 0.5 and 2", at(0.49), at(0.5), at(2))
	}
}

func TestHalfOverflow(t *testing.T) {
	times := func(factor float64) func(*expr.Expr) *expr.Expr {
		return func(x *expr.Expr) *expr.Expr { return expr.Relu(x).Mul(x.Like(factor)) }
	}
	g := build(t, func(n net) *graph.Value {
		x := n.relu(n.dense("small", n.input(open, 16), 16))
		x = n.apply(times(1e-6), n.dense("reader", n.apply(times(1e6), n.dense("writer", x, 16)), 16))
		return n.dense("last", x, 16)
	})
	converted, report := convert(t, g, Options{Precision: FP16, Tolerance: ToleranceOff})
	if err := errorOf(t, converted, g); !(err < 2e-3) || !slices.Equal(layersIn(report, FP32), []string{"reader"}) {
		t.Errorf("the error is %g, with layers %v", err, report.Layers)
	}
	// Its codes are safe, but a layer that leaves INT8 must pass over FP16.
	_, report = convert(t, g, Options{Precision: INT8})
	converted, strict := convert(t, g, Options{Precision: INT8, Tolerance: 2e-3})
	if err := errorOf(t, converted, g); report.Int8Share != 1 || !(err < 2e-3) || !slices.Equal(layersIn(strict, FP32), []string{"reader"}) {
		t.Errorf("the layers are %v, and %v for an error of %g", report.Layers, strict.Layers, err)
	}
}

func TestTensorThatIsAlwaysZero(t *testing.T) {
	g := build(t, func(n net) *graph.Value {
		conv := ops.Conv{Kernel: []int{1, 1}, Groups: 1}
		bias := n.Const(tensor.Of(tensor.Shape{2}, []float32{-1, -1}))
		return n.conv("after", n.relu(n.Add(conv, n.input(1, 3, 4, 4), n.Const(tensor.New(tensor.Float32, tensor.Shape{2, 3, 1, 1})), bias)), 4, 3)
	})
	for _, method := range []Method{LeastError, Entropy, MinMax, Percentile} {
		converted, report := convert(t, g, Options{Precision: INT8, Method: method})
		if err := errorOf(t, converted, g); !(err < 1e-6) || report.Int8Share != 1 {
			t.Errorf("%s: the error is %g, and INT8 does %v", method, err, report.Int8Share)
		}
	}
}

// The best row is chosen by scores, and its coordinates are looked up.
func TestChoicesAndCoordinatesAreSpared(t *testing.T) {
	g := build(t, func(n net) *graph.Value {
		features := n.relu(n.dense("features", n.input(200, 16), 16))
		best := n.Add(ops.Reduce{Kind: ops.ArgMax, Axes: []int{0}}, n.dense("scores", features, 8))
		return n.Add(ops.Gather{}, n.Input("places", tensor.Float32, tensor.Shape{200, 4}), best)
	})
	converted, report := convert(t, g, Options{Precision: INT8})
	if report.Int8Share != 1 || len(report.Agreement) != 2 || report.Agreement[1].Output != "scores" || report.Agreement[1].Error == 0 {
		t.Errorf("the report is:\n%v", report)
	}
	for _, inputs := range samples(g, 2, 1) {
		for _, v := range tensor.Data[float32](run(t, converted, inputs)[0]) {
			if !slices.Contains(tensor.Data[float32](inputs[1]), v) {
				t.Fatalf("coordinate %v was rounded", v)
			}
		}
	}
}

func yielding(tensors ...*tensor.Tensor) iter.Seq2[[]*tensor.Tensor, error] {
	return func(yield func([]*tensor.Tensor, error) bool) {
		for _, t := range tensors {
			if !yield([]*tensor.Tensor{t}, nil) {
				return
			}
		}
	}
}

func TestSamplesOfDifferingShapesAllCount(t *testing.T) {
	g := build(t, func(n net) *graph.Value { return n.dense("layer", n.input(1, open, 8), 4) })
	random := rand.New(rand.NewPCG(1, 1))
	for largest := range 3 {
		samples := []*tensor.Tensor{normal(random, 1, 1, 3, 8), normal(random, 1, 1, 7, 8), normal(random, 1, 1, 12, 8)}
		samples[largest].SetFloat(samples[largest].Len()-1, -12.7)
		_, report := convert(t, g, Options{Precision: INT8, Method: MinMax, Data: yielding(samples...)})
		if entry := report.Table.Entries[0]; report.Samples != 3 || entry != (TableEntry{"x", 0.1}) {
			t.Errorf("%d samples give %v", report.Samples, entry)
		}
	}
}

func TestErrors(t *testing.T) {
	g := build(t, func(n net) *graph.Value { return n.dense("layer", n.input(1, 2), 4) })
	data := batches(g, 1, 1)
	for want, o := range map[string]Options{
		"needs calibration data":                  {Precision: INT8},
		`unknown precision "int4"`:                {Precision: "int4"},
		`unknown calibration method "kl"`:         {Precision: INT8, Data: data, Method: "kl"},
		"the percentile is 101":                   {Precision: INT8, Data: data, Percentile: 101},
		`cannot pin "nothing"`:                    {Precision: INT8, Data: data, Precisions: map[string]Precision{"nothing": FP16}},
		`cannot pin the range of "nothing"`:       {Precision: INT8, Data: data, Ranges: map[string]float64{"nothing": 1}},
		`the range of tensor "x" is -1`:           {Precision: INT8, Ranges: map[string]float64{"x": -1}},
		"has no samples":                          {Precision: INT8, Data: yielding()},
		`batch 1: input "x" has shape 1x3`:        {Precision: INT8, Data: yielding(tensor.New(tensor.Float32, tensor.Shape{1, 3}))},
		`batch 1: input "x" is int32`:             {Precision: INT8, Data: yielding(tensor.New(tensor.Int32, tensor.Shape{1, 2}))},
		`batch 1: input "x" holds NaN`:            {Precision: INT8, Data: yielding(tensor.Of(tensor.Shape{1, 2}, []float32{0, float32(math.NaN())}))},
		"the calibration table is for another ne": {Precision: INT8, Table: &Table{Entries: []TableEntry{{"data", 1}, {"conv1", 1}}}},
	} {
		o.Device = cpu.Device()
		if _, _, err := Convert(t.Context(), g, o); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got error %v, want %q", err, want)
		}
	}
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, _, err := Convert(ctx, g, Options{Precision: INT8, Data: data, Device: cpu.Device()}); !errors.Is(err, context.Canceled) {
		t.Errorf("a cancelled conversion gives %v", err)
	}
}
