package ops

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/octane/octane/internal/expr"
	"github.com/octane/octane/internal/graph"
	"github.com/octane/octane/internal/tensor"
)

// Rank gives the int64 positions that put the elements along an axis in order: the greatest first,
// unless Ascending. Equal elements keep their order, and NaN is greater than everything. Its second
// input, a vector of one integer, says how many positions to give. TopK is a Rank and a Gather.
type Rank struct {
	Axis      int
	Ascending bool `json:",omitempty"`
}

// Infer implements graph.Op.
func (r Rank) Infer(in []graph.Info) ([]graph.Info, error) {
	if err := checkInputs(in, 2, 2); err != nil {
		return nil, err
	}
	shape := in[0].Shape
	if err := checkAxes(shape, r.Axis); err != nil {
		return nil, err
	}
	count, length, err := intVector("the count", in[1])
	switch {
	case err != nil:
		return nil, err
	case length != 1:
		return nil, fmt.Errorf("the count must be one number, not %d", length)
	case count == nil:
		return result(tensor.Int64, shape.With(r.Axis, tensor.Unknown))
	case count[0] < 0 || shape[r.Axis] != tensor.Unknown && count[0] > shape[r.Axis]:
		return nil, fmt.Errorf("cannot take %d elements along axis %d of shape %v", count[0], r.Axis, shape)
	}
	return result(tensor.Int64, shape.With(r.Axis, count[0]))
}

// Eval implements graph.Op.
func (r Rank) Eval(in []*tensor.Tensor, out []graph.Info) ([]*tensor.Tensor, error) {
	x, y := in[0], tensor.New(out[0].DType, out[0].Shape)
	results := groups(y.Shape(), []int{r.Axis})
	for line, group := range groups(x.Shape(), []int{r.Axis}) {
		order := Count(len(group))
		slices.SortStableFunc(order, func(a, b int) int {
			if r.Ascending {
				return compareElements(x, group[a], group[b])
			}
			return compareElements(x, group[b], group[a])
		})
		for i, at := range results[line] {
			y.SetInt(at, int64(order[i]))
		}
	}
	return only(y)
}

func compareElements(x *tensor.Tensor, i, j int) int {
	switch t := x.DType(); {
	case t.IsFloat():
		return cmp.Compare(-x.Float(j), -x.Float(i)) // negated, since cmp puts NaN first
	case t.IsSigned():
		return cmp.Compare(x.Int(i), x.Int(j))
	}
	return cmp.Compare(x.Bits(i), x.Bits(j))
}

// Count lists the integers from zero up to n.
func Count(n int) []int {
	numbers := make([]int, n)
	for i := range numbers {
		numbers[i] = i
	}
	return numbers
}

// Accumulate gives the running Sum, Prod, Max or Min along an axis, each element included, in the Wide type.
type Accumulate struct {
	Kind Reduction
	Axis int
}

// Infer implements graph.Op.
func (a Accumulate) Infer(in []graph.Info) ([]graph.Info, error) {
	x, err := soleInput(in, a.Axis)
	if err != nil {
		return nil, err
	}
	if _, ok := a.Kind.Step(); !ok || x.DType == tensor.Bool {
		return nil, fmt.Errorf("cannot take the running %s of %v", a.Kind, x)
	}
	return result(Wide(x.DType), x.Shape)
}

// Eval implements graph.Op.
func (a Accumulate) Eval(in []*tensor.Tensor, out []graph.Info) ([]*tensor.Tensor, error) {
	t := out[0].DType
	y := in[0].Convert(t).Clone()
	step, _ := a.Kind.Step()
	for _, group := range groups(y.Shape(), []int{a.Axis}) {
		for i := 1; i < len(group); i++ {
			y.SetBits(group[i], expr.Compute(step, t, t, y.Bits(group[i-1]), y.Bits(group[i]), 0))
		}
	}
	return only(y)
}

// Iota gives the int64 numbers from zero up to its input, a vector of one integer. It nearly always folds to a constant.
type Iota struct{}

// Infer implements graph.Op.
func (Iota) Infer(in []graph.Info) ([]graph.Info, error) {
	if err := checkInputs(in, 1, 1); err != nil {
		return nil, err
	}
	count, length, err := intVector("the count", in[0])
	switch {
	case err != nil:
		return nil, err
	case length != 1:
		return nil, fmt.Errorf("the count must be one number, not %d", length)
	case count == nil:
		return result(tensor.Int64, unknownShape(1))
	}
	return result(tensor.Int64, tensor.Shape{max(count[0], 0)})
}

// Eval implements graph.Op.
func (Iota) Eval(_ []*tensor.Tensor, out []graph.Info) ([]*tensor.Tensor, error) {
	return only(tensor.OfInts(Count(out[0].Shape[0])...))
}
