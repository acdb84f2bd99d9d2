package graphtest

import (
	"math"
	"slices"

	"github.com/octane/octane/internal/expr"
	"github.com/octane/octane/internal/graph"
	"github.com/octane/octane/internal/ops"
	"github.com/octane/octane/internal/tensor"
)

type value = *graph.Value

// recipes each add a layer after x, or return nil if they do not apply. The commonest layers are listed more than once.
var recipes = []func(g *generator, x value) value{
	convolve, convolve, convolve, convolve, dense, dense, pool, pool, matMul, attend,
	activate, activate, combine, combine, narrow, narrow, choose,
	reduce, normalize, accumulate, resample, gather, scatter,
	transpose, slice, reshape, expand, concat, concat, pad,
}

// codeStep is what one step of a code stands for.
const codeStep = 1.0 / 32

// number reads an element of any type as a float32 of about unit size.
func number(i int, v value) *expr.Expr {
	x := expr.Arg(i, v.DType).Cast(tensor.Float32)
	if v.DType.IsQuantized() {
		return x.Mul(x.Like(codeStep))
	}
	return x
}

func (g *generator) axis(x value) int { return g.IntN(max(len(x.Shape), 1)) }

func (g *generator) axes(x value) []int {
	return slices.Sorted(slices.Values(g.Perm(len(x.Shape))[:min(g.oneOf(1, 1, 2), len(x.Shape))]))
}

func (g *generator) window(x value) (w ops.Window) {
	rank := len(x.Shape) - 2
	kernel, stride, dilation := g.oneOf(1, 1, 2, 3, 3), g.oneOf(1, 1, 2), g.oneOf(1, 1, 1, 2)
	for range rank {
		w.Kernel, w.Strides, w.Dilations = append(w.Kernel, kernel), append(w.Strides, stride), append(w.Dilations, dilation)
		kernel = g.oneOf(kernel, kernel, 1, 3)
	}
	for i := range 2 * rank {
		w.Pads = append(w.Pads, g.oneOf(0, 1, 1, 1)*(w.Kernel[i%rank]/2))
	}
	return w
}

func convolve(g *generator, x value) value {
	if len(x.Shape) < 3 {
		return nil
	}
	op, filters := ops.Conv{Window: g.window(x), Groups: g.oneOf(1, 1, 1, 2, x.Shape[1])}, g.channels()
	if op.Groups > 1 {
		filters = op.Groups * g.oneOf(1, 1, 3)
	}
	weights := append(tensor.Shape{filters, x.Shape[1] / op.Groups}, op.Kernel...)
	if x.DType.IsQuantized() && op.CanFill(weights) {
		op.Fill = g.noise(x.DType, x.Shape[1:2], 64).Convert(tensor.Int64).Ints()
	}
	return g.weighted(op, x, weights)
}

func dense(g *generator, x value) value {
	if len(x.Shape) == 0 {
		return nil
	}
	return g.weighted(ops.Dense{}, x, tensor.Shape{g.channels(), x.Shape[len(x.Shape)-1]})
}

// weighted adds a layer in x's precision, often followed by an epilogue.
func (g *generator) weighted(op graph.Op, x value, shape tensor.Shape) (y value) {
	if shape.Size() > 4*maxElements {
		return nil
	}
	gain, bias := 1/math.Sqrt(float64(shape[1:].Size())), g.Const(g.noise(tensor.Float32, shape[:1], 1))
	if x.DType.IsQuantized() {
		scale := fill(tensor.Float32, shape[:1], func() float64 { return gain * codeStep / 64 * (0.5 + g.Float64()) })
		y = g.try(op, 0, x, g.Const(g.noise(tensor.Int8, shape, 64)), bias, g.Const(scale))
	} else {
		y = g.try(op, g.sumError(x), x, g.Const(g.noise(x.DType, shape, gain)), bias)
	}
	for _, next := range []func(*generator, value) value{combine, activate, narrow} {
		if y != nil && g.flip() {
			y = next(g, y)
		}
	}
	return y
}

// sumError allows a kernel on 16-bit floats to keep its partial results in them.
func (g *generator) sumError(x value) float64 {
	if x.DType.IsHalf() {
		return halfError
	}
	return singleError
}

func pool(g *generator, x value) value {
	op := ops.Pool{Window: g.window(x), Average: g.flip(), CountPadding: g.flip()}
	op.Dilations, op.Ceil = nil, g.flip()
	if op.Average {
		return g.try(op, singleError, x)
	}
	return g.try(op, 0, x)
}

