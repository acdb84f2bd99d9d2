package pass

import (
	"fmt"
	"reflect"
	"strings"

	"github.com/octane/octane/internal/graph"
)

// maxComparedBytes is the size up to which constants are told apart by content and not by address.
const maxComparedBytes = 256

// shareSubexpressions computes once what several nodes compute from the same inputs.
func shareSubexpressions(g *graph.Graph) (*graph.Graph, error) {
	type computed struct {
		op      graph.Op
		outputs []*graph.Value
	}
	earlier := map[string][]computed{}
	return graph.Rewrite(g, func(r *graph.Rewriter, node *graph.Node, in []*graph.Value) []*graph.Value {
		if _, differs := node.Op.(graph.Volatile); differs {
			return nil
		}
		key := inputsKey(in)
		for _, c := range earlier[key] {
			if reflect.DeepEqual(c.op, node.Op) {
				return c.outputs
			}
		}
		outputs := r.AddN(node.Op, in...)
		earlier[key] = append(earlier[key], computed{node.Op, outputs})
		return outputs
	})
}

func inputsKey(in []*graph.Value) string {
	var key strings.Builder
	for _, v := range in {
		switch {
		case v.Const == nil:
			fmt.Fprintf(&key, "%p,", v)
		case len(v.Const.Bytes()) > maxComparedBytes:
			fmt.Fprintf(&key, "%p,", v.Const)
		default:
			fmt.Fprintf(&key, "%v %x,", v.Info, v.Const.Bytes())
		}
	}
	return key.String()
}
