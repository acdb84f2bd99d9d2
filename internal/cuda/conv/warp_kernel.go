package conv

import (
	"slices"

	"github.com/octane/octane/internal/cuda/kernel"
	"github.com/octane/octane/internal/cuda/ptx"
)

// warpKernel computes one tile in each block. A stage of shared memory holds Depth
// bytes of each of the tile's rows, and then of each of its columns.
type warpKernel struct {
	*kernel.Template[*warpTiling]
	warpConfig

	firstRow, firstColumn, pixels ptx.Value
	part, slice                   ptx.Value // the warp's
	partRow, partColumn           ptx.Value // within the tile
	line, place                   ptx.Value // the thread's row among eight, and its position in the quad that shares them
	blocks                        [][]ptx.Value
}

func generateWarp(c warpConfig) *kernel.Template[*warpTiling] {
	t := kernel.NewTemplate[*warpTiling]("conv_"+string(c.Unit), c.Arch, c.threads())
	t.Occupy(c.PerSM)
	t.ReleaseDependents()
	k := &warpKernel{Template: t, warpConfig: c}
	k.locate()
	epilogue := declareEpilogue(t, c.Finish)
	table := k.packed(func(t *warpTiling) kernel.Memory { return t.packedTable })
	loader, column := k.newLoader(), k.firstColumn.Add(k.partColumn)
	t.AwaitPrevious()
	t.Comment("first stages")
	for stage := range c.Stages - 1 {
		loader.fetch(t.Var(ptx.U32, stage*c.stageBytes()))()
	}
	fragments := epilogue.beginFragments(k.ownRows(column), c.WarpColumns, c.spareRegisters())
	k.accumulate(loader)
	k.gatherSlices()

	t.Comment("finish")
	fragments.finishAll(k.blocks, table.Index(column, factorBytes).Index(k.place, 2*factorBytes))
	return t
}

func (k *warpKernel) ownRows(column ptx.Value) []row {
	rows := make([]row, k.WarpRows/8)
	for i := range rows {
		pixel := k.firstRow.Add(k.partRow).Add(k.line).Add(8 * i)
		rows[i] = row{pixel, pixel.Lt(k.pixels), k.place.MulAdd(k.Finish.Run, column)}
	}
	return rows
}

// packed declares the weights or the table.
func (k *warpKernel) packed(of func(*warpTiling) kernel.Memory) ptx.Address {
	if k.Computed {
		return ptx.Global(k.Pointer(of))
	}
	return ptx.Constant(k.Pointer(of))
}

func (k *warpKernel) locate() {
	k.pixels = k.Int(func(t *warpTiling) int { return t.pixels })
	rowTile, columnTile := k.Divisor(func(t *warpTiling) int { return t.columnTiles }).DivMod(k.BlockID())
	k.firstRow, k.firstColumn = rowTile.Mul(k.rows()), columnTile.Mul(k.columns())
	k.slice, k.part = k.Warp().DivMod(k.Down * k.Across)
	down, across := k.part.DivMod(k.Across)
	k.partRow, k.partColumn = down.Mul(k.WarpRows), across.Mul(k.WarpColumns)
	lane := k.Lane()
	if k.line, k.place = lane.DivMod(quad); k.Unit != unitMMA {
		// A wide load from shared memory takes half the time if lanes 1 or 2 apart read the same address.
		k.line, k.place = lane.Field(3, 2).MulAdd(2, lane.Field(1, 1)), lane.Field(2, 1).MulAdd(2, lane.And(1))
	}
	accumulator := ptx.S32
	if k.Data.IsFloat() {
		accumulator = ptx.F32
	}
	for range k.WarpRows / warpRowsStep {
		sums := k.Registers(accumulator, k.WarpColumns/2)
		for _, sum := range sums {
			sum.Set(0)
		}
		k.blocks = append(k.blocks, sums)
	}
}

// swizzled is the offset in a stage of a byte of a row. The vectors of a row are permuted so
// that those of eight rows fall in different banks. Xor moves the result along the row.
func (k *warpKernel) swizzled(row, at ptx.Value) ptx.Value {
	const bankBytes = 128
	width := min(k.Depth, bankBytes)
	turn, _ := row.And(7).DivMod(bankBytes / width)
	return row.MulAdd(k.Depth, at.Xor(turn.Mul(vectorBytes)))
}

// accumulate keeps the loads Stages-1 steps ahead of the products. Those past the last step bring zeros.
func (k *warpKernel) accumulate(l *warpLoader) {
	steps := k.Int(func(t *warpTiling) int { return t.steps })
	reading, filling := k.Var(ptx.U32, 0), k.Var(ptx.U32, (k.Stages-1)*k.stageBytes())
	turn := func() {
		filling.Set(reading)
		next := reading.Add(k.stageBytes())
		reading.Set(next.Lt(k.Stages*k.stageBytes()).Select(next, 0))
		l.await(k.Stages - 2)
	}
	l.await(k.Stages - 2)
	step := k.scalarStep
	if k.Unit == unitMMA {
		step = k.tensorCoreStep
	}
	multiply := step(reading)
	k.Repeat(0, steps, 1, func(ptx.Value) {
		k.Comment("step")
		land := l.fetch(filling)
		multiply(func() {
			land()
			turn()
		})
	})
	if k.Slices > 1 {
		l.await(0)
	}
}

// gatherSlices adds the sums of all slices to those of the first, and ends the others.
func (k *warpKernel) gatherSlices() {
	if k.Slices == 1 {
		return
	}
	k.Comment("gather the slices")
	const vector = vectorBytes / wordBytes
	sums, threads := slices.Concat(k.blocks...), k.threads()/k.Slices
	sliceBytes, own := threads*len(sums)*wordBytes, k.Shared().Index(k.part.MulAdd(ptx.WarpSize, k.Lane()), vectorBytes)
	k.If(k.slice.Gt(0), func() {
		to := own.Index(k.slice.Sub(1), sliceBytes)
		for i := 0; i < len(sums); i += vector {
			to.At(i*threads*wordBytes).Store(sums[i].Type, sums[i:i+vector]...)
		}
	})
	k.SyncBlock()
	k.ExitIf(k.slice.Gt(0))
	for slice := range k.Slices - 1 {
		for i := 0; i < len(sums); i += vector {
			for j, other := range own.At(slice*sliceBytes+i*threads*wordBytes).LoadVector(sums[i].Type, vector) {
				sums[i+j].Set(sums[i+j].Add(other))
			}
		}
	}
}
