package conv

import (
	"math"
	"slices"

	"github.com/octane/octane/internal/cuda/kernel"
	"github.com/octane/octane/internal/cuda/ptx"
)

// stemKernel converts a patch of the image into shared memory, and walks down it row by row.
// A row of the filter covers adjacent bytes of the patch, so fragments are read straight from it.
type stemKernel struct {
	*kernel.Template[stemTiling]
	stemConfig
	epilogue *epilogue

	weights, table, patch ptx.Address
	image                 ptx.Value
	first                 [2]ptx.Value // the block's first result
	origin                [2]ptx.Value // the first of the convolution's pixels under it
	last                  [2]ptx.Value // the convolution's last pixel
}

func generateStem(c stemConfig) *kernel.Template[stemTiling] {
	t := kernel.NewTemplate[stemTiling]("conv_stem", c.Arch, stemWarps*ptx.WarpSize)
	t.Occupy(c.blocksPerSM())
	t.ReleaseDependents()
	k := &stemKernel{Template: t, stemConfig: c, epilogue: declareEpilogue(t, c.Finish), weights: t.Shared()}
	k.table, k.patch = k.weights.At(c.weightBytes()), k.weights.At(c.patchOffset())

	rows := t.Int(func(t stemTiling) int { return t.rows })
	band, strip := t.Divisor(stemTiling.strips).DivMod(t.BlockID())
	k.image, band = t.Divisor(stemTiling.bands).DivMod(band)
	k.first = [2]ptx.Value{band.Mul(rows), strip.Mul(stemWarps * c.warpResults())}
	for axis, first := range k.first {
		k.origin[axis], k.last[axis] = first.As(ptx.S32), t.Int(func(t stemTiling) int { return t.sweeps[axis].Out - 1 })
		if c.Pool > 0 {
			k.origin[axis] = k.origin[axis].MulAdd(2, t.Int(func(t stemTiling) int { return -t.pool[axis].Before }))
		}
	}
	k.copyConstant(k.weights, t.Pointer(stemTiling.packedWeights), c.weightBytes())
	k.copyConstant(k.table, t.Pointer(func(t stemTiling) kernel.Memory { return t.table(c.Finish.Run) }), c.Columns*factorBytes)
	t.CommitCopies()
	t.AwaitPrevious()
	k.declareSource().loadPatch()
	t.AwaitCopies(0)
	if c.Arch == ptx.Hopper {
		t.FenceAsync()
	}
	t.SyncBlock()
	k.walk(rows)
	return t
}

func (k *stemKernel) copyConstant(to ptx.Address, from ptx.Value, bytes int) {
	k.For(k.ThreadID().Mul(vectorBytes), bytes, k.Threads()*vectorBytes, func(at ptx.Value) {
		ptx.CopyAsync(to.Index(at, 1), ptx.Global(from).Index(at, 1), vectorBytes, vectorBytes)
	})
}

// window holds the thread's fragments of some rows of the patch. It slides down, so that each row is read once.
type window struct {
	*stemKernel
	sources [2]ptx.Address // of the upper and the lower row of fragments
	rows    [][]ptx.Value
}

// load reads further rows until there are count, the window's first being top rows down the patch.
func (w *window) load(top ptx.Value, count int) {
	pitch := w.patchWidth() * w.pixelBytes()
	for row := len(w.rows); row < count; row++ {
		var fragments []ptx.Value
		for piece := range w.rowPieces() {
			for _, source := range w.sources {
				fragments = append(fragments, source.Index(top, pitch).At(row*pitch+piece*vectorBytes).Load(ptx.U32))
			}
		}
		w.rows = append(w.rows, fragments)
	}
}

// slide moves the rows up within their registers, for the next turn of a loop.
func (w *window) slide(by int) {
	for row := range len(w.rows) - by {
		for i, fragment := range w.rows[row] {
			fragment.Set(w.rows[row+by][i])
		}
	}
}