func matMul(g *generator, x value) value {
	rank := len(x.Shape)
	if rank < 2 || !x.DType.IsFloat() {
		return nil
	}
	shape := x.Shape.With(rank-2, g.channels())[g.IntN(rank-1):]
	if shape.Size() > maxElements {
		return nil
	}
	other := g.feed(g.noise(x.DType, shape, 1/math.Sqrt(float64(x.Shape[rank-1]))))
	perm := append(ops.Count(len(shape)-2), len(shape)-1, len(shape)-2)
	return g.try(ops.MatMul{}, g.sumError(x), x, g.Add(ops.Transpose{Perm: perm}, other))
}

func attend(g *generator, x value) value {
	if len(x.Shape) != 3 || x.Shape[1] > 64 {
		return nil
	}
	return g.try(ops.Attention{Heads: g.oneOf(1, 2), Scale: 1 / float32(x.Shape[2])}, g.sumError(x), x, x, x)
}

func activate(g *generator, x value) value {
	switch v := number(0, x); g.IntN(6) {
	case 0:
		return g.try(ops.Map{Expr: expr.Clamp(v, 0, 2)}, 0, x)
	case 1:
		return g.try(ops.Map{Expr: expr.LeakyRelu(v, v.Like(0.1))}, 0, x)
	case 2:
		return g.try(ops.Map{Expr: expr.Sigmoid(v).Mul(v)}, singleError, x)
	case 3:
		return g.try(ops.Map{Expr: expr.Gelu(v)}, singleError, x)
	default:
		return g.try(ops.Map{Expr: expr.Relu(v)}, 0, x)
	}
}

// broadcastable returns an earlier value of x's shape, or a new one that broadcasts to it.
func (g *generator) broadcastable(x value) value {
	if other := g.partner(func(v value) bool { return v != x && v.Shape.Equal(x.Shape) }); other != nil && g.IntN(4) > 0 {
		return other
	}
	shape := slices.Clone(x.Shape[g.IntN(len(x.Shape)+1):])
	for axis := range shape {
		shape[axis] = g.oneOf(1, shape[axis])
	}
	return g.operand(g.noise(tensor.Float32, shape, 1))
}

func combine(g *generator, x value) value {
	other, prims := g.broadcastable(x), []expr.Prim{expr.OpAdd, expr.OpAdd, expr.OpSub, expr.OpMax, expr.OpMul}
	return g.try(ops.Map{Expr: expr.Apply(prims[g.IntN(len(prims))], number(0, x), number(1, other))}, 0, x, other)
}

func narrow(g *generator, x value) value {
	v, dtype := number(0, x), []tensor.DType{tensor.Int8, tensor.Uint8, tensor.Float16}[g.IntN(3)]
	if dtype == tensor.Float16 || g.tolerance[x] > 0 {
		return g.try(ops.Map{Expr: v.Cast(tensor.Float16)}, 0, x)
	}
	return g.try(ops.Map{Expr: v.Mul(v.Like(1 / codeStep)).Quantize(dtype)}, 0, x)
}

func choose(g *generator, x value) value {
	if g.tolerance[x] > 0 {
		return nil
	}
	v, other := number(0, x), g.broadcastable(x)
	negative := g.try(ops.Map{Expr: v.Less(v.Like(0))}, 0, x)
	return g.try(ops.Map{Expr: expr.Arg(2, tensor.Bool).Select(v, number(1, other))}, 0, x, other, negative)
}

func reduce(g *generator, x value) value {
	switch kind := []ops.Reduction{ops.Mean, ops.Max, ops.Min, ops.ArgMax}[g.IntN(4)]; {
	case kind == ops.Mean && x.DType.IsFloat():
		return g.try(ops.Reduce{Kind: kind, Axes: g.axes(x)}, singleError, x)
	case kind == ops.ArgMax && g.tolerance[x] == 0:
		places := g.try(ops.Reduce{Kind: kind, Axes: []int{g.axis(x)}}, 0, x)
		return g.try(ops.Map{Expr: expr.Arg(0, tensor.Int64).Cast(tensor.Uint8)}, 0, places)
	case kind == ops.Max, kind == ops.Min:
		return g.try(ops.Reduce{Kind: kind, Axes: g.axes(x)}, 0, x)
	}
	return nil
}

