package pass

import (
	"github.com/octane/octane/internal/graph"
	"github.com/octane/octane/internal/ops"
)

// simplifyBodies simplifies the graphs within branches and loops.
func simplifyBodies(g *graph.Graph) (*graph.Graph, error) {
	return graph.Rewrite(g, func(r *graph.Rewriter, node *graph.Node, in []*graph.Value) []*graph.Value {
		simpler := func(body *graph.Graph) *graph.Graph {
			body, err := Simplify(body)
			if err != nil {
				r.Failf("%w", err)
			}
			return body
		}
		switch op := node.Op.(type) {
		case ops.If:
			return r.AddN(ops.If{Then: simpler(op.Then), Else: simpler(op.Else)}, in...)
		case ops.Loop:
			op.Body = simpler(op.Body)
			return r.AddN(op, in...)
		}
		return nil
	})
}
