package general

import (
	"fmt"
	"slices"

	"github.com/octane/octane/internal/cuda/kernel"
	"github.com/octane/octane/internal/cuda/ptx"
	"github.com/octane/octane/internal/plan"
	"github.com/octane/octane/internal/tensor"
)

// A block makes a tile of a product that is this wide.
const productColumns = 64

// The numbers of a MatMul's job.
const (
	productRows = iota
	productWidth
	productDepth
)

// factor is an operand of a product, with the axes batch..., index, depth: the index is the result's row or
// column. One that lies across has the last two swapped, so that the last is always the inner one.
type factor struct {
	access
	across bool
}

func matMulTactics(step *plan.Step, target kernel.Target) (tactics []kernel.Tactic) {
	shape := step.Out[0].Shape
	rank, depth := len(shape), step.In[0].Shape[len(step.In[0].Shape)-1]
	rows, columns := shape[rank-2], shape[rank-1]
	left, right := step.In[0], step.In[1]
	left.Layout, right.Layout = left.Broadcast(shape.With(rank-1, depth)), swapLast(right.Broadcast(shape.With(rank-2, depth)))
	whole := append([]plan.View{left, right}, resultsOf(step)...)
	views, _ := arrange(whole, sequence(0, rank-2))
	var across [2]bool
	for i, v := range whole {
		views[i].Shape, views[i].Strides = append(views[i].Shape, v.Shape[rank-2:]...), append(views[i].Strides, v.Strides[rank-2:]...)
		if i < 2 && v.Strides[rank-2] == 1 && v.Strides[rank-1] != 1 {
			views[i].Layout, across[i] = swapLast(views[i].Layout), true
		}
	}
	f, constants := epilogueOf(step)
	last := len(views[0].Shape) - 1
	newJob := func(inputs []plan.View, tileRows, width int) (*job, [2]factor) {
		j := &job{inputs: inputs, results: vectorize(views[2:], last, min(columns&-columns, width)), constants: constants, numbers: []int{rows, columns, depth}}
		j.tiles = append(slices.Clone(j.shape()[:last-1]), plan.CeilDiv(rows, tileRows), plan.CeilDiv(columns, productColumns))
		return j, [2]factor{{accessOf(inputs[0]), across[0]}, {accessOf(inputs[1]), across[1]}}
	}
	left, leftFits := inPieces(views[0])
	right, rightFits := inPieces(views[1])
	if !leftFits || !rightFits || columns%2 != 0 || target.Arch < ptx.Turing {
		j, factors := newJob(vectorize(views[:2], last, 1), productColumns, plainSpan)
		c := plainProductConfig{target.Arch, factors, newEnding(f, j)}
		cost := estimate(target, step.Traffic(), j.tiles.Size()*blockThreads, 200+24*depth)
		return []kernel.Tactic{tactic("product", cost, c, j, j.tiles.Size(), 2*c.operandBytes())}
	}
	for _, warpRows := range []int{fragment, 2 * fragment} {
		j, factors := newJob([]plan.View{left, right}, productWarps*warpRows, halvesPerPiece)
		c := productConfig{target.Arch, factors, warpRows, newEnding(f, j)}
		cost := estimate(target, step.Traffic(), j.tiles.Size()*productWarps*ptx.WarpSize, 300+(4+warpRows/4)*depth)
		sharedBytes := 2 * c.stageBytes()
		tactics = append(tactics, tactic(fmt.Sprint("mma product ", productWarps*warpRows, "x", productColumns), cost, c, j, j.tiles.Size(), sharedBytes))
	}
	return tactics
}

func swapLast(l tensor.Layout) tensor.Layout {
	rank := len(l.Shape)
	return l.Permute(append(sequence(0, rank-2), rank-1, rank-2))
}

const (
	productWarps = 4
	productStep  = 64 // along the depth
)

// productConfig multiplies float16 matrices on the tensor cores. Each warp has some rows of the block's tile.
type productConfig struct {
	arch     ptx.Arch
	factors  [2]factor
	warpRows int
	ending
}

func (c productConfig) extent(side int) int {
	return [2]int{productWarps * c.warpRows, productColumns}[side]
}

func (c productConfig) tile(side int) tile {
	if c.factors[side].across {
		return tile{rows: productStep, columns: c.extent(side)}
	}
	return tile{rows: c.extent(side), columns: productStep}
}

func (c productConfig) stageBytes() int { return c.tile(0).bytes() + c.tile(1).bytes() }

func (c productConfig) generate() generator {
	g := newGenerator("product", c.arch, productWarps*ptx.WarpSize)
	end, axis := g.epilogue(c.ending), c.rank()-2
	block, warp := g.space(0, c.rank(), tilesOf)(g.BlockID()), g.Warp()
	batch, firsts := slices.Clip(block[:axis]), [2]ptx.Value{block[axis].Mul(c.extent(0)), block[axis+1].Mul(c.extent(1))}
	var windows [2]window
	for side, f := range c.factors {
		size := func(axis int) ptx.Value { return g.Int(func(j *job) int { return j.inputs[side].Shape[axis] }) }
		windows[side] = window{port: g.input(f.access, side), batch: batch, rows: size(axis), columns: size(axis + 1)}
	}
	tileAt := func(stage ptx.Address, side int) tile { return c.tile(side).placed(stage.At(side * c.tile(0).bytes())) }
	total := newSums(g.Builder, c.warpRows, productColumns)
	g.AwaitPrevious()
	g.pipeline(g.number(productDepth), productStep, c.stageBytes(), func(stage ptx.Address, depth ptx.Value) {
		for side, w := range windows {
			if w.firstRow, w.firstColumn = firsts[side], depth.Shr(3); c.factors[side].across {
				w.firstRow, w.firstColumn = depth, firsts[side].Shr(3)
			}
			g.fill(tileAt(stage, side), w)
		}
	}, func(stage ptx.Address, _ ptx.Value) {
		left, rowBytes := tileAt(stage, 0), 2
		if !c.factors[0].across {
			rowBytes = left.pitch()
		}
		left.at = left.at.Index(warp, c.warpRows*rowBytes)
		for depth := 0; depth < productStep; depth += fragment {
			squares := each(sequence(0, len(total)), func(i int) []ptx.Value { return left.square(g.Builder, i*fragment, depth, c.factors[0].across) })
			total.add(squares, tileAt(stage, 1), depth, c.factors[1].across)
		}
	})
	total.store(g, g.Shared().Index(warp, stagingBytes(productColumns)), end, window{
		batch: batch, firstRow: warp.MulAdd(c.warpRows, firsts[0]), firstColumn: block[axis+1].Mul(productColumns / c.width()),
		rows: g.number(productRows), columns: g.Int(func(j *job) int { return j.shape()[axis+1] }),
	})
	return g
}
