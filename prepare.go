package octane

import (
	"context"
	"fmt"
	"math/bits"
	"slices"
)

// prepare compiles for the engine's shapes, if they are known. Over a range of shapes it tunes at the
// corners and then adds the kernels that odd sizes need, so that a size in between finds its kernels ready.
func (e *Engine) prepare(ctx context.Context) error {
	shapes, open := e.shapesAt(Profile.opt)
	if open {
		return ctx.Err()
	}
	if len(e.metadata.Profiles) == 0 {
		return e.executor.Prepare(ctx, shapes)
	}
	for _, corner := range []func(Profile) Shape{Profile.opt, Profile.max, Profile.min} {
		shapes, _ = e.shapesAt(corner)
		if err := e.executor.Prepare(ctx, shapes); err != nil {
			return fmt.Errorf("with inputs of shapes %v: %w", shapes, err)
		}
	}
	e.executor.Settle()
	shapes, _ = e.shapesAt(Profile.odd)
	_ = e.executor.Prepare(ctx, shapes) // the model may not take such sizes
	return ctx.Err()
}

func (p Profile) min() Shape { return p.Min }
func (p Profile) opt() Shape { return p.Opt }
func (p Profile) max() Shape { return p.Max }

// odd has dimensions of 2ⁿ+1 where the profile allows, which stay odd as strided layers halve them.
func (p Profile) odd() Shape {
	shape := slices.Clone(p.Opt)
	for axis, most := range p.Max {
		if d := 1<<bits.Len(uint(most-1))/2 + 1; p.Min[axis] <= d && d <= most {
			shape[axis] = d
		}
	}
	return shape
}

// shapesAt returns the inputs' shapes at a corner of their profiles. It takes 1 for a dimension that is open without one, and says so.
func (e *Engine) shapesAt(corner func(Profile) Shape) (shapes []Shape, open bool) {
	for _, in := range e.Inputs() {
		if in.Profile != nil {
			in.Shape = corner(*in.Profile)
		}
		for axis, d := range in.Shape {
			if d == Unknown {
				in.Shape[axis], open = 1, true
			}
		}
		shapes = append(shapes, in.Shape)
	}
	return shapes, open
}
