package quant

import (
	"math"
	"slices"

	"github.com/octane/octane/internal/expr"
	"github.com/octane/octane/internal/graph"
	"github.com/octane/octane/internal/ops"
	"github.com/octane/octane/internal/tensor"
)

// realCoding is that of floats, which stand for themselves.
var realCoding = &Coding{Scale: []float32{1}}

var noOffsets = []float32{0}

// codedLayer adds an INT8 layer whose float32 result is in units of the given coding, plus offsets.
func (e *emitter) codedLayer(layer *graph.Node, units *Coding, offsets []float32) *graph.Value {
	e.b.NodeName = layer.Name
	x, w := e.get(layer.Inputs[ops.InData], codes), e.weights[layer]
	perFilter := func(f func(k int) float64) *graph.Value {
		return e.b.Const(tensor.Of(tensor.Shape{len(w.scale)}, tabulate(len(w.scale), f)))
	}
	bias := perFilter(func(k int) float64 {
		return w.bias[k]/units.scale(k) + units.zero(k) + float64(offsets[k%len(offsets)])
	})
	scale := perFilter(func(k int) float64 { return w.scale[k] / units.scale(k) })
	return e.b.Add(filled(layer, x.coding), x.Value, e.b.Const(w.codes), bias, scale)
}

// filled returns a layer's operator, padding with the zero point of the given coding.
func filled(layer *graph.Node, data *Coding) graph.Op {
	if len(data.Zero) == 0 || !pads(layer) {
		return layer.Op
	}
	conv := layer.Op.(ops.Conv)
	for c := range dataChannels(layer).count {
		conv.Fill = append(conv.Fill, int(math.Round(data.zero(c))))
	}
	return conv
}

// chained adds the INT8 layer that stores v, if all scales can be folded so that its epilogue is an expr.Chain.
func (e *emitter) chained(v *graph.Value) bool {
	chain, residual, ok := e.chain(v)
	layer := e.layerOf(v)
	if !ok || e.works[layer].form != codes {
		return false
	}
	result, units := stored{}, realCoding
	switch e.form(v) {
	case codes:
		result.coding, units = e.codings[v], e.codings[v]
		chain.Type = units.Type
	case half:
		if chain.Type = tensor.Float16; chain.Residual == 0 && e.shortcutUnits(v) != nil {
			result.coding = e.shortcutUnits(v)
			units = result.coding
		}
	}
	if !units.suits(resultChannels(layer)) || !rescaleBounds(&chain, units) {
		return false
	}
	added, offsets := stored{}, noOffsets
	if residual != nil {
		if added = e.read(residual); len(residual.Shape) != len(v.Shape) || !rescaleResidual(&chain, added, units) {
			return false
		}
		if from := added.coding; from != nil {
			offsets = from.each(func(c int) float64 { return -float64(chain.Factor) * from.zero(c) })
		}
	}
	f := formula{b: e.b}
	if f.operand(e.codedLayer(layer, units, offsets)); residual != nil {
		f.operand(added.Value)
	}
	e.b.NodeName = v.Node.Name
	result.Value = f.add(chain.Expr(), v.Shape)
	e.set(v, e.form(v), result)
	return true
}

// shortcutUnits returns the units for a float16 that is only added to another layer's result: those
// of the sum's codes, so that one factor serves all channels, but coarser, to stay far from overflow.
func (e *emitter) shortcutUnits(v *graph.Value) *Coding {
	const coarser = 256
	if len(e.uses[v]) != 1 || !isMap(e.uses[v][0]) {
		return nil
	}
	sum := e.uses[v][0].Outputs[0]
	if _, residual, ok := e.chain(sum); !ok || residual != v || e.form(sum) != codes {
		return nil
	}
	c := e.codings[sum]
	return &Coding{Type: tensor.Float16, Axis: c.Axis, Scale: c.each(func(i int) float64 { return coarser * c.scale(i) })}
}

// rescaleBounds turns a chain's bounds into codes. It drops those that saturation enforces.
func rescaleBounds(chain *expr.Chain, units *Coding) bool {
	least, greatest := units.bounds()
	rescale := func(bound *float32, saturates func(code float32) bool, none int) (ok bool) {
		bounds := units.each(func(c int) float64 { return float64(*bound)/units.scale(c) + units.zero(c) })
		if !slices.ContainsFunc(bounds, func(code float32) bool { return !saturates(code) }) {
			bounds = []float32{float32(math.Inf(none))}
		}
		*bound, ok = common(bounds)
		return ok
	}
	return rescale(&chain.Lo, func(code float32) bool { return float64(code) <= least+0.49 }, -1) &&
		rescale(&chain.Hi, func(code float32) bool { return float64(code) >= greatest-0.49 }, 1)
}

// rescaleResidual finds the one factor that brings a residual to the units of the result.
func rescaleResidual(chain *expr.Chain, residual stored, units *Coding) (ok bool) {
	from := residual.coding
	if from == nil {
		from = realCoding
	}
	count := max(from.count(), units.count())
	if !from.suits(channels{axis: units.Axis, count: count}) {
		return false
	}
	chain.ResidualType = residual.DType
	chain.Factor, ok = common(tabulate(count, func(c int) float64 { return float64(chain.Factor) * from.scale(c) / units.scale(c) }))
	return ok
}
