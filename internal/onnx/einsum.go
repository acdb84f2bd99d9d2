package onnx

import (
	"slices"
	"strings"

	"github.com/octane/octane/internal/compose"
)

// term is a tensor with a label for each axis. The axes of an ellipsis have the labels -1, -2 and so on, from the last.
type term struct {
	value
	labels []rune
}

func einsum(n *node) value {
	n.noteHalf()
	n.require("equation")
	left, right, explicit := strings.Cut(strings.ReplaceAll(n.string("equation", ""), " ", ""), "->")
	texts := strings.Split(left, ",")
	if len(texts) != len(n.inputs) {
		n.failf("the equation has %d terms for %d inputs", len(texts), len(n.inputs))
	}
	var terms []term
	var all []rune
	for i, text := range texts {
		t := term{n.in(i), n.labels(text, n.in(i).Rank()-len(strings.ReplaceAll(text, "...", "")))}
		if len(t.labels) != t.Rank() {
			n.failf("the term %q does not suit shape %v", text, t.Shape)
		}
		terms, all = append(terms, n.diagonal(t)), append(all, t.labels...)
	}
	slices.Sort(all)
	wanted := keep(slices.Compact(slices.Clone(all)), func(l rune) bool { return l < 0 || strings.Count(left, string(l)) == 1 })
	if explicit {
		wanted = n.labels(right, len(keep(wanted, func(l rune) bool { return l < 0 })))
	}
	neededFrom := func(i int) []rune {
		needed := slices.Clone(wanted)
		for _, t := range terms[i:] {
			needed = append(needed, t.labels...)
		}
		return needed
	}
	result := terms[0]
	for i := 1; i < len(terms); i++ {
		result = contract(result, terms[i], neededFrom(i+1))
	}
	result = result.sumExcept(wanted)
	if len(result.labels) != len(wanted) {
		n.failf("the result %q repeats a label, or has one that no input has", right)
	}
	return result.arrange(wanted)
}

func (n *node) labels(text string, elided int) []rune {
	before, after, elides := strings.Cut(text, "...")
	if strings.ContainsFunc(before+after, func(r rune) bool { return r|0x20 < 'a' || r|0x20 > 'z' }) {
		n.failf("the term %q is not valid", text)
	}
	labels := []rune(before)
	for i := -elided; elides && i < 0; i++ {
		labels = append(labels, rune(i))
	}
	return append(labels, []rune(after)...)
}

func keep(labels []rune, wanted func(rune) bool) []rune {
	return slices.DeleteFunc(slices.Clone(labels), func(l rune) bool { return !wanted(l) })
}

func among(labels []rune) func(rune) bool {
	return func(l rune) bool { return slices.Contains(labels, l) }
}

func outside(labels []rune) func(rune) bool {
	return func(l rune) bool { return !slices.Contains(labels, l) }
}

// diagonal leaves one axis for each label that is repeated.
func (n *node) diagonal(t term) term {
	var labels []rune
	var axes []int
	for axis, l := range t.labels {
		if !slices.Contains(labels, l) {
			labels, axes = append(labels, l), append(axes, axis)
		}
	}
	if len(labels) == len(t.labels) {
		return t
	}
	indices := make([]value, t.Rank())
	for axis, l := range t.labels {
		i := slices.Index(labels, l)
		indices[axis] = n.Iota(t.Dim(axes[i])).Along(i, len(labels))
	}
	return term{t.Gather(0, indices...), labels}
}

func (t term) arrange(labels []rune) value {
	perm := make([]int, len(labels))
	for i, l := range labels {
		perm[i] = slices.Index(t.labels, l)
	}
	return t.Transpose(perm...)
}

func (t term) sumExcept(needed []rune) term {
	kept := keep(t.labels, among(needed))
	if len(kept) == len(t.labels) {
		return t
	}
	return term{t.arrange(slices.Concat(kept, keep(t.labels, outside(needed)))).Sum(compose.Axes(len(kept), t.Rank())...), kept}
}

// contract multiplies two terms as batches of matrices, and sums over the labels that are not needed afterwards.
func contract(a, b term, needed []rune) term {
	a, b = a.sumExcept(slices.Concat(needed, b.labels)), b.sumExcept(slices.Concat(needed, a.labels))
	shared := keep(a.labels, among(b.labels))
	batch, inner := keep(shared, among(needed)), keep(shared, outside(needed))
	rows, columns := keep(a.labels, outside(shared)), keep(b.labels, outside(shared))
	left, right := a.arrange(slices.Concat(batch, rows, inner)), b.arrange(slices.Concat(batch, inner, columns))
	at, leftInner, rightColumns := len(batch), len(batch)+len(rows), len(batch)+len(inner)
	product := left.Merge(leftInner, left.Rank()).Merge(at, leftInner).MatMul(right.Merge(rightColumns, right.Rank()).Merge(at, rightColumns))
	if len(rows) != 1 || len(columns) != 1 {
		product = product.Regroup(at, at+2, left.Dims(at, leftInner), right.Dims(rightColumns, right.Rank()))
	}
	return term{product, slices.Concat(batch, rows, columns)}
}
