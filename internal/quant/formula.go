package quant

import (
	"slices"

	"github.com/octane/octane/internal/expr"
	"github.com/octane/octane/internal/graph"
	"github.com/octane/octane/internal/ops"
	"github.com/octane/octane/internal/tensor"
)

// stored is a value of the new graph. Its elements are codes, or sums of codes, unless the coding is nil.
type stored struct {
	*graph.Value
	coding *Coding
}

// formula gathers the inputs of a Map that is being written.
type formula struct {
	b      *graph.Builder
	inputs []*graph.Value
}

func (f *formula) operand(v *graph.Value) *expr.Expr {
	if !slices.Contains(f.inputs, v) {
		f.inputs = append(f.inputs, v)
	}
	return expr.Arg(slices.Index(f.inputs, v), v.DType)
}

// along is one number for each position along an axis of a tensor of the given rank.
func (f *formula) along(values []float32, axis, rank int) *expr.Expr {
	if value, ok := common(values); ok {
		return expr.Number(tensor.Float32, float64(value))
	}
	shape := tensor.Shape(slices.Repeat([]int{1}, rank-axis)).With(0, len(values))
	return f.operand(f.b.Const(tensor.Of(shape, values)))
}

// decode is the float32 that a stored element stands for.
func (f *formula) decode(s stored) *expr.Expr {
	return f.decoded(f.operand(s.Value), s.coding, len(s.Shape))
}

func (f *formula) decoded(x *expr.Expr, c *Coding, rank int) *expr.Expr {
	if x = x.Cast(tensor.Float32); c == nil {
		return x
	}
	if len(c.Zero) > 0 {
		x = x.Sub(f.along(c.Zero, c.Axis, rank))
	}
	return x.Mul(f.along(c.Scale, c.Axis, rank))
}

// encode is the code for x.
func (f *formula) encode(x *expr.Expr, c *Coding, rank int) *expr.Expr {
	x, factor, offset := f.peelAffine(x, c, rank)
	if len(offset) == 0 {
		return x.Mul(f.along(factor, c.Axis, rank)).Quantize(c.Type)
	}
	return x.FMA(f.along(factor, c.Axis, rank), f.along(offset, c.Axis, rank)).Quantize(c.Type)
}

// peelAffine takes a last scale and shift of each channel off x, such as those of a layer
// normalisation. It returns what is left, and the factor and offset that make codes of that.
func (f *formula) peelAffine(x *expr.Expr, c *Coding, rank int) (rest *expr.Expr, factor, offset []float32) {
	factor, offset = c.each(func(i int) float64 { return 1 / c.scale(i) }), c.Zero
	combine := func(a, b []float32, op func(a, b float64) float64) []float32 {
		return tabulate(max(len(a), len(b)), func(i int) float64 { return op(float64(a[i%len(a)]), float64(b[i%len(b)])) })
	}
	times := func(a, b float64) float64 { return a * b }
	shift := func(by []float32) {
		if by = combine(by, factor, times); len(offset) > 0 {
			by = combine(by, offset, func(a, b float64) float64 { return a + b })
		}
		offset = by
	}
	for x = x.Simplify(); x.Op == expr.OpAdd || x.Op == expr.OpMul || x.Op == expr.OpFMA; x = x.Args[0] {
		second, last := f.perChannel(x.Args[1], c.Axis, rank), f.perChannel(x.Args[len(x.Args)-1], c.Axis, rank)
		if second == nil || last == nil {
			break
		}
		if x.Op != expr.OpMul {
			shift(last)
		}
		if x.Op != expr.OpAdd {
			factor = combine(second, factor, times)
		}
	}
	return x, factor, offset
}

// perChannel returns the values of x if it is a constant that varies along no other axis.
func (f *formula) perChannel(x *expr.Expr, axis, rank int) []float32 {
	if value, ok := x.Constant(); ok {
		return []float32{float32(value)}
	}
	if x.Op != expr.OpArg || f.inputs[x.Bits].Const == nil {
		return nil
	}
	t := f.inputs[x.Bits].Const
	if at := axis - rank + len(t.Shape()); at < 0 || at >= len(t.Shape()) || t.Shape()[at] != t.Len() {
		return nil
	}
	return tensor.Data[float32](t)
}

// add makes the Map, unless it would change nothing. Constants that x no longer reads are left out.
func (f *formula) add(x *expr.Expr, shape tensor.Shape) *graph.Value {
	x = x.Simplify()
	read := make([]bool, len(f.inputs))
	for _, node := range x.Nodes() {
		if node.Op == expr.OpArg {
			read[node.Bits] = true
		}
	}
	shaped := slices.ContainsFunc(f.inputs, func(v *graph.Value) bool { return v.Const == nil && v.Shape.Equal(shape) })
	used, args := formula{}, make([]*expr.Expr, len(f.inputs))
	for i, v := range f.inputs {
		if read[i] || v.Const == nil || !shaped {
			args[i] = used.operand(v)
		}
	}
	if x.Op == expr.OpArg && len(used.inputs) == 1 {
		return used.inputs[0]
	}
	return f.b.Add(ops.Map{Expr: x.Bind(args...)}, used.inputs...)
}
