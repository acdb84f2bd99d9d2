package ops

import (
	"errors"
	"fmt"
	"slices"

	"github.com/octane/octane/internal/graph"
	"github.com/octane/octane/internal/tensor"
)

// Concat joins its inputs along an axis.
type Concat struct {
	Axis int
}

// Infer implements graph.Op.
func (c Concat) Infer(in []graph.Info) ([]graph.Info, error) {
	if len(in) == 0 {
		return nil, errors.New("has no inputs")
	}
	if err := checkAxes(in[0].Shape, c.Axis); err != nil {
		return nil, err
	}
	shape, total := in[0].Shape.With(c.Axis, tensor.Unknown), 0
	for _, part := range in {
		if part.DType != in[0].DType || !shape.Compatible(part.Shape) {
			return nil, fmt.Errorf("cannot join %v and %v along axis %d", in[0], part, c.Axis)
		}
		for axis, d := range part.Shape {
			if axis != c.Axis {
				shape[axis] = max(shape[axis], d)
			} else if total += d; d == tensor.Unknown || total < d {
				total = tensor.Unknown
			}
		}
	}
	return result(in[0].DType, shape.With(c.Axis, total))
}

// Carries implements graph.Carrier.
func (Concat) Carries(int) bool { return true }

// Part locates input i within the result.
func (c Concat) Part(whole tensor.Layout, in []graph.Info, i int) tensor.Layout {
	start := 0
	for _, earlier := range in[:i] {
		start += earlier.Shape[c.Axis]
	}
	return whole.Slice(c.Axis, start, in[i].Shape[c.Axis], 1)
}

// Eval implements graph.Op.
func (c Concat) Eval(in []*tensor.Tensor, out []graph.Info) ([]*tensor.Tensor, error) {
	y, infos := tensor.New(out[0].DType, out[0].Shape), infosOf(in)
	for i, part := range in {
		place := c.Part(tensor.RowMajor(y.Shape()), infos, i)
		tensor.Copy(y.DType(), y.Bytes(), place, part.Bytes(), tensor.RowMajor(part.Shape()))
	}
	return only(y)
}

// Pad surrounds data with a scalar. Its inputs are the data, the widths (before
// each axis, then after each) and the scalar. A negative width crops.
type Pad struct{}

// Infer implements graph.Op.
func (Pad) Infer(in []graph.Info) ([]graph.Info, error) {
	if err := checkInputs(in, 3, 3); err != nil {
		return nil, err
	}
	x, rank := in[0], len(in[0].Shape)
	_, count, err := intVector("the widths", in[1])
	if err != nil {
		return nil, err
	}
	if count != 2*rank || in[2].DType != x.DType || len(in[2].Shape) != 0 {
		return nil, fmt.Errorf("cannot pad %v by %d widths with %v", x, count, in[2])
	}
	shape, widths := slices.Clone(x.Shape), in[1].Known()
	for axis, d := range shape {
		before, after := widths[axis], widths[rank+axis]
		if d == tensor.Unknown || in[1].Const == nil && (before == graph.Open || after == graph.Open) {
			shape[axis] = tensor.Unknown
			continue
		}
		if min(before, after) < -tensor.MaxElements || max(before, after) > tensor.MaxElements || d+before+after < 0 {
			return nil, fmt.Errorf("cannot pad shape %v by %v", x.Shape, widths)
		}
		shape[axis] += before + after
	}
	return result(x.DType, shape)
}

// Overlap locates the data that is kept, within the result and within the input.
func (Pad) Overlap(output, input tensor.Layout, widths []int) (to, from tensor.Layout) {
	for axis, d := range input.Shape {
		before, after := widths[axis], widths[len(widths)/2+axis]
		kept := d + min(before, 0) + min(after, 0)
		if kept <= 0 {
			kept, before = 0, 0
		}
		output, input = output.Slice(axis, max(before, 0), kept, 1), input.Slice(axis, max(-before, 0), kept, 1)
	}
	return output, input
}

// Eval implements graph.Op.
func (p Pad) Eval(in []*tensor.Tensor, out []graph.Info) ([]*tensor.Tensor, error) {
	y := tensor.New(out[0].DType, out[0].Shape)
	for i := range y.Len() {
		y.SetBits(i, in[2].Bits(0))
	}
	to, from := p.Overlap(tensor.RowMajor(y.Shape()), tensor.RowMajor(in[0].Shape()), in[1].Ints())
	tensor.Copy(y.DType(), y.Bytes(), to, in[0].Bytes(), from)
	return only(y)
}
