package ops

import (
	"fmt"

	"github.com/octane/octane/internal/graph"
	"github.com/octane/octane/internal/tensor"
)

// MatMul multiplies ... x M x K by ... x K x N. The leading axes broadcast.
// It is for two computed operands: a product with fixed weights is a Dense.
type MatMul struct{}

// Infer implements graph.Op.
func (MatMul) Infer(in []graph.Info) ([]graph.Info, error) {
	if err := checkInputs(in, 2, 2); err != nil {
		return nil, err
	}
	a, b := in[0].Shape, in[1].Shape
	if in[0].DType != in[1].DType || in[0].DType == tensor.Bool || len(a) < 2 || len(b) < 2 ||
		!agree(a[len(a)-1], b[len(b)-2]) {
		return nil, fmt.Errorf("cannot multiply %v by %v", in[0], in[1])
	}
	batch, err := tensor.Broadcast(a[:len(a)-2], b[:len(b)-2])
	if err != nil {
		return nil, err
	}
	return result(Wide(in[0].DType), append(batch, a[len(a)-2], b[len(b)-1]))
}

// Eval implements graph.Op.
func (MatMul) Eval(in []*tensor.Tensor, out []graph.Info) ([]*tensor.Tensor, error) {
	y := tensor.New(out[0].DType, out[0].Shape)
	if y.DType().IsFloat() {
		multiply(in, y.Shape(), floats(in[0]), floats(in[1]), y.SetFloat)
	} else {
		integers := func(t *tensor.Tensor) []int64 { return tensor.Data[int64](t.Convert(tensor.Int64)) }
		multiply(in, y.Shape(), integers(in[0]), integers(in[1]), y.SetInt)
	}
	return only(y)
}

// multiply goes a row of the result at a time, which is quick enough to fold a transformer's products of constants.
func multiply[T float64 | int64](in []*tensor.Tensor, shape tensor.Shape, left, right []T, set func(int, T)) {
	last, depth := len(shape)-1, in[0].Shape()[len(in[0].Shape())-1]
	a := tensor.RowMajor(in[0].Shape()).Broadcast(shape.With(last, depth))
	b := tensor.RowMajor(in[1].Shape()).Broadcast(shape.With(last-1, depth))
	if shape.Size() == 0 {
		return
	}
	sums := make([]T, shape[last])
	for row, index := range shape[:last].Indices() {
		clear(sums)
		matrix := right[b.At(index[:last-1]):]
		for k, x := range left[a.At(index):][:depth] {
			for j, w := range matrix[k*len(sums):][:len(sums)] {
				sums[j] += x * w
			}
		}
		for j, sum := range sums {
			set(row*len(sums)+j, sum)
		}
	}
}
