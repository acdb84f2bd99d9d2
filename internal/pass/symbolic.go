package pass

import (
	"slices"

	"github.com/octane/octane/internal/graph"
	"github.com/octane/octane/internal/ops"
	"github.com/octane/octane/internal/tensor"
)

// shapes works out, on demand, how the dimensions of a graph's values depend on each other.
// In its working, a nil *size is one about which nothing is known.
type shapes struct {
	symbols   int
	quotients []*symbol
	known     map[*graph.Value][]size
	contents  map[*graph.Value][]*size
	traces    map[*graph.Value]trace
}

func newShapes() *shapes {
	return &shapes{known: map[*graph.Value][]size{}, contents: map[*graph.Value][]*size{}, traces: map[*graph.Value]trace{}}
}

// of returns v's dimensions, which the caller must not change.
func (s *shapes) of(v *graph.Value) []size {
	if dims, ok := s.known[v]; ok {
		return dims
	}
	dims := make([]size, len(v.Shape))
	for axis, d := range v.Shape {
		dims[axis] = fixed(d)
		if d == tensor.Unknown {
			dims[axis] = s.settle(v, axis, s.sources(v, axis))
		}
	}
	s.known[v] = dims
	return dims
}

// settle broadcasts sizes against each other, and makes a symbol if none of them is the result.
func (s *shapes) settle(v *graph.Value, axis int, sources []size) size {
	for _, candidate := range sources {
		if candidate.isFixed() && candidate.factor > 1 ||
			!slices.ContainsFunc(sources, func(other size) bool { return !candidate.covers(other) }) {
			return candidate
		}
	}
	s.symbols++
	return size{1, []*symbol{{id: s.symbols, origin: v, axis: axis, covers: sources, caps: s.capped(v, axis)}}}
}

// capped returns n if v is table[:n], as position embeddings are.
func (s *shapes) capped(v *graph.Value, axis int) *size {
	op, ok := graph.ProducedBy[ops.Slice](v)
	if !ok || !slices.Equal(op.Axes, []int{axis}) || op.Steps[0] != 1 || v.Node.Inputs[0].Shape[axis] < 2 {
		return nil
	}
	if start, end := s.elements(v.Node.Inputs[1])[0], s.elements(v.Node.Inputs[2])[0]; start != nil && start.is(0) {
		return end
	}
	return nil
}

// sources lists the sizes that broadcast to one dimension of v, or none if they are not known.
func (s *shapes) sources(v *graph.Value, axis int) []size {
	if v.Node == nil || len(v.Node.Inputs) == 0 {
		return nil
	}
	in, rank := v.Node.Inputs, len(v.Shape)
	x := s.of(in[0])
	sameUnless := func(changed bool) []size {
		if changed {
			return nil
		}
		return x[axis : axis+1]
	}
	switch op := v.Node.Op.(type) {
	case ops.Map:
		return s.aligned(in, rank-axis)
	case ops.MatMul:
		if axis >= rank-2 {
			in = in[axis-(rank-2):][:1] // rows come from the first operand, columns from the second
		}
		return s.aligned(in, rank-axis)
	case ops.Gather:
		return s.gathered(op, in, rank, axis)
	case ops.Expand:
		if target := s.elements(in[1]); axis >= rank-len(target) {
			return also(target[len(target)-(rank-axis)], s.aligned(in[:1], rank-axis)...)
		}
		return s.aligned(in[:1], rank-axis)
	case ops.Reshape:
		return also(s.reshaped(op, in)[axis])
	case ops.Iota:
		if count := s.elements(in[0])[0]; count != nil && count.natural() {
			return []size{*count}
		}
	case ops.Transpose:
		return pick(x, op.Perm[axis:axis+1])
	case ops.Squeeze:
		return pick(x, without(len(x), op.Axes)[axis:axis+1])
	case ops.Unsqueeze:
		return pick(x, []int{slices.Index(without(rank, op.Axes), axis)})
	case ops.Softmax, ops.Normalize, ops.Reduce, ops.Dense, ops.Attention, ops.Scatter, ops.Accumulate:
		return sameUnless(false) // a dimension that these change is fixed
	case ops.Conv:
		return s.swept(op.Window, in[0], axis)
	case ops.Pool:
		return s.swept(op.Window, in[0], axis)
	case ops.Concat:
		return sameUnless(axis == op.Axis)
	case ops.Resample:
		return sameUnless(axis == op.Axis)
	case ops.Slice:
		return sameUnless(!s.keepsAxis(op, in, axis))
	case ops.Pad:
		return sameUnless(in[1].Const == nil || in[1].Const.Int(axis) != 0 || in[1].Const.Int(rank+axis) != 0)
	}
	return nil
}

