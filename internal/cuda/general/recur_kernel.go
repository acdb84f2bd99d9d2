package general

import (
	"slices"

	"github.com/octane/octane/internal/cuda/kernel"
	"github.com/octane/octane/internal/cuda/ptx"
)

// recurConfig runs all the turns of a recurrent layer. Each thread keeps the states of one unit in one row,
// and a part of that unit's weights. Only the state that the gates read passes through shared memory.
type recurConfig struct {
	arch ptx.Arch
	spread
	formula
	padded          bool
	gates           []int // of each update
	inputs, results []access
}

// recurrence is a thread's part in the layer.
type recurrence struct {
	recurConfig
	g            generator
	unit, member ptx.Value
	exists       ptx.Value // the unit is not padding
	exchanges    ptx.Value // how many there have been
}

func (c recurConfig) generate() generator {
	g := newGenerator("recur", c.arch, c.threads())
	g.Occupy(1)
	size := func(axis int) ptx.Value { return g.Int(func(j *job) int { return j.shape()[axis] }) }
	turns, batch, units := size(0), size(1), size(2)
	group, rank := g.BlockID().DivMod(c.blocks)
	place, member := g.ThreadID().DivMod(c.lanes)
	r := recurrence{recurConfig: c, g: g, unit: rank.MulAdd(c.units/c.blocks, place), member: member, exchanges: g.Var(ptx.U32, 0)}
	r.exists = r.unit.Lt(units)
	row := group.MulAdd(c.rows, member.And(c.rows-1))
	writes := ptx.All(r.exists, row.Lt(batch), member.Lt(c.rows))
	own := func(p port) func(turn ptx.Value) ptx.Address {
		first := p.at(ptx.Value{}, row.Min(batch.Sub(1)), r.unit.Min(units.Sub(1)))
		return func(turn ptx.Value) ptx.Address {
			if !turn.Valid() || !p.moves(0) {
				return first
			}
			return first.Index(p.strides[0].Mul(turn), p.dtype.Size())
		}
	}
	inputs := each(sequence(0, len(c.inputs)), func(i int) func(ptx.Value) ptx.Address { return own(g.input(c.inputs[i], i)) })
	results := each(sequence(0, len(c.results)), func(i int) func(ptx.Value) ptx.Address { return own(g.result(c.results[i], i)) })
	updates, constants := g.formula(c.formula)
	filters := r.loadFilters()
	r.joinCluster()
	g.AwaitPrevious()

	load := func(i int, turn ptx.Value) ptx.Value { return inputs[i](turn).Load(kernel.TypeOf(c.inputs[i].dtype)) }
	values := each(sequence(0, len(inputs)), func(i int) ptx.Value { return load(i, ptx.Value{}) })
	states := values[:len(updates)]
	g.Repeat(0, turns, 1, func(turn ptx.Value) {
		// Memory takes as long as a turn, so the operands are asked for a turn ahead.
		ahead, next := slices.Clone(values), turn.Add(1).Min(turns.Sub(1))
		for i := len(states); i < len(values); i++ {
			if c.inputs[i].moves(0) {
				ahead[i] = load(i, next)
			}
		}
		gates, computed, latest := make([]ptx.Value, len(filters)), 0, states[len(states)-1]
		for i, update := range updates {
			if c.gates[i] > 0 {
				computed += copy(gates[computed:], r.multiply(r.exchange(latest), filters[computed:][:c.gates[i]]))
			}
			latest = states[i]
			latest.Set(kernel.Compute(g.Builder, update, slices.Concat(gates, values, constants)))
		}
		to := results[0](turn)
		g.Guard(writes, func() { to.Store(ptx.F32, latest) })
		for i, v := range values {
			if ahead[i] != v {
				v.Set(ahead[i])
			}
		}
	})
	for i, state := range states {
		g.Guard(writes, func() { results[1+i](ptx.Value{}).Store(ptx.F32, state) })
	}
	if c.blocks > 1 {
		g.SyncCluster()
	}
	return g
}

// filter is a thread's part of one gate. The first member of each team has the bias.
type filter struct {
	weights []ptx.Value
	bias    ptx.Value
}

