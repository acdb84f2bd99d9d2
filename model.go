package octane

import (
	"bytes"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/octane/octane/internal/caffe"
	"github.com/octane/octane/internal/graph"
	"github.com/octane/octane/internal/onnx"
	"github.com/octane/octane/internal/panics"
)

// Model is a trained network, as read from its file. It is immutable, and may be built any number of times.
type Model struct {
	graph *graph.Graph
	half  bool // the file stored it in 16-bit floats
	caffe *caffe.Network
}

// ModelOptions say how to read a model. The zero value suits an ONNX file.
type ModelOptions struct {
	// Weights is the path of a Caffe model's .caffemodel file, or RandomWeights. It defaults to the file of that name beside the .prototxt.
	Weights string
	// Mean is the path of a Caffe model's mean image, a .binaryproto file. The network subtracts it from its first input.
	Mean string
	// Outputs names the tensors to compute, in place of the model's own outputs.
	Outputs []string
}

// Open reads an ONNX file or a Caffe .prototxt file.
func Open(path string, options ModelOptions) (_ *Model, err error) {
	defer panics.Catch(&err)
	if IsEngine(path) {
		return nil, fmt.Errorf("%s is an engine, not a model", path)
	}
	switch extension := strings.ToLower(filepath.Ext(path)); {
	case extension == ".caffemodel":
		return nil, fmt.Errorf("%s holds only weights; give the network's .prototxt, and this file as --weights", path)
	case extension == ".prototxt", extension != ".onnx" && options.Weights != "":
		return openCaffe(path, options)
	case options.Weights != "" || options.Mean != "":
		return nil, fmt.Errorf("%s is not a Caffe model, so it takes no separate weights or mean image", path)
	}
	m, err := onnx.Load(path, options.Outputs...)
	if err != nil {
		return nil, err
	}
	return &Model{graph: m.Graph, half: m.Half}, nil
}

// Parse is Open for the contents of an ONNX file, which it copies. The weights must be in that file.
func Parse(data []byte, options ModelOptions) (_ *Model, err error) {
	defer panics.Catch(&err)
	m, err := onnx.Parse(bytes.Clone(data), "", options.Outputs...)
	if err != nil {
		return nil, err
	}
	return &Model{graph: m.Graph, half: m.Half}, nil
}

// Inputs describes the inputs, in the model's order.
func (m *Model) Inputs() []Port { return describePorts(m.graph.Inputs, nil) }

// Outputs describes the outputs, in the model's order.
func (m *Model) Outputs() []Port { return describePorts(m.graph.Outputs, nil) }

// Info describes the model as it was read, before any optimisation.
func (m *Model) Info() Info {
	return describe(m.graph, metadata{Precision: m.precision(), Origin: m.origin()})
}

func (m *Model) precision() Precision {
	if m.half {
		return FP16
	}
	return FP32
}
