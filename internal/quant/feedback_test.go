package quant

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"
)

func TestFactorsGiveBackTheCovariance(t *testing.T) {
	const count, first = 12, 100
	random := rand.New(rand.NewPCG(1, 2))
	var columns, want, matrix [count][]float32
	for c := range count {
		columns[c] = tabulate(4*count, func(int) float64 { return float64(1+c%5) * (1 + random.NormFloat64()) })
	}
	for i := range count {
		want[i] = tabulate(count, func(j int) float64 { return float64(blas.Sdot(len(columns[i]), columns[i], 1, columns[j], 1)) })
		matrix[i] = slices.Clone(want[i])
	}
	f := factorize(matrix[:], first)
	lower := func(row, column int) float32 { return append(slices.Clone(f[row].shares), 1)[column] }
	for i := range f {
		for j := range i + 1 {
			var got float32
			for k := i; k < count; k++ {
				got += lower(k, i) * f[k].unique * lower(k, j)
			}
			if a, b := f[i].channel-first, f[j].channel-first; math.Abs(float64(got-want[a][b])) > 1e-5*float64(want[a][a]+want[b][b]) {
				t.Errorf("channels %d and %d get %v, want %v", a, b, got, want[a][b])
			}
		}
	}
	for c := range count {
		if last := f[count-1]; want[c][c] < last.unique {
			t.Errorf("channel %d goes last, although channel %d varies less", last.channel-first, c)
		}
	}
}
