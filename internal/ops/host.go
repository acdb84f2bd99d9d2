package ops

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/octane/octane/internal/graph"
	"github.com/octane/octane/internal/tensor"
)

// The operators here have no kernels: they run on the host, by their Eval.

// Seed gives a random int64 scalar, afresh for each run.
type Seed struct{}

// Volatile implements graph.Volatile.
func (Seed) Volatile() {}

// Infer implements graph.Op.
func (Seed) Infer(in []graph.Info) ([]graph.Info, error) {
	if err := checkInputs(in, 0, 0); err != nil {
		return nil, err
	}
	return result(tensor.Int64, nil)
}

// Eval implements graph.Op.
func (Seed) Eval([]*tensor.Tensor, []graph.Info) ([]*tensor.Tensor, error) {
	return only(tensor.Scalar(rand.Int64()))
}

// NonZero lists the int64 positions at which a vector of bools holds.
type NonZero struct{}

// Infer implements graph.Op.
func (NonZero) Infer(in []graph.Info) ([]graph.Info, error) {
	if len(in) != 1 || in[0].DType != tensor.Bool || len(in[0].Shape) != 1 {
		return nil, fmt.Errorf("takes a vector of bools, not %v", in)
	}
	return result(tensor.Int64, unknownShape(1))
}

// Eval implements graph.Op.
func (NonZero) Eval(in []*tensor.Tensor, _ []graph.Info) ([]*tensor.Tensor, error) {
	var positions []int
	for i, holds := range in[0].Bytes() {
		if holds != 0 {
			positions = append(positions, i)
		}
	}
	return only(tensor.OfInts(positions...))
}

// Unique sorts the distinct rows of a matrix. It gives two int64 vectors:
// where each of them first occurs, and which of them each row is.
type Unique struct{}

// Infer implements graph.Op.
func (Unique) Infer(in []graph.Info) ([]graph.Info, error) {
	if len(in) != 1 || len(in[0].Shape) != 2 {
		return nil, fmt.Errorf("takes a matrix, not %v", in)
	}
	return []graph.Info{{DType: tensor.Int64, Shape: unknownShape(1)}, {DType: tensor.Int64, Shape: tensor.Shape{in[0].Shape[0]}}}, nil
}

// Eval implements graph.Op.
func (Unique) Eval(in []*tensor.Tensor, _ []graph.Info) ([]*tensor.Tensor, error) {
	rows, width := in[0].Shape()[0], in[0].Shape()[1]
	compare := func(a, b int) int {
		for i := range width {
			if order := compareElements(in[0], a*width+i, b*width+i); order != 0 {
				return order
			}
		}
		return 0
	}
	order, firsts, which := Count(rows), []int{}, make([]int, rows)
	slices.SortStableFunc(order, compare)
	for i, row := range order {
		if i == 0 || compare(order[i-1], row) != 0 {
			firsts = append(firsts, row)
		}
		which[row] = len(firsts) - 1
	}
	return []*tensor.Tensor{tensor.OfInts(firsts...), tensor.OfInts(which...)}, nil
}

// Determinant gives the determinant of each square matrix in the last two axes.
type Determinant struct{}

// Infer implements graph.Op.
func (Determinant) Infer(in []graph.Info) ([]graph.Info, error) {
	x, err := soleInput(in)
	if err != nil {
		return nil, err
	}
	batch := len(x.Shape) - 2
	if !x.DType.IsFloat() || batch < 0 || !agree(x.Shape[batch], x.Shape[batch+1]) {
		return nil, fmt.Errorf("takes square matrices of floats, not %v", x)
	}
	return result(Wide(x.DType), slices.Clone(x.Shape[:batch]))
}

// Eval implements graph.Op.
func (Determinant) Eval(in []*tensor.Tensor, out []graph.Info) ([]*tensor.Tensor, error) {
	x, y := slices.Clone(floats(in[0])), tensor.New(out[0].DType, out[0].Shape)
	size := in[0].Shape()[len(y.Shape())]
	for i := range y.Len() {
		y.SetFloat(i, eliminate(slices.Collect(slices.Chunk(x[i*size*size:][:size*size], max(size, 1)))))
	}
	return only(y)
}

// eliminate finds a determinant by Gaussian elimination with partial pivoting. It overwrites the rows.
func eliminate(rows [][]float64) float64 {
	product := 1.0
	for k := range rows {
		for i := k + 1; i < len(rows); i++ {
			if math.Abs(rows[i][k]) > math.Abs(rows[k][k]) {
				rows[i], rows[k], product = rows[k], rows[i], -product
			}
		}
		if product *= rows[k][k]; product == 0 {
			return 0
		}
		for _, row := range rows[k+1:] {
			factor := row[k] / rows[k][k]
			for j := k; j < len(row); j++ {
				row[j] -= factor * rows[k][j]
			}
		}
	}
	return product
}
