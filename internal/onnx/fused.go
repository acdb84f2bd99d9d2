package onnx

import (
	"github.com/octane/octane/internal/ops"
)

// ONNX Runtime's optimiser writes these operators into transformers.

// biased adds the second input, if there is one, before an activation.
func biased(f formula) translator {
	return single(func(n *node) value {
		if n.has(1) {
			return n.in(0).Add(n.in(1)).Map(f)
		}
		return n.in(0).Map(f)
	})
}

// skipNormalization normalises the sum of a layer's input, its output and a bias. The sum is its fourth output.
func skipNormalization(rms bool) translator {
	return func(n *node) []value {
		sum, shift, bias := n.ranked(0, 2, 3).Add(n.in(1)), n.optional(3), n.optional(4)
		if rms {
			shift, bias = value{}, shift
		}
		if bias.Given() {
			sum = sum.Add(bias)
		}
		op := ops.Normalize{Axes: []int{sum.Rank() - 1}, Epsilon: float32(n.float("epsilon", 1e-12)), RMS: rms}
		return []value{affine(n.Add(op, sum), n.in(2), shift), 3: sum}
	}
}
