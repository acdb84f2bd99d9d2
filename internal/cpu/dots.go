package cpu

import (
	"slices"
	"unsafe"

	"github.com/octane/octane/internal/cpu/simd"
	"github.com/octane/octane/internal/ops"
	"github.com/octane/octane/internal/tensor"
)

// dots is the kernel for float layers with so few filters that a vector of them would be mostly
// empty, such as a network's last. Its vectors run along the channels, and are summed at the end.
func (b *builder) dots(s *sliding, groups int) *kernel {
	const summingWords = 10 // what adding up a vector's lanes costs
	x, w, lanes := b.step.In[ops.InData], b.step.In[ops.InWeights], b.set.Lanes
	filters, channels, words := w.Shape[0], w.Shape[1], w.Shape[1:].Size()
	if !x.DType.IsFloat() || groups > 1 || channels%lanes != 0 || !b.hasConstantWeights() || 3*filters*(words/lanes+summingWords) > 2*words {
		return nil
	}
	s.form, s.depth = simd.Floats, filters*(words/lanes+summingWords)
	s.groups = []group{{span{0, channels}, b.panels(simd.Lanewise, span{0, filters}, lanes)}}
	if x.DType != tensor.Float32 || slices.ContainsFunc(s.axes, pixelAxis.isPadded) {
		s.staging = &staging{b.set.Cast(x.DType, tensor.Float32), x.DType, tensor.Float32, nil, channels * wordBytes}
	}

	// Each filter is a vector that holds its bias in one lane, and then its weights.
	once := builder{compiler: b.compiler, set: b.set, step: b.step}
	packer := once.packer(packing{arithmetic: depthwisePacking.arithmetic, runTaps: 1, runWords: channels})
	size := func(*panel) int { return filters * (lanes + words) * wordBytes }
	packed := dense(once.packOnce("dots", b.step.In[ops.InWeights:], s.groups, size, func(t *thread, memory unsafe.Pointer, p *panel) {
		rows := dense(memory, lanes+words, wordBytes)
		packer.perFilter[0].transfer(t, span{0, 1}, p.channels, rows.Transposed(), false)
		packer.words.Move(&t.block, rows.From(0, lanes), packer.gather(t, p.channels), filters, words)
	}), lanes+words, wordBytes)

	multiplier, sum, spare := s.groups[0].panels[0].multiplier, b.set.Named(simd.RowSum), b.reserve(mostChunkPixels*lanes*wordBytes)
	s.instead = func(t *thread, sums simd.Strided, offsets []int) {
		partial := dense(t.local(spare), lanes, wordBytes)
		for f := range filters {
			c := coefficients{initial: packed.From(f, 0).Start, weights: packed.From(f, lanes).Start, step: partial.Row}
			accumulate(&t.product, multiplier, &c, offsets, s.words, partial, &target{out: partial})
			t.unary(sum, sums.From(0, f), partial, len(offsets), lanes)
		}
	}
	return b.slide(s, "dot products", func(taps []int) []int { return packer.wordOffsets(taps, lanes) })
}
