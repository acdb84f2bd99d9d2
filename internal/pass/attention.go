package pass

import (
	"iter"
	"slices"

	"github.com/octane/octane/internal/expr"
	"github.com/octane/octane/internal/graph"
	"github.com/octane/octane/internal/ops"
	"github.com/octane/octane/internal/tensor"
)

const (
	maxScoreSteps = 6    // Maps between the product of queries and keys and its softmax
	maskedScore   = -1e9 // adding this much leaves nothing of a score, as filling it in does
)

// scores is scale * queries x keys + mask. The keys are transposed, and the mask may be nil.
type scores struct {
	queries, keys, mask *graph.Value
	scale               float64
}

// findAttention recognises softmax(scores) x values. Its views of the heads cancel those
// around it. Batches of unknown size are taken to be equal: a run in which one of them
// would be broadcast is refused.
func findAttention(r shaper, node *graph.Node, in []*graph.Value) *graph.Value {
	if _, ok := node.Op.(ops.MatMul); !ok {
		return nil
	}
	weights, values, rank := withoutNaNGuard(in[0]), in[1], len(node.Outputs[0].Shape)
	softmax, ok := graph.ProducedBy[ops.Softmax](weights)
	if !ok || softmax.Log || softmax.Axis != rank-1 || rank < 3 || rank > 4 || values.DType != tensor.Float32 {
		return nil
	}
	s, ok := r.scores(weights.Node.Inputs[0], maxScoreSteps)
	if !ok || len(s.queries.Shape) != rank || len(s.keys.Shape) != rank || len(values.Shape) != rank {
		return nil
	}
	heads := r.countHeads(s.queries)
	keys := transpose(r.Builder, s.keys, append(ops.Count(rank-2), rank-1, rank-2))
	inputs := []*graph.Value{s.queries, keys, values}
	for i, v := range inputs {
		if inputs[i] = r.joinHeads(v, heads); inputs[i] == nil || !alike(r.of(v)[:rank-2], r.of(s.queries)[:rank-2]) {
			return nil
		}
	}
	op := ops.Attention{Heads: heads, Scale: float32(s.scale)}
	batch, length := r.of(inputs[0])[0], r.of(inputs[0])[1]
	if s.mask != nil {
		mask := unexpanded(s.mask)
		if bits, same := uniform(mask); !same || bits != 0 {
			inputs = append(inputs, r.headMask(mask, rank, batch, heads))
		}
	}
	if _, err := op.Infer(graph.Infos(inputs)); err != nil {
		return nil
	}
	width := r.of(values)[rank-1]
	y := transpose(r.Builder, r.reshape(r.Add(op, inputs...), batch, length, fixed(heads), width), []int{0, 2, 1, 3})
	if y = r.reshape(y, append(slices.Clone(r.of(s.queries)[:rank-1]), width)...); !y.Shape.Compatible(node.Outputs[0].Shape) {
		return nil
	}
	return y
}

// alike reports whether neither of two shapes is known to be broadcast to the other.
func alike(a, b []size) bool {
	return slices.EqualFunc(a, b, func(a, b size) bool { return a.is(1) == b.is(1) })
}

// withoutNaNGuard looks through the zeroing of rows that were wholly masked, which Attention does too.
func withoutNaNGuard(v *graph.Value) *graph.Value {
	p, zero := wildcard(0), wildcard(0).Like(0)
	isNumber := expr.Apply(expr.OpEq, p, p)
	for _, b := range match(v, isNumber.Select(p, zero), expr.Apply(expr.OpNot, isNumber).Select(zero, p)) {
		return b.at(p)
	}
	return v
}

