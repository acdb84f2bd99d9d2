package quant

import (
	"github.com/octane/octane/internal/expr"
	"github.com/octane/octane/internal/graph"
	"github.com/octane/octane/internal/ops"
	"github.com/octane/octane/internal/tensor"
)

// grid is a coding that a model declares for a whole tensor.
type grid struct {
	dtype       tensor.DType
	scale, zero float64
}

func (g grid) coding() *Coding {
	c := &Coding{Type: g.dtype, Scale: []float32{float32(g.scale)}}
	if g.zero != 0 {
		c.Zero = []float32{float32(g.zero)}
	}
	return c
}

// centred is the same grid in the other type, if that gives it a zero point of zero.
func (g grid) centred() grid {
	switch {
	case g.dtype == tensor.Uint8 && g.zero == 128:
		return grid{tensor.Int8, g.scale, 0}
	case g.dtype == tensor.Int8 && g.zero == -128:
		return grid{tensor.Uint8, g.scale, 0}
	}
	return g
}

func (g grid) encode(x *expr.Expr) *expr.Expr {
	rounded := expr.Apply(expr.OpRound, x.Div(x.Like(g.scale)))
	if g.zero != 0 {
		rounded = rounded.Add(x.Like(g.zero))
	}
	return rounded.Cast(g.dtype)
}

// matchDecode takes apart (float32(codes) - zero) * scale.
func matchDecode(e *expr.Expr) (codes *expr.Expr, g grid, ok bool) {
	g.scale = 1
	if x, scale, ok := e.WithConstant(expr.OpMul); ok {
		e, g.scale = x, scale
	}
	if x, zero, ok := e.WithConstant(expr.OpSub); ok {
		e, g.zero = x, zero
	}
	if e.Op != expr.OpCast || e.Type != tensor.Float32 {
		return nil, g, false
	}
	g.dtype = e.Args[0].Type
	return e.Args[0], g, g.valid()
}

// matchEncode takes apart the cast of round(x / scale) + zero.
func matchEncode(e *expr.Expr) (x *expr.Expr, g grid, ok bool) {
	if e.Op != expr.OpCast {
		return nil, g, false
	}
	g, e = grid{dtype: e.Type, scale: 1}, e.Args[0]
	if x, zero, ok := e.WithConstant(expr.OpAdd); ok {
		e, g.zero = x, zero
	}
	if e.Op != expr.OpRound || e.Type != tensor.Float32 {
		return nil, g, false
	}
	if x, scale, ok := e.Args[0].WithConstant(expr.OpDiv); ok {
		g.scale = scale
		return x, g, g.valid()
	}
	if x, inverse, ok := e.Args[0].WithConstant(expr.OpMul); ok && float64(float32(1/inverse))*inverse == 1 {
		g.scale = 1 / inverse
		return x, g, g.valid()
	}
	return e.Args[0], g, g.valid()
}

func (g grid) valid() bool {
	return g.dtype.IsQuantized() && g.scale > minScale && g.scale < 1/minScale && g.dtype.Float(g.dtype.FromFloat(g.zero)) == g.zero
}

// dequantization reports whether v is codes taken back to float. The codes are nil if the same Map makes them.
func dequantization(v *graph.Value) (codes *graph.Value, g grid, ok bool) {
	m, ok := graph.ProducedBy[ops.Map](v)
	if !ok {
		return nil, g, false
	}
	e, g, ok := matchDecode(m.Expr)
	if ok && e.Op == expr.OpArg && len(v.Node.Inputs) == 1 {
		codes = v.Node.Inputs[0]
	}
	return codes, g, ok
}

func dequantize(b *graph.Builder, codes *graph.Value, g grid) *graph.Value {
	f := formula{b: b}
	return f.add(f.decode(stored{codes, g.coding()}), codes.Shape)
}
