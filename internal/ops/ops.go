// Package ops holds the operators: for each, its attributes, its shape and type
// rule, and a slow reference evaluation. Importers reduce their formats to
// these. Axes are never negative, and Infer trusts no attribute, since it may
// come from a damaged file.
//
// Narrow types only store values. An operator that does arithmetic on 16-bit
// floats or quantised codes yields float32; the Map that narrows the result
// again becomes its kernel's epilogue.
package ops

import (
	"fmt"

	"github.com/octane/octane/internal/graph"
	"github.com/octane/octane/internal/tensor"
)

// Wide is the type in which arithmetic on elements of type t comes out.
func Wide(t tensor.DType) tensor.DType {
	if t.IsHalf() || t.IsQuantized() {
		return tensor.Float32
	}
	return t
}

func result(dtype tensor.DType, shape tensor.Shape) ([]graph.Info, error) {
	return []graph.Info{{DType: dtype, Shape: shape}}, nil
}

func only(t *tensor.Tensor) ([]*tensor.Tensor, error) { return []*tensor.Tensor{t}, nil }

func checkInputs(in []graph.Info, least, most int) error {
	if len(in) < least || len(in) > most {
		return fmt.Errorf("got %d inputs, but takes %d to %d", len(in), least, most)
	}
	return nil
}

// checkAxes requires distinct axes of shape.
func checkAxes(shape tensor.Shape, axes ...int) error {
	seen := make([]bool, len(shape))
	for _, axis := range axes {
		if axis < 0 || axis >= len(shape) || seen[axis] {
			return fmt.Errorf("axes %v do not suit shape %v", axes, shape)
		}
		seen[axis] = true
	}
	return nil
}

// agree reports whether two dimensions could be equal.
func agree(a, b int) bool { return a == b || a == tensor.Unknown || b == tensor.Unknown }

// intVector reads a parameter that is a vector of integers of known length.
// The values are nil while they are only known at run time.
func intVector(what string, in graph.Info) (values []int, length int, err error) {
	if !in.DType.IsInteger() || len(in.Shape) != 1 || in.Shape[0] == tensor.Unknown || in.Shape[0] > 2*tensor.MaxRank {
		return nil, 0, fmt.Errorf("%s must be a short vector of integers of fixed length, not %v", what, in)
	}
	if in.Const != nil {
		values = in.Const.Ints()
	}
	return values, in.Shape[0], nil
}

// knownDims is what is known of the shape that a vector gives.
func knownDims(vector graph.Info) tensor.Shape {
	shape := vector.Known()
	for axis, d := range shape {
		shape[axis] = max(d, tensor.Unknown)
	}
	return shape
}

func unknownShape(rank int) tensor.Shape {
	shape := make(tensor.Shape, rank)
	for axis := range shape {
		shape[axis] = tensor.Unknown
	}
	return shape
}

func floats(t *tensor.Tensor) []float64 { return tensor.Data[float64](t.Convert(tensor.Float64)) }

func infosOf(in []*tensor.Tensor) []graph.Info {
	infos := make([]graph.Info, len(in))
	for i, t := range in {
		infos[i] = graph.InfoOf(t)
	}
	return infos
}
