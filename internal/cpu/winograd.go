package cpu

import (
	"fmt"
	"slices"
	"unsafe"

	"github.com/octane/octane/internal/cpu/simd"
	"github.com/octane/octane/internal/expr"
	"github.com/octane/octane/internal/ops"
	"github.com/octane/octane/internal/plan"
	"github.com/octane/octane/internal/tensor"
)

// winograd computes a 3x3 convolution in square tiles of outputs. A task transforms the input of a box
// of tiles, and for each panel runs one product for each point of a tile and transforms the sums back.
// Codes are transformed as int16, and every result is the same as that of the direct sum.
type winograd struct {
	simd.Winograd
	arithmetic
	side          int // of a tile of inputs
	height, width int // of the output
	lanes         int
	pixelBytes    int // of the staged and the transformed input
	depth         int
	panels        []panel
	division

	patch             *patch
	rows, words       []int
	packed            unsafe.Pointer
	epilogue          *formula
	inputs, sums      local
	dataStep, sumStep int // between points
	results, spare    local
}

// planWinograd returns the tile size that is estimated to be fastest, or nil if none applies.
func (b *builder) planWinograd(op ops.Conv, windows []pixelAxis) (best *winograd) {
	const fewestChannels = 16
	x, w := b.step.In[ops.InData], b.step.In[ops.InWeights]
	if !slices.Equal(op.Kernel, []int{3, 3}) || op.Groups > 1 || !b.hasConstantWeights() || b.step.In[ops.InBias].DType != tensor.Float32 ||
		min(w.Shape[0], w.Shape[1]) < fewestChannels || slices.ContainsFunc(windows, func(a pixelAxis) bool { return a.Stride > 1 || a.Dilation > 1 }) {
		return nil
	}
	a, largest := arithmetic{simd.Floats, tensor.Float32, tensor.Float32, 0}, 0
	if x.DType.IsQuantized() {
		a, largest = arithmetic{simd.Pairs, tensor.Int16, tensor.Int16, 0}, b.largestSum()
	}
	for _, outputs := range b.winogradSizes {
		transforms, ok := b.set.Winograd(outputs, a.form)
		if !ok || largest >= transforms.Limit {
			continue
		}
		k := &winograd{
			Winograd: transforms, arithmetic: a, side: outputs + 2, height: windows[1].Out, width: windows[2].Out, lanes: b.set.Lanes,
			pixelBytes: plan.RoundUp(w.Shape[1]*a.data.Size(), cacheLine), depth: plan.CeilDiv(w.Shape[1], a.perWord()),
			panels: b.panels(a.form, span{0, w.Shape[0]}, b.set.Lanes),
		}
		if k.divide(b.compiler, windows); best == nil || k.cycles < best.cycles {
			best = k
		}
	}
	return best
}

type boundedSum struct {
	sum     int
	weights *tensor.Tensor // kept alive, as in packedWeights
}

// largestSum bounds the magnitude of any sum of codes that the step can make.
func (b *builder) largestSum() (largest int) {
	w := b.step.In[ops.InWeights]
	lo, hi := b.step.In[ops.InData].DType.Limits()
	key := fmt.Sprint(lo, identify(w))
	if known, ok := b.largestSums[key]; ok {
		return known.sum
	}
	defer func() { b.largestSums[key] = boundedSum{largest, w.Buffer.Const} }()
	for filter := range slices.Chunk(tensor.Data[int8](w.Buffer.Const.Select(w.Layout)), w.Shape[1:].Size()) {
		var positive, all int
		for _, code := range filter {
			positive, all = positive+max(int(code), 0), all+int(code)
		}
		negative := positive - all
		largest = max(largest, int(hi)*positive-int(lo)*negative, int(hi)*negative-int(lo)*positive)
	}
	return largest
}

func (k *winograd) points() int { return k.side * k.side }

func (k *winograd) weightBytes() int {
	return len(k.panels) * k.points() * k.depth * k.panels[0].rowBytes
}