func (r recurrence) loadFilters() []filter {
	count, pitch := 0, (r.units+vectorWords)*wordBytes
	for _, gates := range r.gates {
		count += gates
	}
	unit := ptx.Constant(r.g.Pointer(func(j *job) kernel.Memory { return kernel.Memory{Packed: j.packed} })).Index(r.unit, count*pitch)
	part := unit.Index(r.member, vectorBytes)
	return each(sequence(0, count), func(gate int) filter {
		f := filter{bias: r.member.Eq(0).Select(unit.At(gate*pitch+r.units*wordBytes).Load(ptx.F32), 0)}
		for k := 0; k < r.units; k += r.lanes * vectorWords {
			f.weights = append(f.weights, part.At(gate*pitch+k*wordBytes).LoadVector(ptx.F32, vectorWords)...)
		}
		return f
	})
}

// arrival counts the bytes that reach one of the two copies of the state.
func (r recurrence) arrival(side ptx.Value) ptx.Barrier {
	return ptx.Barrier(r.g.Shared().At(2 * r.stateBytes())).Slot(side)
}

func (r recurrence) joinCluster() {
	if r.blocks > 1 {
		r.g.Cluster(r.blocks)
		arrival := r.arrival(r.g.ThreadID())
		r.g.Guard(r.g.ThreadID().Lt(2), func() { arrival.Init(1) })
		r.g.SyncCluster()
	}
}

// exchange gives every block the state of all units, and returns its place. Two copies take turns. No warp can
// be two exchanges ahead of another, since it needs that one's part, so neither copy is overwritten while it is read.
func (r recurrence) exchange(state ptx.Value) ptx.Address {
	g, side, phase := r.g, r.exchanges.And(1), r.exchanges.Field(1, 1)
	r.exchanges.Set(r.exchanges.Add(1))
	if r.padded {
		state = r.exists.Select(state, 0)
	}
	whole, row := g.Shared().Index(side, r.stateBytes()), r.member.And(r.rows-1)
	if r.blocks == 1 {
		to := whole.Index(row.MulAdd(r.units, r.unit), wordBytes)
		g.Guard(r.member.Lt(r.rows), func() { to.Store(ptx.F32, state) })
		g.SyncBlock()
		return whole
	}
	// Each lane sends one row of the warp's units to one block.
	units := each(sequence(0, r.unitsPerWarp()), func(i int) ptx.Value { return state.ShuffleFrom(row.Add(i * r.lanes)) })
	block, _ := g.Lane().DivMod(r.rows)
	arrival, target := r.arrival(side), block.And(r.blocks-1)
	to := whole.Index(row.MulAdd(r.units, r.unit.And(-r.unitsPerWarp())), wordBytes).InBlock(target)
	done := ptx.Barrier(ptx.Address(arrival).InBlock(target))
	g.Guard(block.Lt(r.blocks), func() { to.Send(done, units...) })
	g.Guard(g.ThreadID().Eq(0), func() { arrival.ArriveExpecting(r.stateBytes()) })
	arrival.Wait(phase)
	return whole
}

// multiply returns the gates of the thread's own unit and row.
func (r recurrence) multiply(state ptx.Address, filters []filter) []ptx.Value {
	part := state.Index(r.member, vectorBytes)
	sums := each(sequence(0, r.rows), func(int) []ptx.Value { return each(filters, func(f filter) ptx.Value { return f.bias }) })
	for k := 0; k < r.units/r.lanes; k += vectorWords {
		for row, sum := range sums {
			for i, x := range part.At((row*r.units+k*r.lanes)*wordBytes).LoadVector(ptx.F32, vectorWords) {
				for gate, f := range filters {
					sum[gate] = x.MulAdd(f.weights[k+i], sum[gate])
				}
			}
		}
	}
	// While it has several rows, a lane hands half of them to its neighbour.
	for distance := 1; len(sums) > 1; distance *= 2 {
		odd := r.member.And(distance).Ne(0)
		sums = each(slices.Collect(slices.Chunk(sums, 2)), func(pair [][]ptx.Value) []ptx.Value {
			return pairwise(func(x, y ptx.Value) ptx.Value { return odd.Select(y, x).Add(odd.Select(x, y).ShuffleXor(distance)) })(pair[0], pair[1])
		})
	}
	return team{spacing: r.rows}.agreeInWarp(sums[0], r.lanes, pairwise(func(x, y ptx.Value) ptx.Value { return x.Add(y) }))
}
