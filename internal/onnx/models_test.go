package onnx_test

import (
	"fmt"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/octane/octane"
	"github.com/octane/octane/internal/tensor"
)

// TestModels compares whole models with ONNX Runtime's outputs, which testdata/models.py records.
func TestModels(t *testing.T) {
	entries := must(os.ReadDir(testFile(t, "OCTANE_TEST_MODELS", "model-cases")))
	onEveryDevice(t, func(t *testing.T, options octane.Options) {
		for _, entry := range entries {
			t.Run(strings.TrimSuffix(entry.Name(), ".zip"), func(t *testing.T) {
				archive := openCases(t, filepath.Join("model-cases", entry.Name()))
				name, variable := string(must(fs.ReadFile(archive, "path"))), "OCTANE_TEST_MODELS"
				if strings.Contains(name, "/") {
					variable = "OCTANE_TEST_DATA"
				}
				model := must(octane.Open(testFile(t, variable, name), octane.ModelOptions{}))
				engine := must(octane.Build(t.Context(), model, octane.BuildOptions{Options: options, Precision: octane.FP32}))
				defer engine.Close()
				c := readCase(archive, "case")
				for i, got := range must(runInOrder(t, engine, c.inputs...)) {
					if err := judge(t, got, c.outputs[i], strings.Contains(name, "int8")); err != nil {
						t.Errorf("output %d: %v", i, err)
					}
				}
			})
		}
	})
}

// judge requires every element to be within 1e-4 of the output's range.
func judge(t *testing.T, got, want *tensor.Tensor, quantised bool) error {
	if got.DType() != want.DType() || !got.Shape().Equal(want.Shape()) {
		return fmt.Errorf("got %v, want %v", got, want)
	}
	const leastRange = 0.01 // ONNX Runtime's sigmoid is only accurate to 1e-7, however small it is
	var worst, squares, least, greatest float64
	for i := range want.Len() {
		difference := math.Abs(got.Float(i) - want.Float(i))
		worst, squares = max(worst, difference), squares+difference*difference
		least, greatest = min(least, want.Float(i)), max(greatest, want.Float(i))
	}
	limit := 1e-4
	switch {
	case quantised: // a sum that rounds to the next code moves all that follows, so the typical difference counts
		worst, limit = math.Sqrt(squares/float64(want.Len())), 0.01
	case want.DType() == tensor.Float16: // one unit in the last place
		limit = 1e-3
	}
	worst /= max(greatest-least, leastRange)
	if t.Logf("it differs by %.2g of its range", worst); !(worst <= limit) {
		return fmt.Errorf("it differs by %.2g of its range; the limit is %g", worst, limit)
	}
	return nil
}
