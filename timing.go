package octane

import (
	"context"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/octane/octane/internal/exec"
)

// maxTimedRuns keeps the list of durations small.
const maxTimedRuns = 1 << 24

// Layer is one kernel of a run, or one node that the host evaluates.
type Layer = exec.Layer

// Time returns the duration of each of a number of runs, with the inputs and outputs
// staying on the device. Nil inputs stand for SampleInputs.
func (e *Engine) Time(ctx context.Context, inputs Tensors, runs int) ([]time.Duration, error) {
	return measure(ctx, e, inputs, runs, (*exec.Session).Time)
}

// Layers lists the layers that run for inputs of these shapes, each with its typical time over a
// number of runs, which may be zero. Nil inputs stand for SampleInputs.
func (e *Engine) Layers(ctx context.Context, inputs Tensors, runs int) ([]Layer, error) {
	return measure(ctx, e, inputs, runs, (*exec.Session).Layers)
}

func measure[T any](ctx context.Context, e *Engine, named Tensors, runs int,
	take func(*exec.Session, context.Context, []*Tensor, int) ([]T, error),
) (results []T, err error) {
	if runs < 0 || runs > maxTimedRuns {
		return nil, fmt.Errorf("cannot time %d runs; the limit is %d", runs, maxTimedRuns)
	}
	if named == nil {
		if named, err = e.SampleInputs(); err != nil {
			return nil, err
		}
	}
	err = e.call(ctx, named, func(s *exec.Session, inputs []*Tensor) (err error) {
		results, err = take(s, ctx, inputs, runs)
		return err
	})
	return results, err
}

// SampleInputs makes inputs to time the engine with, the same every time. They have the shapes that it is tuned for,
// with 1 for a dimension that has no profile. Floats are normally distributed; the rest are zero, which is a valid index.
func (e *Engine) SampleInputs() (Tensors, error) {
	inputs, random := Tensors{}, rand.New(rand.NewPCG(1, 2))
	shapes, _ := e.shapesAt(Profile.opt)
	for i, port := range e.graph.Inputs {
		t, err := Zeros(port.DType, shapes[i])
		if err != nil {
			return nil, fmt.Errorf("input %q: %w", port.Name, err)
		}
		for at := 0; port.DType.IsFloat() && at < t.Len(); at++ {
			t.SetFloat(at, random.NormFloat64())
		}
		inputs[port.Name] = t
	}
	return inputs, nil
}
