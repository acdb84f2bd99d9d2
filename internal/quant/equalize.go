package quant

import (
	"math"
	"slices"

	"github.com/octane/octane/internal/tensor"
)

// equalizer gives each channel of a family a scale of its own. That costs nothing at run time: the
// layer before folds it into its result, and the layer after into its weights. Small channels gain
// precision and those weights lose some, so it searches for the scales whose predicted noise is least.
type equalizer struct {
	*family
	models []*noiseModel // one for each member
	free   bool          // every member is stored by a kernel that can fold its scales
	gains  []float64     // one for each region
	shares []float64     // one for each strand
}

// unfoldedGain is by how much scales that an epilogue has to load must lower the noise, to be worth it.
const unfoldedGain = 1.5

// newEqualizer starts from one scale for each region.
func newEqualizer(kept *storage, f *family, plain []*Coding, s *sensitivities) *equalizer {
	e := &equalizer{family: f, free: true, gains: make([]float64, f.regions), shares: slices.Repeat([]float64{1}, f.strands)}
	anchored := make([]bool, f.regions)
	for _, m := range f.members {
		anchored[m.region] = anchored[m.region] || m.anchored
	}
	for i, m := range f.members {
		signed := plain[i].Type == tensor.Int8
		model := newNoiseModel(m, s, signed, signed && !anchored[m.region] && !s.Signed)
		if len(f.members) == 1 {
			model.bound = float64(kept.bound(m.Value))
		}
		e.models, e.gains[m.region] = append(e.models, model), plain[i].scale(0)
		_, _, chained := kept.chain(m.Value)
		e.free = e.free && (chained || len(operands(m.Node, moves)) > 0)
	}
	return e
}

const searchRounds = 24

// searchRatio shrinks from e to a hundredth above one. All the rounds together can move a factor
// about 300-fold, which keeps a channel that calibration found silent usable, should it wake.
func searchRatio(round int) float64 { return math.Exp(math.Pow(0.01, float64(round)/searchRounds)) }

// best returns nil if the statistics have overflowed.
func (e *equalizer) best() []*Coding {
	e.shareZeroPoints(func(*member, int) int { return 0 })
	for round := range searchRounds {
		e.improveGains(searchRatio(round))
	}
	even, evenNoise := e.codings(true), e.noise()
	if !(evenNoise < math.Inf(1)) {
		return nil
	}
	if e.uniform {
		return even
	}
	e.shareZeroPoints(strandOf)
	var noise float64
	for round := range searchRounds {
		e.improveShares(searchRatio(round))
		e.improveGains(math.Sqrt(searchRatio(round)))
		noise = e.noise()
	}
	if !e.free {
		noise *= unfoldedGain
	}
	if noise < evenNoise {
		return e.codings(false)
	}
	return even
}

// A grouping numbers the channels of a family's members.
type grouping func(m *member, c int) int

func regionOf(m *member, _ int) int { return m.region }
func strandOf(m *member, c int) int { return m.strands[c] }

// shareZeroPoints gives each group one balance in each region.
func (e *equalizer) shareZeroPoints(group grouping) {
	balances := map[[2]int]*balance{}
	for i, m := range e.members {
		if !e.models[i].shifted {
			continue
		}
		for c := range m.strands {
			ch, key := &e.models[i].channels[c], [2]int{m.region, group(m, c)}
			if balances[key] == nil {
				balances[key] = &balance{}
			}
			ch.balance = balances[key]
			ch.balance.include(ch)
		}
	}
}

func (e *equalizer) step(m *member, c int) float64 { return e.gains[m.region] * e.shares[m.strands[c]] }

// noise predicts the harm of the present scales.
func (e *equalizer) noise() (noise float64) {
	for i, m := range e.members {
		model := e.models[i]
		steps := make([]float64, len(model.channels))
		for c := range steps {
			steps[c] = e.step(m, c)
			noise += model.own(c, steps[c])
		}
		noise += model.weights.at(steps)
	}
	return noise
}

// improveGains can ignore the weights, since each filter's scale makes up for a gain.
func (e *equalizer) improveGains(ratio float64) {
	e.improve(e.gains, ratio, regionOf, (*noiseModel).own)
}

func (e *equalizer) improveShares(ratio float64) {
	e.improve(e.shares, ratio, strandOf, func(m *noiseModel, c int, step float64) float64 {
		return m.own(c, step) + m.weights.blames[c].near(step)
	})
}

// improve multiplies or divides each factor by a ratio, if that lessens the harm to the channels that it serves.
func (e *equalizer) improve(factors []float64, ratio float64, serving grouping, harm func(m *noiseModel, c int, step float64) float64) {
	ratios := [...]float64{1, 1 / ratio, ratio}
	harms := make([][len(ratios)]float64, len(factors))
	for i, m := range e.members {
		for c := range m.strands {
			for j, by := range ratios {
				harms[serving(m, c)][j] += harm(e.models[i], c, by*e.step(m, c))
			}
		}
	}
	for i, h := range harms {
		best := 0
		for j := range h {
			if h[j] < h[best] {
				best = j
			}
		}
		factors[i] *= ratios[best]
	}
}

// codings states the present scales: one for each channel, or one for all while they are even.
func (e *equalizer) codings(even bool) []*Coding {
	codings := make([]*Coding, len(e.members))
	for i, m := range e.members {
		model, count := e.models[i], len(m.strands)
		if even {
			count = 1
		}
		codings[i] = &Coding{Type: model.dtype, Axis: m.axis, Scale: tabulate(count, func(c int) float64 {
			return min(e.step(m, c), model.bound/model.steps)
		})}
		if model.shifted {
			// A zero point is whole, so that zero is exact.
			codings[i].Zero = tabulate(count, func(c int) float64 { return math.Round(-model.covered(c, e.step(m, c)).lo / e.step(m, c)) })
		}
	}
	return codings
}
