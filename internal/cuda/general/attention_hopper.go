package general

import (
	"fmt"
	"slices"

	"github.com/octane/octane/internal/cuda/driver"
	"github.com/octane/octane/internal/cuda/kernel"
	"github.com/octane/octane/internal/cuda/ptx"
	"github.com/octane/octane/internal/ops"
	"github.com/octane/octane/internal/plan"
	"github.com/octane/octane/internal/tensor"
)

const (
	groupWarps = 4
	groupRows  = groupWarps * fragment

	maxStages = 6
	// Shared memory starts with each stage's barrier and its count of releases, and tiles start at a multiple of this.
	tileAlign  = 1024
	slotBytes  = 16
	blockBytes = 1024 // of shared memory, which the GPU takes for each block
)

// hopperAttention is the fused attention of wgmma. Blocks are persistent, and take items: some queries of one
// head, 64 for each warpgroup. Each step is a tile of an item's keys and values, which the copy engine brings to
// a ring of stages. No warp is set aside to drive it, as that would cost all the others registers: the last
// warp to finish with a stage fills it again.
type hopperAttention struct {
	heads
	groups, blocks int // in a block, and on a multiprocessor
}

// The numbers of the job, after the scale.
const (
	attentionStages = 1 + iota
	attentionQuerySlots
)

func (h heads) warpgroupTactics(j job, traffic int, target kernel.Target) (tactics []kernel.Tactic) {
	reversed := func(v plan.View) bool {
		return slices.ContainsFunc(sequence(0, 3), func(axis int) bool { return v.Strides[axis] <= 0 && v.Shape[axis] > 1 })
	}
	if target.Arch != ptx.Hopper || slices.ContainsFunc(j.inputs[:ops.InMask], reversed) {
		return nil
	}
	h.warpRows = fragment
	for _, shape := range [][2]int{{1, 2}, {1, 3}, {2, 1}, {2, 2}, {3, 1}, {4, 1}} {
		for _, h.keys = range []int{32, 64, 80, 112, 128, 208} {
			c, j := hopperAttention{h, shape[0], shape[1]}, j
			name := fmt.Sprintf("wgmma attention %dx%d queries, %d keys, %d blocks", c.groups, groupRows, c.keys, c.blocks)
			if !target.Wants(name) {
				continue
			}
			steps, stages := plan.CeilDiv(keyCount(&j), c.keys), maxStages
			j.tiles = tensor.Shape{j.shape()[0], j.shape()[1], plan.CeilDiv(queryCount(&j), c.groups*groupRows)}
			grid := min(j.tiles.Size(), c.blocks*target.Multiprocessors)
			turns := plan.CeilDiv(j.tiles.Size(), grid)
			// An item's queries arrive with its first stage, while earlier items' may still be in use.
			slots := func() int { return min(plan.CeilDiv(stages-1, steps)+1, turns) }
			for stages = min(stages, turns*steps); stages > 0 && c.sharedBytes(stages, slots()) > target.SharedPerSM/c.blocks-blockBytes; {
				stages--
			}
			if stages >= min(2, turns*steps) && c.registers() <= min(512/(c.groups*c.blocks), 255) {
				j.numbers = append(slices.Clip(j.numbers), stages, slots())
				tactics = append(tactics, tactic(name, c.cost(&j, traffic, target), c, &j, grid, c.sharedBytes(stages, slots())))
			}
		}
	}
	return tactics
}

// cost has the warpgroups of a multiprocessor take turns at the tensor cores and at the exponentials.
func (c hopperAttention) cost(j *job, traffic int, target kernel.Target) float64 {
	steps, items := plan.CeilDiv(keyCount(j), c.keys), plan.CeilDiv(j.tiles.Size(), target.Multiprocessors)
	products, softmax := steps*c.keys*(c.depth+c.width)/32, steps*(5*c.keys+100)+300
	busy, alone := items*c.groups*max(products, softmax), plan.CeilDiv(items, c.blocks)*(products+softmax+400*steps)
	memory := estimate(target, traffic, 0, 0)
	compute := 1.5 + float64(max(busy, alone)+min(busy, alone)/4)/clocksPerMicrosecond
	return max(memory, compute) + min(memory, compute)/4
}

// A tile is cut into bands of columns, whose rows are as long as the swizzle.
func bandColumns(columns int) int { return min(ceilPowerOfTwo(columns), 64) }

