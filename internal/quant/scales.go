package quant

import (
	"math"
	"slices"
	"sync"

	"github.com/octane/octane/internal/graph"
	"github.com/octane/octane/internal/parallel"
)

// minScale stands in for a range of zero, and keeps products of scales within float32.
const minScale = 1e-18

// span is the values that codes have to cover. It holds zero.
type span struct{ lo, hi float64 }

func (s span) union(other span) span { return span{min(s.lo, other.lo), max(s.hi, other.hi)} }

func (s span) within(magnitude float64) span {
	return span{max(s.lo, -magnitude), min(s.hi, magnitude)}
}

func (s span) peak() float64 { return max(-s.lo, s.hi) }

// regionSpans joins the spans of each region's members.
func (f *family) regionSpans(spans map[*graph.Value]span) []span {
	joined := make([]span, f.regions)
	for _, m := range f.members {
		joined[m.region] = joined[m.region].union(spans[m.Value])
	}
	return joined
}

// plainCodings give each region one scale, as TensorRT does. All eight bits go to one that is never negative.
func (f *family) plainCodings(spans map[*graph.Value]span) []*Coding {
	regions, codings := f.regionSpans(spans), make([]*Coding, len(f.members))
	for i, m := range f.members {
		dtype, steps := codeType(regions[m.region].lo < 0)
		codings[i] = &Coding{Type: dtype, Axis: m.axis, Scale: []float32{float32(usableScale(regions[m.region].peak() / steps))}}
	}
	return codings
}

// usableScale gives a tensor that was zero throughout calibration a range of about one.
func usableScale(scale float64) float64 {
	if scale < minScale {
		return 1.0 / math.MaxInt8
	}
	return scale
}

// pinRanges replaces the spans of the regions in which the user has pinned one, or returns nil if there are none.
func (f *family) pinRanges(spans map[*graph.Value]span, pins map[*graph.Value]float64) map[*graph.Value]span {
	pinned := make([]float64, f.regions)
	for _, m := range f.members {
		pinned[m.region] = max(pinned[m.region], pins[m.Value])
	}
	if slices.Max(pinned) == 0 {
		return nil
	}
	changed := map[*graph.Value]span{}
	for _, m := range f.members {
		if changed[m.Value] = spans[m.Value]; pinned[m.region] > 0 {
			changed[m.Value] = rangeSpan(pinned[m.region], spans[m.Value].lo < 0)
		}
	}
	return changed
}

func rangeSpan(magnitude float64, signed bool) span {
	if signed {
		return span{-magnitude, magnitude}
	}
	return span{0, magnitude}
}

// chooseCodings fills in the recipe's codings for every value that the storage has in codes.
func (c *conversion) chooseCodings(s *storage) {
	if c.Signed {
		for v, known := range c.spans {
			c.spans[v] = rangeSpan(known.peak(), true)
		}
	}
	harms := sync.OnceValue(c.findSensitivities)
	families := s.families()
	chosen := make([][]*Coding, len(families))
	parallel.ForEach(len(families), func(i int) {
		f := families[i]
		if pinned := f.pinRanges(c.spans, c.pinnedRanges); pinned != nil {
			chosen[i] = f.plainCodings(pinned)
		} else if c.Method == LeastError && c.Table == nil && c.Data != nil {
			chosen[i] = c.leastErrorCodings(s, f, harms())
		} else {
			chosen[i] = f.plainCodings(c.spans)
		}
	})
	for i, f := range families {
		for j, m := range f.members {
			c.recipe.codings[m.Value] = chosen[i][j]
		}
	}
}

func (c *conversion) leastErrorCodings(s *storage, f *family, harms *sensitivities) []*Coding {
	if exact := f.pixelCodings(c.recipe.seen); exact != nil && !c.Signed {
		return exact
	}
	plain := f.plainCodings(c.spans)
	if slices.ContainsFunc(f.members, func(m *member) bool { return c.spans[m.Value].peak() < minScale }) {
		return plain
	}
	if best := newEqualizer(s, f, plain, harms).best(); best != nil {
		return best
	}
	return plain
}
