// Package onnx translates ONNX models into graphs of core operators. The quirks of the format and of its opsets end here.
package onnx

import (
	"errors"
	"fmt"
	"os"

	"github.com/octane/octane/internal/graph"
	"github.com/octane/octane/internal/onnx/pb"
)

// maxFileBytes is the most that a protocol buffer can hold. Larger models keep their weights in other files.
const maxFileBytes = 1 << 31

// Model is an imported network.
type Model struct {
	// Graph has the model's ports. Inside, 16-bit floats are widened to float32.
	Graph *graph.Graph
	// Half says that the model's convolutions or matrix products are float16.
	Half bool
}

// Load reads a model. Outputs, if there are any, name the tensors to compute in place of the model's own outputs.
func Load(path string, outputs ...string) (*Model, error) {
	switch info, err := os.Stat(path); {
	case err != nil:
		return nil, err
	case info.Size() > maxFileBytes:
		return nil, fmt.Errorf("%s has %d bytes, but an ONNX file holds at most 2 GiB", path, info.Size())
	}
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	model, err := parse(data, homeOf(path), outputs)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return model, nil
}

// Parse is Load for a model in memory. It takes over data, which it changes and keeps the weights in.
// External weights are looked for in folder, and refused if that is empty.
func Parse(data []byte, folder string, outputs ...string) (*Model, error) {
	return parse(data, home{folder: folder}, outputs)
}

func parse(data []byte, home home, outputs []string) (*Model, error) {
	file, err := decode(data)
	if err != nil {
		return nil, err
	}
	im := newImporter(file, home)
	g, err := graph.Build(func(b *graph.Builder) { im.model(b, file, outputs) })
	if err != nil {
		return nil, err
	}
	return &Model{Graph: g, Half: im.half}, nil
}

func decode(data []byte) (*pb.Model, error) {
	const lfsPointer = "version https://git-lfs"
	if len(data) >= len(lfsPointer) && string(data[:len(lfsPointer)]) == lfsPointer {
		return nil, errors.New("this is a Git LFS pointer, not the model: fetch it with git lfs pull")
	}
	file, err := pb.Unmarshal[pb.Model](data)
	switch {
	case err != nil:
		return nil, fmt.Errorf("not an ONNX model, or one that is cut off or damaged: %w", err)
	case file.Graph == nil:
		return nil, errors.New("not an ONNX model, or one that is cut off: it has no graph")
	case len(file.Opsets) == 0:
		return nil, errors.New("the model is cut off or older than opset 7: it names no opset")
	}
	return file, nil
}
