package octane

import (
	"context"
	"errors"
	"fmt"
	"io"
	"iter"

	"github.com/octane/octane/internal/graph"
	"github.com/octane/octane/internal/onnx/export"
	"github.com/octane/octane/internal/panics"
	"github.com/octane/octane/internal/pass"
	"github.com/octane/octane/internal/quant"
)

type (
	// Comparison holds the differences between an engine and its float model.
	Comparison = quant.Comparison
	// ComparedTensor is the result of one layer in a Comparison.
	ComparedTensor = quant.ComparedTensor
	// Agreement compares an output of an engine with that of its float model.
	Agreement = quant.Agreement
)

// Compare runs the engine and, in FP32, the model that it was built from, and measures the error of every layer.
func (e *Engine) Compare(ctx context.Context, model *Model, data iter.Seq2[Tensors, error]) (_ *Comparison, err error) {
	defer panics.Catch(&err)
	if model == nil || model.graph == nil || data == nil {
		return nil, errors.New("a comparison needs a model and data")
	}
	g, err := e.floatTwin(model)
	if err != nil {
		return nil, fmt.Errorf("the engine was not built from this model: %w", err)
	}
	return quant.Compare(ctx, g, e.graph, e.metadata.Codings, quant.Options{Data: orderedBatches(e.graph, data), Device: e.device.backend})
}

// floatTwin is the graph that Build converted to make the engine.
func (e *Engine) floatTwin(model *Model) (*graph.Graph, error) {
	var shapes []Shape
	profiles := map[string]Profile{}
	for _, in := range e.Inputs() {
		shapes, profiles[in.Name] = append(shapes, in.Shape), Profile{Min: in.Shape, Opt: in.Shape, Max: in.Shape}
		if in.Profile != nil {
			profiles[in.Name] = *in.Profile
		} else if !in.Shape.Static() {
			delete(profiles, in.Name)
		}
	}
	g, err := model.shaped(profiles)
	if err == nil {
		g, err = graph.Specialize(g, shapes)
	}
	if err != nil {
		return nil, err
	}
	return pass.Simplify(g)
}

// ExportONNX writes the engine as an ONNX model, with QuantizeLinear and DequantizeLinear around
// its INT8 layers. What the engine keeps in FP16 is written as FP32.
func (e *Engine) ExportONNX(w io.Writer) (err error) {
	defer panics.Catch(&err)
	model, err := export.Marshal(e.graph)
	if err == nil {
		_, err = w.Write(model)
	}
	return err
}
