package octane

import (
	"bytes"
	"errors"
	"io"
	"math"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"testing"

	"github.com/octane/octane/internal/enginefile"
	"github.com/octane/octane/internal/expr"
	"github.com/octane/octane/internal/graph"
	"github.com/octane/octane/internal/graph/graphtest"
	"github.com/octane/octane/internal/ops"
	"github.com/octane/octane/npy"
	"github.com/octane/octane/preprocess"
)

func bytesOf(e *Engine) []byte {
	var file bytes.Buffer
	must(e.WriteTo(&file))
	return file.Bytes()
}

func TestAnEngineTravelsFromTheCPUToAnyDevice(t *testing.T) {
	m, path := classifier(), filepath.Join(t.TempDir(), "a.engine")
	built := onCPU(t).build(m, BuildOptions{
		Shapes: batches, Calibration: yielding(Tensors{"image": images(8)}), Preprocess: &preprocess.Spec{Mean: []float32{3}},
	})
	if err := built.Save(path); err != nil || !IsEngine(path) {
		t.Fatal(err)
	}
	inputs := Tensors{"image": images(3)}
	want := must(built.Run(t.Context(), inputs))["scores"]
	onEachDevice(t, func(r rig) {
		e := keep(r, must(Load(r.Context(), path, r.options())))
		r.ok(graphtest.Compare(must(e.Run(r.Context(), inputs))["scores"], want, floatError))
		if !reflect.DeepEqual(e.Inputs(), built.Inputs()) || e.Info().Preprocess.Mean[0] != 3 || !bytes.Equal(bytesOf(e), bytesOf(built)) {
			r.Errorf("got %+v and %+v", e.Inputs(), e.Info())
		}
	})
}

// The file was written by the first release, and is never to be replaced. A new format gets a file beside it.
func TestAnEngineOfFormat1StillRuns(t *testing.T) {
	const count = 4
	image := must(npy.Load("examples/digits/test.npz"))["image"].Rows(0, count)
	want := must(npy.Load("examples/digits/onnxruntime.npz"))["scores"].Rows(0, count)
	onEachDevice(t, func(r rig) {
		e := keep(r, must(Load(r.Context(), "testdata/digits-format1.engine", r.options())))
		r.ok(graphtest.Compare(must(e.Run(r.Context(), Tensors{"image": image}))["scores"], want, 0.05))
		if info := e.Info(); info.Precision != INT8 || info.Preprocess == nil || info.Report.Samples == 0 || e.Inputs()[0].Profile == nil {
			r.Errorf("got %+v", info)
		}
	})
}

func TestLoadNamesTheFileAndTheTrouble(t *testing.T) {
	r, folder := onCPU(t), t.TempDir()
	file := bytesOf(r.build(classifier(), BuildOptions{}))
	changed := func(at int, value byte) []byte { return slices.Replace(slices.Clone(file), at, at+1, value) }
	for says, contents := range map[string][]byte{
		"is empty":             nil,
		"cut off after 5":      file[:5],
		"cut off: it has 100":  file[:100],
		"should have":          append(slices.Clone(file), '\n'),
		"checksum":             changed(len(file)-100, ^file[len(file)-100]),
		"upgrade Octane":       changed(8, enginefile.Version+1),
		"not an Octane engine": must(os.ReadFile("examples/digits/model.onnx")),
		"TensorRT engine":      []byte("ftrt\x00\x00\x00\x00"),
	} {
		path := filepath.Join(folder, "model.engine")
		r.ok(os.WriteFile(path, contents, 0o600))
		r.refused(errorOf(Load(t.Context(), path, r.options())), path, says)
	}
	r.refused(errorOf(Load(t.Context(), folder, r.options())), folder, "not a regular file")
	if err := errorOf(Load(t.Context(), filepath.Join(folder, "absent"), r.options())); !errors.Is(err, os.ErrNotExist) {
		t.Errorf("got %v", err)
	}
	r.refused(errorOf(Open("testdata/digits-format1.engine", ModelOptions{})), "is an engine")
}

func TestAnEngineWhoseOutputsAreNotFiniteCanBeSaved(t *testing.T) {
	r := onCPU(t)
	for _, factor := range []float64{0, math.Inf(1), math.NaN()} {
		m := modelOf(func(b *graph.Builder) {
			y := expr.Arg(0, Float32)
			b.Output("y", b.Add(ops.Map{Expr: y.Mul(y.Like(factor))}, dense(b, b.Input("x", Float32, Shape{2, 4}), 3)))
		})
		e := r.build(m, BuildOptions{Calibration: yielding(Tensors{"x": noise(1, 2, 4)})})
		r.ok(errorOf(e.WriteTo(io.Discard)))
	}
}

type unstorable struct{ ops.Map }

func TestAFailedSaveLeavesTheOldFile(t *testing.T) {
	r, folder := onCPU(t), t.TempDir()
	path := filepath.Join(folder, "model.engine")
	r.ok(os.WriteFile(path, []byte("old"), 0o600))
	e := &Engine{graph: modelOf(func(b *graph.Builder) {
		b.Output("y", b.Add(unstorable{ops.Map{Expr: expr.Arg(0, Float32)}}, b.Input("x", Float32, nil)))
	}).graph}
	r.refused(e.Save(path), path, "cannot be stored")
	if string(must(os.ReadFile(path))) != "old" || len(must(os.ReadDir(folder))) != 1 {
		t.Error("the folder has changed")
	}
}
