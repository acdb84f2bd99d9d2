package ops

import (
	"fmt"
	"slices"

	"github.com/octane/octane/internal/graph"
	"github.com/octane/octane/internal/tensor"
)

// Reshaper is a Viewer that keeps every element, in row-major order.
type Reshaper interface {
	Viewer
	keepsOrder()
}

// reshaping gives the Reshapers their common methods.
type reshaping struct{}

func (reshaping) keepsOrder() {}

// Carries implements graph.Carrier.
func (reshaping) Carries(input int) bool { return input == 0 }

// View implements Viewer.
func (reshaping) View(input tensor.Layout, _ []graph.Info, shape tensor.Shape) (tensor.Layout, bool) {
	return input.Reshape(shape)
}

// Eval implements graph.Op.
func (reshaping) Eval(in []*tensor.Tensor, out []graph.Info) ([]*tensor.Tensor, error) {
	return only(in[0].Select(tensor.RowMajor(out[0].Shape)))
}

// Reshape gives its first input the shape that is its second. One dimension may be -1, for what remains.
type Reshape struct {
	reshaping
	ZeroCopies bool `json:",omitempty"` // a 0 stands for the input's dimension on that axis
}

// Infer implements graph.Op.
func (r Reshape) Infer(in []graph.Info) ([]graph.Info, error) {
	if err := checkInputs(in, 2, 2); err != nil {
		return nil, err
	}
	target, _, err := intVector("the shape", in[1])
	if err != nil {
		return nil, err
	}
	if target == nil {
		shape := knownDims(in[1])
		for axis, d := range shape {
			if d == 0 && r.ZeroCopies && axis < len(in[0].Shape) {
				shape[axis] = in[0].Shape[axis]
			}
		}
		return result(in[0].DType, shape)
	}
	shape, ok := r.resolve(in[0].Shape, target)
	if !ok {
		return nil, fmt.Errorf("cannot reshape %v to %v", in[0].Shape, target)
	}
	return result(in[0].DType, shape)
}

func (r Reshape) resolve(from tensor.Shape, target []int) (tensor.Shape, bool) {
	// Copied dimensions are set aside, so that the rest can be worked out although they are unknown.
	shape, source, given := tensor.Shape(slices.Clone(target)), slices.Clone(from), tensor.Shape(slices.Clone(target))
	for axis, d := range target {
		if d == 0 && r.ZeroCopies {
			if axis >= len(from) {
				return nil, false
			}
			shape[axis], source[axis], given[axis] = from[axis], 1, 1
		}
	}
	open := slices.Index(target, -1)
	if open >= 0 {
		given[open] = 1
	}
	if given.Check() != nil || !given.Static() {
		return nil, false
	}
	have, want := source.Size(), given.Size()
	switch {
	case have == tensor.Unknown:
		return shape, true
	case open >= 0 && want > 0 && have%want == 0:
		shape[open] = have / want
		return shape, true
	}
	return shape, open < 0 && (have == want || from.Size() == 0 && shape.Size() == 0)
}

// Squeeze removes axes of size one.
type Squeeze struct {
	reshaping
	Axes []int
}

// Infer implements graph.Op.
func (s Squeeze) Infer(in []graph.Info) ([]graph.Info, error) {
	x, err := soleInput(in, s.Axes...)
	if err != nil {
		return nil, err
	}
	var shape tensor.Shape
	for axis, d := range x.Shape {
		if !slices.Contains(s.Axes, axis) {
			shape = append(shape, d)
		} else if !agree(d, 1) {
			return nil, fmt.Errorf("axis %d of shape %v does not have size one", axis, x.Shape)
		}
	}
	return result(x.DType, shape)
}

// Unsqueeze adds axes of size one, at the given axes of the result.
type Unsqueeze struct {
	reshaping
	Axes []int
}

// Infer implements graph.Op.
func (u Unsqueeze) Infer(in []graph.Info) ([]graph.Info, error) {
	x, err := soleInput(in)
	if err != nil {
		return nil, err
	}
	if err := checkAxes(unknownShape(len(x.Shape)+len(u.Axes)), u.Axes...); err != nil {
		return nil, err
	}
	shape := slices.Clone(x.Shape)
	for _, axis := range slices.Sorted(slices.Values(u.Axes)) {
		shape = slices.Insert(shape, axis, 1)
	}
	return result(x.DType, shape)
}

// Dims gives its input's dimensions along the axes from Start up to End, as an int64 vector.
type Dims struct {
	Start, End int
}

// Infer implements graph.Op.
func (d Dims) Infer(in []graph.Info) ([]graph.Info, error) {
	x, err := soleInput(in)
	if err != nil {
		return nil, err
	}
	if d.Start < 0 || d.Start > d.End || d.End > len(x.Shape) {
		return nil, fmt.Errorf("shape %v has no axes %d to %d", x.Shape, d.Start, d.End)
	}
	dims := tensor.OfInts(x.Shape[d.Start:d.End]...)
	if x.Shape[d.Start:d.End].Static() {
		return []graph.Info{graph.InfoOf(dims)}, nil
	}
	for i := range dims.Len() {
		if dims.Int(i) == tensor.Unknown {
			dims.SetInt(i, graph.Open)
		}
	}
	return []graph.Info{{DType: tensor.Int64, Shape: dims.Shape(), Partial: dims}}, nil
}

// Eval implements graph.Op.
func (Dims) Eval(_ []*tensor.Tensor, out []graph.Info) ([]*tensor.Tensor, error) {
	return only(out[0].Const)
}
