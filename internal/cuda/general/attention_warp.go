package general

import (
	"fmt"

	"github.com/octane/octane/internal/cuda/kernel"
	"github.com/octane/octane/internal/cuda/ptx"
	"github.com/octane/octane/internal/ops"
	"github.com/octane/octane/internal/plan"
	"github.com/octane/octane/internal/tensor"
)

// warpAttention is the fused attention of mma.sync. A block has some queries of one head.
type warpAttention struct {
	heads
	warps int
}

func (h heads) warpTactics(j job, traffic int, target kernel.Target) (tactics []kernel.Tactic) {
	const maxRegisters = 200 // the factors' fragments need the rest
	for _, block := range [][2]int{{2, 16}, {4, 16}, {8, 16}, {4, 32}} {
		for _, h.keys = range []int{32, 64, 112, 128} {
			h.warpRows = block[1]
			c, j := warpAttention{h, block[0]}, j
			name := fmt.Sprintf("mma attention %dx%d queries, %d keys", c.warps, c.warpRows, c.keys)
			if !target.Wants(name) || c.registers() > maxRegisters || c.sharedBytes() > target.SharedPerBlock {
				continue
			}
			j.tiles = tensor.Shape{j.shape()[0], j.shape()[1], plan.CeilDiv(queryCount(&j), c.warps*c.warpRows)}
			cost := estimate(target, traffic, j.tiles.Size()*c.warps*ptx.WarpSize, c.instructions(keyCount(&j)))
			tactics = append(tactics, tactic(name, cost, c, &j, j.tiles.Size(), c.sharedBytes()))
		}
	}
	return tactics
}

func (c warpAttention) instructions(keys int) int {
	perRow, squares := c.warpRows/fragment, c.keys*(c.depth+c.width)/fragment/fragment
	perTile := 30 + squares*(2+5*perRow) + perRow*(40+3*c.keys+c.width/2) + 12*squares/c.warps
	return 150 + plan.CeilDiv(keys, c.keys)*perTile + perRow*c.width/fragment*c.ending.instructions()
}

func (c warpAttention) tiles() (queries, keys, values tile) {
	return tile{rows: c.warps * c.warpRows, columns: c.depth}, tile{rows: c.keys, columns: c.depth}, tile{rows: c.keys, columns: c.width}
}

func (c warpAttention) stageBytes() int {
	_, keys, values := c.tiles()
	return keys.bytes() + values.bytes()
}

func (c warpAttention) sharedBytes() int {
	queries, _, _ := c.tiles()
	return max(2*c.stageBytes()+queries.bytes(), c.warps*stagingBytes(c.width))
}

func (c warpAttention) generate() generator {
	a := c.newAttender("attention_mma", c.warps*ptx.WarpSize)
	block, warp := a.space(0, 3, tilesOf)(a.BlockID()), a.Warp()
	windows := each(sequence(0, ops.InMask), func(i int) window {
		size := func(axis int) ptx.Value { return a.Int(func(j *job) int { return j.inputs[i].Shape[axis] }) }
		return window{port: a.input(c.inputs[i], i), batch: block[:2:2], firstColumn: a.Var(ptx.U32, 0), rows: size(2), columns: size(3)}
	})
	queries, keys, values := c.tiles()
	queries.at = a.Shared().At(2 * c.stageBytes())
	top := block[2].Mul(queries.rows)
	a.start(block[0], block[1], warp.MulAdd(c.warpRows, top))
	a.AwaitPrevious()

	a.fill(queries, windows[ops.InQueries].from(top))
	queries.at = queries.at.Index(warp, c.warpRows*queries.pitch())
	a.pipeline(a.keyCount, c.keys, c.stageBytes(), func(stage ptx.Address, first ptx.Value) {
		a.fill(keys.placed(stage), windows[ops.InKeys].from(first))
		a.fill(values.placed(stage.At(keys.bytes())), windows[ops.InValues].from(first))
	}, func(stage ptx.Address, first ptx.Value) {
		a.If(a.busy(), func() { c.step(a, queries, keys.placed(stage), values.placed(stage.At(keys.bytes())), first) })
	})
	a.ExitIf(a.busy().Not())
	a.finish(a.Shared().Index(warp, stagingBytes(c.width)))
	return a.generator
}

func (c warpAttention) step(a *attender, queries, keys, values tile, first ptx.Value) {
	masks, scores := a.fetchMasks(first), newSums(a.Builder, c.warpRows, c.keys)
	for depth := 0; depth < c.depth; depth += fragment {
		scores.add(each(sequence(0, len(scores)), func(i int) []ptx.Value { return queries.square(a.Builder, i*fragment, depth, false) }), keys, depth, false)
	}
	a.weigh(scores, masks, first)
	for key := 0; key < c.keys; key += fragment {
		a.blended.add(each(scores, func(fragments [][]ptx.Value) []ptx.Value { return asSquare(fragments, key) }), values, key, true)
	}
}
