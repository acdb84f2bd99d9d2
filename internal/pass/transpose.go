package pass

import (
	"slices"

	"github.com/octane/octane/internal/graph"
	"github.com/octane/octane/internal/ops"
)

// sinkTranspose moves transposes towards the outputs, where they meet and cancel.
// They cost nothing to run, but stand between a kernel and its epilogue.
func sinkTranspose(r *graph.Rewriter, node *graph.Node, in []*graph.Value) *graph.Value {
	if t, ok := node.Op.(ops.Transpose); ok {
		return transpose(r.Builder, in[0], t.Perm)
	}
	data := in[:min(1, len(in))]
	switch node.Op.(type) {
	case ops.Map, ops.Concat:
		data = in
	}
	t, ok := commonTranspose(r, data, node.Outputs[0])
	if !ok {
		return nil
	}
	op, inputs := node.Op, slices.Clone(in)
	switch moved := op.(type) {
	case ops.Map:
	case ops.Dense:
		if last := len(t.Perm) - 1; t.Perm[last] != last {
			return nil
		}
	case ops.Normalize:
		if !slices.Equal(pick(t.Perm, moved.Axes), moved.Axes) {
			return nil
		}
	case ops.Concat:
		op = ops.Concat{Axis: t.Perm[moved.Axis]}
	case ops.Slice:
		op = ops.Slice{Axes: pick(t.Perm, moved.Axes), Steps: moved.Steps}
	case ops.Reduce:
		if (moved.Kind == ops.ArgMax || moved.Kind == ops.ArgMin) && len(moved.Axes) > 1 {
			return nil
		}
		op = ops.Reduce{Kind: moved.Kind, Axes: slices.Sorted(slices.Values(pick(t.Perm, moved.Axes)))}
	case ops.Pad:
		if in[1].Const == nil {
			return nil
		}
		widths := in[1].Const.Ints()
		inputs[1] = r.Ints(slices.Concat(pick(widths, t.Inverse()), pick(widths[len(t.Perm):], t.Inverse()))...)
	default:
		return nil
	}
	for i, v := range data {
		inputs[i] = transpose(r.Builder, withRank(r.Builder, v, len(t.Perm)), t.Inverse())
	}
	return transpose(r.Builder, r.Add(op, inputs...), t.Perm)
}

// commonTranspose finds the Transpose that the full-sized inputs come through. It
// gives up if undoing it would put a new one behind a kernel that has no other reader.
func commonTranspose(r *graph.Rewriter, data []*graph.Value, result *graph.Value) (common ops.Transpose, found bool) {
	for _, v := range data {
		if v.Const != nil || len(v.Shape) != len(result.Shape) || stretched(v.Shape, result.Shape) {
			continue
		}
		t, ok := graph.ProducedBy[ops.Transpose](v)
		switch {
		case ok && !found:
			common, found = t, true
		case ok && !slices.Equal(t.Perm, common.Perm), !ok && v.Node != nil && r.SoleUse(v):
			return common, false
		}
	}
	return common, found
}

// transpose adds a Transpose, merged with one that makes v.
func transpose(b *graph.Builder, v *graph.Value, perm []int) *graph.Value {
	if earlier, ok := graph.ProducedBy[ops.Transpose](v); ok {
		v, perm = v.Node.Inputs[0], pick(earlier.Perm, perm)
	}
	if slices.IsSorted(perm) {
		return v
	}
	return b.Add(ops.Transpose{Perm: perm}, v)
}

// withRank gives v the leading axes that broadcasting would.
func withRank(b *graph.Builder, v *graph.Value, rank int) *graph.Value {
	if len(v.Shape) == rank {
		return v
	}
	return b.Add(ops.Unsqueeze{Axes: ops.Count(rank - len(v.Shape))}, v)
}

// pick returns the values at the given positions.
func pick[T any](values []T, positions []int) []T {
	picked := make([]T, len(positions))
	for i, at := range positions {
		picked[i] = values[at]
	}
	return picked
}
