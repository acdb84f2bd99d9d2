package pass

import (
	"math"
	"testing"

	"github.com/octane/octane/internal/expr"
	"github.com/octane/octane/internal/ops"
	"github.com/octane/octane/internal/tensor"
)

func (n net) mean(x value, axes ...int) value {
	return n.Add(ops.Reduce{Kind: ops.Mean, Axes: axes}, x)
}

func (n net) root(variance value) value {
	return n.apply(expr.OpSqrt, n.add(variance, n.scalar(1e-3)))
}

func (n net) matMul(a, b value) value { return n.Add(ops.MatMul{}, a, b) }

func (n net) linear(x value, width int) value {
	return n.add(n.matMul(x, n.weights(x.Shape[len(x.Shape)-1], width)), n.weights(width))
}

// like reshapes x to the first two dimensions of another value, read at run time, and then the rest.
func (n net) like(x, other value, rest ...int) value {
	return n.Add(ops.Reshape{}, x, n.Add(ops.Concat{}, n.Add(ops.Dims{End: 2}, other), n.Ints(rest...)))
}

func TestNormalizations(t *testing.T) {
	tensorFlow := func(n net, x value, meanAxis int) value {
		d := n.sub(x, n.mean(x, 2))
		factor := n.mul(n.div(n.scalar(1), n.root(n.mean(n.mul(d, d), 2))), n.weights(6))
		return n.add(n.mul(x, factor), n.sub(n.weights(6), n.mul(n.mean(x, meanAxis), factor)))
	}
	checkSimplify(t, []example{
		{"PyTorch", func(n net) value {
			x := n.input(open, open, 6)
			d := n.sub(x, n.mean(x, 2))
			return n.add(n.mul(n.div(d, n.root(n.mean(n.apply(expr.OpPow, d, n.scalar(2)), 2))), n.weights(6)), n.weights(6))
		}, "Normalize {mul add}"},
		{"TensorFlow", func(n net) value { return tensorFlow(n, n.input(open, 3, 6), 2) }, "Normalize {mul add}"},
		{"Flax", func(n net) value {
			x := n.input(2, 3, 6)
			mean := n.mean(x, 2)
			variance := n.relu(n.sub(n.mean(n.mul(x, x), 2), n.mul(mean, mean)))
			return n.mul(n.sub(x, mean), n.mul(n.div(n.scalar(1), n.root(variance)), n.weights(6)))
		}, "Normalize {mul}"},
		{"root mean square, by a sum", func(n net) value {
			x := n.input(open, 6)
			sum := n.Add(ops.Reduce{Kind: ops.Sum, Axes: []int{1}}, n.mul(x, x))
			return n.mul(n.apply(expr.OpPow, n.add(n.scalar(1e-3), n.div(sum, n.scalar(6))), n.scalar(-0.5)), x)
		}, "Normalize"},
		{"the mean of another axis", func(n net) value { return tensorFlow(n, n.input(2, 3, 6), 1) },
			"Reduce {sub mul} Reduce {add sqrt div} Reduce {mul mul mul sub add}"},
		{"an unbiased variance", func(n net) value {
			x := n.input(2, 6)
			return n.div(x, n.root(n.div(n.Add(ops.Reduce{Kind: ops.Sum, Axes: []int{1}}, n.mul(x, x)), n.scalar(5))))
		}, "{mul} Reduce {div add sqrt} {div}"},
	})
}

func TestActivations(t *testing.T) {
	gelu := func(divisor float32) func(n net) value {
		return func(n net) value {
			x := n.input(200)
			return n.mul(n.mul(x, n.add(n.apply(expr.OpErf, n.div(x, n.scalar(divisor))), n.scalar(1))), n.scalar(0.5))
		}
	}
	checkSimplify(t, []example{
		{"GELU", gelu(math.Sqrt2), "{mul erf fma mul}"},
		{"nearly GELU", gelu(1.414), "{div erf add mul mul}"},
		{"GELU by tanh", func(n net) value {
			x := n.input(200)
			inner := n.mul(n.scalar(0.7978846), n.add(x, n.mul(n.scalar(0.044715), n.apply(expr.OpPow, x, n.scalar(3)))))
			return n.mul(n.mul(n.scalar(0.5), x), n.add(n.scalar(1), n.apply(expr.OpTanh, inner)))
		}, "{mul fma mul exp add div}"},
		{"SiLU", func(n net) value {
			x := n.input(200)
			return n.mul(x, n.Add(ops.Map{Expr: expr.Sigmoid(expr.Arg(0, tensor.Float32))}, x))
		}, "{neg exp add div}"},
	})
}

func TestAttention(t *testing.T) {
	attend := func(n net, x, memory value, adjust func(scores value) value) value {
		heads := func(source value, perm ...int) value {
			y := n.linear(source, 8)
			return n.transpose(n.like(y, y, 2, 4), perm...)
		}
		scores := n.matMul(n.mul(heads(x, 0, 2, 1, 3), n.scalar(0.5)), heads(memory, 0, 2, 3, 1))
		y := n.matMul(n.Add(ops.Softmax{Axis: 3}, adjust(scores)), heads(memory, 0, 2, 1, 3))
		return n.like(n.transpose(y, 0, 2, 1, 3), x, -1)
	}
	filled := func(fill float32) func(n net) value {
		return func(n net) value {
			x := n.input(open, 3, 6)
			hidden := n.Const(tensor.Of(tensor.Shape{3}, []bool{false, true, false}))
			return attend(n, x, x, func(s value) value { return n.apply(expr.OpSelect, hidden, n.scalar(fill), s) })
		}
	}
	checkSimplify(t, []example{
		{"to itself, with a mask that is scaled too", func(n net) value {
			x, mask := n.input(open, open, 6), n.input(open, 1, 1, 3)
			return attend(n, x, x, func(s value) value { return n.div(n.add(mask, s), n.scalar(3)) })
		}, "Dense Slice Slice Slice {mul} Attention"},
		{"to a memory", func(n net) value {
			return attend(n, n.input(open, open, 6), n.input(open, 5, 3), func(s value) value { return s })
		}, "Dense Dense Slice Slice Attention"},
		{"read at the first token", func(n net) value {
			x, mask := n.input(open, open, 8), n.input(3, 3)
			x = n.add(x, attend(n, x, x, func(s value) value { return n.add(s, mask) }))
			x = n.add(x, n.linear(n.Add(ops.Normalize{Axes: []int{2}}, x), 8))
			return n.Add(ops.Gather{Axis: 1}, x, n.Const(tensor.Scalar[int64](0)))
		}, "Dense Slice Slice Slice Unsqueeze Slice Slice Slice Attention {add} Normalize Dense {add} Squeeze"},
		{"filled with minus infinity", filled(float32(math.Inf(-1))), "Dense Slice Slice Slice Attention"},
		{"filled with a score", filled(-1),
			"Dense Reshape Transpose Dense Reshape Transpose MatMul {select} Softmax Dense Reshape Transpose MatMul Transpose Reshape"},
	})
}
