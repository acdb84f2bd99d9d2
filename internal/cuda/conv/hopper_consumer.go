package conv

import (
	"github.com/octane/octane/internal/cuda/ptx"
)

// hopperConsumer is a warp that multiplies and finishes tiles.
type hopperConsumer struct {
	*hopperKernel
	team, group ptx.Value
	warp        ptx.Value
	sums        [][]ptx.Value
}

// consumer returns the consumers' body.
func (k *hopperKernel) consumer() func(warp ptx.Value) {
	c := &hopperConsumer{hopperKernel: k}
	for range k.Blocks {
		c.sums = append(c.sums, k.Registers(accumulator(k.Data), k.Columns/2))
	}
	return func(warp ptx.Value) {
		c.team, c.group = warp.Shr(2).DivMod(k.Groups)
		c.warp = warp
		k.constants.Wait(0)
		if k.Held {
			k.epilogue.holdFactors(k.table.Index(k.Lane().And(quad-1), 2*factorBytes), k.Columns)
		}
		k.AwaitPrevious()
		ordinal := k.Var(ptx.U32, c.team) // counts the tiles of all the block's teams
		k.For(c.team.MulAdd(k.GridSize(), k.BlockID()), k.tiles, k.GridSize().Mul(k.Teams), func(tile ptx.Value) {
			c.runTile(tile, ordinal)
			ordinal.Set(ordinal.Add(k.Teams))
		})
	}
}

func (c *hopperConsumer) runTile(tile, ordinal ptx.Value) {
	block, column := c.locate(tile)
	place := c.Lane().And(quad - 1)
	var rows []row
	for i := range c.Blocks {
		rows = append(rows, c.ownRows(c.group.MulAdd(c.Blocks, block).Add(i), c.warp, place.MulAdd(c.Finish.Run, column))...)
	}
	fragments := c.epilogue.beginFragments(rows, c.Columns, c.spareRegisters())

	// Turns also keep a team from waiting on a stage a whole round early, when its parity would look right.
	turn := 2 * c.Groups * warpgroup
	if c.Teams > 1 {
		c.If(ordinal.Gt(0), func() { c.Sync(c.team.Add(1), turn) })
	}
	rounds, stage := c.stages.DivMod(ordinal.Mul(c.steps))
	last := c.multiply(cursor{c.Var(ptx.U32, stage), c.Var(ptx.U32, rounds.And(1)), c.stages.D})
	if c.Teams > 1 {
		next := c.team.Lt(c.Teams-1).Select(c.team.Add(2), 1)
		c.If(tile.Add(c.GridSize()).Lt(c.tiles), func() { c.Arrive(next, turn) })
	}
	c.AwaitProducts(0)
	c.release(last)
	fragments.finishAll(c.sums, c.table.Index(column.Sub(c.tableStart), factorBytes).Index(place, 2*factorBytes))
}

// multiply starts all of a tile's products, and returns the stage that the last of them read.
func (c *hopperConsumer) multiply(at cursor) ptx.Value {
	last := c.Register(ptx.U32)
	step := func(number ptx.Value, accumulate bool) {
		c.full.Slot(at.stage).Wait(at.parity)
		c.multiplyStage(at.stage, number, accumulate)
		if accumulate {
			c.AwaitProducts(1)
			c.release(last)
		}
		last.Set(at.stage)
		at.advance()
	}
	// Peeled: overwriting the sums outright tells the assembler that the last tile's are dead.
	step(c.Var(ptx.U32, 0), false)
	c.For(1, c.steps, 1, func(number ptx.Value) { step(number, true) })
	return last
}

func (c *hopperConsumer) multiplyStage(stage, number ptx.Value, accumulate bool) {
	slot := ptx.SwizzledMatrix(c.ring, c.Depth).Index(stage, c.stageBytes())
	rows, weights := slot.Index(c.group, c.Blocks*c.blockStride()), slot.At(c.rowBytes())
	shifts := []int{0}
	if c.Feed == feedHalo {
		rows, shifts = c.Halo.view(rows, c.Depth)
	}
	if c.Resident {
		weights = ptx.SwizzledMatrix(c.weights, c.Depth).Index(number, len(shifts)*c.weightStride())
	}
	c.BeginProducts()
	for tap, shift := range shifts {
		for at := 0; at < c.Depth; at += productBytes {
			for i, sums := range c.sums {
				product(c.Data, blockRows, c.Columns).Warpgroup(sums,
					rows.At(i*c.blockStride()+shift+at), weights.At(tap*c.weightStride()+at), accumulate)
			}
			accumulate = true
		}
	}
	c.CommitProducts()
}

func (c *hopperConsumer) release(stage ptx.Value) {
	empty := c.empty.Slot(stage)
	c.Guard(c.Lane().Eq(0), empty.Arrive)
}
