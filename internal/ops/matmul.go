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
	last, depth := len(y.Shape())-1, in[0].Shape()[len(in[0].Shape())-1]
	a := tensor.RowMajor(in[0].Shape()).Broadcast(y.Shape().With(last, depth))
	b := tensor.RowMajor(in[1].Shape()).Broadcast(y.Shape().With(last-1, depth))
	for flat, index := range y.Shape().Indices() {
		batch := index[:last-1]
		row, column := a.At(batch)+index[last-1]*a.Strides[last-1], b.At(batch)+index[last]*b.Strides[last]
		sum, exact := 0.0, int64(0)
		for k := range depth {
			i, j := row+k*a.Strides[last], column+k*b.Strides[last-1]
			if y.DType().IsFloat() {
				sum += in[0].Float(i) * in[1].Float(j)
			} else {
				exact += in[0].Int(i) * in[1].Int(j)
			}
		}
		if y.DType().IsFloat() {
			y.SetFloat(flat, sum)
		} else {
			y.SetInt(flat, exact)
		}
	}
	return only(y)
}
