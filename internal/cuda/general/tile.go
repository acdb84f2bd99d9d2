package general

import (
	"slices"

	"github.com/octane/octane/internal/cuda/ptx"
	"github.com/octane/octane/internal/ops"
	"github.com/octane/octane/internal/plan"
	"github.com/octane/octane/internal/tensor"
)

// A warp multiplies float16 matrices on the tensor cores in fragments of 16 x 16 by 16 x 8.
// Of each 16 x 8 fragment of sums, lane 4r+q holds columns 2q and 2q+1 of row r, then of row r+8.
const (
	fragment       = 16
	fragmentWidth  = 8
	halvesPerPiece = vectorBytes / 2
)

var halfProduct = ptx.Product{M: fragment, N: fragmentWidth, K: fragment, A: ptx.F16, B: ptx.F16}

// tile is a float16 matrix in shared memory. Its rows are padded by one piece, which spreads a column over all banks.
type tile struct {
	at            ptx.Address
	rows, columns int
}

func (t tile) pitch() int { return 2*t.columns + vectorBytes }

func (t tile) bytes() int { return t.rows * t.pitch() }

func (t tile) placed(at ptx.Address) tile { return tile{at, t.rows, t.columns} }

// inPieces cuts a view's last axis into the pieces that fill a tile, if they are whole and aligned.
func inPieces(v plan.View) (plan.View, bool) {
	last := len(v.Shape) - 1
	if v.DType != tensor.Float16 || v.Shape[last]%halvesPerPiece != 0 {
		return v, false
	}
	v = vectorize([]plan.View{v}, last, halvesPerPiece)[0]
	return v, accessOf(v).run == halvesPerPiece
}

// window is a part of a matrix in global memory. Its columns are counted in vectors.
type window struct {
	port
	batch                 []ptx.Value
	firstRow, firstColumn ptx.Value
	rows, columns         ptx.Value // of the whole matrix
}

func (w window) from(row ptx.Value) window {
	w.firstRow = row
	return w
}

// fill has the block copy a window, with zeros beyond the matrix. The copy may still be under way.
func (g generator) fill(t tile, w window) {
	pieces := t.columns / halvesPerPiece
	step := g.Threads() / pieces
	row, piece := g.ThreadID().DivMod(pieces)
	column, to := w.firstColumn.Add(piece), t.at.Index(row, t.pitch()).Index(piece, vectorBytes)
	from := w.at(append(w.batch, ptx.Value{}, column.Min(w.columns.Sub(1)))...)
	for first := 0; first < t.rows; first += step {
		var takesPart ptx.Value
		if limit := min(step, t.rows-first); limit*pieces < g.Threads() {
			takesPart = row.Lt(limit)
		}
		source := w.firstRow.Add(row).Add(first)
		exists, at := source.Lt(w.rows).And(column.Lt(w.columns)), from
		if axis := len(w.batch); w.moves(axis) {
			at = from.Index(w.strides[axis].Mul(source.Min(w.rows.Sub(1))), 2)
		}
		if g.Arch >= ptx.Ampere {
			bytes := exists.Select(g.Var(ptx.U32, vectorBytes), 0)
			g.Guard(takesPart, func() { ptx.CopyAsync(to.At(first*t.pitch()), at, vectorBytes, bytes) })
		} else {
			words := w.fetch(at, exists).registers
			g.Guard(takesPart, func() { to.At(first*t.pitch()).Store(ptx.U32, words...) })
		}
	}
}

// pipeline visits a range in steps, through two stages of shared memory: one is filled while the other is used.
// Tiles that were filled before it are complete in the first step.
func (g generator) pipeline(end ptx.Value, step, stageBytes int, fill, use func(stage ptx.Address, first ptx.Value)) {
	commit := func() {
		if g.Arch >= ptx.Ampere {
			g.CommitCopies()
		}
	}
	stage := g.Var(ptx.U32, 0)
	fill(g.Shared(), g.Var(ptx.U32, 0))
	commit()
	g.Repeat(0, end, step, func(first ptx.Value) {
		next := first.Add(step)
		g.If(next.Lt(end), func() { fill(g.Shared().Index(stage.Xor(1), stageBytes), next) })
		if commit(); g.Arch >= ptx.Ampere {
			g.AwaitCopies(1)
		}
		g.SyncBlock()
		use(g.Shared().Index(stage, stageBytes), first)
		g.SyncBlock()
		stage.Set(stage.Xor(1))
	})
}

