package onnx

import (
	"math"

	"github.com/octane/octane/internal/expr"
	"github.com/octane/octane/internal/ops"
	"github.com/octane/octane/internal/tensor"
)

// fractions gives the i-th of some independent float32s that lie evenly from zero up to one.
type fractions func(i int) *expr.Expr

// distribution makes one random number, as a node's attributes describe it.
type distribution func(n *node, fraction fractions) *expr.Expr

// draw hashes each element's position with a seed, so that any device can draw them all at once.
// A node with a seed attribute gives the same numbers in every run.
func (n *node) draw(dims value, from distribution) value {
	seed := n.Add(ops.Seed{})
	if n.attributes["seed"] != nil {
		seed = n.Const(tensor.Scalar(int64(math.Float64bits(n.float("seed", 0)))))
	}
	low, high := seed.Cast(tensor.Int32), seed.Apply(expr.OpShr, 32).Cast(tensor.Int32).Map(scramble)
	return n.Map(func(x ...*expr.Expr) *expr.Expr {
		return from(n, func(i int) *expr.Expr {
			bits := scramble(scramble(x[0].Add(x[1])).Add(x[2]).Add(x[0].Like(float64(i))))
			fraction := shiftDown(bits, 8).Cast(tensor.Float32)
			return fraction.Mul(fraction.Like(1.0 / (1 << 24)))
		})
	}, n.Iota(dims.Reduce(ops.Prod, 0)).Cast(tensor.Int32), low, high).Reshape(dims)
}

// scramble is MurmurHash3's finaliser. It is in int32, for which every back end has vector instructions.
func scramble(x *expr.Expr) *expr.Expr {
	stir := func(x *expr.Expr, shift int) *expr.Expr { return expr.Apply(expr.OpXor, x, shiftDown(x, shift)) }
	x = stir(x, 16).Mul(expr.Const(tensor.Int32, 0x85ebca6b))
	return stir(stir(x, 13).Mul(expr.Const(tensor.Int32, 0xc2b2ae35)), 16)
}

// shiftDown shifts zeros into an int32.
func shiftDown(x *expr.Expr, bits int) *expr.Expr {
	return expr.Apply(expr.OpAnd, expr.Apply(expr.OpShr, x, x.Like(float64(bits))), expr.Const(tensor.Int32, math.MaxUint32>>bits))
}

func uniform(n *node, fraction fractions) *expr.Expr {
	x, low, high := fraction(0), n.float("low", 0), n.float("high", 1)
	return x.FMA(x.Like(high-low), x.Like(low))
}

// normal is Box and Muller's transform.
func normal(n *node, fraction fractions) *expr.Expr {
	x := fraction(0)
	radius := sqrt(log(x.Like(1).Sub(x)).Mul(x.Like(-2)))
	return radius.Mul(cosineOfTurns(fraction(1))).FMA(x.Like(n.float("scale", 1)), x.Like(n.float("mean", 0)))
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
