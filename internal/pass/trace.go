package pass

import (
	"slices"

	"github.com/octane/octane/internal/graph"
	"github.com/octane/octane/internal/ops"
)

// strand is count positions along an axis of a source, step apart.
type strand struct {
	axis        int
	count, step size
}

// trace is what a chain of transposes, reshapes and slices picks from its source.
// Each axis of the result runs through its strands as the digits of a number do.
type trace struct {
	source *graph.Value
	nodes  int   // the length of the chain
	starts []int // along each axis of the source
	axes   [][]strand
}

// trace follows the longest chain that ends at v.
func (s *shapes) trace(v *graph.Value) trace {
	t, ok := s.traces[v]
	if ok {
		return t
	}
	if _, isView := graph.ProducedBy[ops.Viewer](v); isView {
		if t, ok = s.extend(s.trace(v.Node.Inputs[0]), v); !ok {
			t, ok = s.extend(s.whole(v.Node.Inputs[0]), v)
		}
	}
	if !ok {
		t = s.whole(v)
	}
	s.traces[v] = t
	return t
}

func (s *shapes) whole(v *graph.Value) trace {
	t := trace{source: v, starts: make([]int, len(v.Shape))}
	for axis, d := range s.of(v) {
		t.axes = append(t.axes, join([]strand{{axis, d, fixed(1)}}))
	}
	return t
}

// extend adds the node that makes v to the chain.
func (s *shapes) extend(t trace, v *graph.Value) (trace, bool) {
	t.nodes++
	ok := !product(s.of(v)).is(0)
	switch op := v.Node.Op.(type) {
	case ops.Transpose:
		t.axes = pick(t.axes, op.Perm)
		return t, ok
	case ops.Reshaper:
		axes, fits := regroup(join(slices.Concat(t.axes...)), s.of(v))
		t.axes = axes
		return t, ok && fits
	case ops.Slice:
		t.axes, t.starts = slices.Clone(t.axes), slices.Clone(t.starts)
		for i, axis := range op.Axes {
			start, count := v.Node.Inputs[1].Const, s.of(v)[axis]
			if op.Steps[i] != 1 || start == nil || !count.isFixed() || len(t.axes[axis]) != 1 {
				return t, false
			}
			cut, first := t.axes[axis][0], int(start.Int(i))
			if first < 0 {
				first = max(0, first+cut.count.factor)
			}
			ok = ok && cut.count.isFixed() && cut.step.isFixed()
			t.starts[cut.axis] += first * cut.step.factor
			t.axes[axis] = join([]strand{{cut.axis, count, cut.step}})
		}
		return t, ok
	}
	return t, false
}

// join merges strands that continue each other, and drops those of one position.
func join(strands []strand) []strand {
	var joined []strand
	for _, next := range strands {
		switch last := len(joined) - 1; {
		case next.count.is(1):
		case last >= 0 && joined[last].axis == next.axis && joined[last].step.equal(next.step.times(next.count)):
			joined[last] = strand{next.axis, joined[last].count.times(next.count), next.step}
		default:
			joined = append(joined, next)
		}
	}
	return joined
}

// regroup deals strands out to dimensions, and splits those that straddle two.
func regroup(strands []strand, dims []size) ([][]strand, bool) {
	axes := make([][]strand, len(dims))
	for axis, left := range dims {
		for !left.is(1) {
			if len(strands) == 0 {
				return nil, false
			}
			next := strands[0]
			if rest, ok := left.over(next.count); ok {
				left, strands = rest, strands[1:]
			} else if inner, ok := next.count.over(left); ok {
				strands[0].count, next, left = inner, strand{next.axis, left, next.step.times(inner)}, fixed(1)
			} else {
				return nil, false
			}
			axes[axis] = append(axes[axis], next)
		}
	}
	return axes, len(strands) == 0
}

// shortenViews replaces a chain of views with a slice, a transpose and a reshape, if fewer of those will do.
func shortenViews(r shaper, node *graph.Node, in []*graph.Value) *graph.Value {
	if _, ok := node.Op.(ops.Viewer); !ok {
		return nil
	}
	v := r.Add(node.Op, in...)
	t := r.trace(v)
	if t.nodes == 0 || startAt(r.of(v), v) {
		return v
	}
	strands := join(slices.Concat(t.axes...))
	short, ok := r.crop(t, strands)
	if !ok {
		return v
	}
	short = r.reshape(transpose(r.Builder, short, arrangement(r.of(short), r.of(v), strands)), r.of(v)...)
	if r.trace(short).nodes < t.nodes {
		return short
	}
	return v
}

// crop slices the source down to the strands, if each is one run along an axis of its own.
func (r shaper) crop(t trace, strands []strand) (*graph.Value, bool) {
	counts := slices.Repeat([]size{fixed(1)}, len(t.starts))
	for _, s := range strands {
		if !s.step.is(1) || !counts[s.axis].is(1) {
			return nil, false
		}
		counts[s.axis] = s.count
	}
	var op ops.Slice
	var starts, ends []int
	for axis, d := range r.of(t.source) {
		if count := counts[axis]; !count.isFixed() && !count.equal(d) {
			return nil, false
		} else if !count.equal(d) {
			op.Axes, op.Steps = append(op.Axes, axis), append(op.Steps, 1)
			starts, ends = append(starts, t.starts[axis]), append(ends, t.starts[axis]+count.factor)
		}
	}
	if len(starts) == 0 {
		return t.source, true
	}
	return r.Add(op, t.source, r.Ints(starts...), r.Ints(ends...)), true
}

// arrangement is the permutation that puts axes in the order of their strands. Axes of
// size one go where the result has them if that spares a reshape, and otherwise stay put.
func arrangement(from, to []size, strands []strand) []int {
	place := func(like []size) []int {
		var long, unit, perm []int
		for _, s := range strands {
			long = append(long, s.axis)
		}
		unit = without(len(from), long)
		for _, d := range like {
			next := &long
			if d.is(1) {
				next = &unit
			}
			if len(*next) > 0 {
				perm, *next = append(perm, (*next)[0]), (*next)[1:]
			}
		}
		return perm
	}
	if perm := place(to); len(perm) == len(from) && sameSizes(pick(from, perm), to) {
		return perm
	}
	return place(from)
}
