package onnx_test

import (
	"archive/zip"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/octane/octane"
	"github.com/octane/octane/internal/onnx/pb"
	"github.com/octane/octane/internal/tensor"
)

// refusal matches the errors by which a case may be turned down.
var refusal = regexp.MustCompile(`unsupported operators: \w|Dropout in training mode`)

// TestConformance runs the onnx package's backend node cases, which testdata/cases.py exports.
func TestConformance(t *testing.T) {
	archive, err := zip.OpenReader(testFile(t, "OCTANE_TEST_MODELS", "onnx-cases.zip"))
	if err != nil {
		t.Fatal(err)
	}
	defer archive.Close()
	cases, err := fs.ReadDir(archive, ".")
	if err != nil {
		t.Fatal(err)
	}
	onEveryDevice(t, func(t *testing.T, options octane.Options) {
		ran, passed := 0, 0
		for _, c := range cases {
			t.Run(c.Name(), func(t *testing.T) {
				ran++
				files, _ := fs.Sub(archive, c.Name())
				switch err := runCase(t, files, options); {
				case err == nil:
					passed++
				case refusal.MatchString(err.Error()):
					t.Skip(err)
				default:
					t.Error(err)
				}
			})
		}
		t.Logf("%d of %d cases pass", passed, ran)
		if ran == len(cases) && 100*passed < 97*ran {
			t.Errorf("only %d of %d cases pass", passed, ran)
		}
	})
}

// runCase builds model.onnx, and compares what it makes of input_N.pb with output_N.pb.
func runCase(t *testing.T, files fs.FS, options octane.Options) error {
	read := func(name string) []byte { return must(fs.ReadFile(files, name)) }
	var allowed tolerance
	if err := json.Unmarshal(read("tolerance.json"), &allowed); err != nil {
		return err
	}
	path := filepath.Join(t.TempDir(), "model.onnx")
	if err := os.WriteFile(path, read("model.onnx"), 0o600); err != nil {
		return err
	}
	engine, err := build(t, path, octane.BuildOptions{Options: options, Precision: octane.FP32})
	if err != nil {
		return err
	}
	load := func(kind string, i int) *tensor.Tensor {
		return must(must(pb.Unmarshal[pb.Tensor](read(fmt.Sprintf("%s_%d.pb", kind, i)))).Tensor())
	}
	inputs := octane.Tensors{}
	for i, port := range engine.Inputs() {
		inputs[port.Name] = load("input", i)
	}
	outputs, err := engine.Run(t.Context(), inputs)
	if err != nil {
		return err
	}
	var errs []error
	for i, port := range engine.Outputs() {
		if err := allowed.compare(outputs[port.Name], load("output", i)); err != nil {
			errs = append(errs, fmt.Errorf("output %q: %w", port.Name, err))
		}
	}
	return errors.Join(errs...)
}

// tolerance is that of NumPy's allclose. Integers must be equal.
type tolerance struct{ Relative, Absolute float64 }

func (allowed tolerance) compare(got, want *tensor.Tensor) error {
	if got.DType() != want.DType() || !got.Shape().Equal(want.Shape()) {
		return fmt.Errorf("got %v, want %v", got, want)
	}
	if want.DType() == tensor.BFloat16 { // as the onnx package's own runner has it
		allowed.Relative = max(allowed.Relative, 1.0/64)
	}
	for i := range want.Len() {
		g, w := got.Float(i), want.Float(i)
		near := !math.IsInf(w, 0) && math.Abs(g-w) <= allowed.Absolute+allowed.Relative*math.Abs(w)
		if got.Bits(i) != want.Bits(i) && !(want.DType().IsFloat() && (near || math.IsNaN(g) && math.IsNaN(w))) {
			return fmt.Errorf("element %d of %v is %v, want %v", i, want, g, w)
		}
	}
	return nil
}
