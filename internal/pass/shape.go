package pass

import (
	"slices"

	"github.com/octane/octane/internal/expr"
	"github.com/octane/octane/internal/graph"
	"github.com/octane/octane/internal/ops"
	"github.com/octane/octane/internal/tensor"
)

// shaper is a Rewriter that knows the symbolic shapes of the graph it is making.
type shaper struct {
	*graph.Rewriter
	*shapes
}

// shaping is rewriting for a rule that needs symbolic shapes.
func shaping(apply func(r shaper, node *graph.Node, in []*graph.Value) *graph.Value) func(*graph.Graph) (*graph.Graph, error) {
	return func(g *graph.Graph) (*graph.Graph, error) {
		known := newShapes()
		return rewrite(g, func(r *graph.Rewriter, node *graph.Node, in []*graph.Value) *graph.Value {
			return apply(shaper{r, known}, node, in)
		})
	}
}

// foldShapes settles the arithmetic on shapes that does not depend on the run. What is left reads
// each dimension where it first appears, so that no later tensor is kept for the sake of its shape.
func foldShapes(r shaper, node *graph.Node, in []*graph.Value) *graph.Value {
	switch node.Op.(type) {
	case ops.Dims, ops.Concat, ops.Gather, ops.Map, ops.Viewer:
	default:
		return nil
	}
	v := r.Add(node.Op, in...)
	if v.Const != nil {
		return v
	}
	elements := r.elements(v)
	if len(elements) > 0 && !slices.ContainsFunc(elements, func(e *size) bool { return e == nil || !e.isFixed() }) {
		t := tensor.New(v.DType, v.Shape)
		for i, e := range elements {
			t.SetInt(i, int64(e.factor))
		}
		return r.Const(t)
	}
	if len(elements) > 0 && v.DType == tensor.Int64 && len(v.Shape) == 1 && !slices.Contains(elements, nil) {
		sizes := make([]size, len(elements))
		for i, e := range elements {
			sizes[i] = *e
		}
		return r.vector(sizes)
	}
	switch op := node.Op.(type) {
	case ops.Reshaper:
		if sameSizes(r.of(in[0]), r.of(v)) {
			return in[0]
		}
		if len(in) > 1 && in[1].Const == nil && !startAt(r.of(v), v) {
			return r.reshape(in[0], r.of(v)...)
		}
	case ops.Expand:
		if sameSizes(r.of(in[0]), r.of(v)) {
			return in[0]
		}
	case ops.Slice:
		if !slices.ContainsFunc(op.Axes, func(axis int) bool { return !r.keepsAxis(op, in, axis) }) {
			return in[0]
		}
	}
	return v
}

// startAt reports whether any of sizes has a symbol that only v's own shape gives.
func startAt(sizes []size, v *graph.Value) bool {
	return slices.ContainsFunc(product(sizes).symbols, func(sym *symbol) bool { return sym.origin == v })
}

// vector computes sizes as an int64 vector.
func (r shaper) vector(sizes []size) *graph.Value {
	parts := make([]*graph.Value, len(sizes))
	for i, s := range sizes {
		parts[i] = r.Ints(s.factor)
		for j, sym := range s.symbols {
			if d := r.measure(sym); j == 0 && s.factor == 1 {
				parts[i] = d
			} else {
				parts[i] = primitive(r.Builder, expr.OpMul, parts[i], d)
			}
		}
	}
	switch len(parts) {
	case 0:
		return r.Ints()
	case 1:
		return parts[0]
	}
	return r.Add(ops.Concat{}, parts...)
}

func (r shaper) measure(sym *symbol) *graph.Value {
	if q := sym.quotient; q != nil {
		return primitive(r.Builder, expr.OpDiv, primitive(r.Builder, expr.OpAdd, r.vector([]size{q.of}), r.Ints(q.offset)), r.Ints(q.stride))
	}
	return r.Add(ops.Dims{Start: sym.axis, End: sym.axis + 1}, sym.origin)
}

// reshape gives v other dimensions, by a constant shape where one can say them.
func (r shaper) reshape(v *graph.Value, to ...size) *graph.Value {
	from := r.of(v)
	if sameSizes(from, to) {
		return v
	}
	var op ops.Reshape
	target, open := make([]int, len(to)), 0
	for axis, d := range to {
		switch {
		case d.isFixed():
			target[axis] = d.factor
		case axis < len(from) && d.equal(from[axis]):
			op.ZeroCopies = true
		default:
			target[axis], open = -1, open+1
		}
	}
	if open > 1 || !product(from).equal(product(to)) || product(to).is(0) {
		return r.Add(ops.Reshape{}, v, r.vector(to))
	}
	return r.Add(op, v, r.Ints(target...))
}
