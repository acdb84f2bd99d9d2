package quant

import (
	"encoding/json"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/octane/octane/internal/cpu"
	"github.com/octane/octane/internal/graph"
	"github.com/octane/octane/internal/tensor"
)

func TestCompareFindsTheClippedLayer(t *testing.T) {
	g := build(t, resNet)
	converted, report := convert(t, g, Options{Precision: INT8, Tolerance: ToleranceOff, Ranges: map[string]float64{"block1.a/out": 1}})
	var codings map[string]*Coding
	if stored, err := json.Marshal(report.Codings); err != nil || json.Unmarshal(stored, &codings) != nil {
		t.Fatalf("the codings do not survive JSON: %v", err)
	}
	c, err := Compare(t.Context(), g, converted, codings, Options{Data: batches(g, 2, 4), Device: cpu.Device()})
	if err != nil {
		t.Fatal(err)
	}
	var layers []string
	for _, x := range c.Tensors {
		layers = append(layers, x.Layer)
		switch {
		case x.Layer == "block1.a":
			if x.OwnError < 0.3 || x.Clipped < 0.05 || math.Abs(x.Range[1]-1) > 1e-6 || x.Peak < 2 || x.Type != tensor.Uint8 {
				t.Errorf("the clipped layer is %+v", x)
			}
		case x.OwnError > 0.05, !slices.Contains(layers, "block1.a") && x.Error > 0.05:
			t.Errorf("layer %s has an error of %g, %g its own", x.Layer, x.Error, x.OwnError)
		}
	}
	for _, layer := range report.Layers {
		if !slices.Contains(layers, layer.Name) {
			t.Errorf("%s is not among %q", layer.Name, layers)
		}
	}
	if last := c.Tensors[len(c.Tensors)-1]; c.Samples != 8 || last.Error != c.Outputs[0].Error || last.Error < 0.02 {
		t.Errorf("on %d samples the last layer is %+v and the output %v", c.Samples, last, c.Outputs[0])
	}

	other := build(t, func(n net) *graph.Value { return n.dense("layer", n.input(1, 2), 4) })
	if _, err := Compare(t.Context(), other, converted, codings, Options{}); err == nil || !strings.Contains(err.Error(), "not built from this model") {
		t.Errorf("another model gives %v", err)
	}
}

func TestAgreement(t *testing.T) {
	var sum tally
	sum.add(tensor.Of(tensor.Shape{2, 2}, []float32{3, 4, 1, 0}), tensor.Of(tensor.Shape{2, 2}, []float32{4, 3, 1, 0}), 2)
	// The differences square to 2, and the deviations from the mean to 10.
	if a := sum.agreement("y"); math.Abs(a.Error-math.Sqrt(0.2)) > 1e-12 || math.Abs(a.Cosine-0.98) > 1e-12 || *a.Top1 != 0.5 {
		t.Errorf("got %v", a)
	}
	sum.add(tensor.Scalar(float32(math.NaN())), tensor.Scalar[float32](1), 1)
	if a := sum.agreement("y"); a.Error != MaxError {
		t.Errorf("NaN gives %v", a)
	}
}
