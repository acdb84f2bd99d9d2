// Package general generates the GPU kernels of every operator but the dense convolutions.
//
// The kernels share one scheme. A step's views are rearranged to have the same axes, of
// which the last is the short vector that a thread handles at once. A configuration says how
// each view reaches that vector; sizes and strides are parameters, so they need no new kernel.
package general

import (
	"math"
	"slices"

	"github.com/octane/octane/internal/cuda/kernel"
	"github.com/octane/octane/internal/graph"
	"github.com/octane/octane/internal/ops"
	"github.com/octane/octane/internal/plan"
)

// Tactics lists the ways to run a step. It is nil if this package has no kernel for it.
func Tactics(step *plan.Step, target kernel.Target) []kernel.Tactic {
	if slices.ContainsFunc(step.Views(), unreachable) {
		return nil
	}
	target = withParts(target)
	switch op := step.Op.(type) {
	case plan.Merged:
		if follows(op.Parts) {
			return pairTactics(op.Parts, target)
		}
	case ops.Map:
		return mapTactics(step, op, target)
	case ops.Suppress:
		return suppressTactics(step, op, target)
	case ops.RegionPool:
		return regionPoolTactics(step, op, target)
	case ops.Pool:
		return poolTactics(step, op, target)
	case ops.Conv:
		return depthwiseTactics(step, op, target)
	case ops.Reduce:
		return append(groupTactics(step, target), splitTactics(step, op, target)...)
	case ops.Softmax, ops.Normalize, maskedSoftmax:
		return groupTactics(step, target)
	case ops.MatMul:
		return matMulTactics(step, target)
	case ops.Attention:
		return attentionTactics(step, op, target)
	case ops.Gather:
		return gatherTactics(step, op, target)
	case ops.Scatter:
		return scatterTactics(step, op, target)
	case ops.Resample:
		return resampleTactics(step, op, target)
	case ops.Rank:
		return append(rankTactics(step, op, target), sortTactics(step, op, target)...)
	case ops.Accumulate:
		return accumulateTactics(step, op, target)
	case ops.Iota:
		return iotaTactics(step, target)
	}
	return nil
}

// TakesEpilogue reports whether the operator's kernels apply one.
func TakesEpilogue(op graph.Op) bool {
	switch op.(type) {
	case ops.Pool, ops.RegionPool, ops.Reduce, ops.Softmax, ops.Normalize, ops.MatMul, ops.Attention,
		ops.Gather, ops.Resample, ops.Accumulate, ops.Iota:
		return true
	}
	return false
}

// unreachable reports whether a view is empty, or too large for 32-bit indices.
func unreachable(v plan.View) bool {
	from, to := v.Span()
	return from == to || max(to-from, v.Shape.Size()) > math.MaxInt32-1<<16
}
