package onnx_test

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/octane/octane"
	"github.com/octane/octane/internal/panics"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// testFile finds a file in the folder that an environment variable names, and skips the test without it.
func testFile(t *testing.T, variable, name string) string {
	t.Helper()
	path := filepath.Join(os.Getenv(variable), name)
	if _, err := os.Stat(path); err != nil || os.Getenv(variable) == "" {
		t.Skipf("needs %s in $%s", name, variable)
	}
	return path
}

// onEveryDevice runs a test on the CPU and, if there is one, on the GPU.
func onEveryDevice(t *testing.T, test func(t *testing.T, options octane.Options)) {
	for _, device := range []string{"cpu", "cuda"} {
		t.Run(device, func(t *testing.T) {
			if _, err := octane.OpenDevice(device); err != nil {
				t.Skip(err)
			}
			test(t, octane.Options{Device: device, Effort: octane.EffortNone})
		})
	}
}

// build makes an engine of a model, and returns it as it is read back from its file.
func build(t *testing.T, path string, options octane.BuildOptions) (*octane.Engine, error) {
	model, err := octane.Open(path, octane.ModelOptions{})
	if err != nil {
		return nil, err
	}
	built, err := octane.Build(t.Context(), model, options)
	if err != nil {
		return nil, err
	}
	defer built.Close()
	var file bytes.Buffer
	if _, err := built.WriteTo(&file); err != nil {
		return nil, err
	}
	engine, err := octane.LoadBytes(t.Context(), file.Bytes(), options.Options)
	if err == nil {
		t.Cleanup(func() { engine.Close() })
	}
	return engine, err
}

// explain adds the stack to an error that was a panic.
func explain(err error) error {
	if p, ok := errors.AsType[*panics.Error](err); ok {
		return fmt.Errorf("%w\n%s", err, p.Stack)
	}
	return err
}

func writeFile(t *testing.T, name string, data []byte) string {
	path := filepath.Join(t.TempDir(), name)
	if err := os.WriteFile(path, data, 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

// runInOrder gives an engine its inputs, and takes its outputs, by position.
func runInOrder(t *testing.T, engine *octane.Engine, inputs ...*octane.Tensor) (outputs []*octane.Tensor, err error) {
	named := octane.Tensors{}
	for i, port := range engine.Inputs() {
		named[port.Name] = inputs[i]
	}
	if named, err = engine.Run(t.Context(), named); err != nil {
		return nil, err
	}
	for _, port := range engine.Outputs() {
		outputs = append(outputs, named[port.Name])
	}
	return outputs, nil
}

// wantError requires an error that has all the given words.
func wantError(t *testing.T, err error, words ...string) {
	t.Helper()
	for _, word := range words {
		if err == nil || !strings.Contains(err.Error(), word) {
			t.Errorf("got the error %v; want one with %q", explain(err), word)
		}
	}
}
