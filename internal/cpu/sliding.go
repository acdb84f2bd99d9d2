package cpu

import (
	"fmt"
	"slices"

	"github.com/octane/octane/internal/cpu/simd"
	"github.com/octane/octane/internal/expr"
	"github.com/octane/octane/internal/plan"
	"github.com/octane/octane/internal/tensor"
)

// sliding is the general kernel of convolutions and pools. A task takes a box of
// pixels and some panels, and for each runs a simd.Product and the epilogue.
type sliding struct {
	// What its maker provides:
	form     simd.Form
	axes     []pixelAxis
	staging  *staging
	depth    int          // the words in a window
	groups   []group      // of panels that read the same channels
	computed tensor.DType // what the product yields
	result   *expr.Expr   // the value to store
	operands []plan.View  // of result, after the product

	// instead, unless nil, does the work of the product for some pixels.
	instead func(t *thread, sums simd.Strided, offsets []int)
	tiling  *tiling // or nil

	division
	patch       *patch
	parts       []group // a task's panels
	rows, words []int
	chunk       int // the pixels that are multiplied before they are stored
	tile        local
	epilogue    *formula
	ending      *ending // or nil
	weights     func(t *thread, p *panel) coefficients
}

type group struct {
	channels span // of the input
	panels   []panel
}

func (s *sliding) widest() *panel { return &s.groups[0].panels[0] }

// channelwise sets s up for a window that keeps channels apart. Each panel then has its own input.
func (b *builder) channelwise(s *sliding, x plan.View, as tensor.DType, pad tensor.Bits) {
	channels, perVector := x.Shape[1], b.set.Lanes*wordBytes/as.Size()
	for _, p := range b.panels(s.form, span{0, channels}, perVector) {
		s.groups = append(s.groups, group{p.channels, []panel{p}})
	}
	if x.DType != as || channels%perVector != 0 || slices.ContainsFunc(s.axes, pixelAxis.isPadded) {
		s.staging = &staging{b.set.Cast(x.DType, as), x.DType, as, []tensor.Bits{pad}, s.widest().rowBytes}
	}
}

// slide completes s. words turns the offsets of the taps into those of the words.
func (b *builder) slide(s *sliding, name string, words func(taps []int) []int) *kernel {
	out := b.step.Out[0]
	if s.ending = b.ending(s.form, s.result, s.operands); s.ending == nil || !s.ending.masks || s.instead != nil {
		s.epilogue = b.formula(s.result, true, s.operands, out, pixelGrid(out))
	}
	if s.share == 0 {
		b.divideSliding(s)
	}
	for _, g := range s.groups {
		for part := range slices.Chunk(g.panels, s.share) {
			s.parts = append(s.parts, group{g.channels, part})
		}
	}
	s.patch, s.chunk = b.patch(b.step.In[0], s.boxes, s.staging), s.chunkFor(s.boxes.pixels(), s.share)
	s.rows, s.words = s.patch.outputOffsets(), words(s.patch.tapOffsets())
	tileBytes := s.chunk * s.widest().rowBytes
	if s.tiling != nil {
		tileBytes = s.tiling.arrange(s.patch, s.rows, s.chunk)
		b.overreach = s.tiling.overreach()
		b.reserve(b.overreach) // after the patch
	}
	s.tile = b.reserve(tileBytes)
	tactic := fmt.Sprintf("%s, %d pixels x %d panels", name, s.boxes.pixels(), s.share)
	return b.boxesByParts(tactic, s.boxes.count(), len(s.parts), s.weightBytes(), s.run)
}

func (s *sliding) run(t *thread, boxNumber, partNumber int) {
	part := &s.parts[partNumber]
	var box box
	pixels := s.patch.box(boxNumber, &box)
	t.product.Data = s.patch.load(t, &box, part.channels)
	for done := 0; done < pixels.count; done += s.chunk {
		rows := span{pixels.first + done, min(s.chunk, pixels.count-done)}
		for i := range part.panels {
			s.multiply(t, &part.panels[i], rows, done)
		}
	}
}

func (s *sliding) multiply(t *thread, panel *panel, pixels span, done int) {
	sums := simd.Strided{Start: t.local(s.tile), Row: panel.rowBytes, Column: s.computed.Size()}
	if s.instead != nil {
		s.instead(t, sums, s.rows[done:done+pixels.count])
		s.epilogue.apply(t, sums, pixels, panel.channels)
		return
	}
	c := s.weights(t, panel)
	to, ends := target{out: sums}, s.ending.covers(panel)
	if ends {
		to = s.ending.target(t, pixels, panel)
	}
	if s.tiling != nil {
		s.tiling.multiply(t, panel, &c, done/s.chunk, pixels.count, s.words, sums, &to)
	} else {
		accumulate(&t.product, panel.multiplier, &c, s.rows[done:done+pixels.count], s.words, sums, &to)
	}
	if !ends {
		s.epilogue.apply(t, sums, pixels, panel.channels)
	}
}