func (k *winograd) divide(c *compiler, windows []pixelAxis) {
	const mostTiles = 128
	tiles := slices.Clone(windows)
	for i := range tiles[1:] {
		a := &tiles[1+i]
		a.Kernel, a.Stride, a.Out = k.side, k.Outputs, plan.CeilDiv(a.Out, k.Outputs)
	}
	k.division = c.divide(boxings(tiles, mostTiles, k.panels[0].multiplier.Height()), 1, len(k.panels), k.taskCycles)
	k.cycles = c.withWeights(k.cycles, k.weightBytes())
}

func (k *winograd) taskCycles(boxes boxing, share int) (cycles float64, fits bool) {
	first, tiles, points := &k.panels[0], boxes.pixels(), k.points()
	staged, _ := boxes.stagedSize(k.pixelBytes)
	data, sums, weights := points*tiles*k.pixelBytes, points*tiles*first.rowBytes, share*points*k.depth*first.rowBytes
	vectors := float64(data+share*sums) / float64(k.lanes*wordBytes)
	multiplying := float64(share*points) * (60 + productCycles(first, tiles, k.depth))
	cycles = 300 + float64(staged)/16 + 3.5*vectors
	if weights+data+sums > 2*secondLevelBytes {
		multiplying = overlapped(multiplying, float64(weights)/farBytesPerCycle)
	}
	if data+sums > 2*secondLevelBytes {
		cycles += float64(data+share*(data+sums)) / 32
	}
	return cycles + multiplying, data+sums <= secondLevelBytes
}

func (b *builder) winograd(k *winograd, result *expr.Expr) *kernel {
	x, out, tiles, rowBytes := b.step.In[ops.InData], b.step.Out[0], k.boxes.pixels(), k.panels[0].rowBytes
	k.packed = b.packWinograd(k)
	k.patch = b.patch(x, k.boxes, &staging{b.set.Cast(x.DType, k.data), x.DType, k.data, nil, k.pixelBytes})
	k.rows, k.words = axes{{tiles, k.pixelBytes}}.offsets(), axes{{k.depth, wordBytes}}.offsets()
	// An odd number of cache lines between the points spreads them over the cache's sets.
	k.dataStep, k.sumStep = plan.RoundUp(tiles*k.pixelBytes, cacheLine)|cacheLine, plan.RoundUp(tiles*rowBytes, cacheLine)|cacheLine
	k.inputs, k.sums = b.reserve(k.points()*k.dataStep), b.reserve(k.points()*k.sumStep)
	k.results, k.spare = b.reserve(k.Outputs*k.Outputs*tilesAtOnce*rowBytes), b.reserve(simd.TransformSpareBytes)
	k.epilogue = b.formula(result, true, b.step.Operands, out, pixelGrid(out))

	count, parts, channels := k.boxes.count(), slices.Collect(slices.Chunk(k.panels, k.share)), span{0, x.Shape[1]}
	tactic := fmt.Sprintf("%v, %d Winograd tiles of %dx%[3]d x %d panels", k.form, tiles, k.Outputs, k.share)
	return b.boxesByParts(tactic, count, len(parts), k.weightBytes(), func(t *thread, box, part int) { k.run(t, box, channels, parts[part]) })
}

