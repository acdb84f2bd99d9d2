package quant

import (
	"fmt"
	"maps"
	"math"
	"testing"

	"github.com/octane/octane/internal/graph"
	"github.com/octane/octane/internal/onnx"
	"github.com/octane/octane/internal/onnx/export"
	"github.com/octane/octane/internal/pass"
	"github.com/octane/octane/internal/tensor"
)

func TestExportReadsBack(t *testing.T) {
	all := maps.Clone(networks)
	for seed := range uint64(20) {
		all[fmt.Sprint("random", seed)] = randomNetwork(seed)
	}
	for name, describe := range all {
		t.Run(name, func(t *testing.T) {
			g := build(t, describe)
			converted, _ := convert(t, g, Options{Precision: INT8, Tolerance: ToleranceOff, Signed: true})
			file, err := export.Marshal(converted)
			if err != nil {
				t.Fatal(err)
			}
			model, err := onnx.Parse(file, "")
			if err != nil {
				t.Fatal(err)
			}
			for _, node := range model.Graph.Nodes {
				if node.Outputs[0].DType == tensor.Uint8 {
					t.Errorf("%s has unsigned codes", node.Name)
				}
			}
			// The export leaves out the rounding to float16, which moves a few codes.
			if loss, change := errorOf(t, converted, g), errorOf(t, model.Graph, converted); !(change < math.Max(0.7*loss, 1e-3)) {
				t.Errorf("the export is %g from the engine, which is %g from the model", change, loss)
			}
		})
	}
}

func TestExportedLayersAreAdopted(t *testing.T) {
	converted, _ := convert(t, build(t, fireNet), Options{Precision: INT8})
	file, _ := export.Marshal(converted)
	model, err := onnx.Parse(file, "")
	var g *graph.Graph
	if err == nil {
		g, err = pass.Simplify(model.Graph)
	}
	if err != nil {
		t.Fatal(err)
	}
	adopted, report := convert(t, g, Options{})
	if change := errorOf(t, adopted, converted); report.Precision != INT8 || report.Int8Share != 1 || change > 1e-3 {
		t.Errorf("the result moves by %g\n%v", change, report)
	}
}
