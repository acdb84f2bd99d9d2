package quant

import (
	"github.com/octane/octane/internal/graph"
	"github.com/octane/octane/internal/ops"
	"github.com/octane/octane/internal/parallel"
	"github.com/octane/octane/internal/tensor"
	"github.com/x448/float16"
)

// filters are a layer's float32 weights: count x depth x taps.
type filters struct {
	values                     []float32
	count, depth, taps, groups int
}

func filtersOf(layer *graph.Node) filters {
	w := layer.Inputs[ops.InWeights].Const
	f := filters{tensor.Data[float32](w), w.Shape()[0], w.Shape()[1], w.Shape()[2:].Size(), 1}
	if conv, ok := layer.Op.(ops.Conv); ok {
		f.groups = conv.Groups
	}
	return f
}

// at returns filter k, and the first channel of the data that it reads.
func (f filters) at(k int) (filter []float32, first int) {
	size := f.depth * f.taps
	return f.values[k*size:][:size], k / (f.count / f.groups) * f.depth
}

// codedWeights make a layer's real result from codes: sum * scale + bias.
type codedWeights struct {
	codes       *tensor.Tensor
	scale, bias []float64
}

// chooseWeights fills in the recipe's weights for every INT8 layer.
func (c *conversion) chooseWeights(s *storage) {
	chosen := make([]*codedWeights, len(s.layers))
	parallel.ForEach(len(chosen), func(i int) {
		layer := s.layers[i]
		data := layer.Inputs[ops.InData]
		seen := c.recipe.seen[data]
		if s.channels[data] != dataChannels(layer) || seen != nil && seen.rows == 0 {
			seen = nil
		}
		if s.works[layer].form == codes {
			chosen[i] = quantizeWeights(layer, c.recipe.codings[data], seen)
		}
	})
	for i, layer := range s.layers {
		c.recipe.weights[layer] = chosen[i]
	}
}

// quantizeWeights folds the coding of the data into the weights, and rounds each filter to its own scale.
// Given the data's statistics, it makes rounding errors cancel across channels, and corrects
// the bias for what the rounding of both adds on average.
func quantizeWeights(layer *graph.Node, data *Coding, seen *statistics) *codedWeights {
	f, bias := filtersOf(layer), layer.Inputs[ops.InBias].Const
	w := &codedWeights{
		codes: tensor.New(tensor.Int8, layer.Inputs[ops.InWeights].Shape),
		scale: make([]float64, f.count), bias: make([]float64, f.count),
	}
	count := f.depth * f.groups
	steps, zeros, means := tabulate(count, data.scale), tabulate(count, data.zero), make([]float32, count)
	if seen != nil {
		for c, excess := range seen.roundingBias(data) {
			zeros[c] += excess
		}
		means = tabulate(count, func(c int) float64 { return seen.mean(c) / data.scale(c) })
	}
	rounder := newFilterRounder(layer, data, seen)
	parallel.ForEach(f.count, func(k int) {
		filter, first := f.at(k)
		folded, codes := make([]float32, len(filter)), tensor.Data[int8](w.codes)[k*len(filter):][:len(filter)]
		for c, step := range steps[first:][:f.depth] {
			for i := c * f.taps; i < (c+1)*f.taps; i++ {
				folded[i] = filter[i] * step
			}
		}
		scale := rounder.round(codes, folded)
		w.scale[k], w.bias[k] = float64(scale), bias.Float(k)
		for c := range f.depth {
			var lost, sum float32
			for i := c * f.taps; i < (c+1)*f.taps; i++ {
				lost, sum = lost+(folded[i]-scale*float32(codes[i])), sum+float32(codes[i])
			}
			w.bias[k] += float64(lost*means[first+c]) - float64(sum)*float64(zeros[first+c])*w.scale[k]
		}
	})
	return w
}

// halves converts float32 elements to float16.
func halves(t *tensor.Tensor) *tensor.Tensor {
	const chunk = 1 << 16
	out := tensor.New(tensor.Float16, t.Shape())
	from, to := tensor.Data[float32](t), tensor.Data[tensor.Half](out)
	parallel.ForEach((len(from)+chunk-1)/chunk, func(part int) {
		for i := part * chunk; i < min(len(from), (part+1)*chunk); i++ {
			to[i] = float16.Fromfloat32(from[i])
		}
	})
	return out
}
