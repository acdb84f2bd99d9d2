// Package graphtest makes random graphs, and judges a back end's results against the reference.
package graphtest

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/octane/octane/internal/graph"
	"github.com/octane/octane/internal/tensor"
)

// The errors allowed, as parts of an output's range, once a value has passed through float sums or 16-bit floats.
const (
	singleError = 1e-4
	halfError   = 1e-2
)

// maxElements keeps the reference and the simulated GPU quick.
const maxElements = 4000

// Case is a graph with inputs for it.
type Case struct {
	Graph  *graph.Graph
	Inputs []*tensor.Tensor
	// tolerances has an entry for each output. Zero demands equality.
	tolerances []float64
}

type generator struct {
	*graph.Builder
	*rand.Rand
	inputs []*tensor.Tensor
	values []*graph.Value
	used   map[*graph.Value]bool
	// tolerance is zero for a value that every back end must compute exactly. Only
	// such a value may be rounded or compared, which would magnify a small difference.
	tolerance map[*graph.Value]float64
}

// Random returns the case of a seed: a dozen or so operators of all kinds, on awkward shapes, with branches and joins.
func Random(seed uint64) (c Case, err error) {
	c.Graph, err = graph.Build(func(b *graph.Builder) {
		g := &generator{Builder: b, Rand: rand.New(rand.NewPCG(seed, 0)), used: map[*graph.Value]bool{}, tolerance: map[*graph.Value]float64{}}
		shape := tensor.Shape{g.oneOf(1, 1, 2, 3), g.channels(), g.oneOf(1, 3, 4, 7), g.oneOf(2, 5, 6, 9)}
		g.values = append(g.values, g.input(tensor.Float32, shape[g.oneOf(0, 0, 0, 1):]))
		for target := 3 + g.IntN(12); len(g.values) < target; {
			b.NodeName = fmt.Sprint("n", len(g.values))
			x := g.values[max(g.IntN(len(g.values)), len(g.values)-g.oneOf(1, 1, 1, 2, len(g.values)))]
			if y := recipes[g.IntN(len(recipes))](g, x); y != nil {
				g.values = append(g.values, y)
			}
		}
		for i, v := range g.values {
			if i == len(g.values)-1 || !g.used[v] || g.IntN(10) == 0 {
				b.Output(fmt.Sprint("y", i), v)
				c.tolerances = append(c.tolerances, g.tolerance[v])
			}
		}
		c.Inputs = g.inputs
	})
	return c, err
}

// Check compares outputs with those that the reference gives for the case's graph.
func (c Case) Check(got []*tensor.Tensor) error {
	want, err := graph.Evaluate(c.Graph, c.Inputs...)
	if err != nil {
		return err
	}
	for i, port := range c.Graph.Outputs {
		if err := Compare(got[i], want[i], c.tolerances[i]); err != nil {
			return fmt.Errorf("output %q: %w", port.Name, err)
		}
	}
	return nil
}

// Compare requires each element to be within a tolerance, which is a part of the greatest magnitude wanted, or of one.
func Compare(got, want *tensor.Tensor, tolerance float64) error {
	if got.DType() != want.DType() || !got.Shape().Equal(want.Shape()) {
		return fmt.Errorf("got %v, want %v", got, want)
	}
	scale := 1.0
	for i := range want.Len() {
		if w := math.Abs(want.Float(i)); w > scale && !math.IsInf(w, 0) {
			scale = w
		}
	}
	for i := range want.Len() {
		g, w := got.Float(i), want.Float(i)
		if g != w && !(math.Abs(g-w) <= tolerance*scale) && !(math.IsNaN(g) && math.IsNaN(w)) {
			return fmt.Errorf("element %d of %v is %v, want %v", i, want, g, w)
		}
	}
	return nil
}

func (g *generator) oneOf(choices ...int) int { return choices[g.IntN(len(choices))] }

func (g *generator) flip() bool { return g.IntN(2) == 0 }

// channels straddles the widths of vectors.
func (g *generator) channels() int { return g.oneOf(1, 3, 4, 8, 15, 16, 17, 32) }

// fill makes a tensor of the values that next returns.
func fill(dtype tensor.DType, shape tensor.Shape, next func() float64) *tensor.Tensor {
	t := tensor.New(dtype, shape)
	for i := range t.Len() {
		t.SetFloat(i, next())
	}
	return t
}

func (g *generator) noise(dtype tensor.DType, shape tensor.Shape, scale float64) *tensor.Tensor {
	return fill(dtype, shape, func() float64 { return scale * g.NormFloat64() })
}

func (g *generator) feed(t *tensor.Tensor) *graph.Value {
	g.inputs = append(g.inputs, t)
	return g.Input(fmt.Sprint("x", len(g.inputs)), t.DType(), t.Shape())
}

func (g *generator) input(dtype tensor.DType, shape tensor.Shape) *graph.Value {
	return g.feed(g.noise(dtype, shape, 1))
}

// operand makes t a constant or an input.
func (g *generator) operand(t *tensor.Tensor) *graph.Value {
	if g.flip() {
		return g.Const(t)
	}
	return g.feed(t)
}

// partner finds an earlier value that suits, if there is one.
func (g *generator) partner(suits func(*graph.Value) bool) *graph.Value {
	for _, i := range g.Perm(len(g.values)) {
		if suits(g.values[i]) {
			return g.values[i]
		}
	}
	return nil
}

// try applies an operator that errs by a tolerance of its own. It returns nil if an input is nil or does not suit.
func (g *generator) try(op graph.Op, tolerance float64, in ...*graph.Value) *graph.Value {
	if slices.Contains(in, nil) {
		return nil
	}
	out, err := op.Infer(graph.Infos(in))
	if err != nil || out[0].Shape.Size() > maxElements || out[0].Shape.Size() == 0 || len(out[0].Shape) > 5 {
		return nil
	}
	for _, v := range in {
		g.used[v], tolerance = true, max(tolerance, g.tolerance[v])
	}
	y := g.Add(op, in...)
	if y.DType.IsHalf() && tolerance > 0 {
		tolerance = halfError
	}
	g.tolerance[y] = tolerance
	return y
}
