package quant

import (
	"context"
	"slices"

	"github.com/octane/octane/internal/exec"
	"github.com/octane/octane/internal/expr"
	"github.com/octane/octane/internal/graph"
	"github.com/octane/octane/internal/ops"
	"github.com/octane/octane/internal/tensor"
)

// suspect is a narrow tensor that the guard may widen.
type suspect struct {
	*graph.Value
	noise []float64 // the squared error that narrowing it alone gives each watched value
	cost  float64   // of widening it, in multiply-adds
}

const (
	// elementCost is what storing and loading an element costs, in multiply-adds.
	elementCost = 64
	// probeBudget limits the multiply-adds spent on ranking the suspects.
	probeBudget     = 2e12
	maxProbeSamples = 8
)

// findSuspects measures the harm that each tensor of the given form does. One float graph serves
// for all of them: an input says which tensor it is to round.
func (c *conversion) findSuspects(ctx context.Context, s *storage, narrow form) ([]suspect, error) {
	suspects := c.listSuspects(s, narrow)
	if len(suspects) == 0 {
		return nil, nil
	}
	g, err := c.probing(suspects, narrow)
	if err != nil {
		return nil, err
	}
	work := 1.0
	for _, node := range c.Nodes {
		work += float64(len(suspects) * c.sizes.multiplyAdds(node))
	}
	count := min(int(probeBudget/work), maxProbeSamples/c.trials[0].samples, len(c.trials))
	return suspects, c.withSession(ctx, g, func(session *exec.Session) error {
		for i := range suspects {
			v, err := judge(ctx, session, c.trials[:max(count, 1)], tensor.Scalar(float32(i)))
			if err != nil {
				return err
			}
			for _, t := range v {
				suspects[i].noise = append(suspects[i].noise, square(t.agreement("").Error))
			}
			c.Progress("ranking layers", i+1, len(suspects))
		}
		return nil
	})
}

func (c *conversion) listSuspects(s *storage, narrow form) []suspect {
	var suspects []suspect
	for _, v := range s.values() {
		cost, read := float64(elementCost*c.sizes.elements(v)), false
		for _, user := range s.uses[v] {
			if user == nil {
				continue
			}
			switch roleOf(user, slices.Index(user.Inputs, v)) {
			case weighs, multiplies:
				if s.works[user].form == narrow && !c.pinned[user] {
					cost, read = cost+float64(c.sizes.multiplyAdds(user)), true
				}
			case computes, averages, normalizes:
				read = read || s.form(v) == narrow
			}
		}
		if read {
			suspects = append(suspects, suspect{Value: v, cost: cost})
		}
	}
	return suspects
}

// probing returns the float graph with a new last input: the number of the suspect to round.
func (c *conversion) probing(suspects []suspect, narrow form) (*graph.Graph, error) {
	var which *graph.Value
	h := *c.harness
	h.disturb = func(b *graph.Builder, old, v *graph.Value) *graph.Value {
		i := slices.IndexFunc(suspects, func(s suspect) bool { return s.Value == old })
		if i < 0 {
			return v
		}
		if which == nil {
			which = b.Input("suspect", tensor.Float32, nil)
		}
		f := formula{b: b}
		x := f.operand(v)
		rounded := x.Cast(tensor.Float16).Widen()
		if coding := c.recipe.codings[old]; narrow == codes {
			rounded = f.decoded(f.encode(x, coding, len(v.Shape)), coding, len(v.Shape))
		}
		return b.Add(ops.Map{Expr: expr.Apply(expr.OpEq, f.operand(which), x.Like(float64(i))).Select(rounded, x)}, f.inputs...)
	}
	return c.unchanged().emit(c.recipe, &h)
}