func bandedBytes(rows, columns int) int {
	return 2 * rows * plan.RoundUp(columns, bandColumns(columns))
}

// box returns the rows and columns of an input's tile.
func (c hopperAttention) box(input int) (rows, columns int) {
	return [...]int{c.groups * groupRows, c.keys, c.keys}[input], [...]int{c.depth, c.depth, c.width}[input]
}

func (c hopperAttention) bytes(input int) int { return bandedBytes(c.box(input)) }

func (c hopperAttention) valuesOffset() int { return plan.RoundUp(c.bytes(ops.InKeys), tileAlign) }

func (c hopperAttention) stageBytes() int {
	return c.valuesOffset() + plan.RoundUp(c.bytes(ops.InValues), tileAlign)
}

func (c hopperAttention) ringOffset() int {
	return plan.RoundUp(maxStages*slotBytes+c.groups*groupWarps*stagingBytes(c.width), tileAlign)
}

func (c hopperAttention) sharedBytes(stages, querySlots int) int {
	return c.ringOffset() + stages*c.stageBytes() + querySlots*c.bytes(ops.InQueries)
}

func (c hopperAttention) tensorMap(j *job, input int) kernel.TensorMap {
	v := j.inputs[input]
	rows, columns := c.box(input)
	spec := driver.TensorMapSpec{
		ElementSize: 2, Dims: []int{v.Shape[3] * halvesPerPiece}, Box: []int{bandColumns(columns), rows, 1, 1}, Swizzle: 2 * bandColumns(columns),
	}
	for axis := 2; axis >= 0; axis-- {
		stride := 2 * v.Strides[axis]
		if v.Shape[axis] == 1 {
			stride = vectorBytes
		}
		spec.Dims, spec.Strides = append(spec.Dims, v.Shape[axis]), append(spec.Strides, stride)
	}
	return kernel.TensorMap{Memory: kernel.MemoryOf(v), Spec: spec}
}

// ring is the copy engine's part of a hopperAttention being generated.
type ring struct {
	hopperAttention
	g                         generator
	maps                      []ptx.TensorMap
	steps, stages, querySlots ptx.Divisor // steps is the number for an item
	items                     ptx.Value
	locate                    func(item ptx.Value) []ptx.Value
}

func (c hopperAttention) newRing(g generator) ring {
	number := func(i int) ptx.Divisor { return g.Divisor(func(j *job) int { return j.numbers[i] }) }
	return ring{
		hopperAttention: c, g: g, stages: number(attentionStages), querySlots: number(attentionQuerySlots),
		steps: g.Divisor(func(j *job) int { return plan.CeilDiv(keyCount(j), c.keys) }),
		items: g.Int(func(j *job) int { return j.tiles.Size() }), locate: g.space(0, 3, tilesOf),
		maps: each(sequence(0, ops.InMask), func(i int) ptx.TensorMap {
			return g.TensorMap(func(j *job) kernel.TensorMap { return c.tensorMap(j, i) })
		}),
	}
}

func (r ring) full(stage ptx.Value) ptx.Barrier {
	return ptx.Barrier(r.g.Shared().Index(stage, slotBytes))
}

func (r ring) releases(stage ptx.Value) ptx.Address {
	return ptx.Address(r.full(stage)).At(ptx.BarrierBytes)
}

func (r ring) stage(stage ptx.Value) ptx.Address {
	return r.g.Shared().Index(stage, r.stageBytes()).At(r.ringOffset())
}

// queries is where those of the block's item with the given number are, after the stages.
func (r ring) queries(turn ptx.Value) ptx.Address {
	_, slot := r.querySlots.DivMod(turn)
	return r.stage(r.g.Var(ptx.U32, r.stages.D)).Index(slot, r.bytes(ops.InQueries))
}

// fill starts the copies of the block's step with the given number, if there is one.
func (r ring) fill(stage, step ptx.Value) {
	g := r.g
	turn, tile := r.steps.DivMod(step)
	item := turn.MulAdd(g.GridSize(), g.BlockID())
	g.If(item.Lt(r.items), func() {
		place, done := r.locate(item), r.full(stage)
		load := func(input int, to ptx.Address, tile ptx.Value) {
			rows, columns := r.box(input)
			for column := 0; column < columns; column += bandColumns(columns) {
				r.maps[input].Load(to.At(2*rows*column), done, column, tile.Mul(rows), place[1], place[0])
			}
		}
		bytes := g.Var(ptx.U32, r.bytes(ops.InKeys)+r.bytes(ops.InValues))
		done.ArriveExpecting(tile.Eq(0).Select(bytes.Add(r.bytes(ops.InQueries)), bytes))
		g.If(tile.Eq(0), func() { load(ops.InQueries, r.queries(turn), place[2]) })
		load(ops.InKeys, r.stage(stage), tile)
		load(ops.InValues, r.stage(stage).At(r.valuesOffset()), tile)
	})
}

