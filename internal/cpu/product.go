package cpu

import (
	"math"
	"unsafe"

	"github.com/octane/octane/internal/cpu/simd"
	"github.com/octane/octane/internal/expr"
	"github.com/octane/octane/internal/ops"
	"github.com/octane/octane/internal/plan"
	"github.com/octane/octane/internal/tensor"
)

// panel is as many output channels as a product's tile has columns, or the remaining ones.
type panel struct {
	channels   span
	vectors    int
	rowBytes   int // of those vectors
	multiplier simd.Multiplier
	offset     int // of its packed weights, in bytes
}

// panels divides output channels, of which a vector holds perVector.
func (b *builder) panels(form simd.Form, channels span, perVector int) []panel {
	width := b.set.TileWidth * perVector
	panels := make([]panel, plan.CeilDiv(channels.count, width))
	var p panel
	for i := range panels {
		own := piece(i, width, channels.count)
		if vectors := plan.CeilDiv(own.count, perVector); vectors != p.vectors {
			p = panel{vectors: vectors, rowBytes: vectors * b.set.Lanes * wordBytes, multiplier: b.set.Multiplier(form, vectors)}
		}
		p.channels = own.plus(channels.first)
		panels[i] = p
	}
	return panels
}

// coefficients are the operands of a panel's product.
type coefficients struct {
	initial, scale, bias, weights unsafe.Pointer
	step                          int
}

// ending is an epilogue that the product applies itself, to sums that are still in registers.
type ending struct {
	simd.Ending
	out, residual *matrix
	masks         bool
}

// ending returns nil unless a product of the given form can store result.
func (b *builder) ending(form simd.Form, result *expr.Expr, operands []plan.View) *ending {
	chain, ok := result.Chain()
	if !ok {
		return nil
	}
	e, g := &ending{masks: b.set.Masks}, pixelGrid(b.step.Out[0])
	if e.Ending, ok = b.set.Ending(form, chain); !ok || chain.Type.IsQuantized() && !b.fitsInt32(chain.Factor) {
		return nil
	}
	if e.out = b.matrix(b.step.Out[0], g); chain.Residual != 0 {
		if e.residual = b.matrix(operands[chain.Residual-1], g); !e.residual.isPlain() {
			return nil
		}
	}
	return e
}

// fitsInt32 reports whether a quantised convolution's results, with a residual of codes, are sure to.
func (b *builder) fitsInt32(factor float32) bool {
	if !b.hasConstantWeights() {
		return false
	}
	largest := func(v plan.View) (size float64) {
		for _, x := range tensor.Data[float32](v.Buffer.Const) {
			size = max(size, math.Abs(float64(x)))
		}
		return size
	}
	sum := 255 * 128 * float64(b.step.In[ops.InWeights].Shape[1:].Size())
	return sum*largest(b.step.In[ops.InScale])+largest(b.step.In[ops.InBias])+255*math.Abs(float64(factor)) < 1<<30
}

// covers reports whether the product can store a panel.
func (e *ending) covers(p *panel) bool {
	return e != nil && (e.masks || p.channels.count*wordBytes == p.rowBytes)
}

// target is where a product's results go.
type target struct {
	ending             simd.Ending
	out, residual      simd.Strided
	columns, lastLanes uint64 // the masks; zero for all
}

func (e *ending) target(t *thread, rows span, p *panel) target {
	columns := p.channels
	to := target{ending: e.Ending, columns: math.MaxUint64 >> (64 - columns.count)}
	to.lastLanes = to.columns >> ((p.rowBytes - p.rowBytes/p.vectors) / wordBytes)
	if to.out, _, _ = e.out.corner(t, rows.first, columns.first); e.residual != nil {
		to.residual, _, _ = e.residual.corner(t, rows.first, columns.first)
	}
	return to
}

// accumulate runs a product in slices of the depth whose weights stay in the first-level cache
// while the rows pass by, and meanwhile prefetches the next slice. Between slices, the sums wait in spare.
func accumulate(p *simd.Product, m simd.Multiplier, c *coefficients, rows, words []int, spare simd.Strided, to *target) {
	slice := len(words)
	if bytes := slice * c.step; bytes > firstLevelBytes && len(rows) > 1 {
		slice = plan.CeilDiv(slice, plan.CeilDiv(bytes, firstLevelBytes))
	}
	p.WeightStep, p.Initial, p.InitialStride, p.Scale, p.Ending = c.step, c.initial, 0, nil, simd.Ending{}
	p.LastLanes = math.MaxUint64
	for done := 0; done < len(words); done += slice {
		end := min(done+slice, len(words))
		if p.Dst, p.DstStride = spare.Start, spare.Row; end == len(words) {
			p.Scale, p.Bias, p.Ending = c.scale, c.bias, to.ending
			p.Dst, p.DstStride, p.Residual, p.ResidualStride = to.out.Start, to.out.Row, to.residual.Start, to.residual.Row
			if to.columns != 0 {
				p.Columns, p.LastLanes = to.columns, to.lastLanes
			}
		}
		p.Weights = unsafe.Add(c.weights, done*c.step)
		m.Run(p, rows, words[done:end])
		p.Initial, p.InitialStride = spare.Start, spare.Row
	}
}
