package general

import (
	"math"
	"slices"

	"github.com/octane/octane/internal/cuda/kernel"
	"github.com/octane/octane/internal/cuda/ptx"
	"github.com/octane/octane/internal/ops"
	"github.com/octane/octane/internal/plan"
	"github.com/octane/octane/internal/tensor"
)

const (
	maxRanked = 1 << 17 // the work grows with the square of a line's length
	rankTile  = 1024    // keys in shared memory at once
	keyBytes  = 8
)

// rankTeam has a member in each warp, so that the lanes of a warp read the same keys.
var rankTeam = team{size: 8, spacing: ptx.WarpSize}

// rankConfig sorts by counting, for each element, those that come before it. That needs no
// exchange between blocks, and for the thousands of boxes of a detector it beats a sorting network.
// The axes are those that tell lines apart, then the line, then a vector of one.
type rankConfig struct {
	arch        ptx.Arch
	data, order access
	ascending   bool
	// scoresOnly passes over NaN and minus infinity, and leaves as many places at the end unwritten.
	scoresOnly bool
}

func rankTactics(step *plan.Step, op ops.Rank, target kernel.Target) []kernel.Tactic {
	data := step.In[0]
	if exactAsFloat := data.DType == tensor.Float32 || data.DType.Size() <= 2; !exactAsFloat || data.Shape[op.Axis] > maxRanked {
		return nil
	}
	c := rankConfig{arch: target.Arch, ascending: op.Ascending}
	return []kernel.Tactic{c.tactic(data, step.Out[0], op.Axis, target)}
}

func (c rankConfig) tactic(data, order plan.View, axis int, target kernel.Target) kernel.Tactic {
	views, length := lines([]plan.View{data, order}, axis), data.Shape[axis]
	lines := data.Shape.Size() / length
	blocks := plan.CeilDiv(length, rankTeam.perBlock())
	j := &job{inputs: views[:1], results: views[1:], numbers: []int{length, order.Shape[axis], blocks}}
	c.data, c.order = accessOf(views[0]), accessOf(views[1])
	cost := estimate(target, 0, lines*length*rankTeam.size, 100+5*length/rankTeam.size)
	return tactic("rank", cost, c, j, lines*blocks, rankTile*keyBytes)
}

func (c rankConfig) generate() generator {
	g := newGenerator("rank", c.arch, rankTeam.threads())
	data, order := g.input(c.data, 0), g.port(c.order, func(j *job) plan.View { return j.results[0] })
	length, places := g.number(0), g.number(1)
	number, block := g.Divisor(func(j *job) int { return j.numbers[2] }).DivMod(g.BlockID())
	line := slices.Clip(g.space(0, c.data.rank-1, (*job).shape)(number))
	load := func(i ptx.Value) ptx.Value {
		return convert(data.fetch(data.at(append(line, i)...), i.Lt(length)).elements(), c.data.dtype, tensor.Float32)[0]
	}
	position := block.MulAdd(ptx.WarpSize, g.Lane())
	g.AwaitPrevious()

	x, wanted := load(position), position.Lt(length)
	if c.scoresOnly {
		wanted = wanted.And(x.Gt(math.Inf(-1)))
		g.ExitIf(ptx.Ballot(wanted).Eq(0)) // every warp of the block has the same elements
	}
	own, before := c.key(x, position), g.Var(ptx.U32, 0)
	g.Repeat(0, length, rankTile, func(start ptx.Value) {
		keys := each(sequence(0, rankTile/g.Threads()), func(round int) ptx.Value {
			i := start.Add(g.ThreadID()).Add(round * g.Threads())
			return i.Lt(length).Select(c.key(load(i), i), 0)
		})
		g.SyncBlock()
		for round, key := range keys {
			g.Shared().Index(g.ThreadID(), keyBytes).At(round*g.Threads()*keyBytes).Store(ptx.U64, key)
		}
		g.SyncBlock()
		countGreater(g, own, before, length.Sub(start).Min(rankTile))
	})
	place := rankTeam.agree([]ptx.Value{before}, pairwise(func(x, y ptx.Value) ptx.Value { return x.Add(y) }))[0]
	g.If(ptx.All(wanted, place.Lt(places), g.ThreadID().Lt(ptx.WarpSize)), func() {
		order.at(append(line, place)...).Store(kernel.TypeOf(c.order.dtype), convert([]ptx.Value{position}, tensor.Uint32, c.order.dtype)...)
	})
	return g
}

// key is greater for an element that comes earlier, and is never zero.
func (c rankConfig) key(x, position ptx.Value) ptx.Value {
	bits := x.Add(0).As(ptx.S32) // makes one of the two zeros
	key, notANumber := bits.Xor(bits.Shr(31).Or(math.MinInt32)).As(ptx.U32), math.MaxUint32
	if c.scoresOnly {
		notANumber = 0
	}
	if key = x.Eq(x).Select(key, notANumber); c.ascending {
		key = key.Not()
	}
	return position.Not().Join(key)
}

// countGreater adds up the keys in the warp's share of the tile that exceed own.
func countGreater(g generator, own, count, keys ptx.Value) {
	const run = 16
	g.For(g.ThreadID().Shr(5).Mul(run), keys, rankTeam.size*run, func(i ptx.Value) {
		at := g.Shared().Index(i, keyBytes)
		for pair := range run / 2 {
			for _, key := range at.At(2*pair*keyBytes).LoadVector(ptx.U64, 2) {
				g.Guard(key.Gt(own), func() { count.Set(count.Add(1)) })
			}
		}
	})
}
