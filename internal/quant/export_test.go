package quant

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/octane/octane/internal/graph"
	"github.com/octane/octane/internal/onnx"
	"github.com/octane/octane/internal/onnx/export"
	"github.com/octane/octane/internal/ops"
	"github.com/octane/octane/internal/pass"
	"github.com/octane/octane/internal/tensor"
	"github.com/octane/octane/npy"
)

// exported adds networks with the operators that the others lack.
func exported() map[string]func(net) *graph.Value {
	all := maps.Clone(networks)
	for seed := range uint64(20) {
		all[fmt.Sprint("random", seed)] = randomNetwork(seed)
	}
	all["indexed"] = func(n net) *graph.Value {
		x := n.relu(n.conv("first", n.input(2, 3, 4, 4), 8, 1))
		rows, columns := n.Const(tensor.Of(tensor.Shape{2, 1}, []int32{3, 1})), n.Ints(0, 2, -1)
		x = n.Add(ops.Scatter{Axis: 2, Kind: ops.Sum}, x, n.Add(ops.Gather{Axis: 2}, x, columns, rows), rows, columns)
		positions := n.Const(tensor.Of(tensor.Shape{3, 2}, []int32{-1, 0, 1, 2, 3, 4}))
		x = n.Add(ops.Resample{Axis: 2}, x, positions, n.Const(normal(n.random, 1, 3, 2)))
		x = n.Add(ops.Softmax{Axis: 1, Log: true}, n.Add(ops.Accumulate{Kind: ops.Sum, Axis: 3}, n.conv("second", x, 4, 3)))
		order := n.Add(ops.Rank{}, n.Input("keys", tensor.Float32, tensor.Shape{4}), n.Ints(3))
		return n.Add(ops.Gather{Axis: 1}, x, order)
	}
	all["recurrent"] = recurrentNet
	return all
}

func TestExportRunsInONNXRuntime(t *testing.T) {
	if exec.Command("python3", "-c", "import onnx, onnxruntime").Run() != nil {
		t.Skip("needs a python3 with onnx and onnxruntime")
	}
	folder, want, loss := t.TempDir(), map[string]*tensor.Tensor{}, map[string]float64{}
	for name, describe := range exported() {
		g := build(t, describe)
		converted, _ := convert(t, g, Options{Precision: INT8, Tolerance: ToleranceOff})
		file, err := export.Marshal(converted)
		for _, inputs := range samples(g, 3, 1) {
			named := map[string]*tensor.Tensor{}
			for i, in := range g.Inputs {
				named[in.Name] = inputs[i]
			}
			want[name], loss[name] = run(t, converted, inputs)[0], errorOf(t, converted, g)
			err = errors.Join(err, npy.SaveArchive(filepath.Join(folder, name+".npz"), named))
		}
		if err = errors.Join(err, os.WriteFile(filepath.Join(folder, name+".onnx"), file, 0o600)); err != nil {
			t.Fatalf("%s: %v", name, err)
		}
	}
	if out, err := exec.Command("python3", "testdata/onnxruntime_outputs.py", folder).CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	for name := range want {
		arrays, err := npy.Load(filepath.Join(folder, name+".npy"))
		if err != nil {
			t.Fatal(err)
		}
		// ONNX Runtime rounds the biases, which moves some codes. The result is no further from ours than ours is from float.
		for _, got := range arrays {
			if change := relativeError([]*tensor.Tensor{got}, []*tensor.Tensor{want[name]}); !(change < loss[name]) {
				t.Errorf("%s: ONNX Runtime is %g from the engine, which is %g from the model", name, change, loss[name])
			}
		}
	}
}

func TestExportReadsBack(t *testing.T) {
	for name, describe := range exported() {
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
