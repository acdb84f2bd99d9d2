package pass

import (
	"slices"

	"github.com/octane/octane/internal/expr"
	"github.com/octane/octane/internal/graph"
	"github.com/octane/octane/internal/ops"
)

// Limits on a fused Map, which keep its kernel within a core's registers.
const (
	maxFusedSteps  = 96
	maxFusedInputs = 12
)

// FuseMaps merges chains and diamonds of Maps, and changes no bit of any result.
// It leaves a Map apart where merging would compute more than one primitive again and again, or would
// take it from a kernel whose epilogue it can be. Only a Map that widens stored
// values is repeated in its readers, since they then read fewer bytes.
func FuseMaps(g *graph.Graph) (*graph.Graph, error) {
	g, err := raiseMaps(g)
	if err != nil {
		return nil, err
	}
	roots := groupMaps(g)
	return rewrite(g, func(r *graph.Rewriter, root *graph.Node, _ []*graph.Value) *graph.Value {
		if roots[root] != root {
			return nil
		}
		var f formula
		spelled := map[*graph.Value]*expr.Expr{}
		var spell func(*graph.Value) *expr.Expr
		spell = func(v *graph.Value) *expr.Expr {
			if roots[v.Node] != root && !widens(v.Node) {
				return f.operand(r.Mapped(v))
			}
			if spelled[v] == nil {
				args := make([]*expr.Expr, len(v.Node.Inputs))
				for i, in := range v.Node.Inputs {
					args[i] = spell(in)
				}
				spelled[v] = v.Node.Op.(ops.Map).Expr.Bind(args...)
			}
			return spelled[v]
		}
		return f.add(r.Builder, spell(root.Outputs[0]))
	})
}

// widens reports whether node only casts or dequantises one narrow tensor.
func widens(node *graph.Node) bool {
	if !isMap(node) || len(node.Inputs) != 1 || !narrow(node.Inputs[0]) || narrow(node.Outputs[0]) {
		return false
	}
	e := node.Op.(ops.Map).Expr
	if x, _, ok := e.WithConstant(expr.OpMul); ok {
		e = x
	}
	return e.Op == expr.OpCast && e.Args[0].Op == expr.OpArg
}

func narrow(v *graph.Value) bool { return ops.Wide(v.DType) != v.DType }

func isMap(node *graph.Node) bool {
	if node == nil {
		return false
	}
	_, ok := node.Op.(ops.Map)
	return ok
}

// groupMaps gives, for each Map, the one that it becomes part of.
func groupMaps(g *graph.Graph) map[*graph.Node]*graph.Node {
	type group struct{ steps, inputs, host int }
	uses := g.Uses()
	hosts := epilogueHosts(g, uses)
	roots, groups := map[*graph.Node]*graph.Node{}, map[*graph.Node]group{}
	for _, node := range slices.Backward(g.Nodes) {
		m, ok := node.Op.(ops.Map)
		if !ok {
			continue
		}
		out := node.Outputs[0]
		own := group{len(m.Expr.Nodes()), len(node.Inputs), hosts[out]}
		if root := commonRoot(roots, uses[out]); root != nil {
			rest := groups[root]
			once := !stretched(out.Shape, root.Outputs[0].Shape) || own.host == 0 && rest.host == 0 && trivial(m.Expr)
			merged := group{rest.steps + own.steps - 1, rest.inputs + own.inputs - len(uses[out]), max(rest.host, own.host)}
			oneHost := own.host == 0 || rest.host == 0 || own.host == rest.host
			if once && oneHost && merged.steps <= maxFusedSteps && merged.inputs <= maxFusedInputs {
				roots[node], groups[root] = root, merged
				continue
			}
		}
		roots[node], groups[node] = node, own
	}
	return roots
}

// trivial reports whether repeating e for each element of a broadcast costs less than a kernel of its own.
func trivial(e *expr.Expr) bool {
	return slices.Contains([]expr.Prim{expr.OpAdd, expr.OpSub, expr.OpMul}, e.Op) && e.Args[0].Op == expr.OpArg && e.Args[1].Op == expr.OpConst
}

// commonRoot is the root of the group that holds all the users, if there is one.
func commonRoot(roots map[*graph.Node]*graph.Node, users []*graph.Node) *graph.Node {
	root := roots[users[0]]
	if slices.ContainsFunc(users, func(user *graph.Node) bool { return roots[user] != root }) {
		return nil
	}
	return root
}

// epilogueHosts gives, for each value, the number from one of the last node
// whose kernel could compute it on the way to memory, or zero if there is none.
func epilogueHosts(g *graph.Graph, uses map[*graph.Value][]*graph.Node) map[*graph.Value]int {
	hosts, passedOn := map[*graph.Value]int{}, map[*graph.Value]int{}
	for i, node := range g.Nodes {
		out := node.Outputs[0]
		switch node.Op.(type) {
		case ops.Viewer, ops.Concat, ops.Pad:
		case ops.Map:
			for _, in := range node.Inputs {
				if !stretched(in.Shape, out.Shape) {
					hosts[out] = max(hosts[out], passedOn[in])
				}
			}
		default:
			hosts[out] = i + 1
		}
		stored := narrow(out) || slices.ContainsFunc(uses[out], func(user *graph.Node) bool { return !isMap(user) })
		if !stored {
			passedOn[out] = hosts[out]
		}
	}
	return hosts
}