// open returns once the previous kernel has finished.
func (r ring) open(warp ptx.Value) {
	g := r.g
	g.If(g.ThreadID().Lt(r.stages.D), func() {
		r.full(g.ThreadID()).Init(1)
		r.releases(g.ThreadID()).Store(ptx.U32, g.Var(ptx.U32, 0))
		g.FenceAsync()
		for _, m := range r.maps {
			m.Prefetch()
		}
	})
	g.SyncBlock()
	g.AwaitPrevious()
	g.For(warp, r.stages.D, r.groups*groupWarps, func(stage ptx.Value) { g.If(g.Elect(), func() { r.fill(stage, stage) }) })
}

func (r ring) release(stage, step ptx.Value) {
	g := r.g
	g.If(g.Elect(), func() {
		_, earlier := r.releases(stage).AtomicAdd(g.Var(ptx.U32, 1)).DivMod(r.groups * groupWarps)
		g.If(earlier.Eq(r.groups*groupWarps-1), func() { r.fill(stage, step.Add(r.stages.D)) })
	})
}

func (c hopperAttention) generate() generator {
	a := c.newAttender("attention_wgmma", c.groups*groupWarps*ptx.WarpSize)
	a.Occupy(c.blocks)
	r, warp, step := c.newRing(a.generator), a.Warp(), a.Var(ptx.U32, 0)
	r.open(warp)
	a.Repeat(a.BlockID(), r.items, a.GridSize(), func(item ptx.Value) {
		place := r.locate(item)
		turn, _ := r.steps.DivMod(step)
		queries := r.queries(turn).Index(warp.Shr(2), groupRows*2*bandColumns(c.depth))
		a.start(place[0], place[1], place[2].MulAdd(c.groups*groupRows, warp.Mul(fragment)))
		a.Repeat(0, a.keyCount, c.keys, func(first ptx.Value) {
			lap, stage := r.stages.DivMod(step)
			r.full(stage).Wait(lap.And(1))
			c.step(a, queries, r.stage(stage), first)
			r.release(stage, step)
			step.Set(step.Add(1))
		})
		a.If(a.busy(), func() { a.finish(a.Shared().Index(warp, stagingBytes(c.width)).At(maxStages * slotBytes)) })
	})
	return a.generator
}

func (c hopperAttention) step(a *attender, queries, stage ptx.Address, first ptx.Value) {
	scores := each(make([]int, c.keys/fragmentWidth), func(int) []ptx.Value { return a.Registers(ptx.F32, 4) })
	band, product := bandColumns(c.depth), ptx.Product{M: groupRows, N: c.keys, K: fragment, A: ptx.F16, B: ptx.F16}
	left, right := ptx.SwizzledMatrix(queries, 2*band), ptx.SwizzledMatrix(stage, 2*band)
	a.BeginProducts()
	for depth := 0; depth < c.depth; depth += fragment {
		offset := func(rows int) int { return 2 * (depth/band*band*rows + depth%band) }
		product.Warpgroup(slices.Concat(scores...), left.At(offset(c.groups*groupRows)), right.At(offset(c.keys)), depth > 0)
	}
	a.CommitProducts()
	masks := a.fetchMasks(first)
	a.AwaitProducts(0)

	a.If(a.busy(), func() { a.weigh(sums{scores}, masks, first) })
	squares := each(sequence(0, c.keys/fragment), func(i int) []ptx.Value { return asSquare(scores, i*fragment) })

	band = bandColumns(c.width)
	values := ptx.SwizzledMatrix(stage.At(c.valuesOffset()), 2*band).Across()
	a.BeginProducts()
	for i, square := range squares {
		for column := 0; column < c.width; column += band {
			product.N = min(band, c.width-column)
			sums := slices.Concat(a.blended[0][column/fragmentWidth:][:product.N/fragmentWidth]...)
			product.WarpgroupFromRegisters(sums, square, values.At(2*(column*c.keys+i*fragment*band)), true)
		}
	}
	a.CommitProducts()
	a.AwaitProducts(0)
}
