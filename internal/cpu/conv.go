package cpu

import (
	"slices"

	"github.com/octane/octane/internal/cpu/simd"
	"github.com/octane/octane/internal/expr"
	"github.com/octane/octane/internal/ops"
	"github.com/octane/octane/internal/plan"
	"github.com/octane/octane/internal/tensor"
)

// arithmetic is how a convolution's types map onto a form.
type arithmetic struct {
	form          simd.Form
	data, weights tensor.DType
	// shift is what is added to each code so that it fits the type of the data.
	shift int
}

func (a arithmetic) perWord() int { return wordBytes / a.data.Size() }

// padding is what stands for the pixels outside the data.
func (a arithmetic) padding(op ops.Conv) (pad []tensor.Bits) {
	for _, code := range op.Fill {
		pad = append(pad, a.data.FromInt(int64(code+a.shift)))
	}
	if pad == nil {
		return []tensor.Bits{a.data.FromInt(int64(a.shift))}
	}
	return pad
}

func (b *builder) arithmetic(x tensor.DType, pixels int) arithmetic {
	const fewPixels = 16 // so that fetching the weights takes longer than multiplying
	switch {
	case x.IsFloat():
		return arithmetic{simd.Floats, tensor.Float32, tensor.Float32, 0}
	case b.set.Codes == simd.Pairs && pixels <= fewPixels && b.set.Multiplier(simd.NarrowPairs, 1) != nil:
		return arithmetic{simd.NarrowPairs, tensor.Int16, tensor.Int8, 0}
	case b.set.Codes == simd.Pairs:
		return arithmetic{simd.Pairs, tensor.Int16, tensor.Int16, 0}
	}
	a := arithmetic{simd.Quads, tensor.Uint8, tensor.Int8, 0}
	if b.set.SignedQuads {
		a.data = tensor.Int8
	}
	have, _ := x.Limits()
	want, _ := a.data.Limits()
	a.shift = int(want - have)
	return a
}

func (b *builder) convolution(op ops.Conv) *kernel {
	x, w, computed := b.step.In[ops.InData], b.step.In[ops.InWeights], b.step.In[ops.InBias].DType
	if computed == tensor.Float64 || isVast(op.Window, x) {
		return nil
	}
	s := &sliding{axes: pixelAxes(op.Window, x), computed: computed, result: b.epilogueExpr(expr.Arg(0, computed)), operands: b.step.Operands}
	taps := w.Shape[2:].Size()
	if op.Groups > 1 && w.Shape[0] == op.Groups && w.Shape[1] == 1 && computed == tensor.Float32 && (x.DType.IsFloat() || taps <= mostFloatTaps) {
		return b.depthwise(s, taps)
	}
	if k := b.dots(s, op.Groups); k != nil {
		return k
	}
	pack, stepWords := b.direct(s, op)
	if k := b.planWinograd(op, s.axes); k != nil && (k.cycles < s.cycles || b.forceWinograd) {
		return b.winograd(k, s.result)
	}
	s.weights = b.weights(pack, s.groups)
	name := s.form.String()
	if s.tiling != nil {
		name = "AMX tiles"
	}
	return b.slide(s, name, func(taps []int) []int { return pack.wordOffsets(taps, stepWords) })
}

// direct sets s up for the plain sum over taps and channels. It returns the packing and the size of a step along the depth.
func (b *builder) direct(s *sliding, op ops.Conv) (packing, int) {
	const fewestTiledPixels, fewestTiledWeights = 8, 24
	x, w, out, groups := b.step.In[ops.InData], b.step.In[ops.InWeights], b.step.Out[0], op.Groups
	pixels, channels, filters := out.Shape.Size()/out.Shape[1], w.Shape[1], w.Shape[0]/groups
	merged := max(1, min(groups, b.set.Lanes/filters)) // so many groups act as one, with zeros between them
	for groups%merged != 0 {
		merged--
	}
	groups, channels, filters = groups/merged, channels*merged, filters*merged
	a, stepWords := b.arithmetic(x.DType, pixels), 1
	finish := a.form
	if len(b.set.Tiles) > 0 && x.DType.IsQuantized() && pixels >= fewestTiledPixels && merged*w.Shape[1:].Size() >= fewestTiledWeights {
		s.tiling = &tiling{set: b.set, signed: x.DType == tensor.Int8}
		a, stepWords, finish = arithmetic{simd.Quads, x.DType, tensor.Int8, 0}, simd.StepWords, simd.Sums
	}

	// Where channels do not fill whole steps, the steps run on across the taps of a line.
	pack, ragged := packing{arithmetic: a, runTaps: 1, merged: merged}, channels%(stepWords*a.perWord()) != 0
	if last := s.axes[len(s.axes)-1]; ragged && last.Dilation == 1 {
		pack.runTaps = last.Kernel
	}
	pack.runWords = plan.RoundUp(plan.CeilDiv(pack.runTaps*channels, a.perWord()), stepWords)
	s.form, s.depth = a.form, w.Shape[2:].Size()/pack.runTaps*pack.runWords

	// Only scratch memory may be read past its end: those codes meet weights of zero.
	overreads := (ragged || s.tiling != nil) && (x.Buffer.Kind != plan.Scratch || pack.runTaps > 1)
	if x.DType != a.data || overreads || slices.ContainsFunc(s.axes, pixelAxis.isPadded) {
		s.staging = &staging{b.set.Cast(x.DType, a.data), x.DType, a.data, a.padding(op), channels * a.data.Size()}
		if a.shift != 0 {
			s.staging.convert = b.set.Flip()
		}
	}
	for g := range groups {
		s.groups = append(s.groups, group{span{g * channels, channels}, b.panels(finish, span{g * filters, filters}, b.set.Lanes)})
	}
	b.divideSliding(s)
	return pack, stepWords
}

// wordOffsets lists where each step lies in a window.
func (p packing) wordOffsets(taps []int, stepWords int) []int {
	words := make([]int, 0, len(taps)/p.runTaps*p.runWords/stepWords)
	for run := range slices.Chunk(taps, p.runTaps) {
		for word := 0; word < p.runWords; word += stepWords {
			words = append(words, run[0]+word*wordBytes)
		}
	}
	return words
}

// mostFloatTaps is the number of products of codes whose sum float32 always holds exactly.
const mostFloatTaps = 1 << 24 / (255 * 128)

var depthwisePacking = packing{arithmetic: arithmetic{simd.Lanewise, tensor.Float32, tensor.Float32, 0}, runTaps: 1, runWords: 1}

// depthwise multiplies in float32 whatever the types.
func (b *builder) depthwise(s *sliding, taps int) *kernel {
	s.form, s.depth = simd.Lanewise, taps
	if k := b.lines(s, "depthwise"); k != nil {
		return k
	}
	b.channelwise(s, b.step.In[ops.InData], tensor.Float32, 0)
	s.weights = b.weights(depthwisePacking, s.groups)
	return b.slide(s, "depthwise", slices.Clone)
}