// packWinograd packs each panel as for the direct sum, and transforms its nine taps.
func (b *builder) packWinograd(k *winograd) unsafe.Pointer {
	once := builder{compiler: b.compiler, set: b.set, step: b.step}
	direct := once.packer(packing{arithmetic: k.arithmetic, runTaps: 1, runWords: k.depth})
	taps, spare := once.reserve(direct.bytes(&k.panels[0])), once.reserve(simd.TransformSpareBytes)
	size := func(p *panel) int { return plan.RoundUp((headerRows+k.points()*k.depth)*p.rowBytes, cacheLine) }
	return once.packOnce(fmt.Sprint("winograd", k.Outputs, k.form), b.step.In[ops.InWeights:], []group{{panels: k.panels}}, size, func(t *thread, packed unsafe.Pointer, p *panel) {
		header, point := headerRows*p.rowBytes, k.depth*p.rowBytes
		direct.pack(t, t.local(taps), p)
		copy(sliceAt[byte](packed, header), sliceAt[byte](t.local(taps), header))
		t.transform = simd.Transform{
			Src: t.local(taps + local(header)), SrcRow: 3 * point, SrcColumn: point,
			Dst: unsafe.Add(packed, header), DstRow: k.side * point, DstColumn: point,
			Tiles: 1, Bytes: point, Spare: t.local(spare),
		}
		k.Filter(&t.transform)
	})
}

// tilesAtOnce is how many tiles are transformed back before their pixels are stored.
const tilesAtOnce = 7

func (k *winograd) run(t *thread, boxNumber int, channels span, panels []panel) {
	var box box
	tiles := k.patch.box(boxNumber, &box).count
	k.transformData(t, &box, k.patch.load(t, &box, channels))
	for i := range panels {
		p := &panels[i]
		step, packed := p.rowBytes, unsafe.Add(k.packed, p.offset)
		for point := range k.points() {
			c := coefficients{initial: packed, weights: unsafe.Add(packed, (headerRows+point*k.depth)*step), step: step}
			t.product.Data = t.local(k.inputs + local(point*k.dataStep))
			sums := simd.Strided{Start: t.local(k.sums + local(point*k.sumStep)), Row: step}
			accumulate(&t.product, p.multiplier, &c, k.rows[:tiles], k.words, sums, &target{out: sums})
		}
		k.store(t, &box, p, packed)
	}
}

func (k *winograd) transformData(t *thread, box *box, staged unsafe.Pointer) {
	image, down, across := k.patch.layout[0], k.patch.layout[1], k.patch.layout[2]
	t.transform = simd.Transform{
		SrcRow: down.tap, SrcColumn: across.tap, SrcTile: across.output, DstRow: k.side * k.dataStep, DstColumn: k.dataStep, DstTile: k.pixelBytes,
		Tiles: box[2].count, Bytes: k.pixelBytes, Spare: t.local(k.spare),
	}
	for line := range box[0].count * box[1].count {
		t.transform.Src = unsafe.Add(staged, line/box[1].count*image.output+line%box[1].count*down.output)
		t.transform.Dst = t.local(k.inputs + local(line*box[2].count*k.pixelBytes))
		k.Data(&t.transform)
	}
}

func (k *winograd) store(t *thread, box *box, p *panel, header unsafe.Pointer) {
	step := p.rowBytes
	results := simd.Strided{Start: t.local(k.results), Row: step, Column: wordBytes}
	t.transform = simd.Transform{
		SrcRow: k.side * k.sumStep, SrcColumn: k.sumStep, SrcTile: step, Dst: results.Start, DstColumn: step, DstTile: k.Outputs * step,
		Bytes: step, Scale: unsafe.Add(header, step), Bias: unsafe.Add(header, 2*step), Spare: t.local(k.spare),
	}
	for line := range box[0].count * box[1].count {
		image, top := box[0].first+line/box[1].count, (box[1].first+line%box[1].count)*k.Outputs
		for tiles := range (span{0, box[2].count}).pieces(tilesAtOnce) {
			left := (box[2].first + tiles.first) * k.Outputs
			height, width := min(k.Outputs, k.height-top), min(tiles.count*k.Outputs, k.width-left)
			t.transform.Src, t.transform.Tiles = t.local(k.sums+local((line*box[2].count+tiles.first)*step)), tiles.count
			t.transform.DstRow = tiles.count * k.Outputs * step
			k.Result(&t.transform)
			for y := range height {
				k.epilogue.apply(t, results.From(y*tiles.count*k.Outputs, 0), span{(image*k.height+top+y)*k.width + left, width}, p.channels)
			}
		}
	}
}
