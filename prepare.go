package octane

import (
	"context"
	"fmt"
	"math"
	"math/bits"
	"slices"
)

// prepare compiles for the engine's shapes, if they are known. Over a range of shapes it tunes at the
// corners. On a GPU it then plans a spread of sizes in between, which compiles the few more kernels that those need.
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
	if gpu, _ := e.device.gpu(); gpu != nil {
		for unit := 1; unit <= widestVector; unit *= 2 {
			e.try(ctx, func(p Profile) Shape { return p.oddMultiple(unit) })
			e.try(ctx, func(p Profile) Shape { return p.leastBatch(p.oddMultiple(unit)) })
		}
		for rung := range rungs {
			e.try(ctx, func(p Profile) Shape { return p.rung(rung) })
		}
	}
	return ctx.Err()
}

// try compiles for shapes that the model need not take.
func (e *Engine) try(ctx context.Context, pick func(Profile) Shape) {
	shapes, _ := e.shapesAt(pick)
	if stage, err := e.executor.Stage(ctx, shapes); err == nil {
		stage.Release()
	}
}

const (
	rungs        = 32
	widestVector = 32 // in elements
)

// rung climbs from Min to Max: one by one at first, where kernels change most, and then by a constant factor.
func (p Profile) rung(i int) Shape {
	shape := slices.Clone(p.Min)
	for axis, most := range p.Max {
		span := most - shape[axis]
		shape[axis] += min(span, max(i+1, int(math.Pow(float64(span), float64(i)/rungs))))
	}
	return shape
}

func (p Profile) min() Shape { return p.Min }
func (p Profile) opt() Shape { return p.Opt }
func (p Profile) max() Shape { return p.Max }

// oddMultiple suits vectors of unit elements and no wider. Where the profile allows, its dimensions
// are 2ⁿ+1, which stay odd as strided layers halve them, and the last open one is unit times that.
func (p Profile) oddMultiple(unit int) Shape {
	shape := slices.Clone(p.Opt)
	for axis, most := range slices.Backward(p.Max) {
		if d := unit * (1<<bits.Len(uint(most/unit-1))/2 | 1); p.Min[axis] <= d && d <= most {
			shape[axis] = d
		}
		if p.Min[axis] < most {
			unit = 1
		}
	}
	return shape
}

// leastBatch shrinks a shape's first axis. Kernels leave out an axis of size one, so that is a case of its own.
func (p Profile) leastBatch(shape Shape) Shape {
	if len(shape) == 0 {
		return shape
	}
	return shape.With(0, p.Min[0])
}

// shapesAt returns the inputs' shapes as picked from their profiles. It takes 1 for a dimension that is open without one, and says so.
func (e *Engine) shapesAt(pick func(Profile) Shape) (shapes []Shape, open bool) {
	for _, in := range e.Inputs() {
		if in.Profile != nil {
			in.Shape = pick(*in.Profile)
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