func (k *stemKernel) walk(rows ptx.Value) {
	height, width := k.Int(func(t stemTiling) int { return t.out.Shape[2] }), k.Int(func(t stemTiling) int { return t.out.Shape[3] })
	line, place, firstResult := k.Lane().Shr(2), k.Lane().And(quad-1), k.Warp().Mul(k.warpResults())
	w := &window{stemKernel: k}
	for half := range w.sources {
		pixel := firstResult.Add(line).Add(8 * half)
		if k.Pool > 0 { // the two are neighbours
			pixel = firstResult.Add(line).MulAdd(2, half)
		}
		// A pixel outside the image stands for the nearest one inside, which leaves a maximum as it is.
		pixel = k.origin[1].Add(pixel).Max(0).Min(k.last[1]).Sub(k.origin[1]).As(ptx.U32)
		w.sources[half] = k.patch.Index(pixel, k.Stride[1]*k.pixelBytes()).Index(place, 4)
	}
	table, x := k.table.Index(place, 2*factorBytes), k.first[1].Add(firstResult).Add(line)
	resultAt := func(y, x ptx.Value) row {
		pixel := k.image.MulAdd(height, y.Add(k.first[0])).MulAdd(width, x)
		return row{pixel, x.Lt(width).And(line.Lt(k.warpResults())), place.Mul(k.Finish.Run)}
	}
	newSums := func() []ptx.Value { return k.Registers(accumulator(k.Data), k.Columns/2) }
	upper, lower, stride, carried := newSums(), newSums(), k.Stride[0], 0
	if k.Pool == 3 { // a window's first row is the last row of the one above
		w.load(k.Var(ptx.U32, 0), k.Kernel[0])
		k.multiplyRow(lower, w.rows, k.Var(ptx.U32, 0))
		w.rows, carried = w.rows[min(stride, k.Kernel[0]):], 1
	}
	w.load(k.Var(ptx.U32, carried*stride), k.Kernel[0]-stride)
	k.Repeat(0, rows.Min(height.Sub(k.first[0])), 1, func(y ptx.Value) {
		convRow := y.MulAdd(k.poolStride(), carried)
		w.load(convRow.Mul(stride), k.Kernel[0]+(k.poolStride()-1)*stride)
		if k.Pool == 0 {
			fragments := k.epilogue.beginFragments([]row{resultAt(y, x), resultAt(y, x.Add(8))}, k.Columns, 16)
			k.multiplyRow(upper, w.rows, convRow)
			fragments.finishAll([][]ptx.Value{upper}, table)
		} else {
			k.multiplyRow(upper, w.rows, convRow)
			greatest := upper
			if k.Pool == 3 {
				greatest = maxima(upper, lower)
			}
			k.multiplyRow(lower, w.rows[stride:], convRow.Add(1))
			pooled := k.poolAcross(maxima(greatest, lower))
			k.epilogue.beginFragments([]row{resultAt(y, x)}, k.Columns, 0).finishAll([][]ptx.Value{pooled}, table)
		}
		w.slide(k.poolStride() * stride)
	})
}

func maxima(a, b []ptx.Value) []ptx.Value {
	greatest := make([]ptx.Value, len(a))
	for i := range a {
		greatest[i] = a[i].MaxNaN(b[i])
	}
	return greatest
}

// poolAcross leaves in the upper row the greatest of a thread's two pixels and, for windows of three, the next quad's first.
func (k *stemKernel) poolAcross(sums []ptx.Value) []ptx.Value {
	next := k.Lane().Add(quad).And(ptx.WarpSize - 1)
	for i, even := range sums {
		if i%4 >= 2 {
			continue
		}
		if sums[i] = even.MaxNaN(sums[i+2]); k.Pool == 3 {
			sums[i] = sums[i].MaxNaN(even.ShuffleFrom(next))
		}
	}
	return sums
}

// multiplyRow computes a row of the convolution, counted from the block's origin, from the rows of the patch under it.
func (k *stemKernel) multiplyRow(sums []ptx.Value, rows [][]ptx.Value, y ptx.Value) {
	fragments := slices.Concat(rows[:k.Kernel[0]]...)
	for len(fragments) < 4*k.steps() {
		fragments = append(fragments, k.Var(ptx.U32, 0))
	}
	if k.Arch == ptx.Hopper {
		k.multiplyByWarpgroup(sums, fragments)
	} else {
		k.multiplyByWarps(sums, fragments)
	}
	if k.Pool == 0 {
		return
	}
	var lowest any = math.MinInt32
	if !k.Data.IsQuantized() {
		lowest = math.Inf(-1)
	}
	k.If(y.Add(k.origin[0]).Gt(k.last[0]), func() { // above or below the image
		for _, sum := range sums {
			sum.Set(lowest)
		}
	})
}

func (k *stemKernel) multiplyByWarpgroup(sums, fragments []ptx.Value) {
	pieceBytes := k.Columns * vectorBytes
	weights := ptx.PlainMatrix(k.weights, pieceBytes, 8*vectorBytes)
	k.BeginProducts()
	for step := range k.steps() {
		product(k.Data, blockRows, k.Columns).WarpgroupFromRegisters(sums, fragments[4*step:][:4], weights.At(2*step*pieceBytes), step > 0)
	}
	k.CommitProducts()
	k.AwaitProducts(0)
}

func (k *stemKernel) multiplyByWarps(sums, fragments []ptx.Value) {
	pieceBytes := k.Columns * vectorBytes
	for _, sum := range sums {
		sum.Set(0)
	}
	lane := k.Lane()
	weights := k.weights.Index(lane.And(15), vectorBytes).Index(lane.Shr(4), pieceBytes)
	for step := range k.steps() {
		for column := 0; column < k.Columns; column += 16 {
			b := weights.At(2*step*pieceBytes+column*vectorBytes).LoadMatrices(4, false)
			for half := range 2 {
				product(k.Data, warpRows, 8).Warp(sums[column/2+4*half:][:4], fragments[4*step:][:4], []ptx.Value{b[half], b[2+half]})
			}
		}
	}
}
