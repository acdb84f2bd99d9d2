package conv

import (
	"github.com/octane/octane/internal/cuda/kernel"
	"github.com/octane/octane/internal/cuda/ptx"
)

// chainKernel keeps all weights in shared memory. Each warpgroup takes a block of rows through the
// whole chain, a chunk of the wide result at a time, and the warpgroups hide each other's waits.
type chainKernel struct {
	*kernel.Template[chainTiling]
	chainConfig
	blocks
	links [roles]*linkState

	shared            ptx.Address
	warp, group, lead ptx.Value // lead holds in one thread of each warpgroup
	place             ptx.Value // in the quad

	patchMap, operandMap ptx.TensorMap
	lower                [2]ptx.Value
}

type linkState struct {
	link
	*epilogue
	weights ptx.Matrix
	table   ptx.Address
	source  func(pixel ptx.Value) ptx.Address // unless its data is held
}

// words holds, for a thread's upper and lower row, its run of each span.
type words [2][]ptx.Value

func (w *words) add(row, _ int, run []ptx.Value) { w[row] = append(w[row], run...) }

func generateChain(c chainConfig) *kernel.Template[chainTiling] {
	t := kernel.NewTemplate[chainTiling]("conv_chain", ptx.Hopper, c.Warpgroups*warpgroup)
	t.Occupy(1)
	t.ReleaseDependents()
	headed := c.Links[roleHead].Filters > 0
	k := &chainKernel{Template: t, chainConfig: c, blocks: declareBlocks(t, headed), shared: t.Shared(), warp: t.Warp()}
	k.group, k.lead, k.place = k.warp.Shr(2), t.ThreadID().And(warpgroup-1).Eq(0), t.Lane().And(quad-1)
	k.declare()
	tiles := t.Int(chainTiling.tiles)
	order := declareOrder(t, func(t chainTiling) (int, bool) { return t.tiles(), t.backwards })
	constants := k.loadConstants()
	t.AwaitPrevious()

	first, stride, parity := k.group.MulAdd(t.GridSize(), t.BlockID()), t.GridSize().Mul(c.Warpgroups), t.Var(ptx.U32, 0)
	loadPatch := func(tile ptx.Value) { t.If(k.lead.And(tile.Lt(tiles)), func() { k.loadPatch(order(tile)) }) }
	if headed {
		loadPatch(first)
	}
	constants.Wait(0)
	t.For(first, tiles, stride, func(tile ptx.Value) {
		k.runBlock(order(tile), order(tile.Add(stride).Min(tiles.Sub(1))), func(rows []row) (held words) {
			k.arrived().Wait(parity)
			parity.Set(parity.Xor(1))
			sums := k.multiplyHead()
			t.Sync(k.group.Add(1), warpgroup)
			loadPatch(tile.Add(stride))
			k.links[roleHead].begin(rows, 0).eachRun([][]ptx.Value{sums}, k.links[roleHead].table, held.add)
			return held
		})
	})
	return t
}

func (k *chainKernel) declare() {
	for role, l := range k.Links {
		if l.Filters == 0 {
			continue
		}
		of := func(t chainTiling) *problem { return t.chain[role] }
		weights := k.shared.At(k.offset(role))
		k.links[role] = &linkState{
			link: l, epilogue: declareEpilogueOf(k.Template, l.Finish, func(t chainTiling) *problem { return t.bound(role) }),
			weights: ptx.PlainMatrix(weights, l.Filters*vectorBytes, 8*vectorBytes),
			table:   weights.At(l.weightBytes()).Index(k.place, 2*factorBytes),
		}
		switch {
		case role == roleHead:
			k.patchMap = k.TensorMap(func(t chainTiling) kernel.TensorMap { return k.Halo.inputMap(of(t).in, l.Depth) })
			for axis := range k.lower {
				k.lower[axis] = k.Int(func(t chainTiling) int { return -of(t).sweeps[axis].Before })
			}
		case !l.Held:
			k.links[role].source = k.declareSource(l.Strided, of)
		}
	}
	if k.Warm {
		k.operandMap = k.TensorMap(func(t chainTiling) kernel.TensorMap {
			return operandMap(t.conv().Operands[0], k.patched, blockRows, min(maxColumns, t.conv().filters))
		})
	}
}