func normalize(g *generator, x value) value {
	if g.flip() {
		return g.try(ops.Softmax{Axis: g.axis(x), Log: g.flip()}, singleError, x)
	}
	return g.try(ops.Normalize{Axes: g.axes(x), Epsilon: 0.25, RMS: g.flip()}, singleError, x)
}

func accumulate(g *generator, x value) value {
	if !x.DType.IsFloat() {
		return nil
	}
	return g.try(ops.Accumulate{Kind: ops.Sum, Axis: g.axis(x)}, singleError, x)
}

func resample(g *generator, x value) value {
	if !x.DType.IsFloat() {
		return nil
	}
	shape := tensor.Shape{g.oneOf(1, 5, 12), g.oneOf(2, 4)}
	positions := fill(tensor.Int32, shape, func() float64 { return float64(g.IntN(10) - 1) })
	return g.try(ops.Resample{Axis: g.axis(x)}, singleError, x, g.Const(positions), g.Const(g.noise(tensor.Float32, shape, 0.5)))
}

// indices returns distinct places along an axis, some counted from the back.
func (g *generator) indices(size int) value {
	places := g.Perm(size)[:1+g.IntN(size)]
	for i := range places {
		places[i] -= g.oneOf(0, 0, size)
	}
	return g.operand(tensor.OfInts(places...).Convert([]tensor.DType{tensor.Int32, tensor.Int64}[g.IntN(2)]))
}

func gather(g *generator, x value) value {
	if len(x.Shape) == 0 {
		return nil
	}
	axis := g.axis(x)
	return g.try(ops.Gather{Axis: axis}, 0, x, g.indices(x.Shape[axis]))
}

func scatter(g *generator, x value) value {
	if len(x.Shape) == 0 {
		return nil
	}
	op := ops.Scatter{Axis: g.axis(x), Kind: []ops.Reduction{"", "", ops.Sum, ops.Max}[g.IntN(4)]}
	places := g.indices(x.Shape[op.Axis])
	return g.try(op, 0, x, g.input(x.DType, x.Shape.With(op.Axis, places.Shape[0])), places)
}

func transpose(g *generator, x value) value {
	return g.try(ops.Transpose{Perm: g.Perm(len(x.Shape))}, 0, x)
}

func slice(g *generator, x value) value {
	op, start, end := ops.Slice{Axes: []int{g.axis(x)}, Steps: []int{g.oneOf(1, 1, 2, -1)}}, g.oneOf(0, 1, 3), g.oneOf(-1, 4, 1000)
	if op.Steps[0] < 0 {
		start, end = end, start
	}
	return g.try(op, 0, x, g.Ints(start), g.Ints(end))
}

// reshape splits an axis, or merges it with the next.
func reshape(g *generator, x value) value {
	if len(x.Shape) == 0 {
		return nil
	}
	axis, shape := g.axis(x), slices.Clone(x.Shape)
	if g.flip() {
		shape = slices.Replace(shape, axis, axis+1, g.oneOf(1, 2, 3), -1)
	} else {
		shape = slices.Replace(shape, axis, min(axis+2, len(shape)), -1)
	}
	return g.try(ops.Reshape{}, 0, x, g.Ints(shape...))
}

func expand(g *generator, x value) value {
	axis := slices.Index(x.Shape, 1)
	if axis < 0 {
		return nil
	}
	return g.try(ops.Expand{}, 0, x, g.Ints(x.Shape.With(axis, g.oneOf(2, 5))...))
}

func concat(g *generator, x value) value {
	if len(x.Shape) == 0 {
		return nil
	}
	axis, parts := min(g.oneOf(1, g.axis(x)), len(x.Shape)-1), []value{x}
	for range g.oneOf(1, 1, 2) {
		part := g.partner(func(v value) bool {
			return v.DType == x.DType && x.Shape.With(axis, tensor.Unknown).Compatible(v.Shape)
		})
		parts = slices.Insert(parts, g.IntN(len(parts)+1), part)
	}
	return g.try(ops.Concat{Axis: axis}, 0, parts...)
}

func pad(g *generator, x value) value {
	widths := make([]int, 2*len(x.Shape))
	for i := range widths {
		widths[i] = g.oneOf(0, 0, 0, 0, 1, 2, -1)
	}
	return g.try(ops.Pad{}, 0, x, g.Ints(widths...), g.Const(g.noise(x.DType, nil, float64(g.IntN(2)))))
}
