package conv

import (
	"github.com/octane/octane/internal/cuda/kernel"
	"github.com/octane/octane/internal/cuda/ptx"
)

// hopperKernel is a persistent kernel. One thread feeds a ring of stages in shared
// memory through the copy engine, and the warpgroups multiply and finish what arrives.
type hopperKernel struct {
	*kernel.Template[*hopperTiling]
	hopperConfig
	epilogue *epilogue

	table, weights, ring ptx.Address
	full, empty          ptx.Barrier // for each stage
	constants            ptx.Barrier // the table and the resident weights have arrived
	tiles, steps         ptx.Value
	stages, columnTiles  ptx.Divisor
	tableStart           ptx.Value // the first column in the table
	order                func(rowTile ptx.Value) ptx.Value
	blocks
}

func generateHopper(c hopperConfig) *kernel.Template[*hopperTiling] {
	t := kernel.NewTemplate[*hopperTiling]("conv_wgmma", ptx.Hopper, c.threads())
	t.Occupy(c.PerSM)
	t.ReleaseDependents()
	k := &hopperKernel{Template: t, hopperConfig: c, epilogue: declareEpilogue(t, c.Finish)}
	k.declare()
	produce, consume := k.producer(), k.consumer()

	warp, lane := t.Warp(), t.Lane()
	producing := warp.Eq(4 * c.Teams * c.Groups)
	t.If(producing.And(lane.Lt(k.stages.D)), func() {
		k.full.Slot(lane).Init(1)
		k.empty.Slot(lane).Init(4 * c.Groups)
		t.Guard(lane.Eq(0), func() { k.constants.Init(1) })
		t.FenceAsync()
	})
	t.SyncBlock()
	t.IfElse(producing, func() { t.If(t.Elect(), produce) }, func() { consume(warp) })
	return t
}

func (k *hopperKernel) declare() {
	type tiling = *hopperTiling
	shared := k.Shared()
	k.full, k.empty = ptx.Barrier(shared), ptx.Barrier(shared.At(maxStages*ptx.BarrierBytes))
	k.constants, k.table = ptx.Barrier(shared.At(2*maxStages*ptx.BarrierBytes)), shared.At(tableOffset)
	k.weights = shared.Index(k.Int(func(t tiling) int { return t.weightOffset }), 1)
	k.ring = shared.Index(k.Int(func(t tiling) int { return t.ringOffset }), 1)
	k.tiles, k.steps = k.Int(func(t tiling) int { return t.rowTiles * t.columnTiles }), k.Int(func(t tiling) int { return t.steps })
	k.stages, k.columnTiles = k.Divisor(func(t tiling) int { return t.stages }), k.Divisor(func(t tiling) int { return t.columnTiles })
	_, ownTile := k.columnTiles.DivMod(k.BlockID())
	k.tableStart = ownTile.Mul(k.Int(func(t tiling) int {
		if t.pinned {
			return t.Columns
		}
		return 0
	}))
	k.order = declareOrder(k.Template, func(t tiling) (int, bool) { return t.rowTiles, t.Backwards })
	k.blocks = declareBlocks(k.Template, k.Feed == feedHalo)
}

// locate returns a tile's first block of rows, and its first column.
func (k *hopperKernel) locate(tile ptx.Value) (block, column ptx.Value) {
	rowTile, columnTile := k.columnTiles.DivMod(tile)
	return k.order(rowTile).Mul(k.Groups * k.Blocks), columnTile.Mul(k.Columns)
}

// cursor is a position in a ring of stages. Its parity flips each time round.
type cursor struct {
	stage, parity ptx.Value
	stages        any
}

func (c cursor) advance() {
	next := c.stage.Add(1)
	wraps := next.Eq(c.stages)
	c.stage.Set(wraps.Not().Select(next, 0))
	c.parity.Set(wraps.Select(c.parity.Xor(1), c.parity))
}
