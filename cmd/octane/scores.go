package main

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/octane/octane"
)

// scores are what a classifier makes of one sample: a number for each class.
type scores []float64

func valuesOf(t *octane.Tensor) []float64 {
	values := make([]float64, t.Len())
	for i := range values {
		values[i] = t.Float(i)
	}
	return values
}

// scoresOf takes apart an output that has a vector for each sample, such as 8x1000 or 8x1000x1x1.
func scoresOf(output *octane.Tensor, samples int) ([]scores, error) {
	shape := output.Shape()
	if len(shape) > 1 && shape[0] == samples {
		shape = shape[1:]
	}
	if len(shape) == 0 || slices.Max(shape) < 2 || slices.Max(shape)*samples != output.Len() {
		return nil, fmt.Errorf("%v is not a score for each class for each of %d samples", output, samples)
	}
	return slices.Collect(slices.Chunk(scores(valuesOf(output)), slices.Max(shape))), nil
}

// best lists at most n classes, from the highest score down.
func (s scores) best(n int) []int {
	classes := make([]int, len(s))
	for i := range classes {
		classes[i] = i
	}
	slices.SortStableFunc(classes, func(a, b int) int { return cmp.Compare(s[b], s[a]) })
	return classes[:min(max(n, 0), len(s))]
}

// probabilities applies softmax, unless the network has done so.
func (s scores) probabilities() []float64 {
	sum := 0.0
	for _, v := range s {
		sum += v
	}
	if slices.Min(s) >= 0 && math.Abs(sum-1) < 0.02 {
		return s
	}
	out, top, sum := make([]float64, len(s)), slices.Max(s), 0.0
	for i, v := range s {
		out[i] = math.Exp(v - top)
		sum += out[i]
	}
	for i := range out {
		out[i] /= sum
	}
	return out
}
