package general

import (
	"math"

	"github.com/octane/octane/internal/cuda/kernel"
	"github.com/octane/octane/internal/cuda/ptx"
	"github.com/octane/octane/internal/ops"
	"github.com/octane/octane/internal/plan"
	"github.com/octane/octane/internal/tensor"
)

// The shared memory of a suppression: a box for each thread, a count for each warp, and then the boxes kept.
const (
	suppressThreads = 512
	suppressWarps   = suppressThreads / ptx.WarpSize
	boxBytes        = 16
	countsOffset    = suppressThreads * boxBytes
	keptOffset      = countsOffset + 4*suppressWarps
	maxKept         = (48<<10 - keptOffset) / boxBytes
)

// suppressConfig gives a block to each image and class. Its threads take the next candidates in order, one each.
// The warps then have their turns: one settles its candidates, and the later ones try theirs against those it kept.
type suppressConfig struct {
	arch                         ptx.Arch
	boxes, scores, order, chosen access
	inclusive                    bool
}

func suppressTactics(step *plan.Step, op ops.Suppress, target kernel.Target) []kernel.Tactic {
	boxes, scores := step.In[0], step.In[1]
	count := scores.Shape[2]
	order := plan.NewScratch(tensor.Int32, scores.Shape.With(2, min(op.Candidates, count)))
	kept := min(op.Keep, order.Shape[2])
	if count > maxRanked || kept > maxKept {
		return nil
	}
	sort := rankConfig{arch: target.Arch, scoresOnly: true}.tactic(scores, order, 2, target)
	views := vectorize([]plan.View{scores, order, step.Out[0]}, 2, 1)
	j := &job{
		inputs:  []plan.View{boxes.With(boxes.Broadcast(boxes.Shape.With(1, scores.Shape[1]))), views[0], views[1]},
		results: views[2:],
		numbers: []int{count, order.Shape[2], op.Keep, int(math.Float32bits(op.Overlap)), int(math.Float32bits(op.Extent))},
	}
	c := suppressConfig{target.Arch, accessOf(j.inputs[0]), accessOf(views[0]), accessOf(views[1]), accessOf(views[2]), op.Inclusive}
	lines := scores.Shape[:2].Size()
	return []kernel.Tactic{{
		Name: "suppress", Cost: sort.Cost + estimate(target, 0, lines*suppressThreads, 1000+40*kept),
		Launches: func() []kernel.Launch { return append(sort.Launches(), launch(c, j, lines, keptOffset+kept*boxBytes)) },
	}}
}

// suppression is the state of a block.
type suppression struct {
	generator
	inclusive             bool
	overlap, extent, keep ptx.Value
	kept                  ptx.Value // the number so far, which all threads know
	chosen                func(place ptx.Value) ptx.Address
}

func (c suppressConfig) generate() generator {
	g := newGenerator("suppress", c.arch, suppressThreads)
	boxes, scores, order := g.input(c.boxes, 0), g.input(c.scores, 1), g.input(c.order, 2)
	out, line := g.port(c.chosen, func(j *job) plan.View { return j.results[0] }), g.space(0, 2, (*job).shape)(g.BlockID())
	count, candidates := g.number(0), g.number(1)
	s := suppression{
		generator: g, inclusive: c.inclusive, keep: g.number(2), overlap: g.number(3).As(ptx.F32), extent: g.number(4).As(ptx.F32),
		kept: g.Var(ptx.U32, 0), chosen: func(place ptx.Value) ptx.Address { return out.at(line[0], line[1], place) },
	}
	g.AwaitPrevious()

	candidates = candidates.Min(countScores(g, count, func(i ptx.Value) ptx.Address { return scores.at(line[0], line[1], i) }))
	start := g.Var(ptx.U32, 0)
	g.DoWhile(func() ptx.Value {
		place, position := start.Add(g.ThreadID()), g.Var(ptx.U32, 0)
		alive, at := place.Lt(candidates), order.at(line[0], line[1], place)
		g.Guard(alive, func() { at.LoadInto(ptx.U32, position) })
		s.round(boxes.load(boxes.at(line[0], line[1], position)), position, alive, candidates.Sub(start))
		start.Set(start.Add(suppressThreads))
		return start.Lt(candidates).And(s.kept.Lt(s.keep))
	})
	g.For(s.kept.Add(g.ThreadID()), s.keep, suppressThreads, func(place ptx.Value) { s.chosen(place).Store(ptx.S32, g.Var(ptx.S32, -1)) })
	return g
}

