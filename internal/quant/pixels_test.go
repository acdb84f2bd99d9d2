package quant

import (
	"math"
	"math/rand/v2"
	"testing"

	"github.com/octane/octane/internal/graph"
	"github.com/octane/octane/internal/tensor"
)

// pixelFormats turn pixels from darkest to brightest into inputs.
var pixelFormats = map[string]pixelFormat{
	"torchvision": {[3]float64{123.675, 116.28, 103.53}, [3]float64{58.395, 57.12, 57.375}, 0, 255},
	"centred":     {[3]float64{127.5, 127.5, 127.5}, [3]float64{127.5, 127.5, 127.5}, 0, 255},
	"unit":        {[3]float64{}, [3]float64{255, 255, 255}, 0, 255},
	"dim":         {[3]float64{104, 117, 123}, [3]float64{1, 1, 1}, 20, 200},
}

type pixelFormat struct {
	mean, deviation    [3]float64
	darkest, brightest int
}

func (p pixelFormat) value(channel, pixel int) float64 {
	return (float64(pixel) - p.mean[channel]) / p.deviation[channel]
}

func (p pixelFormat) images(random *rand.Rand, count int) *tensor.Tensor {
	return tensor.Of(tensor.Shape{count, 3, 16, 16}, tabulate(count*3*256, func(i int) float64 {
		return p.value(i/256%3, p.darkest+random.IntN(p.brightest-p.darkest+1))
	}))
}

func TestPixelsAreTheirOwnCodes(t *testing.T) {
	for name, format := range pixelFormats {
		t.Run(name, func(t *testing.T) {
			g, random := build(t, func(n net) *graph.Value { return n.conv("stem", n.input(open, 3, 16, 16), 8, 3) }), rand.New(rand.NewPCG(1, 2))
			converted, report := convert(t, g, Options{Precision: INT8, Data: func(yield func([]*tensor.Tensor, error) bool) {
				yield([]*tensor.Tensor{format.images(random, 16)}, nil)
			}})
			coding := report.Codings["x"+codesSuffix]
			for c := range 3 {
				for pixel := format.darkest; pixel <= format.brightest; pixel++ {
					code := format.value(c, pixel)/coding.scale(c) + coding.zero(c)
					if whole := min(max(math.Round(code), 0), 255); math.Abs(code-whole) > 0.01 {
						t.Fatalf("pixel %d of channel %d lies at code %v", pixel, c, code)
					}
				}
			}
			// A quarter of the results read the padding, which a code of zero would make black.
			fresh := format.images(random, 2)
			want, err := graph.Evaluate(g, fresh)
			if err != nil {
				t.Fatal(err)
			}
			if loss := relativeError(run(t, converted, []*tensor.Tensor{fresh}), want); !(loss < 0.01) {
				t.Errorf("the error is %g\n%v", loss, converted)
			}
		})
	}
}

func TestOtherValuesHaveNoLattice(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	for name, draw := range map[string]func(int) float64{
		"continuous": func(int) float64 { return random.NormFloat64() },
		"12 bits":    func(int) float64 { return float64(random.IntN(4096)) },
		"zeros":      func(int) float64 { return 0 },
	} {
		s := newStatistics(1)
		s.add(tabulate(2000, draw))
		if step, _ := s.lattice(0); step != 0 {
			t.Errorf("%s: found a step of %v", name, step)
		}
	}
}
