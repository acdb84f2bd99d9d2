package pass

import (
	"slices"

	"github.com/octane/octane/internal/graph"
	"github.com/octane/octane/internal/ops"
	"github.com/octane/octane/internal/tensor"
)

// raiser moves Maps above the views and concatenations that part them from a kernel, whose epilogue they can then be.
type raiser struct {
	shaper
	private map[*graph.Value]bool // made here, for one reader
}

func raiseMaps(g *graph.Graph) (*graph.Graph, error) {
	private := map[*graph.Value]bool{}
	return shaping(func(r shaper, node *graph.Node, in []*graph.Value) *graph.Value {
		data := slices.IndexFunc(in, computed)
		if !isMap(node) || data < 0 || slices.ContainsFunc(in[data+1:], computed) || !rearranges(in[data].Node) {
			return nil
		}
		if x, y := in[data], node.Outputs[0]; !x.Shape.Equal(y.Shape) || y.DType.Size() > x.DType.Size() {
			return nil
		}
		return raiser{r, private}.raise(node.Op, in, data)
	})(g)
}

func rearranges(node *graph.Node) bool {
	if node != nil {
		switch node.Op.(type) {
		case ops.Reshaper, ops.Transpose, ops.Concat:
			return true
		}
	}
	return false
}

func (r raiser) raise(m graph.Op, in []*graph.Value, data int) *graph.Value {
	if len(in) == 1 {
		return r.through(in[0], nil, func(source *graph.Value) *graph.Value { return r.Add(m, source) })
	}
	t, operands := r.trace(in[data]), slices.Clone(in)
	for i, v := range in {
		if operands[i] = t.source; i != data {
			if operands[i] = r.atSource(t, v.Const); operands[i] == nil {
				return nil
			}
		}
	}
	if t.nodes == 0 {
		return nil
	}
	return r.through(in[data], t.source, func(source *graph.Value) *graph.Value {
		if source != t.source {
			return nil
		}
		return r.Add(m, operands...)
	})
}

// through rebuilds v with a change to the values that it is rearranged from, going back no further than stop.
// It returns nil if any of them has another reader, or comes from no kernel.
func (r raiser) through(v, stop *graph.Value, change func(*graph.Value) *graph.Value) (changed *graph.Value) {
	if v.Node == nil || !r.SoleUse(v) && !r.private[v] {
		return nil
	}
	if _, isView := v.Node.Op.(ops.Viewer); v == stop || !isView && !rearranges(v.Node) {
		return change(v)
	}
	if !rearranges(v.Node) {
		return nil
	}
	in := slices.Clone(v.Node.Inputs)
	parts := in[:1]
	if _, ok := v.Node.Op.(ops.Concat); ok {
		parts = in
	}
	for i, part := range parts {
		if parts[i] = r.through(part, stop, change); parts[i] == nil {
			return nil
		}
		r.private[parts[i]] = true
	}
	return r.Add(v.Node.Op, in...)
}

// maxSpread bounds the constants that atSource makes, far above any number of channels.
const maxSpread = 1 << 20

// atSource lays out a constant that varies along one axis of a trace's result for the trace's source, or returns nil.
func (r raiser) atSource(t trace, c *tensor.Tensor) *graph.Value {
	long := slices.Index(c.Shape(), c.Len())
	if long < 0 || c.Len() < 2 {
		return nil
	}
	strands := t.axes[len(t.axes)-len(c.Shape())+long]
	if len(strands) != 1 || !strands[0].step.isFixed() || t.source.Shape[strands[0].axis] == tensor.Unknown ||
		t.source.Shape[strands[0].axis] > maxSpread {
		return nil
	}
	along := strands[0]
	shape := tensor.Shape(slices.Repeat([]int{1}, len(t.source.Shape)-along.axis)).With(0, t.source.Shape[along.axis])
	spread := tensor.New(c.DType(), shape)
	for i := range spread.Len() {
		spread.SetBits(i, c.Bits(i/along.step.factor%c.Len()))
	}
	return r.Const(spread)
}
