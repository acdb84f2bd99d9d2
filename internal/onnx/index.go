package onnx

import (
	"github.com/octane/octane/internal/ops"
	"github.com/octane/octane/internal/tensor"
)

func gather(n *node) value {
	x := n.in(0)
	return x.Gather(n.axis(n.int("axis", 0), x.Rank()), n.in(1))
}

// elementIndices completes the indices of GatherElements or ScatterElements.
func (n *node) elementIndices() []value {
	rank := n.in(0).Rank()
	return n.ranked(1, rank, rank).IndicesAlong(n.axis(n.int("axis", 0), rank))
}

func gatherElements(n *node) value { return n.in(0).Gather(0, n.elementIndices()...) }

func scatterElements(n *node) value { return n.scatter(n.elementIndices()) }

func (n *node) scatter(indices []value) value {
	x, updates := n.in(0), n.in(2)
	name := n.choice("reduction", "none", "add", "mul", "max", "min", "mean")
	if name != "mean" {
		return x.Scatter(0, map[string]ops.Reduction{"add": ops.Sum, "mul": ops.Prod, "max": ops.Max, "min": ops.Min}[name], updates, indices...)
	}
	wide := x.DType
	if wide.IsInteger() && wide != tensor.Uint64 {
		wide = tensor.Int64
	}
	one := n.Scalar(wide, 1)
	sums := x.Cast(wide).Scatter(0, ops.Sum, updates.Cast(wide), indices...)
	counts := one.Expand(x.AllDims()).Scatter(0, ops.Sum, one.Expand(updates.AllDims()), indices...)
	if wide.IsInteger() { // rounds down
		return sums.Div(counts).Sub(sums.Rem(counts).Less(0).Cast(wide)).Cast(x.DType)
	}
	return sums.Div(counts)
}

// tupleIndices takes the indices of GatherND or ScatterND apart.
func (n *node) tupleIndices(batchAxes int) (indices []value) {
	tuples := n.ranked(1, 1, tensor.MaxRank)
	last := tuples.Rank() - 1
	length := n.fixed(tuples, last)
	if batchAxes < 0 || batchAxes > last || batchAxes+length > n.in(0).Rank() {
		n.failf("indices of shape %v do not suit data of shape %v", tuples.Shape, n.in(0).Shape)
	}
	for axis := range batchAxes {
		indices = append(indices, n.Iota(tuples.Dim(axis)).Along(axis, last))
	}
	for i := range length {
		indices = append(indices, tuples.At(last, i))
	}
	return indices
}

func gatherND(n *node) value { return n.in(0).Gather(0, n.tupleIndices(n.int("batch_dims", 0))...) }

func scatterND(n *node) value { return n.scatter(n.tupleIndices(0)) }

func tensorScatter(n *node) value {
	cache := n.ranked(0, 2, tensor.MaxRank)
	update, axis := n.ranked(1, cache.Rank(), cache.Rank()), n.axis(n.int("axis", -2), cache.Rank())
	indices := make([]value, axis+1)
	for i := range indices {
		indices[i] = n.Iota(update.Dim(i)).Along(i, axis+1)
	}
	if n.has(2) {
		indices[axis] = indices[axis].Add(n.in(2).Along(0, axis+1))
	}
	if n.choice("mode", "linear", "circular") == "circular" {
		indices[axis] = indices[axis].Rem(cache.Dim(axis))
	}
	return cache.Scatter(0, "", update, indices...)
}

func reverseSequence(n *node) value {
	x := n.ranked(0, 2, tensor.MaxRank)
	batch, time := n.axis(n.int("batch_axis", 1), 2), n.axis(n.int("time_axis", 0), 2)
	if batch == time {
		n.failf("batch_axis and time_axis are the same")
	}
	return n.reverseWithin(x, time, n.in(1))
}

// reverseWithin turns round the start of each sequence. One of the first two axes is time, and the other the batch.
func (n *node) reverseWithin(x value, time int, lengths value) value {
	lengths = lengths.Cast(tensor.Int64).Along(1-time, 2)
	indices := []value{n.Iota(x.Dim(0)).Along(0, 2), n.Iota(x.Dim(1))}
	at := indices[time]
	indices[time] = at.Less(lengths).Select(lengths.Sub(1).Sub(at), at)
	return x.Gather(0, indices...)
}

func where(n *node) value { return n.in(0).Select(n.in(1), n.in(2)) }