// declareSource returns the emitter of the address of the input pixel under an output pixel.
func (k *chainKernel) declareSource(strided bool, of func(chainTiling) *problem) func(ptx.Value) ptx.Address {
	base := ptx.Global(k.Pointer(func(t chainTiling) kernel.Memory { return kernel.MemoryOf(of(t).in) })).Index(k.place, vectorBytes)
	pitch := k.Int(func(t chainTiling) int { return pitchBytes(of(t).in) })
	if !strided {
		return func(pixel ptx.Value) ptx.Address { return base.Index(pixel, pitch) }
	}
	var out [2]ptx.Divisor
	var in, stride [2]ptx.Value
	for axis := range out {
		out[axis] = k.Divisor(func(t chainTiling) int { return of(t).sweeps[axis].Out })
		in[axis] = k.Int(func(t chainTiling) int { return of(t).sweeps[axis].In })
		stride[axis] = k.Int(func(t chainTiling) int { return of(t).sweeps[axis].Stride })
	}
	return func(pixel ptx.Value) ptx.Address {
		line, x := out[1].DivMod(pixel)
		image, y := out[0].DivMod(line)
		return base.Index(image.MulAdd(in[0], y.Mul(stride[0])).MulAdd(in[1], x.Mul(stride[1])), pitch)
	}
}

// loadConstants sets the barriers up, and starts copying every role's weights and table.
func (k *chainKernel) loadConstants() ptx.Barrier {
	done := ptx.Barrier(k.shared)
	var copies []func()
	for role, l := range k.Links {
		if l.Filters == 0 {
			continue
		}
		weights := k.Pointer(func(t chainTiling) kernel.Memory { return t.chain[role].pieces(l.Finish.Run, role != roleHead) })
		table := k.Pointer(func(t chainTiling) kernel.Memory { return t.chain[role].table(l.Finish.Run) })
		copies = append(copies, func() {
			to := k.shared.At(k.offset(role))
			ptx.BulkLoad(to, ptx.Global(weights), l.weightBytes(), done)
			ptx.BulkLoad(to.At(l.weightBytes()), ptx.Global(table), l.Filters*factorBytes, done)
		})
	}
	k.If(k.ThreadID().Eq(0), func() {
		for i := range 1 + k.Warpgroups {
			ptx.Barrier(k.shared.At(i * ptx.BarrierBytes)).Init(1)
		}
		k.FenceAsync()
		done.ArriveExpecting(k.offset(roles) - k.offset(0))
		for _, start := range copies {
			start()
		}
	})
	k.SyncBlock()
	return done
}

// arrived is the barrier of the warpgroup's square of pixels.
func (k *chainKernel) arrived() ptx.Barrier { return ptx.Barrier(k.shared).Slot(k.group.Add(1)) }

func (k *chainKernel) ownPatch() ptx.Address {
	return k.shared.At(k.patchOffset()).Index(k.group, k.patchStride())
}

func (k *chainKernel) loadPatch(block ptx.Value) {
	image, y, x := k.patch(block)
	k.arrived().ArriveExpecting(k.patchBytes())
	k.patchMap.Load(k.ownPatch(), k.arrived(), 0, x.Add(k.lower[1]), y.Add(k.lower[0]), image)
}

func (k *chainKernel) multiplyHead() []ptx.Value {
	head := k.links[roleHead]
	sums := head.newSums(head.Filters)
	rows, shifts := k.Halo.view(ptx.SwizzledMatrix(k.ownPatch(), head.Depth), head.Depth)
	k.BeginProducts()
	for tap, shift := range shifts {
		for at := 0; at < head.Depth; at += 32 {
			product(head.Data, blockRows, head.Filters).Warpgroup(sums, rows.At(shift+at), head.weights.At((tap*head.Depth+at)*head.Filters), tap+at > 0)
		}
	}
	k.CommitProducts()
	k.AwaitProducts(0)
	return sums
}

