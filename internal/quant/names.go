package quant

import (
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/octane/octane/internal/expr"
	"github.com/octane/octane/internal/graph"
	"github.com/octane/octane/internal/ops"
	"github.com/octane/octane/internal/tensor"
)

// uniqueNames gives every value a name of its own. Of several that share one, as layers that work in
// place make them do, the last keeps it. A value that the passes made up is named after its node.
func uniqueNames(values []*graph.Value) map[*graph.Value][]string {
	names, taken := map[*graph.Value][]string{}, map[string]bool{}
	for _, v := range slices.Backward(values) {
		for _, name := range v.Names {
			if !taken[name] {
				names[v], taken[name] = append(names[v], name), true
			}
		}
	}
	parts := map[string]int{}
	for _, v := range values {
		for len(names[v]) == 0 {
			parts[v.Name()]++
			if name := fmt.Sprintf("%s (part %d)", v.Name(), parts[v.Name()]); !taken[name] {
				names[v], taken[name] = []string{name}, true
			}
		}
	}
	return names
}

func (n *network) byName() map[string]*graph.Value {
	named := map[string]*graph.Value{}
	for v, names := range n.names {
		for _, name := range names {
			named[name] = v
		}
	}
	return named
}

// applyPins finds what the user's pins name.
func (c *conversion) applyPins() error {
	for _, name := range slices.Sorted(maps.Keys(c.Precisions)) {
		p, found := c.Precisions[name], false
		for _, layer := range c.layers {
			if layer.Name == name || slices.Contains(layer.Outputs[0].Names, name) || slices.Contains(c.result(layer).Names, name) {
				c.own[layer], c.pinned[layer], found = limit{p.form(), "pinned"}, true, true
			}
		}
		if !found {
			return fmt.Errorf("cannot pin %q to %s: no convolution or product with weights has that name", name, p)
		}
	}
	named := c.byName()
	for _, name := range slices.Sorted(maps.Keys(c.Ranges)) {
		v := named[name]
		if v == nil || v.DType != tensor.Float32 {
			return fmt.Errorf("cannot pin the range of %q: the optimised model has no float tensor of that name", name)
		}
		c.pinnedRanges[v] = c.Ranges[name]
	}
	return nil
}

// applyTable takes the spans from the table and the pins.
func (c *conversion) applyTable() {
	ranges, named := map[*graph.Value]float64{}, c.byName()
	if c.Table != nil {
		for _, entry := range c.Table.Entries {
			switch {
			case named[entry.Name] == nil:
				c.report.Unmatched = append(c.report.Unmatched, entry.Name)
			case !entry.Usable():
				c.report.warn("the table's scale for %q is %v, and is ignored", entry.Name, entry.Scale)
			default:
				ranges[named[entry.Name]] = entry.Range()
			}
		}
	}
	positive := c.neverNegative()
	for _, v := range c.values() {
		if r := c.pinnedRanges[v]; r > 0 {
			ranges[v] = r
		}
		if ranges[v] > 0 {
			c.spans[v] = rangeSpan(ranges[v], !positive[v])
		}
	}
	c.spreadSpans(positive)
}

// spreadSpans gives a tensor without an entry the span of those that have the same elements.
func (c *conversion) spreadSpans(positive map[*graph.Value]bool) {
	known := func(v *graph.Value) bool {
		_, ok := c.spans[v]
		return ok || v.Const != nil
	}
	for _, node := range c.Nodes {
		out, parts := node.Outputs[0], operands(node, moves)
		if len(parts) > 0 && !known(out) && !slices.ContainsFunc(parts, func(v *graph.Value) bool { return !known(v) }) {
			for _, part := range parts {
				c.spans[out] = c.spans[out].union(c.spans[part])
			}
		}
	}
	for _, node := range slices.Backward(c.Nodes) {
		for _, part := range operands(node, moves) {
			if out := node.Outputs[0]; known(out) && !known(part) && len(c.uses[part]) == 1 {
				c.spans[part] = rangeSpan(c.spans[out].peak(), !positive[part])
			}
		}
	}
}

// neverNegative finds the values that are certain not to be.
func (n *network) neverNegative() map[*graph.Value]bool {
	positive := map[*graph.Value]bool{}
	mayBeNegative := func(v *graph.Value) bool { return !positive[v] && (v.Const == nil || !isZero(v.Const)) }
	for _, node := range n.Nodes {
		out := node.Outputs[0]
		switch op := node.Op.(type) {
		case ops.Map:
			positive[out] = isNeverNegative(op.Expr, func(operand int) bool { return !mayBeNegative(node.Inputs[operand]) })
		case ops.Softmax:
			positive[out] = !op.Log
		case ops.Resample: // cubic weights are negative
		default:
			sources := append(operands(node, moves), operands(node, averages)...)
			positive[out] = len(sources) > 0 && !slices.ContainsFunc(sources, mayBeNegative)
		}
	}
	return positive
}

func isNeverNegative(e *expr.Expr, operand func(int) bool) bool {
	program := e.Flatten()
	positive := make([]bool, len(program))
	for i, instr := range program {
		a, b, c := positive[instr.Args[0]], positive[instr.Args[1]], positive[instr.Args[2]]
		switch instr.Op {
		case expr.OpArg:
			positive[i] = operand(int(instr.Bits))
		case expr.OpConst:
			positive[i] = !math.Signbit(instr.Type.Float(instr.Bits))
		case expr.OpExp, expr.OpAbs, expr.OpSqrt:
			positive[i] = true
		case expr.OpMax:
			positive[i] = a || b
		case expr.OpMin, expr.OpAdd, expr.OpMul, expr.OpDiv:
			positive[i] = a && b
		case expr.OpFMA:
			positive[i] = a && b && c
		}
	}
	return positive[len(program)-1]
}
