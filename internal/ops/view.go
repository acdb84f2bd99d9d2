package ops

import (
	"errors"
	"fmt"
	"slices"

	"github.com/octane/octane/internal/graph"
	"github.com/octane/octane/internal/tensor"
)

// Viewer is an operator whose result is elements of its first input, at evenly
// spaced places. Its other inputs are parameters, which decide the result's shape.
type Viewer interface {
	graph.Op
	// View locates the result, given where the input lies and constant parameters.
	// It fails only where the input is not row-major and has to be copied first.
	View(input tensor.Layout, in []graph.Info, shape tensor.Shape) (tensor.Layout, bool)
}

func evalView(op Viewer, in []*tensor.Tensor, out []graph.Info) ([]*tensor.Tensor, error) {
	layout, _ := op.View(tensor.RowMajor(in[0].Shape()), infosOf(in), out[0].Shape)
	return only(in[0].Select(layout))
}

// Transpose makes axis i of the result from axis Perm[i] of its input.
type Transpose struct {
	Perm []int
}

// Infer implements graph.Op.
func (t Transpose) Infer(in []graph.Info) ([]graph.Info, error) {
	x, err := soleInput(in, t.Perm...)
	if err != nil {
		return nil, err
	}
	if len(t.Perm) != len(x.Shape) {
		return nil, fmt.Errorf("permutation %v does not suit shape %v", t.Perm, x.Shape)
	}
	return result(x.DType, tensor.RowMajor(x.Shape).Permute(t.Perm).Shape)
}

// Inverse is the permutation that undoes t.
func (t Transpose) Inverse() []int {
	inverse := make([]int, len(t.Perm))
	for i, axis := range t.Perm {
		inverse[axis] = i
	}
	return inverse
}

// View implements Viewer.
func (t Transpose) View(input tensor.Layout, _ []graph.Info, _ tensor.Shape) (tensor.Layout, bool) {
	return input.Permute(t.Perm), true
}

// Eval implements graph.Op.
func (t Transpose) Eval(in []*tensor.Tensor, out []graph.Info) ([]*tensor.Tensor, error) {
	return evalView(t, in, out)
}

// Expand broadcasts its first input against the shape that is its second.
type Expand struct{}

// Infer implements graph.Op.
func (Expand) Infer(in []graph.Info) ([]graph.Info, error) {
	if err := checkInputs(in, 2, 2); err != nil {
		return nil, err
	}
	target, _, err := intVector("the shape", in[1])
	switch {
	case err != nil:
		return nil, err
	case target == nil:
		target = knownDims(in[1])
	case slices.ContainsFunc(target, func(d int) bool { return d < 0 }):
		return nil, fmt.Errorf("cannot expand to %v", target)
	}
	shape, err := tensor.Broadcast(in[0].Shape, target)
	if err != nil {
		return nil, err
	}
	return result(in[0].DType, shape)
}

// View implements Viewer.
func (Expand) View(input tensor.Layout, _ []graph.Info, shape tensor.Shape) (tensor.Layout, bool) {
	return input.Broadcast(shape), true
}

// Eval implements graph.Op.
func (e Expand) Eval(in []*tensor.Tensor, out []graph.Info) ([]*tensor.Tensor, error) {
	return evalView(e, in, out)
}

// Slice takes data, starts and ends, with one start and one end for each of Axes.
// They count from the back when negative, and are clamped as NumPy's are.
type Slice struct {
	Axes  []int
	Steps []int
}

// Infer implements graph.Op.
func (s Slice) Infer(in []graph.Info) ([]graph.Info, error) {
	if err := checkInputs(in, 3, 3); err != nil {
		return nil, err
	}
	starts, startCount, startErr := intVector("the starts", in[1])
	ends, endCount, endErr := intVector("the ends", in[2])
	if err := errors.Join(startErr, endErr, checkAxes(in[0].Shape, s.Axes...)); err != nil {
		return nil, err
	}
	if startCount != len(s.Axes) || endCount != len(s.Axes) || len(s.Steps) != len(s.Axes) || slices.Contains(s.Steps, 0) {
		return nil, fmt.Errorf("%d starts, %d ends and steps %v do not suit axes %v", startCount, endCount, s.Steps, s.Axes)
	}
	shape := slices.Clone(in[0].Shape)
	for i, axis := range s.Axes {
		if starts == nil || ends == nil || shape[axis] == tensor.Unknown {
			shape[axis] = tensor.Unknown
		} else {
			_, shape[axis] = sliceRange(shape[axis], starts[i], ends[i], s.Steps[i])
		}
	}
	return result(in[0].DType, shape)
}

// Carries implements graph.Carrier.
func (Slice) Carries(input int) bool { return input == 0 }

func sliceRange(size, start, end, step int) (first, count int) {
	clamp := func(i, lo, hi int) int {
		if i < 0 {
			i += size
		}
		return min(max(i, lo), hi)
	}
	distance := 0
	if step > 0 {
		first = clamp(start, 0, size)
		distance = clamp(end, 0, size) - first
	} else {
		first = clamp(start, 0, size-1)
		distance, step = first-clamp(end, -1, size-1), -max(step, -size-1)
	}
	if distance <= 0 {
		return 0, 0
	}
	return first, (distance-1)/step + 1
}

// View implements Viewer.
func (s Slice) View(input tensor.Layout, in []graph.Info, _ tensor.Shape) (tensor.Layout, bool) {
	for i, axis := range s.Axes {
		step := s.Steps[i]
		first, count := sliceRange(input.Shape[axis], int(in[1].Const.Int(i)), int(in[2].Const.Int(i)), step)
		if count <= 1 { // the step may be huge, and does not matter
			step = 1
		}
		input = input.Slice(axis, first, count, step)
	}
	return input, true
}

// Eval implements graph.Op.
func (s Slice) Eval(in []*tensor.Tensor, out []graph.Info) ([]*tensor.Tensor, error) {
	return evalView(s, in, out)
}
