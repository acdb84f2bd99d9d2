package onnx

import (
	"slices"

	"github.com/octane/octane/internal/compose"
	"github.com/octane/octane/internal/tensor"
)

// Sequences exist only while a model is imported, so their lengths must be known by then.

const maxSequence = 1 << 12

// sequence returns a copy of the first input.
func (n *node) sequence() []binding {
	if len(n.inputs) == 0 || n.inputs[0].items == nil {
		n.failf("input 0 must be a sequence")
	}
	return slices.Clone(n.inputs[0].items)
}

// yieldSequence makes some tensors the node's result.
func (n *node) yieldSequence(items []binding) []value {
	if len(items) > maxSequence {
		n.failf("a sequence has more than %d tensors", maxSequence)
	}
	n.results = []binding{{items: append([]binding{}, items...)}}
	return nil
}

// position reads a constant place in a sequence, from -length to last. It is last if the input is left out.
func (n *node) position(i, length, last int) int {
	at := last
	if n.has(i) {
		at = n.constantInt(n.in(i), "the position")
	}
	if at < 0 {
		at += length
	}
	if at < 0 || at > last {
		n.failf("the position is outside a sequence of %d", length)
	}
	return at
}

func (n *node) constantInt(v value, what string) int {
	if v = v.Scalar(); v.Const == nil {
		n.failf("%s must be known before the model runs", what)
	}
	return int(v.Const.Int(0))
}

func sequenceEmpty(n *node) []value {
	n.ignore("dtype")
	return n.yieldSequence(nil)
}

func sequenceConstruct(n *node) []value {
	n.all()
	return n.yieldSequence(n.inputs)
}

func sequenceInsert(n *node) []value {
	items := n.sequence()
	n.in(1)
	return n.yieldSequence(slices.Insert(items, n.position(2, len(items), len(items)), n.inputs[1]))
}

func sequenceErase(n *node) []value {
	items := n.sequence()
	at := n.position(1, len(items), len(items)-1)
	return n.yieldSequence(slices.Delete(items, at, at+1))
}

func sequenceAt(n *node) []value {
	items := n.sequence()
	n.results = []binding{items[n.position(1, len(items), len(items)-1)]}
	return nil
}

func sequenceLength(n *node) value { return n.Scalar(tensor.Int64, len(n.sequence())) }

func concatFromSequence(n *node) value {
	n.require("axis")
	var parts []value
	for _, item := range n.sequence() {
		parts, n.floatType = append(parts, item.value), item.declared
	}
	if len(parts) == 0 {
		n.failf("the sequence is empty")
	}
	if n.flag("new_axis") {
		return n.Stack(n.axis(n.int("axis", 0), parts[0].Rank()+1), parts...)
	}
	return n.Concat(n.axis(n.int("axis", 0), parts[0].Rank()), parts...)
}

func splitToSequence(n *node) []value {
	x, sizes := n.in(0), n.optional(1)
	axis, drop := n.axis(n.int("axis", 0), x.Rank()), n.int("keepdims", 1) == 0 && !sizes.Given()
	if !sizes.Given() {
		sizes = n.Scalar(tensor.Int64, 1)
	}
	if sizes.Rank() == 0 {
		sizes = sizes.Expand(x.Dim(axis).CeilDiv(sizes.Cast(tensor.Int64)))
	}
	count := n.constantInt(sizes.Dim(0), "the number of parts")
	var items []binding
	for _, part := range n.cut(x, axis, min(count, maxSequence+1), func(i int) compose.Operand { return sizes.At(0, i).Cast(tensor.Int64) }) {
		if drop {
			part = part.Squeeze(axis)
		}
		items = append(items, binding{value: part, declared: n.inputs[0].declared})
	}
	return n.yieldSequence(items)
}
