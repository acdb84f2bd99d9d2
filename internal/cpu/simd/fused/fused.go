// Package fused lists the expressions that have a vector kernel of their own.
// The generator emits them, and the compiler looks for them.
package fused

import (
	"slices"

	"github.com/octane/octane/internal/expr"
	"github.com/octane/octane/internal/tensor"
)

// Function is a float32 expression of one or two operands.
type Function struct {
	Name string
	Expr *expr.Expr
}

// Functions lists each function before those that it contains.
var Functions = func() []Function {
	x, y := expr.Arg(0, tensor.Float32), expr.Arg(1, tensor.Float32)
	all := []Function{
		{"leaky", expr.LeakyRelu(x, y)},
		{"gelu", expr.Gelu(x)},
		{"gelu_tanh", expr.GeluTanh(x)},
		{"silu", expr.Silu(x)},
		{"hard_swish", x.Mul(expr.Clamp(x.FMA(x.Like(1.0/6), x.Like(0.5)), 0, 1))},
		{"six_hard_swishes", x.Mul(expr.Clamp(x.Add(x.Like(3)), 0, 6))}, // as models spell it that lack the operator
		{"sigmoid", expr.Sigmoid(x)},
	}
	for i := range all {
		all[i].Expr = all[i].Expr.Simplify()
	}
	return all
}()

// Match returns what f's operands stand for in e, or nil. Equal nodes of e must be one.
func (f Function) Match(e *expr.Expr) []*expr.Expr {
	var args [2]*expr.Expr
	var fits func(pattern, e *expr.Expr) bool
	fits = func(pattern, e *expr.Expr) bool {
		if pattern.Op != expr.OpArg {
			return pattern.Op == e.Op && pattern.Type == e.Type && pattern.Bits == e.Bits && slices.EqualFunc(pattern.Args, e.Args, fits)
		}
		if args[pattern.Bits] == nil && e.Type == pattern.Type {
			args[pattern.Bits] = e
		}
		return args[pattern.Bits] == e
	}
	if !fits(f.Expr, e) {
		return nil
	}
	return slices.DeleteFunc(args[:], func(arg *expr.Expr) bool { return arg == nil })
}
