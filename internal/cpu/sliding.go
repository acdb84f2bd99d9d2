package cpu

import (
	"fmt"
	"slices"

	"github.com/octane/octane/internal/cpu/simd"
	"github.com/octane/octane/internal/expr"
	"github.com/octane/octane/internal/plan"
	"github.com/octane/octane/internal/tensor"
)

// sliding is the kernel of every convolution and pool. A task takes a box of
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

// channelwise sets s up for a window that keeps channels apart. Each panel then has its own input.
func (b *builder) channelwise(s *sliding, x plan.View, as tensor.DType, pad tensor.Bits) {
	channels, perVector := x.Shape[1], b.set.Lanes*wordBytes/as.Size()
	for _, p := range b.panels(s.form, span{0, channels}, perVector) {
		s.groups = append(s.groups, group{p.channels, []panel{p}})
	}
	if x.DType != as || channels%perVector != 0 || slices.ContainsFunc(s.axes, pixelAxis.isPadded) {
		s.staging = &staging{b.set.Cast(x.DType, as), x.DType, as, pad, s.groups[0].panels[0].vectors * b.set.Lanes * wordBytes}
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
	boxes, panels := s.boxes, s.share
	for _, g := range s.groups {
		for part := range slices.Chunk(g.panels, panels) {
			s.parts = append(s.parts, group{g.channels, part})
		}
	}
	s.patch = b.patch(b.step.In[0], boxes, s.staging)
	if s.tiling != nil {
		b.reserve(simd.GroupRows * s.patch.layout[len(s.axes)-1].output) // a group may reach past the patch
	}
	s.rows, s.words = s.patch.outputOffsets(), words(s.patch.tapOffsets())
	s.chunk = s.chunkFor(boxes.pixels(), panels, b.set.Lanes)
	rowBytes := s.groups[0].panels[0].vectors * b.set.Lanes * wordBytes
	tileBytes := s.chunk * rowBytes
	if s.tiling != nil {
		tileBytes = s.tiling.arrange(s.patch, s.rows, s.chunk)
		b.overreach = s.tiling.overreach()
	}
	s.tile = b.reserve(tileBytes)

	tactic, lanes := fmt.Sprintf("%s, %d pixels x %d panels", name, boxes.pixels(), panels), b.set.Lanes
	return b.boxesByParts(tactic, boxes.count(), len(s.parts), s.weightBytes(lanes), func(t *thread, box, part int) { s.run(t, box, &s.parts[part], lanes) })
}

// boxesByParts is a kernel with a task for each box of pixels and part of the channels. A thread takes
// neighbouring tasks, so it keeps to the pixels that its cache has from the step before, unless the weights matter more.
func (b *builder) boxesByParts(tactic string, boxes, parts, weightBytes int, run func(t *thread, box, part int)) *kernel {
	in, out := b.step.In[0], b.step.Out[0]
	k := &kernel{tactic: tactic, tasks: boxes * parts, run: func(t *thread, task int) { run(t, task/parts, task%parts) }}
	if weightBytes > 3*(in.Shape.Size()*in.DType.Size()+out.Shape.Size()*out.DType.Size()) {
		k.run = func(t *thread, task int) { run(t, task%boxes, task/boxes) }
	}
	return k
}

func (s *sliding) weightBytes(lanes int) int {
	panels := s.groups[0].panels
	return len(s.groups) * len(panels) * s.depth * panels[0].vectors * lanes * wordBytes
}

// mostChunkPixels is a multiple of every tile's height.
const mostChunkPixels = 240

// chunkFor keeps the sums in the first-level cache, unless the weights would then be fetched from afar too often.
func (s *sliding) chunkFor(pixels, panels, lanes int) int {
	first, most := s.groups[0].panels[0], 48
	if panels*s.depth*first.vectors*lanes*wordBytes > secondLevelBytes {
		most = mostChunkPixels
	} else if first.vectors*lanes <= 32 || s.tiling != nil {
		most = 96
	}
	return plan.RoundUp(plan.CeilDiv(pixels, plan.CeilDiv(pixels, most)), s.rowUnit())
}

func (b *builder) divideSliding(s *sliding) {
	const mostPixels = 2048
	all, lanes := s.groups[0].panels, b.set.Lanes
	s.division = b.divide(boxings(s.axes, mostPixels, s.rowUnit()), len(s.groups), len(all), func(boxes boxing, share int) (float64, bool) {
		return s.taskCycles(boxes, share, lanes)
	})
	s.cycles = b.withWeights(s.cycles, s.weightBytes(lanes))
}

// rowUnit is the number of pixels that are multiplied at once.
func (s *sliding) rowUnit() int {
	if s.tiling != nil {
		return simd.GroupRows
	}
	return s.groups[0].panels[0].multiplier.Height()
}

func (s *sliding) taskCycles(boxes boxing, panels, lanes int) (cycles float64, fits bool) {
	first, pixels := &s.groups[0].panels[0], boxes.pixels()
	weights := panels * first.vectors * s.depth * lanes * wordBytes
	cycles = float64(panels) * productCycles(first, pixels, s.depth)
	if s.tiling != nil {
		cycles = float64(panels*first.vectors*(plan.RoundUp(pixels, simd.GroupRows)+simd.GroupRows/2)) * (float64(s.depth)/10 + 3)
	}
	if weights > secondLevelBytes {
		cycles = overlapped(cycles, float64(weights*plan.CeilDiv(pixels, s.chunkFor(pixels, panels, lanes)))/farBytesPerCycle)
	}
	cycles += 300 + float64(weights)/64 + 2*float64(pixels*panels*first.vectors)
	if s.staging == nil {
		return cycles + float64(pixels*s.groups[0].channels.count)/16, weights <= secondLevelBytes
	}
	bytes, lines := boxes.stagedSize(s.staging.pixelBytes)
	cycles += float64(bytes)/16 + 60*float64(lines)
	if bytes > secondLevelBytes || bytes > firstLevelBytes && s.form >= simd.Lanewise {
		return cycles + float64(bytes)/8*max(1, float64(bytes)/(4*secondLevelBytes)), false
	}
	return cycles, weights <= secondLevelBytes
}

func (s *sliding) run(t *thread, boxNumber int, part *group, lanes int) {
	var box box
	pixels := s.patch.box(boxNumber, &box)
	t.product.Data = s.patch.load(t, &box, part.channels)
	for done := 0; done < pixels.count; done += s.chunk {
		rows := span{pixels.first + done, min(s.chunk, pixels.count-done)}
		for i := range part.panels {
			s.multiply(t, &part.panels[i], rows, done, lanes)
		}
	}
}

func (s *sliding) multiply(t *thread, panel *panel, pixels span, done, lanes int) {
	sums := simd.Strided{Start: t.local(s.tile), Row: panel.vectors * lanes * wordBytes, Column: s.computed.Size()}
	if s.instead != nil {
		s.instead(t, sums, s.rows[done:done+pixels.count])
		s.epilogue.apply(t, sums, pixels, panel.channels)
		return
	}
	c := s.weights(t, panel)
	to, ends := target{out: sums}, s.ending != nil && (s.ending.masks || panel.channels.count == panel.vectors*lanes)
	if ends {
		to = s.ending.target(t, pixels, panel, lanes)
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
