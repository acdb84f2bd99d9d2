package compose

import (
	"github.com/octane/octane/internal/graph"
	"github.com/octane/octane/internal/tensor"
)

// How much a precomputed constant may grow: by a factor, and beyond that by a number of elements.
const (
	maxGrowth = 128
	maxSmall  = 1 << 22
)

// Precompute applies a change, which may use nothing but its argument, to v. A constant
// stays one although it grows more than graph.Builder would fold: it is for making weights.
func (v Value) Precompute(change func(Value) Value) Value {
	if v.Const == nil {
		return change(v)
	}
	g, err := graph.Build(func(inner *graph.Builder) {
		b := &Builder{Graph: inner}
		inner.Output("", change(b.Wrap(inner.Input("", v.DType, v.Shape))).Value)
	})
	if err != nil {
		v.b.Failf("%w", err)
	}
	for _, node := range g.Nodes {
		if size := node.Outputs[0].Shape.Size(); size == tensor.Unknown || size > maxGrowth*v.Const.Len()+maxSmall {
			return change(v)
		}
	}
	results, err := graph.Evaluate(g, v.Const)
	if err != nil {
		v.b.Failf("%w", err)
	}
	return v.b.Const(results[0])
}
