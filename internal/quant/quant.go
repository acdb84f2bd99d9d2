// Package quant converts a simplified float graph to FP16 or INT8.
//
// A conversion analyses the graph (network), decides in which form each value is kept (storage),
// runs the float model for statistics (calibration), ties together the values that must share
// scales (family), chooses those scales (equalizer), writes the new graph (emitter), and widens
// what loses too much accuracy (guard).
package quant

import (
	"context"
	"math"
	"slices"

	"github.com/octane/octane/internal/graph"
	"github.com/octane/octane/internal/ops"
)

type conversion struct {
	Options
	*network
	constraints
	harness      *harness
	recipe       *recipe
	spans        map[*graph.Value]span
	pinnedRanges map[*graph.Value]float64
	trials       []trial
	sizes        sizes
	report       Report
}

func newConversion(g *graph.Graph, o Options) *conversion {
	return &conversion{
		Options: o, network: analyze(g), recipe: newRecipe(), report: Report{Precision: o.Precision},
		spans: map[*graph.Value]span{}, pinnedRanges: map[*graph.Value]float64{},
	}
}

// Convert returns g in the precision that the options ask for. Its ports are those of g.
func Convert(ctx context.Context, g *graph.Graph, o Options) (*graph.Graph, *Report, error) {
	if err := o.complete(); err != nil {
		return nil, nil, err
	}
	g, err := adoptCodes(g)
	if err != nil {
		return nil, nil, err
	}
	c := newConversion(g, o)
	if err := c.constrain(); err != nil {
		return nil, nil, err
	}
	s := c.store(&c.constraints)
	if o.Precision == FP32 && len(o.Precisions) == 0 {
		c.sizes = c.shapesAt(nil)
		c.describe(s, nil)
		return g, &c.report, nil
	}
	if err := c.measure(ctx, s); err != nil {
		return nil, nil, err
	}
	s = c.store(&c.constraints)
	c.chooseCodings(s)
	c.chooseWeights(s)
	var v verdict
	if len(c.trials) > 0 {
		if s, v, err = c.guard(ctx, s); err != nil {
			return nil, nil, err
		}
	}
	c.describe(s, v)
	clear(c.recipe.named)
	g, err = s.emit(c.recipe, nil)
	c.report.Codings = c.recipe.named
	return g, &c.report, err
}

// maxInt8Depth is the longest sum of codes that cannot overflow an int32.
const maxInt8Depth = math.MaxInt32 / (math.MaxUint8 * math.MaxInt8)

// constrain sets the limits that need no data.
func (c *conversion) constrain() error {
	c.constraints = constraints{
		base: c.Precision.form(), own: map[*graph.Node]limit{}, floors: map[*graph.Value]limit{},
		pinned: map[*graph.Node]bool{}, large: map[*graph.Value]bool{},
	}
	adopted := slices.ContainsFunc(c.Nodes, isCodedLayer)
	for _, layer := range c.layers {
		l, weights := limit{form: c.base}, layer.Inputs[ops.InWeights]
		if weights.Shape[1:].Size() > maxInt8Depth {
			l = l.atLeast(limit{half, "its sums could overflow 32 bits"})
		}
		if adopted && c.Data == nil && c.Table == nil {
			l = l.atLeast(limit{half, "the model leaves it in float"})
		}
		if c.isLightClassifier(layer) {
			l = l.atLeast(limit{half, classifierReason})
		}
		if c.base < full {
			l = l.atLeast(constantLimit(weights))
		}
		c.own[layer] = l
		if _, shortcut, _ := c.chain(c.result(layer)); shortcut != nil && c.isThinProjection(shortcut) {
			c.widen(shortcut, half, "")
		}
	}
	return c.applyPins()
}

// isThinProjection reports whether v is a shortcut so cheap to compute that a kernel can do so
// where it is added, without storing it. Rounding it to codes would then only add noise.
func (n *network) isThinProjection(v *graph.Value) bool {
	const maxDepth = 64
	conv, ok := graph.ProducedBy[ops.Conv](v)
	return ok && len(n.uses[v]) == 1 && conv.Groups == 1 && v.Node.Inputs[ops.InWeights].Shape[1:].Size() <= maxDepth &&
		!slices.ContainsFunc(conv.Strides, func(stride int) bool { return stride > 1 })
}

const classifierReason = "a small classifier"

// isLightClassifier reports whether a layer turns pooled features into results, with few of the network's weights.
// It does next to no work, but in INT8 it would add as much noise as a dozen others.
func (n *network) isLightClassifier(layer *graph.Node) bool {
	const leastRatio = 8 // of all weights to its own
	data := layer.Inputs[ops.InData]
	for _, ok := graph.ProducedBy[ops.Reshaper](data); ok; _, ok = graph.ProducedBy[ops.Reshaper](data) {
		data = data.Node.Inputs[0]
	}
	if pool, ok := graph.ProducedBy[ops.Reduce](data); !ok || pool.Kind != ops.Mean || n.feeds[layer.Outputs[0]] {
		return false
	}
	spare := -leastRatio * layer.Inputs[ops.InWeights].Shape.Size()
	for _, other := range n.layers {
		spare += other.Inputs[ops.InWeights].Shape.Size()
	}
	return spare >= 0
}
