package onnx

import (
	"math"

	"github.com/octane/octane/internal/expr"
	"github.com/octane/octane/internal/ops"
	"github.com/octane/octane/internal/tensor"
)

// distribution makes a float32 of 64 random bits.
type distribution func(n *node) formula

// draw hashes each element's position with a seed, so that any device can draw them all at once.
// A node with a seed attribute gives the same numbers in every run.
func (n *node) draw(dims value, from distribution) value {
	seed := n.Add(ops.Seed{}).Add(n.nodes << 40) // the passes merge equal Seeds
	if n.attributes["seed"] != nil {
		seed = n.Const(tensor.Scalar(int64(math.Float64bits(n.float("seed", 0)))))
	}
	shape := from(n)
	return n.Map(func(x ...*expr.Expr) *expr.Expr {
		return shape(splitMix(splitMix(x[0].Cast(tensor.Uint64)).Add(x[1].Cast(tensor.Uint64))))
	}, seed, n.Iota(dims.Reduce(ops.Prod, 0))).Reshape(dims)
}

// splitMix is the SplitMix64 generator's output at a position.
func splitMix(position *expr.Expr) *expr.Expr {
	word := func(bits tensor.Bits) *expr.Expr { return expr.Const(tensor.Uint64, bits) }
	stir := func(x *expr.Expr, shift tensor.Bits) *expr.Expr {
		return expr.Apply(expr.OpXor, x, expr.Apply(expr.OpShr, x, word(shift)))
	}
	x := position.Add(word(1)).Mul(word(0x9e3779b97f4a7c15))
	return stir(stir(stir(x, 30).Mul(word(0xbf58476d1ce4e5b9)), 27).Mul(word(0x94d049bb133111eb)), 31)
}

// fraction makes a number from zero up to one of the 24 bits from a given one on.
func fraction(bits *expr.Expr, first float64) *expr.Expr {
	x := expr.Apply(expr.OpAnd, expr.Apply(expr.OpShr, bits, bits.Like(first)), bits.Like(1<<24-1)).Cast(tensor.Float32)
	return x.Mul(x.Like(1.0 / (1 << 24)))
}

func uniform(n *node) formula {
	low, high := n.float("low", 0), n.float("high", 1)
	return func(bits *expr.Expr) *expr.Expr {
		x := fraction(bits, 0)
		return x.FMA(x.Like(high-low), x.Like(low))
	}
}

// normal is Box and Muller's transform.
func normal(n *node) formula {
	mean, scale := n.float("mean", 0), n.float("scale", 1)
	return func(bits *expr.Expr) *expr.Expr {
		x := fraction(bits, 0)
		radius := sqrt(log(x.Like(1).Sub(x)).Mul(x.Like(-2)))
		return radius.Mul(cosineOfTurns(fraction(bits, 32))).FMA(x.Like(scale), x.Like(mean))
	}
}

func random(from distribution) translator {
	return single(func(n *node) value {
		n.floatType = n.dtype("dtype", tensor.Float32)
		return n.draw(n.Vector(n.ints("shape")), from).Cast(n.floatType)
	})
}

func randomLike(from distribution) translator {
	return single(func(n *node) value {
		dims := n.in(0).AllDims()
		n.floatType = n.dtype("dtype", n.inputs[0].declared)
		return n.draw(dims, from).Cast(n.floatType)
	})
}

func bernoulli(n *node) value {
	chance := n.in(0)
	n.floatType = n.dtype("dtype", n.inputs[0].declared)
	return n.draw(chance.AllDims(), uniform).Cast(chance.DType).Less(chance).Cast(n.floatType)
}
