package quant

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/octane/octane/internal/graph"
	"github.com/octane/octane/internal/ops"
	"github.com/octane/octane/internal/parallel"
	"github.com/octane/octane/internal/tensor"
)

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
		if c.large[v] = seen.peak() > maxHalf/halfHeadroom; !seen.magnitudes.finite() {
			c.widen(v, full, "its input is not finite")
		}
	}
	spans := make([]span, len(coded))
	parallel.ForEach(len(coded), func(i int) {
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