func (r shaper) scores(v *graph.Value, steps int) (s scores, ok bool) {
	if _, ok := graph.ProducedBy[ops.MatMul](v); ok {
		queries, queryScale := r.unscaled(v.Node.Inputs[0])
		keys, keyScale := r.unscaled(v.Node.Inputs[1])
		return scores{queries: queries, keys: keys, scale: queryScale * keyScale}, true
	}
	if steps == 0 {
		return s, false
	}
	if x, factor, ok := scaled(v); ok {
		if s, ok = r.scores(x, steps-1); ok && s.mask != nil {
			s.mask = primitive(r.Builder, expr.OpMul, s.mask, r.Const(tensor.Scalar(float32(factor))))
		}
		s.scale *= factor
		return s, ok
	}
	for x, mask := range r.maskings(v) {
		if s, ok = r.scores(x, steps-1); ok {
			if s.mask != nil {
				mask = primitive(r.Builder, expr.OpAdd, s.mask, mask)
			}
			s.mask = mask
			return s, true
		}
	}
	return s, false
}

// maskings lists the ways to see v as a value plus a mask.
func (r shaper) maskings(v *graph.Value) iter.Seq2[*graph.Value, *graph.Value] {
	return func(yield func(x, mask *graph.Value) bool) {
		x, other, condition := wildcard(0), wildcard(1), wildcard(2)
		for _, b := range match(v, x.Add(other)) {
			if !yield(b.at(x), b.at(other)) {
				return
			}
		}
		for _, b := range match(v, condition.Select(x, other), condition.Select(other, x)) {
			if fill, ok := scalar(b.at(other)); ok && fill <= maskedScore && slices.Contains(v.Node.Inputs, b.at(x)) {
				in := slices.Clone(v.Node.Inputs)
				in[slices.Index(in, b.at(x))] = r.Const(tensor.New(v.DType, nil))
				yield(b.at(x), r.Add(v.Node.Op, in...))
				return
			}
		}
	}
}

// unscaled takes the constant factors out of a chain of views.
func (r shaper) unscaled(v *graph.Value) (*graph.Value, float64) {
	if x, factor, ok := scaled(v); ok {
		x, rest := r.unscaled(x)
		return x, factor * rest
	}
	if _, ok := graph.ProducedBy[ops.Viewer](v); ok {
		if x, factor := r.unscaled(v.Node.Inputs[0]); x != v.Node.Inputs[0] {
			return r.Add(v.Node.Op, append([]*graph.Value{x}, v.Node.Inputs[1:]...)...), factor
		}
	}
	return v, 1
}

// countHeads finds the heads of B x H x L x D queries, or of BH x L x D ones that were cut from rows of H*D.
func (s *shapes) countHeads(queries *graph.Value) int {
	heads := s.of(queries)[1]
	if len(queries.Shape) == 3 {
		heads = fixed(1)
		if axes := s.trace(queries).axes; len(axes[0]) > 0 {
			if last := axes[0][len(axes[0])-1]; len(join(append([]strand{last}, axes[2]...))) == 1 {
				heads = last.count
			}
		}
	}
	if !heads.isFixed() {
		return 0
	}
	return heads.factor
}

// joinHeads turns B x H x L x D or BH x L x D into B x L x HD, or returns nil.
func (r shaper) joinHeads(v *graph.Value, heads int) *graph.Value {
	dims := r.of(v)
	length, depth := dims[len(dims)-2], dims[len(dims)-1]
	batch, ok := product(dims[:len(dims)-2]).over(fixed(heads))
	if !ok || !depth.isFixed() {
		return nil
	}
	v = transpose(r.Builder, r.reshape(v, batch, fixed(heads), length, depth), []int{0, 2, 1, 3})
	return r.reshape(v, batch, length, depth.times(fixed(heads)))
}

// headMask gives a mask for scores of the given rank the four axes that Attention takes.
func (r shaper) headMask(mask *graph.Value, rank int, batch size, heads int) *graph.Value {
	if dims := r.of(mask); rank == 3 && len(dims) == 3 && !dims[0].is(1) {
		return r.reshape(mask, batch, fixed(heads), dims[1], dims[2])
	}
	return withRank(r.Builder, mask, 4)
}
