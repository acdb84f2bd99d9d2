package quant

import (
	"slices"

	"github.com/octane/octane/internal/expr"
	"github.com/octane/octane/internal/graph"
	"github.com/octane/octane/internal/ops"
	"github.com/octane/octane/internal/tensor"
)

// adoptCodes puts the layers of a model that is already quantised on the INT8 kernels. Such a model
// arrives spelled in float: Maps make codes and take them back, and the weights lie on a grid.
// It keeps the model's scales and every rounding that the model asks for.
func adoptCodes(g *graph.Graph) (*graph.Graph, error) {
	if !slices.ContainsFunc(g.Nodes, isLayer) || !slices.ContainsFunc(g.Nodes, func(node *graph.Node) bool {
		_, _, ok := dequantization(node.Outputs[0])
		return ok
	}) {
		return g, nil
	}
	return graph.Rewrite(g, func(r *graph.Rewriter, node *graph.Node, in []*graph.Value) []*graph.Value {
		var v *graph.Value
		switch {
		case isMap(node):
			v = adoptMap(r, node.Op.(ops.Map).Expr, in, node.Outputs[0].Shape)
		case isLayer(node):
			v = adoptLayer(r.Builder, node, in[ops.InData])
		case len(operands(node, moves)) > 0:
			v = adoptMove(r.Builder, node, in)
		}
		if v == nil {
			return nil
		}
		return []*graph.Value{v}
	})
}

// adoptMap makes a Map read codes rather than their floats. If it ends by taking codes back, it stores them first.
func adoptMap(r *graph.Rewriter, e *expr.Expr, in []*graph.Value, shape tensor.Shape) *graph.Value {
	f, args := formula{b: r.Builder}, make([]*expr.Expr, len(in))
	for i, v := range in {
		if codes, g, _ := dequantization(v); codes != nil {
			args[i] = f.decode(stored{codes, g.coding()})
		} else {
			args[i] = f.operand(v)
		}
	}
	e = e.Bind(args...).Simplify()
	codes, g, ok := matchDecode(e)
	if !ok {
		return storeCodes(r, &f, e, shape)
	}
	if x, from, ok := matchEncode(codes); ok && from.zero == g.zero {
		codes, g = from.centred().encode(x).Simplify(), g.centred()
	}
	return dequantize(r.Builder, storeCodes(r, &f, codes, shape), g)
}

// storeCodes adds the Map for e. One that makes codes of an INT8 layer's result becomes a chain if it can.
func storeCodes(r *graph.Rewriter, f *formula, e *expr.Expr, shape tensor.Shape) *graph.Value {
	x, g, ok := matchEncode(e)
	if !ok {
		return f.add(e, shape)
	}
	if codes, from, ok := matchDecode(x); ok && from == g {
		return f.add(codes, shape)
	}
	layer := slices.IndexFunc(f.inputs, func(v *graph.Value) bool {
		return isWeighted(v.Node) && len(v.Node.Inputs) > ops.InScale && r.SoleUse(v) && v.Shape.Equal(shape)
	})
	if layer >= 0 && len(f.inputs) <= 2 {
		if v := adoptChain(r.Builder, f.inputs, layer, x, g); v != nil {
			return v
		}
	}
	return f.add(e, shape)
}

// adoptChain folds the grid of the result into the layer that makes in[layer], if x is a chain of that.
func adoptChain(b *graph.Builder, in []*graph.Value, layer int, x *expr.Expr, to grid) *graph.Value {
	// A chain has the layer's result first, and a residual in real units.
	var from grid
	var restate func(*expr.Expr) *expr.Expr
	restate = func(e *expr.Expr) *expr.Expr {
		if codes, g, ok := matchDecode(e); ok && codes.Op == expr.OpArg && from == (grid{}) {
			from = g
			return expr.Arg(1, tensor.Float32)
		}
		if e.Op == expr.OpArg && int(e.Bits) == layer {
			return expr.Arg(0, e.Type)
		}
		if e.Op == expr.OpArg || e.Op != expr.OpConst && !slices.Contains(chainSteps, e.Op) {
			return expr.Apply(expr.OpNeg, expr.Arg(0, tensor.Float32)) // no chain has this
		}
		restated := *e
		restated.Args = nil
		for _, arg := range e.Args {
			restated.Args = append(restated.Args, restate(arg))
		}
		return &restated
	}
	chain, ok := restate(x).Chain()
	if !ok || (chain.Residual != 0) != (len(in) == 2) || !rescaleBounds(&chain, to.coding()) {
		return nil
	}
	node, f := in[layer].Node, formula{b: b}
	rescaled := func(v *graph.Value, offset float64) *graph.Value {
		return b.Const(tensor.Of(v.Shape, tabulate(v.Shape[0], func(k int) float64 { return v.Const.Float(k)/to.scale + offset })))
	}
	chain.Type, chain.ResidualType, chain.Factor = to.dtype, from.dtype, float32(from.scale/to.scale)
	bias, scale := rescaled(node.Inputs[ops.InBias], to.zero-from.zero*float64(chain.Factor)), rescaled(node.Inputs[ops.InScale], 0)
	b.NodeName = node.Name
	if f.operand(b.Add(node.Op, node.Inputs[ops.InData], node.Inputs[ops.InWeights], bias, scale)); chain.Residual != 0 {
		f.operand(in[1-layer])
	}
	return f.add(chain.Expr(), in[layer].Shape)
}

var chainSteps = []expr.Prim{expr.OpAdd, expr.OpMin, expr.OpMax}

// adoptMove moves codes rather than their floats, if all that is moved lies on one grid.
func adoptMove(b *graph.Builder, node *graph.Node, in []*graph.Value) *graph.Value {
	_, common, _ := dequantization(in[0])
	in = slices.Clone(in)
	for i, v := range in {
		if roleOf(node, i) != moves {
			continue
		}
		codes, g, _ := dequantization(v)
		if i > 0 && v.Const != nil && len(v.Shape) == 0 && isZero(v.Const) {
			codes, g = zeroCode(b, common), common
		}
		if codes == nil || g != common {
			return nil
		}
		in[i] = codes
	}
	return dequantize(b, b.Add(node.Op, in...), common)
}

func zeroCode(b *graph.Builder, g grid) *graph.Value {
	t := tensor.New(g.dtype, nil)
	t.SetFloat(0, g.zero)
	return b.Const(t)
}
