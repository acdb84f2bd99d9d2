package onnx_test

import (
	"archive/zip"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"slices"
	"testing"

	"github.com/octane/octane"
	"github.com/octane/octane/internal/onnx/pb"
	"github.com/octane/octane/internal/tensor"
)

// testCase is a model with inputs, and the outputs that something else computed.
type testCase struct {
	model           []byte
	inputs, outputs []*tensor.Tensor
	tolerance
}

// tolerance is that of NumPy's allclose, but for integers only the absolute part counts, and 64-bit ones must be equal.
type tolerance struct{ Relative, Absolute float64 }

func openCases(t *testing.T, name string) fs.FS {
	archive := must(zip.OpenReader(testFile(t, "OCTANE_TEST_MODELS", name)))
	t.Cleanup(func() { archive.Close() })
	return archive
}

// readCase reads a folder of model.onnx, input_N.pb, output_N.pb and tolerance.json.
func readCase(archive fs.FS, name string) testCase {
	series := func(kind string) (tensors []*tensor.Tensor) {
		for {
			data, err := fs.ReadFile(archive, fmt.Sprintf("%s/%s_%d.pb", name, kind, len(tensors)))
			if err != nil {
				return tensors
			}
			tensors = append(tensors, must(must(pb.Unmarshal[pb.Tensor](data)).Tensor()))
		}
	}
	c := testCase{inputs: series("input"), outputs: series("output")}
	c.model, _ = fs.ReadFile(archive, name+"/model.onnx") // a large one is a file of its own
	if err := json.Unmarshal(must(fs.ReadFile(archive, name+"/tolerance.json")), &c.tolerance); err != nil {
		panic(err)
	}
	return c
}

func (c *testCase) edit(change func(*pb.Graph)) {
	model := must(pb.Unmarshal[pb.Model](c.model))
	change(model.Graph)
	c.model = pb.Marshal(model)
}

// fixParameters makes constants of all inputs but the first.
func (c *testCase) fixParameters() {
	c.edit(func(g *pb.Graph) {
		for i := 1; i < len(c.inputs); i++ {
			g.Initializers = append(g.Initializers, pb.TensorOf(g.Inputs[i].Name, c.inputs[i]))
		}
	})
}

// openDimensions leaves the sizes of all matrices and larger inputs open.
func (c *testCase) openDimensions() {
	c.edit(func(g *pb.Graph) {
		for i, in := range c.inputs {
			if rank := len(in.Shape()); rank > 1 {
				g.Inputs[i] = pb.ValueInfoOf(g.Inputs[i].Name, in.DType(), slices.Repeat(tensor.Shape{tensor.Unknown}, rank))
			}
		}
	})
}

func (c testCase) run(t *testing.T, options octane.Options) ([]*tensor.Tensor, error) {
	engine, err := build(t, writeFile(t, "model.onnx", c.model), octane.BuildOptions{Options: options, Precision: octane.FP32})
	if err != nil {
		return nil, err
	}
	return runInOrder(t, engine, c.inputs...)
}

func (c testCase) check(outputs []*tensor.Tensor) error {
	if len(outputs) != len(c.outputs) {
		return fmt.Errorf("got %d outputs, want %d", len(outputs), len(c.outputs))
	}
	var errs []error
	for i, got := range outputs {
		if err := c.compare(got, c.outputs[i]); err != nil {
			errs = append(errs, fmt.Errorf("output %d: %w", i, err))
		}
	}
	return errors.Join(errs...)
}

func (c testCase) verify(t *testing.T, options octane.Options) error {
	outputs, err := c.run(t, options)
	if err != nil {
		return explain(err)
	}
	return c.check(outputs)
}

func (allowed tolerance) compare(got, want *tensor.Tensor) error {
	if got.DType() != want.DType() || !got.Shape().Equal(want.Shape()) {
		return fmt.Errorf("got %v, want %v", got, want)
	}
	if want.DType() == tensor.BFloat16 { // as the onnx package's own runner has it
		allowed.Relative = max(allowed.Relative, 1.0/64)
	}
	if !want.DType().IsFloat() {
		allowed.Relative = 0
	}
	for i := range want.Len() {
		g, w := got.Float(i), want.Float(i)
		near := !math.IsInf(w, 0) && math.Abs(g-w) <= allowed.Absolute+allowed.Relative*math.Abs(w) || math.IsNaN(g) && math.IsNaN(w)
		if got.Bits(i) != want.Bits(i) && (!near || want.DType().Size() == 8 && want.DType().IsInteger()) {
			return fmt.Errorf("element %d of %v is %v, want %v", i, want, g, w)
		}
	}
	return nil
}
