package quant

import (
	"math"
	"slices"

	"github.com/octane/octane/internal/graph"
	"github.com/octane/octane/internal/tensor"
)

// equalizer gives each channel of a family a scale of its own. That costs nothing at run time: the
// layer before folds it into its result, and the layer after into its weights. Small channels gain
// precision and those weights lose some, so it tries several balances and takes the least noisy.
type equalizer struct {
	*family
	models []*noiseModel // one for each member
	plain  []*Coding
	free   bool // every member is stored by a kernel that can fold its scales
	// fixedZero marks the regions that cannot have a zero point, or would gain nothing by one.
	fixedZero []bool
}

// balance says how a channel's scale follows its range and its weights.
type balance struct {
	ranges, weights float64 // exponents
	headroom        float64
	shifted         bool // the codes have a zero point
}

// unfoldedGain is by how much scales that an epilogue has to load must lower the noise, to be worth it.
const unfoldedGain = 1.5

func newEqualizer(s *storage, f *family, spans map[*graph.Value]span, seen map[*graph.Value]*statistics) *equalizer {
	e := &equalizer{family: f, plain: f.plainCodings(spans), free: true, fixedZero: make([]bool, f.regions)}
	for i, m := range f.members {
		e.fixedZero[m.region] = e.fixedZero[m.region] || m.anchored || e.plain[i].Type != tensor.Int8
		model := newNoiseModel(m, seen[m.Value], spans[m.Value])
		chain, _, chained := s.chain(m.Value)
		if chained && len(f.members) == 1 && chain.Lo == 0 {
			model.bound = float64(chain.Hi)
		}
		e.models, e.free = append(e.models, model), e.free && (chained || m.Node != nil && len(operands(m.Node, moves)) > 0)
	}
	return e
}

func (e *equalizer) balances(mayShift bool) []balance {
	balances := []balance{{headroom: 1}}
	if !e.uniform {
		for _, b := range []balance{
			{ranges: 0.25}, {ranges: 0.5}, {ranges: 0.75}, {ranges: 1},
			{ranges: 0.5, weights: 0.25}, {ranges: 0.5, weights: 0.5}, {ranges: 0.75, weights: 0.25},
		} {
			for _, b.headroom = range []float64{1, 1.2, 1.5} {
				balances = append(balances, b)
			}
		}
	}
	if mayShift && slices.Contains(e.fixedZero, false) {
		for _, b := range slices.Clone(balances) {
			b.shifted = true
			balances = append(balances, b)
		}
	}
	return balances
}

func (e *equalizer) best(mayShift bool) []*Coding {
	if slices.ContainsFunc(e.models, func(m *noiseModel) bool { return m.span.peak() < minScale }) {
		return e.plain
	}
	best, least := e.plain, math.Inf(1)
	for _, b := range e.balances(mayShift) {
		codings, noise := e.codings(b), 0.0
		for i, model := range e.models {
			noise += model.noise(codings[i], b.ranges)
		}
		if b.ranges > 0 && !e.free {
			noise *= unfoldedGain
		}
		if noise < least {
			best, least = codings, noise
		}
	}
	return best
}

// minShare keeps a channel that calibration found silent usable, should it wake.
const minShare = 1.0 / 256

func (e *equalizer) codings(b balance) []*Coding {
	// Each region has one span for each strand that it holds.
	spans, whole := make([][]span, e.regions), make([]span, e.regions)
	strength := make([]float64, e.strands)
	for i, m := range e.members {
		if spans[m.region] == nil {
			spans[m.region] = make([]span, e.strands)
		}
		for c, strand := range m.strands {
			spans[m.region][strand] = spans[m.region][strand].union(e.models[i].channelSpan(c))
			strength[strand] += e.models[i].strength(c)
		}
		whole[m.region] = whole[m.region].union(e.models[i].span)
	}
	shifted := func(region int) bool { return b.shifted && !e.fixedZero[region] }
	width := func(region int, s span) float64 {
		if shifted(region) {
			return s.hi - s.lo
		}
		return s.peak()
	}
	shares, strongest := make([]float64, e.strands), slices.Max(strength)
	for strand := range shares {
		share := minShare
		for region := range spans {
			share = max(share, width(region, spans[region][strand])/width(region, whole[region]))
		}
		shares[strand] = math.Pow(share, b.ranges) / math.Pow(max(math.Sqrt(strength[strand]/strongest), 1.0/16), b.weights)
	}
	gains := make([]float64, e.regions)
	for region := range gains {
		for strand, s := range spans[region] {
			if b.ranges == 0 {
				s = whole[region]
			}
			gains[region] = max(gains[region], b.headroom*width(region, s)/shares[strand])
		}
	}
	codings := make([]*Coding, len(e.members))
	for i, m := range e.members {
		dtype, steps := codeType(e.plain[i].Type == tensor.Int8 && !shifted(m.region))
		count, spanOf := len(m.strands), func(c int) span { return spans[m.region][m.strands[c]] }
		if b.ranges == 0 {
			count, spanOf = 1, func(int) span { return whole[m.region] }
		}
		codings[i] = &Coding{Type: dtype, Axis: m.axis, Scale: tabulate(count, func(c int) float64 {
			return min(gains[m.region]*shares[m.strands[c]], e.models[i].bound) / steps
		})}
		if shifted(m.region) {
			codings[i].Zero = tabulate(count, func(c int) float64 { return zeroPoint(spanOf(c), steps) })
		}
	}
	return codings
}

// zeroPoint divides the codes between the negative and the positive values. It is whole, so that zero is exact.
func zeroPoint(s span, steps float64) float64 {
	if s.hi == s.lo {
		return math.Round(steps / 2)
	}
	return math.Round(steps * -s.lo / (s.hi - s.lo))
}
