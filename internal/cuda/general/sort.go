package general

import (
	"math"

	"github.com/octane/octane/internal/cuda/kernel"
	"github.com/octane/octane/internal/cuda/ptx"
	"github.com/octane/octane/internal/ops"
	"github.com/octane/octane/internal/plan"
	"github.com/octane/octane/internal/tensor"
)

// A Rank of any type and length takes two kernels. The first sorts each run of a line in shared memory, and keeps as many entries as
// could be wanted. The second finds each entry's place, by searching the other runs for those that precede it.
const maxRun = 1024

// An entry is a 64-bit key, which sorts upwards as an unsigned number, and the element's position.
const entryBytes = 16

type entry struct{ key, position ptx.Value }

func loadEntry(at ptx.Address) entry {
	words := at.LoadVector(ptx.U64, 2)
	return entry{words[0], words[1]}
}

func (e entry) store(at ptx.Address) { at.Store(ptx.U64, e.key, e.position) }

func (e entry) precedes(other entry) ptx.Value {
	return e.key.Lt(other.key).Or(e.key.Eq(other.key).And(e.position.Lt(other.position)))
}

func sortTactics(step *plan.Step, op ops.Rank, target kernel.Target) []kernel.Tactic {
	views := lines([]plan.View{step.In[0], step.Out[0]}, op.Axis)
	length, axis := step.In[0].Shape[op.Axis], len(views[0].Shape)-2
	run := min(max(ceilPowerOfTwo(length), 2*ptx.WarpSize), maxRun)
	lineCount, runs, kept := views[0].Shape[:axis].Size(), plan.CeilDiv(length, run), min(step.Out[0].Shape[op.Axis], run)
	j := &job{results: views[1:], tiles: tensor.Shape{lineCount, runs, kept}}
	if j.tiles.Size() > math.MaxInt32/ptx.WarpSize {
		return nil
	}
	j.inputs = []plan.View{views[0], plan.NewScratch(tensor.Uint8, append(j.tiles, entryBytes))}
	sort := sortConfig{target.Arch, accessOf(views[0]), run, op.Ascending}
	merge := mergeConfig{target.Arch, accessOf(views[1]), team{min(ceilPowerOfTwo(runs), ptx.WarpSize), 1}}
	return chain("sort", target,
		[]kernel.Tactic{tactic("runs", estimate(target, step.Traffic(), lineCount*runs*run/2, 1200), sort, j, lineCount*runs, run*entryBytes)},
		[]kernel.Tactic{tactic("merge", estimate(target, 0, j.tiles.Size()*merge.team.size, 400*plan.CeilDiv(runs, merge.team.size)), merge, j, plan.CeilDiv(j.tiles.Size(), merge.team.perBlock()), 0)})
}

func (g generator) entries() ptx.Address {
	return ptx.Global(g.Pointer(func(j *job) kernel.Memory { return kernel.MemoryOf(j.inputs[1]) }))
}

type sortConfig struct {
	arch      ptx.Arch
	data      access
	run       int
	ascending bool
}

func (c sortConfig) generate() generator {
	g := newGenerator("sort", c.arch, c.run/2)
	data, entries, axis := g.input(c.data, 0), g.entries(), c.data.rank-1
	length, kept := g.Int(func(j *job) int { return j.inputs[0].Shape[axis] }), g.Int(func(j *job) int { return j.tiles[2] })
	block, thread := g.space(0, 2, tilesOf)(g.BlockID()), g.ThreadID()
	line, own := g.space(0, axis, (*job).shape)(block[0]), []ptx.Value{thread, thread.Add(c.run / 2)}
	slot := func(i ptx.Value) ptx.Address { return g.Shared().Index(i, entryBytes) }
	g.AwaitPrevious()
	for _, i := range own {
		position := block[1].MulAdd(c.run, i)
		exists := position.Lt(length)
		key := c.key(data.fetch(data.at(append(line, position)...), exists).elements())
		entry{exists.Select(key, ptx.Bits(math.MaxUint64)), position.Convert(ptx.U64)}.store(slot(i))
	}
	g.Comment("a bitonic network, in which each thread orders one pair at a time")
	for size := 2; size <= c.run; size *= 2 {
		distance := g.Var(ptx.U32, size/2)
		g.DoWhile(func() ptx.Value {
			g.SyncBlock()
			low := thread.Shl(1).Sub(thread.And(distance.Sub(1)))
			x, y := loadEntry(slot(low)), loadEntry(slot(low.Add(distance)))
			g.If(x.precedes(y).Xor(low.And(size).Eq(0)), func() {
				y.store(slot(low))
				x.store(slot(low.Add(distance)))
			})
			distance.Set(distance.Shr(1))
			return distance.Ne(0)
		})
	}
	g.SyncBlock()
	for _, i := range own {
		g.If(i.Lt(kept), func() { loadEntry(slot(i)).store(entries.Index(g.BlockID().MulAdd(kept, i), entryBytes)) })
	}
	return g
}

func (c sortConfig) key(element []ptx.Value) (key ptx.Value) {
	const sign = ptx.Bits(1 << 63)
	switch t := c.data.dtype; {
	case t.IsFloat():
		x := convert(element, t, tensor.Float64)[0].Add(0) // the sum drops the sign of a zero
		bits := x.As(ptx.U64)
		key = x.Eq(x).Select(x.Lt(0).Select(bits.Not(), bits.Or(sign)), ptx.Bits(math.MaxUint64))
	case t.IsSigned():
		key = convert(element, t, tensor.Int64)[0].As(ptx.U64).Xor(sign)
	default:
		key = convert(element, t, tensor.Uint64)[0]
	}
	if c.ascending {
		return key
	}
	return key.Not()
}

// mergeConfig gives each entry to a team, whose members share out the runs.
type mergeConfig struct {
	arch ptx.Arch
	out  access
	team team
}

func (c mergeConfig) generate() generator {
	g := newGenerator("merge", c.arch, c.team.threads())
	out, entries, axis := g.port(c.out, func(j *job) plan.View { return j.results[0] }), g.entries(), c.out.rank-1
	runs, kept := g.Int(func(j *job) int { return j.tiles[1] }), g.Int(func(j *job) int { return j.tiles[2] })
	wanted, last := g.Int(func(j *job) int { return j.shape()[axis] }), g.Int(func(j *job) int { return j.tiles.Size() - 1 })
	id, member := c.team.place(g.Builder)
	id = id.Min(last)
	line := g.space(0, 3, tilesOf)(id)[0]
	coordinates, place := g.space(0, axis, (*job).shape)(line), g.Var(ptx.U32, 0)
	g.AwaitPrevious()
	own := loadEntry(entries.Index(id, entryBytes))
	g.For(member, runs, c.team.size, func(run ptx.Value) {
		first, low, high := line.MulAdd(runs, run).Mul(kept), g.Var(ptx.U32, 0), g.Var(ptx.U32, kept)
		g.DoWhile(func() ptx.Value {
			middle := low.Add(high).Shr(1)
			precedes := loadEntry(entries.Index(first.Add(middle), entryBytes)).precedes(own)
			low.Set(precedes.Select(middle.Add(1), low))
			high.Set(precedes.Select(high, middle))
			return low.Lt(high)
		})
		place.Set(place.Add(low))
	})
	place = c.team.agree([]ptx.Value{place}, pairwise(func(x, y ptx.Value) ptx.Value { return x.Add(y) }))[0]
	g.If(member.Eq(0).And(place.Lt(wanted)), func() { out.at(append(coordinates, place)...).Store(ptx.U64, own.position) })
	return g
}
