package quant

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/octane/octane/internal/expr"
	"github.com/octane/octane/internal/graph"
	"github.com/octane/octane/internal/ops"
	"github.com/octane/octane/internal/tensor"
)

// withOutlier holds 200,000 exponentially distributed values, and one of 100.
func withOutlier() (*statistics, []float32) {
	random := rand.New(rand.NewPCG(3, 4))
	values := append(tabulate(200_000, func(int) float64 { return random.ExpFloat64() }), 100)
	s := newStatistics(1)
	s.add(values)
	return s, values
}

func TestMinMaxAndPercentile(t *testing.T) {
	s, values := withOutlier()
	if got := s.magnitudes.clip(&Options{Method: MinMax}, s.peak(), 127); got != 100 {
		t.Errorf("min-max gives %v", got)
	}
	slices.Sort(values)
	for _, percentile := range []float64{50, 99.9, 100} {
		want := float64(values[int(float64(len(values)-1)*percentile/100)])
		if got := s.magnitudes.clip(&Options{Method: Percentile, Percentile: percentile}, s.peak(), 127); math.Abs(got/want-1) > 1.0/128 {
			t.Errorf("percentile %v is %v, want %v", percentile, got, want)
		}
	}
}

// divergence is the definition that entropyRange shortens.
func divergence(counts []float64, kept, levels int) (sum float64) {
	p, q := slices.Clone(counts[:kept]), make([]float64, kept)
	for _, count := range counts[kept:] {
		p[kept-1] += count
	}
	var pTotal, qTotal float64
	for level := range levels {
		from, to := level*kept/levels, (level+1)*kept/levels
		var mass, filled float64
		for _, count := range counts[from:to] {
			mass, filled = mass+count, filled+float64(tensor.BoolBits(count > 0))
		}
		for i := from; i < to; i++ {
			if counts[i] > 0 {
				q[i] = mass / filled
			}
			pTotal, qTotal = pTotal+p[i], qTotal+q[i]
		}
	}
	for i := range p {
		if p[i] > 0 {
			sum += p[i] / pTotal * math.Log(p[i]/pTotal/(q[i]/qTotal))
		}
	}
	return sum
}

func TestEntropyFindsTheLeastDivergence(t *testing.T) {
	s, _ := withOutlier()
	bins, _ := s.magnitudes.bins(s.peak())
	counts := evenBins(bins, s.peak(), entropyBins)
	kept := int(entropyRange(counts, 128) * entropyBins)
	if r := 100 * float64(kept) / entropyBins; r < 6 || r > 20 {
		t.Errorf("the range is %v", r)
	}
	least := divergence(counts, kept, 128)
	for other := 128; other <= entropyBins; other += 2 {
		if d := divergence(counts, other, 128); d < least-1e-12 {
			t.Fatalf("%d bins diverge by %g, but %d by %g", kept, least, other, d)
		}
	}
}

func TestEqualisationRescuesSmallChannels(t *testing.T) {
	g := build(t, mobileNet)
	plain, _ := convert(t, g, Options{Precision: INT8, Method: MinMax, Tolerance: ToleranceOff})
	equalised, _ := convert(t, g, Options{Precision: INT8, Tolerance: ToleranceOff})
	if before, after := errorOf(t, plain, g), errorOf(t, equalised, g); after > before/2 {
		t.Errorf("the error is %g with one scale a tensor, and %g with one a channel", before, after)
	}
}

func TestEqualisationFollowsShuffles(t *testing.T) {
	for name, shuffle := range map[string]func(net, *graph.Value) *graph.Value{"interleaved": net.shuffle, "odd": net.oddChannels} {
		g := build(t, func(n net) *graph.Value {
			factors := func(sign float64) *graph.Value {
				return n.Const(tensor.Of(tensor.Shape{1, 8, 8, 8}, tabulate(512, func(i int) float64 { return math.Pow(3, sign*float64(i/64)) })))
			}
			x := n.relu(n.binary(expr.OpMul, n.conv("before", n.input(1, 3, 8, 8), 8, 3), factors(-1)))
			x, restoring := shuffle(n, x), shuffle(n, factors(1)).Const
			depth := x.Shape[1]
			weights := tensor.Of(tensor.Shape{depth, 1, 1, 1}, tabulate(depth, func(c int) float64 { return restoring.Float(64 * c) }))
			conv := ops.Conv{Kernel: []int{1, 1}, Groups: depth}
			return n.Add(conv, x, n.Const(weights), n.Const(tensor.New(tensor.Float32, tensor.Shape{depth})))
		})
		converted, _ := convert(t, g, Options{Precision: INT8, Tolerance: ToleranceOff})
		if err := errorOf(t, converted, g); !(err < 0.05) {
			t.Errorf("%s: the error is %g\n%v", name, err, converted)
		}
	}
}