func (k *chainKernel) runBlock(block, next ptx.Value, runHead func([]row) words) {
	side, wide, narrow := k.links[roleSide], k.links[roleWide], k.links[roleNarrow]
	rows := k.ownRows(block, k.warp, k.place.Mul(wide.Run))
	var data [roles]words
	for role, l := range k.links {
		if l != nil && l.source != nil {
			data[role] = l.loadData(rows)
		}
	}
	spare := k.spareRegisters()
	if side != nil {
		spare = -1 << 20 // the operand does not come from memory
	}
	results := wide.begin(rows, spare)
	if !k.Ahead && len(results.loaded) < results.spans {
		k.warmOperand(block)
	}
	if k.Ahead {
		k.warmOperand(next)
		for _, l := range k.links {
			if l != nil && l.source != nil {
				l.warmData(k.ownRows(next, k.warp, ptx.Value{}))
			}
		}
	}
	if k.links[roleHead] != nil {
		held := runHead(rows)
		for role, l := range k.Links {
			if l.Held {
				data[role] = held
			}
		}
	}

	var sideResults *fragments
	var narrowSums []ptx.Value
	if side != nil {
		sideResults = side.begin(rows, 0)
	}
	if narrow != nil {
		narrowSums = narrow.newSums(narrow.Filters)
	}
	for column := 0; column < wide.Filters; column += chunkColumns {
		var sums [roles][]ptx.Value
		k.BeginProducts()
		for _, role := range []int{roleSide, roleWide} {
			if l := k.links[role]; l != nil {
				sums[role] = l.newSums(chunkColumns)
				l.multiply(sums[role], data[role], column, 0)
			}
		}
		k.CommitProducts()
		k.AwaitProducts(0)
		if side != nil {
			sideResults.eachRun([][]ptx.Value{sums[roleSide]}, side.table, results.supply)
		}
		var chunk words
		results.eachRun([][]ptx.Value{sums[roleWide]}, wide.table, func(i, offset int, run []ptx.Value) {
			wide.store(rows[i], offset, run)
			chunk.add(i, offset, run)
		})
		if narrow != nil {
			k.BeginProducts()
			narrow.multiply(narrowSums, chunk, 0, column*narrow.Data.Size())
			k.CommitProducts()
		}
	}
	if narrow != nil {
		k.AwaitProducts(0)
		narrow.begin(rows, 0).finishAll([][]ptx.Value{narrowSums}, narrow.table)
	}
}

func (k *chainKernel) warmOperand(block ptx.Value) {
	if !k.Warm {
		return
	}
	k.If(k.lead, func() {
		for column := 0; column < k.Links[roleWide].Filters; column += maxColumns {
			k.warm(k.operandMap, block, 1, column)
		}
	})
}

func (l *linkState) warmData(rows []row) {
	for _, r := range rows {
		from := l.source(r.valid.Select(r.pixel, 0))
		for at := 0; at < l.Depth; at += spanBytes {
			from.At(at).Prefetch()
		}
	}
}

func (l *linkState) newSums(columns int) []ptx.Value {
	return l.Registers(accumulator(l.Data), columns/2)
}

func (l *linkState) begin(rows []row, spare int) *fragments {
	return l.beginFragments(rows, l.Filters, spare)
}

func (l *linkState) loadData(rows []row) (data words) {
	for i, r := range rows {
		from := l.source(r.valid.Select(r.pixel, 0))
		for at := 0; at < l.Depth; at += spanBytes {
			data.add(i, at, from.At(at).LoadVector(ptx.U32, 4))
		}
	}
	return data
}

// multiply starts the products of data that begins depth bytes into a pixel, and of the weights from a column on.
func (l *linkState) multiply(sums []ptx.Value, data words, column, depth int) {
	for i := 0; i < len(data[0]); i, depth = i+2, depth+32 {
		fragment := []ptx.Value{data[0][i], data[1][i], data[0][i+1], data[1][i+1]}
		product(l.Data, blockRows, 2*len(sums)).WarpgroupFromRegisters(sums, fragment, l.weights.At(depth*l.Filters+column*vectorBytes), depth > 0)
	}
}
