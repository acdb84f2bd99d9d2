package quant

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"
)

func TestPeaksAreTheGreatest(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	values := tabulate(100, func(int) float64 { return random.Float64() })
	var got peaks
	for _, v := range values {
		got.add(v)
	}
	slices.Sort(values)
	slices.Reverse(values)
	if want := values[:len(got)]; !slices.Equal(got[:], want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

// For exponential peaks of mean one, the mean square of the excess over x is 2 exp(-x).
func TestExcessMatchesAnExponentialTail(t *testing.T) {
	const samples, channels = 128, 200
	random := rand.New(rand.NewPCG(3, 4))
	for _, limit := range []float64{3, 5, 7} {
		logs := 0.0
		for range channels {
			var p peaks
			for range samples {
				p.add(float32(random.ExpFloat64()))
			}
			logs += math.Log(p.excess(samples).beyond(limit) / (2 * math.Exp(-limit)))
		}
		if ratio := math.Exp(logs / channels); ratio < 0.5 || ratio > 2 {
			t.Errorf("beyond %v the prediction is %g times the truth", limit, ratio)
		}
	}
}