// also adds a dimension to others, or gives nothing if it is not known to be one.
func also(d *size, others ...size) []size {
	if d == nil || d.factor < 0 {
		return nil
	}
	return append(others, *d)
}

// aligned lists the dimension that each value has at a distance from its end, where the last is at 1.
func (s *shapes) aligned(values []*graph.Value, distance int) []size {
	var dims []size
	for _, v := range values {
		if axis := len(v.Shape) - distance; axis >= 0 {
			dims = append(dims, s.of(v)[axis])
		}
	}
	return dims
}

// swept gives equal windows over one dimension the same symbol, so that the branches of a residual block agree.
func (s *shapes) swept(w ops.Window, data *graph.Value, axis int) []size {
	d := s.of(data)[axis]
	sweeps, err := w.Sweeps(data.Shape)
	if err != nil || axis < 2 {
		return []size{d}
	}
	sweep := sweeps[axis-2]
	q := quotient{d, sweep.Stride + sweep.Before + sweep.After - sweep.Extent(), sweep.Stride}
	switch {
	case w.Padding != ops.PadExplicit:
		q.offset = q.stride - 1
	case w.Ceil && sweep.After+q.stride > sweep.Extent(): // the last window may be dropped
		return nil
	case w.Ceil:
		q.offset += q.stride - 1
	}
	return []size{s.divide(q)}
}

func (s *shapes) divide(q quotient) size {
	if q.offset == 0 && q.stride == 1 {
		return q.of
	}
	at := slices.IndexFunc(s.quotients, func(sym *symbol) bool {
		return sym.quotient.of.equal(q.of) && sym.quotient.offset == q.offset && sym.quotient.stride == q.stride
	})
	if at < 0 {
		s.symbols++
		at, s.quotients = len(s.quotients), append(s.quotients, &symbol{id: s.symbols, quotient: &q})
	}
	return size{1, []*symbol{s.quotients[at]}}
}

func (s *shapes) gathered(op ops.Gather, in []*graph.Value, rank, axis int) []size {
	trailing := len(in[0].Shape) - op.Axis - len(in[1:])
	switch {
	case axis < op.Axis:
		return s.of(in[0])[axis : axis+1]
	case axis >= rank-trailing:
		return s.aligned(in[:1], rank-axis)
	}
	return s.aligned(in[1:], rank-trailing-axis)
}

func (s *shapes) keepsAxis(op ops.Slice, in []*graph.Value, axis int) bool {
	i := slices.Index(op.Axes, axis)
	if i < 0 {
		return true
	}
	start, end, d := s.elements(in[1])[i], s.elements(in[2])[i], s.of(in[0])[axis]
	return op.Steps[i] == 1 && start != nil && start.is(0) && end != nil &&
		(end.equal(d) || end.isFixed() && (end.factor >= tensor.MaxElements || d.isFixed() && end.factor >= d.factor))
}

func (s *shapes) reshaped(op ops.Reshape, in []*graph.Value) []*size {
	x, target := s.of(in[0]), slices.Clone(s.elements(in[1]))
	adoptLeading(x, target)
	given, open := fixed(1), []int{}
	for axis, d := range target {
		switch {
		case d == nil || d.factor < 0 || d.is(0) && axis >= len(x):
			target[axis], open = nil, append(open, axis)
			continue
		case d.is(0) && op.ZeroCopies:
			target[axis] = &x[axis]
		}
		given = given.times(*target[axis])
	}
	if rest, ok := product(x).over(given); ok && len(open) == 1 {
		target[open[0]] = &rest
	}
	return target
}

// adoptLeading makes a reshape of B x L x ... to b x l x ... keep B and L, if those are b and l broadcast with
// something else. Exporters read a transformer's batch and length from whichever input they like. The sizes
// differ only if that input was stretched, in which case the model would mix up its tokens.
func adoptLeading(x []size, target []*size) {
	if len(x) > 2 && len(target) > 2 && product(x[2:]).isFixed() && !slices.ContainsFunc([]int{0, 1}, func(axis int) bool {
		d := target[axis]
		return d == nil || !x[axis].equal(*d) && (d.isFixed() || !x[axis].covers(*d))
	}) {
		target[0], target[1] = &x[0], &x[1]
	}
}
