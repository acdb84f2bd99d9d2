package conv

import (
	"github.com/octane/octane/internal/cuda/ptx"
)

// workingRegisters is what a consumer needs for addresses, counters and the epilogue's arithmetic.
const workingRegisters = 40

// hopperConsumer is a warp that multiplies and finishes tiles.
type hopperConsumer struct {
	*hopperKernel
	team, group           ptx.Value
	line                  ptx.Value // the thread's upper row in a block
	pixels, height, width ptx.Value
	sums                  [][]ptx.Value
}

// consumer declares the consumers' parameters, and returns their body.
func (k *hopperKernel) consumer() func(warp ptx.Value) {
	type tiling = *hopperTiling
	c := &hopperConsumer{
		hopperKernel: k, pixels: k.Int(func(t tiling) int { return t.pixels }),
		height: k.Int(func(t tiling) int { return t.sweeps[0].Out }), width: k.Int(func(t tiling) int { return t.sweeps[1].Out }),
	}
	for range k.Blocks {
		c.sums = append(c.sums, k.Registers(product(k.Data, 0, 0, 0).Accumulator(), k.Columns/2))
	}
	return func(warp ptx.Value) {
		c.team, c.group = warp.Shr(2).DivMod(k.Groups)
		c.line = warp.And(3).MulAdd(16, k.Lane().Shr(2))
		k.constants.Wait(0)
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
	rows := c.ownRows(c.group.MulAdd(c.Blocks, block), place.MulAdd(c.Finish.Run, column))
	fragments := c.epilogue.beginFragments(rows, c.Columns, c.registers()-c.Blocks*c.Columns/2-workingRegisters)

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

// ownRows lists the thread's two rows in each of its blocks.
func (c *hopperConsumer) ownRows(block, channel ptx.Value) (rows []row) {
	for i := range c.Blocks {
		for half := range 2 {
			line := c.line.Add(8 * half)
			if c.Feed != feedHalo {
				pixel := block.Add(i).MulAdd(blockRows, line)
				rows = append(rows, row{pixel, pixel.Lt(c.pixels), channel})
				continue
			}
			image, y, x := c.patch(block.Add(i))
			down, across := line.DivMod(patchSide)
			y, x = y.Add(down), x.Add(across)
			pixel := image.MulAdd(c.height, y).MulAdd(c.width, x)
			rows = append(rows, row{pixel, ptx.All(y.Lt(c.height), x.Lt(c.width), pixel.Lt(c.pixels)), channel})
		}
	}
	return rows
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
	if h := c.Halo; c.Feed == feedHalo {
		rows, shifts = rows.Spaced(h.side(1)*c.Depth), nil
		for tap := range h.Kernel[0] * h.Kernel[1] {
			shifts = append(shifts, (tap/h.Kernel[1]*h.Dilation[0]*h.side(1)+tap%h.Kernel[1]*h.Dilation[1])*c.Depth)
		}
	}
	if c.Resident {
		weights = ptx.SwizzledMatrix(c.weights, c.Depth).Index(number, len(shifts)*c.weightStride())
	}
	const depth = 32
	c.BeginProducts()
	for tap, shift := range shifts {
		for at := 0; at < c.Depth; at += depth {
			for i, sums := range c.sums {
				product(c.Data, blockRows, c.Columns, depth).Warpgroup(sums,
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
