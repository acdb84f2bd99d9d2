package pass

import (
	"github.com/octane/octane/internal/compose"
	"github.com/octane/octane/internal/expr"
	"github.com/octane/octane/internal/graph"
	"github.com/octane/octane/internal/ops"
)

// findLogSoftmax recognises x - log(sum(exp(x))), which as it is spelled overflows, and rounds a near certainty to zero.
func findLogSoftmax(r *graph.Rewriter, node *graph.Node, in []*graph.Value) *graph.Value {
	if !isMap(node) {
		return nil
	}
	v, x, sum := r.Add(node.Op, in...), wildcard(0), wildcard(1)
	for _, b := range match(v, x.Sub(expr.Apply(expr.OpLog, sum))) {
		op, ok := graph.ProducedBy[ops.Reduce](b.at(sum))
		if !ok || op.Kind != ops.Sum || len(op.Axes) != 1 {
			continue
		}
		for _, inner := range match(b.at(sum).Node.Inputs[0], expr.Apply(expr.OpExp, x)) {
			if inner.at(x) == b.at(x) {
				return (&compose.Builder{Graph: r.Builder}).Wrap(b.at(x)).LogSoftmax(op.Axes[0]).Value
			}
		}
	}
	return v
}