// countScores is the number of scores that the sort has given a place.
func countScores(g generator, count ptx.Value, score func(i ptx.Value) ptx.Address) ptx.Value {
	valid := g.Var(ptx.U32, 0)
	g.For(g.ThreadID(), count, suppressThreads, func(i ptx.Value) {
		valid.Set(score(i).Load(ptx.F32).Gt(math.Inf(-1)).Select(valid.Add(1), valid))
	})
	return team{size: suppressThreads, spacing: 1}.agree([]ptx.Value{valid}, pairwise(func(x, y ptx.Value) ptx.Value { return x.Add(y) }))[0]
}

// round settles one candidate for each thread, of those that are left.
func (s suppression) round(box []ptx.Value, position, alive, left ptx.Value) {
	warp, rivals := s.ThreadID().Shr(5), s.rivals(box)
	tried, turn := s.Var(ptx.U32, 0), s.Var(ptx.U32, 0)
	s.DoWhile(func() ptx.Value {
		s.If(ptx.Ballot(alive.And(warp.Ge(turn))).Ne(0), func() {
			s.For(tried, s.kept, 1, func(i ptx.Value) {
				alive.Set(alive.And(s.overlaps(s.Shared().At(keptOffset).Index(i, boxBytes).LoadVector(ptx.F32, 4), box).Not()))
			})
		})
		tried.Set(s.kept)
		total := s.Shared().At(countsOffset).Index(turn, 4)
		s.If(warp.Eq(turn), func() { s.settle(box, position, alive, rivals, total) })
		s.SyncBlock()
		s.kept.Set(total.Load(ptx.U32))
		turn.Set(turn.Add(1))
		return turn.Mul(ptx.WarpSize).Lt(left.Min(suppressThreads)).And(s.kept.Lt(s.keep))
	})
}

// rivals has a bit for each earlier lane of the warp whose box overlaps this one.
func (s suppression) rivals(box []ptx.Value) ptx.Value {
	s.SyncBlock() // the last readers of shared memory are done
	s.Shared().Index(s.ThreadID(), boxBytes).Store(ptx.F32, box...)
	s.SyncBlock()
	first, rivals := s.Shared().Index(s.ThreadID().Sub(s.Lane()), boxBytes), s.Var(ptx.U32, 0)
	for lane := range ptx.WarpSize - 1 {
		rivals = s.overlaps(first.At(lane*boxBytes).LoadVector(ptx.F32, 4), box).Select(rivals.Or(1<<lane), rivals)
	}
	return rivals.And(s.earlierLanes())
}

func (s suppression) earlierLanes() ptx.Value { return s.Var(ptx.U32, 1).Shl(s.Lane()).Sub(1) }

// settle keeps the warp's candidates that have no kept rival. Each guess at those is right
// for at least one more lane than the guess before, and usually the second or third is right for all.
func (s suppression) settle(box []ptx.Value, position, alive, rivals ptx.Value, total ptx.Address) {
	guess := ptx.Ballot(alive)
	stays := func() ptx.Value { return alive.And(rivals.And(guess).Eq(0)) }
	s.DoWhile(func() ptx.Value {
		next := ptx.Ballot(stays())
		changed := next.Ne(guess)
		guess.Set(next)
		return changed
	})
	place := s.kept.Add(guess.And(s.earlierLanes()).CountOnes())
	s.If(stays().And(place.Lt(s.keep)), func() {
		s.Shared().At(keptOffset).Index(place, boxBytes).Store(ptx.F32, box...)
		s.chosen(place).Store(ptx.U32, position)
	})
	s.Guard(s.Lane().Eq(0), func() { total.Store(ptx.U32, s.kept.Add(guess.CountOnes()).Min(s.keep)) })
}

// overlaps follows ops.Suppress step by step.
func (s suppression) overlaps(a, b []ptx.Value) ptx.Value {
	side := func(from, to ptx.Value) ptx.Value { return to.Sub(from).Add(s.extent) }
	area := func(box []ptx.Value) ptx.Value { return side(box[0], box[2]).Mul(side(box[1], box[3])) }
	width, height := side(a[0].Max(b[0]), a[2].Min(b[2])), side(a[1].Max(b[1]), a[3].Min(b[3]))
	common := width.Mul(height)
	limit, exceeds := area(a).Add(area(b)).Sub(common).Mul(s.overlap), common.Gt
	if s.inclusive {
		exceeds = common.Ge
	}
	return ptx.All(width.Gt(0), height.Gt(0), exceeds(limit))
}