func TestRoundingErrorsCancelOnSmoothData(t *testing.T) {
	random := rand.New(rand.NewPCG(5, 6))
	loss := func(r rounding) (squares float64) {
		for range 1000 {
			taps := tensor.Data[float32](normal(random, 30, 9))
			codes, lost := slices.Clone(taps), float32(0)
			r.round(codes)
			for i := range taps {
				lost += taps[i] - codes[i]
			}
			squares += square(float64(lost))
		}
		return squares
	}
	if plain, carried := loss(rounding{}), loss(rounding{3, neighbourCorrelation}); carried > plain/4 {
		t.Errorf("the sums of filters are off by %g, and by %g with plain rounding", carried, plain)
	}
}

func TestShortFiltersGetTheScaleThatSuitsThem(t *testing.T) {
	random, rounder := rand.New(rand.NewPCG(5, 6)), filterRounder{across: noFeedback(1), within: rounding{3, neighbourCorrelation}, taps: 9}
	var finest, chosen float64
	for range 1000 {
		filter, codes := tensor.Data[float32](normal(random, 1, 9)), make([]int8, 9)
		lost := func(scale float32) (sum float64) {
			for i, code := range codes {
				sum += float64(filter[i] - scale*float32(code))
			}
			return square(sum)
		}
		chosen += lost(rounder.round(codes, filter))
		rounder.roundAt(peak(filter)/127, codes, filter)
		finest += lost(peak(filter) / 127)
	}
	if chosen > finest/4 {
		t.Errorf("the sums of filters are off by %g, and by %g at the finest scale", chosen, finest)
	}
}

func TestRoundingErrorsCancelAcrossAlikeChannels(t *testing.T) {
	g := build(t, func(n net) *graph.Value { return n.dense("layer", n.input(1, 32), 64) })
	layer, seen, random := g.Nodes[0], newStatistics(32), rand.New(rand.NewPCG(7, 8))
	for range 128 {
		shared := 40 * random.NormFloat64()
		seen.add(tabulate(32, func(int) float64 { return shared + random.NormFloat64() }))
	}
	loss := func(seen *statistics) (squares float64) {
		w := quantizeWeights(layer, realCoding, seen)
		for k := range 64 {
			lost := 0.0
			for i := 32 * k; i < 32*k+32; i++ {
				lost += layer.Inputs[ops.InWeights].Const.Float(i) - w.scale[k]*w.codes.Float(i)
			}
			squares += lost * lost
		}
		return squares
	}
	if plain, carried := loss(nil), loss(seen); carried > plain/4 {
		t.Errorf("the sums of filters are off by %g, and by %g with plain rounding", carried, plain)
	}
}

func TestConversionIsRepeatable(t *testing.T) {
	g := build(t, resNet)
	weights := func() (bytes []byte) {
		converted, _ := convert(t, g, Options{Precision: INT8})
		for _, node := range converted.Nodes {
			for _, in := range slices.DeleteFunc(slices.Clone(node.Inputs), func(v *graph.Value) bool { return v.Const == nil }) {
				bytes = append(bytes, in.Const.Bytes()...)
			}
		}
		return append(bytes, converted.String()...)
	}
	if !slices.Equal(weights(), weights()) {
		t.Error("two conversions differ")
	}
}

func TestStatistics(t *testing.T) {
	s := newStatistics(2)
	s.add([]float32{1, -1, 2, -2, 3, -9, 4, 0, 5, -3})
	s.add([]float32{7, 2, 0, 1})
	s.add([]float32{6, -4})
	want := []channelStatistics{{peaks{}, peaks{7, 6, 5}, 28, 140, 7}, {peaks{9, 4}, peaks{2}, -16, 116, 7}}
	if !slices.Equal(s.channels, want) || s.rows != 8 || s.samples != 3 {
		t.Errorf("got %v in %v rows of %v samples", s.channels, s.rows, s.samples)
	}
}

func BenchmarkStatistics(b *testing.B) {
	values := tensor.Data[float32](normal(rand.New(rand.NewPCG(1, 1)), 1, 56*56, 64))
	for i, v := range values {
		values[i] = max(v, 0)
	}
	s := newStatistics(64)
	b.SetBytes(int64(4 * len(values)))
	for b.Loop() {
		s.add(values)
	}
}
