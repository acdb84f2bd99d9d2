// Package quant converts a simplified float graph to FP16 or INT8.
//
// A conversion analyses the graph (network), decides in which form each value is kept (storage),
// runs the float model for statistics (calibration), ties together the values that must share
// scales (family), chooses those scales (equalizer), writes the new graph (emitter), and widens
// what loses too much accuracy (guard).
package quant

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/octane/octane/internal/graph"
	"github.com/octane/octane/internal/ops"
	"github.com/octane/octane/internal/tensor"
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
	c.constraints = constraints{c.Precision.form(), map[*graph.Node]limit{}, map[*graph.Value]limit{}, map[*graph.Node]bool{}}
	adopted := slices.ContainsFunc(c.Nodes, isCodedLayer)
	for _, layer := range c.layers {
		l, weights := limit{form: c.base}, layer.Inputs[ops.InWeights]
		if weights.Shape[1:].Size() > maxInt8Depth {
			l = l.atLeast(limit{half, "its sums could overflow 32 bits"})
		}
		if adopted && c.Data == nil && c.Table == nil {
			l = l.atLeast(limit{half, "the model leaves it in float"})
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

// measure finds the span of each value that is to be narrow, and keeps wide those that cannot be.
func (c *conversion) measure(ctx context.Context, s *storage) error {
	coded := slices.DeleteFunc(s.values(), func(v *graph.Value) bool { return !s.coded(v) })
	if len(coded) > 0 && c.Data == nil && c.Table == nil && len(c.Ranges) == 0 {
		return errors.New("INT8 needs calibration data or a calibration table: without them the ranges would be guesses")
	}
	var shapes []tensor.Shape
	if c.Data != nil {
		c.harness = c.judging()
		if err := c.calibrate(ctx, slices.DeleteFunc(s.values(), func(v *graph.Value) bool { return !s.coded(v) && !s.rounds(v) })); err != nil {
			return err
		}
		c.applyStatistics(coded)
		for _, t := range c.trials[0].inputs[:len(c.Inputs)] {
			shapes = append(shapes, t.Shape())
		}
	}
	c.sizes = c.shapesAt(shapes)
	if c.Data == nil || c.Table != nil {
		clear(c.spans)
		c.report.Method, c.report.Table = "", nil
		c.applyTable()
	}
	return c.widenUnknown(coded)
}

// rounds reports whether v is rounded to float16, rather than picked from what was.
func (s *storage) rounds(v *graph.Value) bool {
	picked := s.form(v) == half && len(operands(v.Node, moves)) > 0
	return !picked && (s.form(v) == half || s.demand[v].needs[half])
}

// halfHeadroom is how far beyond the calibration data a float16 tensor may go before it overflows.
const halfHeadroom = 4

func (c *conversion) applyStatistics(coded []*graph.Value) {
	for v, seen := range c.recipe.seen {
		if !seen.magnitudes.finite() || seen.peak() > maxHalf/halfHeadroom && !slices.Contains(coded, v) {
			c.widen(v, full, "its input could overflow FP16")
		}
	}
	spans := make([]span, len(coded))
	forEach(len(coded), func(i int) {
		if seen := c.recipe.seen[coded[i]]; seen.magnitudes.finite() {
			lo, hi := seen.extremes()
			_, steps := codeType(lo < 0 || c.Signed)
			spans[i] = span{lo, hi}.within(seen.magnitudes.clip(&c.Options, seen.peak(), steps))
		}
	})
	table := &Table{Header: c.Method.header()}
	for i, v := range coded {
		c.spans[v] = spans[i]
		for _, name := range c.names[v] {
			table.Entries = append(table.Entries, TableEntry{name, float32(usableScale(spans[i].peak() / tableLevels))})
		}
	}
	if len(coded) > 0 {
		c.report.Method, c.report.Table = c.Method, table
	}
}

// widenUnknown keeps the values that have no span in float.
func (c *conversion) widenUnknown(coded []*graph.Value) error {
	for _, v := range coded {
		if _, ok := c.spans[v]; !ok {
			c.widen(v, half, "its input has no range")
			c.report.Missing = append(c.report.Missing, c.nameOf(v))
		}
	}
	unknown := 0
	for _, layer := range c.layers {
		if _, ok := c.spans[layer.Inputs[ops.InData]]; !ok && c.own[layer].form == codes {
			if unknown++; c.pinned[layer] {
				return fmt.Errorf("cannot pin %q to int8: its input %q has no range", layer.Name, layer.Inputs[ops.InData].Name())
			}
		}
	}
	if t := c.Table; t != nil && 4*unknown > len(c.layers) && 2*len(c.report.Unmatched) > len(t.Entries) {
		return fmt.Errorf("the calibration table is for another network: %d of its %d entries, such as %q, name no tensor, and %d of %d layers get no range",
			len(c.report.Unmatched), len(t.Entries), c.report.Unmatched[0], unknown, len(c.layers))
	}
	return nil
}
