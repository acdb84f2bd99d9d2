package ops

import (
	"fmt"
	"math"

	"github.com/octane/octane/internal/expr"
	"github.com/octane/octane/internal/graph"
	"github.com/octane/octane/internal/tensor"
)

// RegionPool is Fast R-CNN's pooling. Its inputs are float or quantised N x C x H x W data and
// float32 regions, R x 5: an image's number, then left, top, right and bottom. Each region is cut
// into Height x Width bins, whose maxima are the R x C x Height x Width result, in the data's type.
// A bin that lies outside the image gives zero, as does a region whose image does not exist.
type RegionPool struct {
	Height, Width int
	Scale         float32 // from the regions' coordinates to the data's
}

// Infer implements graph.Op.
func (p RegionPool) Infer(in []graph.Info) ([]graph.Info, error) {
	if err := checkInputs(in, 2, 2); err != nil {
		return nil, err
	}
	x, regions := in[0], in[1]
	if !Wide(x.DType).IsFloat() || len(x.Shape) != 4 || regions.DType != tensor.Float32 || len(regions.Shape) != 2 ||
		!agree(regions.Shape[1], 5) || p.Height < 1 || p.Width < 1 {
		return nil, fmt.Errorf("cannot pool regions of %v from %v into %dx%d bins", regions, x, p.Height, p.Width)
	}
	return result(x.DType, tensor.Shape{regions.Shape[0], x.Shape[1], p.Height, p.Width})
}

// BinEdges gives the int32 range of positions that a bin covers along one axis. Their operands
// are the region's two float32 coordinates, and then the bin's number and the data's size as int32s.
func (p RegionPool) BinEdges(bins int) (from, to *expr.Expr) {
	corner := func(operand int) *expr.Expr { // rounds halves away from zero
		x := expr.Arg(operand, tensor.Float32)
		x = x.Mul(x.Like(float64(p.Scale)))
		rounded := expr.Apply(expr.OpFloor, expr.Apply(expr.OpAbs, x).Add(x.Like(0.49999997)))
		return x.Less(x.Like(0)).Select(expr.Apply(expr.OpNeg, rounded), rounded)
	}
	first, bin, size := corner(0), expr.Arg(2, tensor.Int32).Cast(tensor.Float32), expr.Arg(3, tensor.Int32)
	one := first.Like(1)
	step := corner(1).Sub(first).Add(one).Max(one).Div(first.Like(float64(bins)))
	edge := func(offset *expr.Expr) *expr.Expr { return expr.Relu(offset.Add(first).Cast(tensor.Int32)).Min(size) }
	return edge(expr.Apply(expr.OpFloor, bin.Mul(step))), edge(expr.Apply(expr.OpCeil, bin.Add(one).Mul(step)))
}

// Binner returns a function that gives the range of positions in a bin along one axis. It is not safe for concurrent use.
func (p RegionPool) Binner(bins, size int) func(first, last float32, bin int) (from, to int) {
	from, to := p.BinEdges(bins)
	start, end, operands := from.Flatten().Evaluator(), to.Flatten().Evaluator(), []tensor.Bits{3: tensor.Bits(size)}
	return func(first, last float32, bin int) (int, int) {
		operands[0], operands[1], operands[2] = tensor.Bits(math.Float32bits(first)), tensor.Bits(math.Float32bits(last)), tensor.Bits(bin)
		return int(start(operands)), int(end(operands))
	}
}

// Eval implements graph.Op.
func (p RegionPool) Eval(in []*tensor.Tensor, out []graph.Info) ([]*tensor.Tensor, error) {
	x, shape, y := floats(in[0]), in[0].Shape(), tensor.New(out[0].DType, out[0].Shape)
	rows, columns := p.Binner(p.Height, shape[2]), p.Binner(p.Width, shape[3])
	for _, index := range y.Shape().With(1, 1).Indices() {
		region := tensor.Data[float32](in[1])[5*index[0]:]
		top, bottom := rows(region[2], region[4], index[2])
		left, right := columns(region[1], region[3], index[3])
		if !(region[0] >= 0 && region[0] < float32(shape[0])) || top >= bottom || left >= right {
			continue
		}
		for channel := range shape[1] {
			plane, greatest := x[(int(region[0])*shape[1]+channel)*shape[2]*shape[3]:], math.Inf(-1)
			for row := top; row < bottom; row++ {
				for _, v := range plane[row*shape[3]:][left:right] {
					greatest = max(greatest, v)
				}
			}
			y.SetFloat(((index[0]*shape[1]+channel)*p.Height+index[2])*p.Width+index[3], greatest)
		}
	}
	return only(y)
}