// square loads the 16 x 16 elements from an index and a depth on, as four 8 x 8 matrices, the index changing first.
// The tile has a row for each index or, if it lies across, for each depth.
func (t tile) square(b *ptx.Builder, index, depth int, across bool) []ptx.Value {
	lane := b.Lane()
	if across {
		return t.at.Index(lane.And(7).Or(lane.Shr(1).And(8)), t.pitch()).Index(lane.And(8), 2).At(depth*t.pitch()+2*index).LoadMatrices(4, true)
	}
	return t.at.Index(lane.And(15), t.pitch()).Index(lane.And(16), 1).At(index*t.pitch()+2*depth).LoadMatrices(4, false)
}

// sums holds a warp's fragments, by row and column.
type sums [][][]ptx.Value

func newSums(b *ptx.Builder, rows, columns int) sums {
	r := newReducer(ops.Sum, tensor.Float32)
	return each(make([]int, rows/fragment), func(int) [][]ptx.Value {
		return each(make([]int, columns/fragmentWidth), func(int) []ptx.Value { return r.start(b, 4) })
	})
}

// add adds the product of a square for each row of fragments, and the tile's elements of the given depth.
func (s sums) add(squares [][]ptx.Value, right tile, depth int, across bool) {
	b := squares[0][0].Builder()
	for column := 0; column < len(s[0]); column += 2 {
		square := right.square(b, column*fragmentWidth, depth, across)
		for row, left := range squares {
			for i := range 2 {
				halfProduct.Warp(s[row][column+i], left, []ptx.Value{square[i], square[2+i]})
			}
		}
	}
}

// row lists what a thread holds of its row number i, which is the warp's row 8i + lane/4.
func (s sums) row(i int) (values []ptx.Value) {
	for _, f := range s[i/2] {
		values = append(values, f[i%2*2:][:2]...)
	}
	return values
}

// stagedRows is how many rows of sums a warp passes through shared memory at once.
const stagedRows = 8

// stagingBytes is the shared memory through which a warp stores sums with the given number of columns.
func stagingBytes(columns int) int { return stagedRows * (columns + fragmentWidth) * wordBytes }

// store passes the sums through the warp's staging memory, so that a lane gets whole vectors to finish, of
// which a row has at most one for each lane. The window needs no port.
func (s sums) store(g generator, staging ptx.Address, end *epilogue, w window) {
	columns, width, lane := len(s[0])*fragmentWidth, end.outputs[0].width, g.Lane()
	pitch, perRow := stagingBytes(columns)/stagedRows, columns/width
	step := min(ptx.WarpSize/perRow, stagedRows)
	row, vector := lane.DivMod(perRow)
	column, reader := w.firstColumn.Add(vector), g.words(tensor.Float32, width)
	from, to := staging.Index(row, pitch).Index(vector, width*wordBytes), staging.Index(lane.Shr(2), pitch).Index(lane.And(3), 2*wordBytes)
	common := end.begin(append(w.batch, w.firstRow, column.Min(w.columns.Sub(1))), len(w.batch))
	for i := range len(s) * fragment / stagedRows {
		for j, pair := range slices.Collect(slices.Chunk(s.row(i), 2)) {
			to.At(j*fragmentWidth*wordBytes).Store(ptx.F32, pair...)
		}
		g.SyncWarp()
		for first := 0; first < stagedRows; first += step {
			own := w.firstRow.Add(row).Add(i*stagedRows + first)
			g.If(ptx.All(row.Lt(min(step, stagedRows-first)), own.Lt(w.rows), column.Lt(w.columns)), func() {
				common.at(append(w.batch, own, column)...).finish(reader.load(from.At(first * pitch)))
			})
		}
		g.SyncWarp()
	}
}
