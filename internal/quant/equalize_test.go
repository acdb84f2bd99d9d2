package quant

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/octane/octane/internal/graph"
	"github.com/octane/octane/internal/ops"
	"github.com/octane/octane/internal/tensor"
)

// mixing is one layer over many rows, whose weights on each channel have the given size.
func mixing(sizes ...float64) func(net) *graph.Value {
	return func(n net) *graph.Value {
		const filters = 32
		width := len(sizes)
		weights := tabulate(filters*width, func(i int) float64 { return sizes[i%width] * n.random.NormFloat64() })
		return n.Add(ops.Dense{}, n.input(open, open, width), n.Const(tensor.Of(tensor.Shape{filters, width}, weights)), n.Const(tensor.New(tensor.Float32, tensor.Shape{filters})))
	}
}

// drawnError calibrates on some samples of a distribution, and returns the error on many others.
func drawnError(t *testing.T, g *graph.Graph, method Method, samples int, draw func(random *rand.Rand, sample, channel int) float64) float64 {
	t.Helper()
	const rows, unseen = 16, 256
	random, width := rand.New(rand.NewPCG(9, 10)), g.Inputs[0].Shape[2]
	batch := func(first, count int) *tensor.Tensor {
		return tensor.Of(tensor.Shape{count, rows, width}, tabulate(count*rows*width, func(i int) float64 { return draw(random, first+i/rows/width, i%width) }))
	}
	converted, _ := convert(t, g, Options{Precision: INT8, Method: method, Tolerance: ToleranceOff, Data: yielding(batch(0, samples))})
	inputs := []*tensor.Tensor{batch(samples, unseen)}
	want, err := graph.Evaluate(g, inputs...)
	if err != nil {
		t.Fatal(err)
	}
	return relativeError(run(t, converted, inputs), want)
}

func ones(count int) []float64 { return slices.Repeat([]float64{1}, count) }

func TestFewSamplesLeaveHeadroom(t *testing.T) {
	g := build(t, mixing(ones(16)...))
	exponential := func(random *rand.Rand, _, _ int) float64 { return random.ExpFloat64() }
	for _, samples := range []int{1, 2, 4} {
		if seen, predicted := drawnError(t, g, MinMax, samples, exponential), drawnError(t, g, LeastError, samples, exponential); !(predicted < seen) {
			t.Errorf("from %d samples the error is %g, and %g with the range that they reached", samples, predicted, seen)
		}
	}
}

// Each channel is a feature of one kind of sample in 96, so calibration sees a third of them wake.
func TestSilentChannelsKeepRoomToWake(t *testing.T) {
	err := drawnError(t, build(t, mixing(ones(96)...)), LeastError, 32, func(random *rand.Rand, sample, channel int) float64 {
		if sample%96 == channel {
			return 10 * random.Float64()
		}
		return random.Float64() / 10
	})
	if !(err < 0.05) {
		t.Errorf("the error is %g", err)
	}
}

func TestChannelsOfOppositeSignsShareTheCodes(t *testing.T) {
	err := drawnError(t, build(t, mixing(ones(16)...)), LeastError, 32, func(random *rand.Rand, _, channel int) float64 {
		return math.Copysign(5+random.NormFloat64(), float64(channel%2)-0.5)
	})
	if !(err < 0.01) {
		t.Errorf("the error is %g", err)
	}
}

func TestLargeChannelsThatCountLittleSpareTheRest(t *testing.T) {
	sizes := append(ones(15), 1e-3)
	outlying := func(random *rand.Rand, _, channel int) float64 { return random.NormFloat64() / sizes[channel] }
	g := build(t, mixing(sizes...))
	if plain, own := drawnError(t, g, MinMax, 32, outlying), drawnError(t, g, LeastError, 32, outlying); plain < 0.5 || !(own < 0.02) {
		t.Errorf("the error is %g, and %g with one scale for the tensor", own, plain)
	}
}

func TestExtremeMagnitudes(t *testing.T) {
	g := build(t, mixing(ones(16)...))
	for _, size := range []float64{1e-12, 1e12, 1e30} {
		if err := drawnError(t, g, LeastError, 32, func(random *rand.Rand, _, _ int) float64 { return size * random.NormFloat64() }); !(err < 0.02) {
			t.Errorf("at %g the error is %g", size, err)
		}
	}
}
