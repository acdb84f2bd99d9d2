package pass

import (
	"testing"

	"github.com/octane/octane/internal/expr"
	"github.com/octane/octane/internal/ops"
	"github.com/octane/octane/internal/tensor"
)

func TestBodiesAreSimplified(t *testing.T) {
	branch := build(t, func(n net) value { return n.relu(n.apply(expr.OpTanh, n.input(3))) })
	g, err := Simplify(build(t, func(n net) value {
		x := n.input(3)
		return n.AddN(ops.If{Then: branch, Else: branch}, n.Input("which", tensor.Bool, nil), x, x)[0]
	}))
	if err != nil {
		t.Fatal(err)
	}
	if op := g.Nodes[0].Op.(ops.If); outline(op.Then) != "{tanh max}" || outline(op.Else) != "{tanh max}" {
		t.Errorf("the branches are %s and %s", outline(op.Then), outline(op.Else))
	}
}
