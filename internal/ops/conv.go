package ops

import (
	"fmt"
	"slices"

	"github.com/octane/octane/internal/expr"
	"github.com/octane/octane/internal/graph"
	"github.com/octane/octane/internal/tensor"
)

// The inputs of Conv and Dense. The result has the type of the bias, and the types decide the arithmetic:
//
//   - Float data and weights of one type, with a bias of its Wide type: sum + bias.
//   - int8 or uint8 data and int8 weights, with a float32 bias and scale: the sum is
//     exact in int32, and the result is FMA(float32(sum), scale, bias).
//   - The same with an int32 bias and no scale: sum + bias in int32.
//
// Bias and scale have one element for each output channel. A code of zero stands for zero.
const (
	InData = iota
	InWeights
	InBias
	InScale
)

// Conv convolves N x C x ... data with K x C/Groups x ... weights.
type Conv struct {
	Window
	Groups int
	// Fill is, for each channel, the code that taps outside the data read; nil means zeros.
	// Only the codes of an image can have one: a single group of at most MaxFilledChannels.
	Fill []int `json:",omitempty"`
}

// MaxFilledChannels is the most channels that a Conv with a Fill may read.
const MaxFilledChannels = 4

// CanFill reports whether the convolution may have a Fill, given weights of this shape.
func (c Conv) CanFill(weights tensor.Shape) bool {
	return c.Groups == 1 && weights[1] <= MaxFilledChannels
}

// FillCodes is the Fill as a tensor of the data's type.
func (c Conv) FillCodes(data tensor.DType) *tensor.Tensor {
	return tensor.OfInts(c.Fill...).Convert(data)
}

// FillSums is each filter's sum over a window that lies wholly in the padding.
func (c Conv) FillSums(weights *tensor.Tensor) []float64 {
	sums, area := make([]float64, weights.Shape()[0]), tensor.Shape(c.Kernel).Size()
	for i := range len(sums) * len(c.Fill) * area {
		sums[i/area/len(c.Fill)] += weights.Float(i) * float64(c.Fill[i/area%len(c.Fill)])
	}
	return sums
}

// Infer implements graph.Op.
func (c Conv) Infer(in []graph.Info) ([]graph.Info, error) {
	if err := checkWeighted(in); err != nil {
		return nil, err
	}
	x, w := in[InData].Shape, in[InWeights].Shape
	sweeps, err := c.Sweeps(x)
	if err != nil {
		return nil, err
	}
	if c.Groups < 1 || c.Groups > w[0] || w[0]%c.Groups != 0 || !w[2:].Equal(c.Kernel) || !agree(x[1], w[1]*c.Groups) {
		return nil, fmt.Errorf("weights of shape %v in %d groups do not suit data of shape %v", w, c.Groups, x)
	}
	if data := in[InData].DType; c.Fill != nil &&
		(!data.IsQuantized() || !c.CanFill(w) || len(c.Fill) != w[1] || !slices.Equal(c.FillCodes(data).Convert(tensor.Int64).Ints(), c.Fill)) {
		return nil, fmt.Errorf("%v cannot be padded with the codes %v", in[InData], c.Fill)
	}
	return result(in[InBias].DType, sweptShape(x[0], w[0], sweeps))
}

// Eval implements graph.Op.
func (c Conv) Eval(in []*tensor.Tensor, out []graph.Info) ([]*tensor.Tensor, error) {
	shape := in[InData].Shape()
	sweeps, err := c.Sweeps(shape)
	if err != nil {
		return nil, err
	}
	y := tensor.New(out[0].DType, out[0].Shape)
	x, w := floats(in[InData]), floats(in[InWeights])
	filters, depth, area := y.Shape()[1], shape[1]/c.Groups, tensor.Shape(c.Kernel).Size()
	inPlane, outPlane := shape[2:].Size(), y.Shape()[2:].Size()
	filled, fill := c.FillSums(in[InWeights]), make([]float64, depth)
	for ch, code := range c.Fill {
		fill[ch] = float64(code)
	}
	for pixel, position := range y.Shape()[2:].Indices() {
		sums := slices.Repeat(filled, shape[0])
		for tap, place := range c.taps(sweeps, position) {
			for i := range sums {
				n, k := i/filters, i%filters
				first := n*shape[1] + k/(filters/c.Groups)*depth
				for ch := range depth {
					sums[i] += (x[(first+ch)*inPlane+place] - fill[ch]) * w[(k*depth+ch)*area+tap]
				}
			}
		}
		for i, sum := range sums {
			y.SetBits(i*outPlane+pixel, finishWeighted(in, i%filters, sum))
		}
	}
	return only(y)
}

// Dense multiplies ... x C data by the transpose of K x C weights. Its inputs are those of Conv.
type Dense struct{}

// Infer implements graph.Op.
func (Dense) Infer(in []graph.Info) ([]graph.Info, error) {
	if err := checkWeighted(in); err != nil {
		return nil, err
	}
	x, w := in[InData].Shape, in[InWeights].Shape
	if len(x) == 0 || len(w) != 2 || !agree(x[len(x)-1], w[1]) {
		return nil, fmt.Errorf("weights of shape %v do not suit data of shape %v", w, x)
	}
	return result(in[InBias].DType, x.With(len(x)-1, w[0]))
}

// Eval implements graph.Op.
func (Dense) Eval(in []*tensor.Tensor, out []graph.Info) ([]*tensor.Tensor, error) {
	y := tensor.New(out[0].DType, out[0].Shape)
	x, w := floats(in[InData]), floats(in[InWeights])
	filters, depth := in[InWeights].Shape()[0], in[InWeights].Shape()[1]
	for i := range y.Len() {
		row, k, sum := i/filters, i%filters, 0.0
		for ch := range depth {
			sum += x[row*depth+ch] * w[k*depth+ch]
		}
		y.SetBits(i, finishWeighted(in, k, sum))
	}
	return only(y)
}

func checkWeighted(in []graph.Info) error {
	if err := checkInputs(in, 3, 4); err != nil {
		return err
	}
	x, w, bias := in[InData].DType, in[InWeights], in[InBias].DType
	quantized := x.IsQuantized() && w.DType == tensor.Int8
	switch {
	case len(in) == 3 && x.IsFloat() && w.DType == x && bias == Wide(x):
	case len(in) == 3 && quantized && bias == tensor.Int32:
	case len(in) == 4 && quantized && bias == tensor.Float32 && in[InScale].DType == tensor.Float32:
	default:
		return fmt.Errorf("data, weights, bias and scale cannot have the types of %v", in)
	}
	if len(w.Shape) < 2 || !w.Shape.Static() {
		return fmt.Errorf("weights cannot have shape %v", w.Shape)
	}
	for _, perChannel := range in[InBias:] {
		if !perChannel.Shape.Equal(w.Shape[:1]) {
			return fmt.Errorf("a bias or scale of shape %v does not suit weights of shape %v", perChannel.Shape, w.Shape)
		}
	}
	return nil
}

// finishWeighted applies a channel's scale and bias. A sum of codes is exact in float64.
func finishWeighted(in []*tensor.Tensor, channel int, sum float64) tensor.Bits {
	bias := in[InBias]
	switch {
	case len(in) > InScale:
		scale := float32(in[InScale].Float(channel))
		return tensor.Float32.FromFloat(float64(expr.FMA32(float32(int32(int64(sum))), scale, float32(bias.Float(channel)))))
	case bias.DType() == tensor.Int32:
		return tensor.Int32.FromInt(int64(sum) + bias.Int(channel))
	}
	return bias.DType().FromFloat(sum + bias.Float(channel))
}
