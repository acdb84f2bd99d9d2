package pass

import (
	"github.com/octane/octane/internal/graph"
	"github.com/octane/octane/internal/ops"
)

// dropIdentity bypasses nodes that leave their input as it is. foldShapes does so for views.
func dropIdentity(_ *graph.Rewriter, node *graph.Node, in []*graph.Value) *graph.Value {
	switch node.Op.(type) {
	case ops.Pad:
		if width, same := uniform(in[1]); same && width == 0 {
			return in[0]
		}
	case ops.Concat:
		if len(in) == 1 {
			return in[0]
		}
	}
	return nil
}
