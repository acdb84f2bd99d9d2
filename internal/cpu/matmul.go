package cpu

import (
	"unsafe"

	"github.com/octane/octane/internal/cpu/simd"
	"github.com/octane/octane/internal/ops"
	"github.com/octane/octane/internal/plan"
	"github.com/octane/octane/internal/tensor"
)

// chunkRows is how many rows of a left operand are multiplied at once.
const chunkRows = 48

// factor is the right operand of a float32 product, which each task packs for itself.
type factor struct {
	*reader
	panels     []panel
	words      []int
	pitch      int // of the sums, in elements
	panelWidth int
	packed     local
	offsets    local // of the left operand's rows
}

// factor serves blocks of v with the given depth and width.
func (b *builder) factor(v plan.View, g grid, depth, width int) *factor {
	f := &factor{
		panels: b.panels(simd.Floats, span{0, width}, b.set.Lanes), words: axes{{depth, wordBytes}}.offsets(),
		pitch: plan.RoundUp(width, b.set.Lanes), panelWidth: b.set.TileWidth * b.set.Lanes,
	}
	f.reader = b.reader(v, g, tensor.Float32, depth*min(width, f.panelWidth))
	f.packed, f.offsets = b.reserve(depth*f.pitch*wordBytes), b.reserve(chunkRows*int(unsafe.Sizeof(0)))
	return f
}

func (f *factor) panel(t *thread, p *panel) simd.Strided {
	return dense(t.local(f.packed+local(p.channels.first*len(f.words)*wordBytes)), min(f.panelWidth, f.pitch-p.channels.first), wordBytes)
}

// pack takes some columns, from a row on.
func (f *factor) pack(t *thread, row int, columns span) {
	for i := range plan.CeilDiv(columns.count, f.panelWidth) {
		packed, own := f.panel(t, &f.panels[i]), piece(i, f.panelWidth, columns.count)
		if own.count*wordBytes < packed.Row { // whatever is there might be slow to multiply
			clear(sliceAt[byte](packed.Start, len(f.words)*packed.Row))
		}
		f.copyTo(t, packed, span{row, len(f.words)}, own.plus(columns.first))
	}
}

// multiply sets sums to left times the packed columns, and times scale unless that is nil.
func (f *factor) multiply(t *thread, sums, left simd.Strided, rows, columns int, scale unsafe.Pointer) {
	offsets := sliceAt[int](t.local(f.offsets), rows)
	for i := range offsets {
		offsets[i] = i * left.Row
	}
	t.product.Data = left.Start
	for i := range plan.CeilDiv(columns, f.panelWidth) {
		p := &f.panels[i]
		packed := f.panel(t, p)
		c := coefficients{initial: start(zeros), scale: scale, bias: start(zeros), weights: packed.Start, step: packed.Row}
		own := sums.From(0, p.channels.first)
		accumulate(&t.product, p.multiplier, &c, offsets, f.words, own, &target{out: own})
	}
}

// rowsPerTask divides each of some products so that all threads have work. Packing costs as much as a few rows.
func (c *compiler) rowsPerTask(products, rows int, cyclesPerRow float64) int {
	const packingRows = 12
	best := rows
	estimate := func(length int) float64 {
		return c.elapsed(products*plan.CeilDiv(rows, length), float64(length+packingRows)*cyclesPerRow)
	}
	for parts := 2; parts <= min(rows, 4*c.threads); parts++ {
		if length := plan.CeilDiv(rows, parts); estimate(length) < estimate(best) {
			best = length
		}
	}
	return best
}

func (b *builder) matMul() *kernel {
	const mostColumns = 256
	left, right, shape := b.step.In[0], b.step.In[1], b.step.Out[0].Shape
	last := len(shape) - 1
	height, depth, width := shape[last-1], left.Shape[len(left.Shape)-1], shape[last]
	if ops.Wide(left.DType) != tensor.Float32 || left.DType.IsQuantized() && depth > mostFloatTaps/2 {
		return nil
	}
	g := grid{ops.Count(last), []int{last}}
	length := min(width, mostColumns)
	x := b.reader(left.With(left.Broadcast(shape.With(last, depth))), g, tensor.Float32, chunkRows*depth)
	w := b.factor(right.With(right.Broadcast(shape.With(last-1, depth))), g, depth, length)
	epilogue, tile := b.epilogue(g), b.reserve(chunkRows*w.pitch*wordBytes)

	across := plan.CeilDiv(width, length)
	products := shape[:last-1].Size() * across
	share := b.rowsPerTask(products, height, float64(depth*w.pitch)/float64(2*b.set.Lanes))
	down := plan.CeilDiv(height, share)
	return &kernel{tactic: "floats", tasks: products * down, run: func(t *thread, task int) {
		batch, columns, sums := task/down/across, piece(task/down%across, length, width), dense(t.local(tile), w.pitch, wordBytes)
		w.pack(t, batch*depth, columns)
		for rows := range piece(task%down, share, height).plus(batch * height).pieces(chunkRows) {
			w.multiply(t, sums, x.block(t, rows, span{0, depth}), rows.count, columns.count, nil)
			epilogue.apply(t, sums, rows, columns)
		}
	}}
}
