package compose

import (
	"github.com/octane/octane/internal/graph"
)

// Precompute applies a change to v. A constant stays one, however much it grows: it is for rearranging weights.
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
	results, err := graph.Evaluate(g, v.Const)
	if err != nil {
		v.b.Failf("%w", err)
	}
	return v.b.Const(results[0])
}
