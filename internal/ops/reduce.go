package ops

import (
	"fmt"
	"math"
	"slices"

	"github.com/octane/octane/internal/expr"
	"github.com/octane/octane/internal/graph"
	"github.com/octane/octane/internal/tensor"
)

// Reduction is a way to combine elements.
type Reduction string

// The reductions. Max and Min keep the data's type, the two Args give the
// int64 position of the first extreme, and the rest give the Wide type.
const (
	Sum    Reduction = "sum"
	Mean   Reduction = "mean"
	Prod   Reduction = "prod"
	Max    Reduction = "max"
	Min    Reduction = "min"
	ArgMax Reduction = "argmax"
	ArgMin Reduction = "argmin"
)

// Step is the primitive by which Sum, Prod, Max and Min take in one more element.
func (r Reduction) Step() (expr.Prim, bool) {
	switch r {
	case Sum:
		return expr.OpAdd, true
	case Prod:
		return expr.OpMul, true
	case Max:
		return expr.OpMax, true
	case Min:
		return expr.OpMin, true
	}
	return 0, false
}

// Reduce combines the elements along some axes, which stay in the shape with size one.
// Sums of codes are exact, and their mean is the sum as a float32 divided by the count.
type Reduce struct {
	Kind Reduction
	Axes []int
}

// Infer implements graph.Op.
func (r Reduce) Infer(in []graph.Info) ([]graph.Info, error) {
	x, err := soleInput(in, r.Axes...)
	if err != nil {
		return nil, err
	}
	shape := slices.Clone(x.Shape)
	for _, axis := range r.Axes {
		shape[axis] = 1
	}
	switch r.Kind {
	case Max, Min:
		return result(x.DType, shape)
	case ArgMax, ArgMin:
		return result(tensor.Int64, shape)
	case Sum, Mean, Prod:
		if x.DType != tensor.Bool {
			return result(Wide(x.DType), shape)
		}
	}
	return nil, fmt.Errorf("cannot take the %s of %v", r.Kind, x)
}

// Eval implements graph.Op.
func (r Reduce) Eval(in []*tensor.Tensor, out []graph.Info) ([]*tensor.Tensor, error) {
	x, y := in[0], tensor.New(out[0].DType, out[0].Shape)
	for flat, group := range groups(x.Shape(), r.Axes) {
		switch r.Kind {
		case Max, Min:
			if best := r.extreme(x, group); len(group) > 0 {
				y.SetBits(flat, x.Bits(group[best]))
			} else {
				y.SetBits(flat, r.Identity(x.DType()))
			}
		case ArgMax, ArgMin:
			y.SetInt(flat, int64(r.extreme(x, group)))
		default:
			y.SetBits(flat, r.accumulate(x, group))
		}
	}
	return only(y)
}

// Identity is the value of type t that leaves the reduction unchanged.
func (r Reduce) Identity(t tensor.DType) tensor.Bits {
	switch r.Kind {
	case Prod:
		return t.FromInt(1)
	case Min, ArgMin:
		return t.FromFloat(math.Inf(1))
	case Max, ArgMax:
		if t != tensor.Bool {
			return t.FromFloat(math.Inf(-1))
		}
	}
	return 0
}

// extreme finds the first best element of a group. NaN beats everything.
func (r Reduce) extreme(x *tensor.Tensor, group []int) (best int) {
	for i, at := range group {
		if math.IsNaN(x.Float(at)) {
			return i
		}
		lesser, greater := x.Bits(group[best]), x.Bits(at)
		if r.Kind == Min || r.Kind == ArgMin {
			lesser, greater = greater, lesser
		}
		if expr.Compute(expr.OpLt, tensor.Bool, x.DType(), lesser, greater, 0) != 0 {
			best = i
		}
	}
	return best
}

func (r Reduce) accumulate(x *tensor.Tensor, group []int) tensor.Bits {
	wide, step := Wide(x.DType()), expr.OpAdd
	if r.Kind == Prod {
		step = expr.OpMul
	}
	carried := wide
	if wide.IsFloat() {
		carried = tensor.Float64
	}
	total := r.Identity(carried)
	for _, at := range group {
		total = expr.Compute(step, carried, carried, total, carried.Convert(x.DType(), x.Bits(at)), 0)
	}
	if total = wide.Convert(carried, total); r.Kind == Mean {
		return expr.Compute(expr.OpDiv, wide, wide, total, wide.FromInt(int64(len(group))), 0)
	}
	return total
}

// soleInput checks that there is one input and that it has the given axes.
func soleInput(in []graph.Info, axes ...int) (graph.Info, error) {
	if err := checkInputs(in, 1, 1); err != nil {
		return graph.Info{}, err
	}
	return in[0], checkAxes(in[0].Shape, axes...)
}

// groups lists, for each position along the other axes, the row-major places of the elements along axes.
func groups(shape tensor.Shape, axes []int) [][]int {
	outer, inner := tensor.RowMajor(shape), tensor.RowMajor(shape)
	for axis := range shape {
		if slices.Contains(axes, axis) {
			outer = outer.Slice(axis, 0, 1, 1)
		} else {
			inner = inner.Slice(axis, 0, 1, 1)
		}
	}
	all := make([][]int, outer.Shape.Size())
	for flat, index := range outer.Shape.Indices() {
		inner.Offset = outer.At(index)
		for _, within := range inner.Shape.Indices() {
			all[flat] = append(all[flat], inner.At(within))
		}
	}
	return all
}
