package cpu

import (
	"fmt"
	"math"
	"unsafe"

	"github.com/octane/octane/internal/cpu/simd"
	"github.com/octane/octane/internal/ops"
	"github.com/octane/octane/internal/plan"
	"github.com/octane/octane/internal/tensor"
)

// gateProduct computes some gates of a recurrent layer. A packed panel has a row of biases, and then one for each unit.
//
// A few rows of state would keep too few sums in flight, so then the operands change places: the kernel's rows
// are vectors of filters, and a window slides over the state. Lane j meets unit k+j at step k, and the weights are skewed to match.
type gateProduct struct {
	skewed    bool
	units     int
	pitch     int // of the copy of the state, whose rows wrap around by a vector
	parts     []group
	weights   unsafe.Pointer
	sums      place
	sumsPitch int
	state     local
	// The offsets of the kernel's rows and words. Those of skewed words depend on the panel's vectors.
	rows  []int
	words [simd.MaxTileHeight + 1][]int
}

// gateViews places the gates in the workspace: by row of the batch, then by part of the units, so that a task's gates are adjacent.
func (b *builder) gateViews(count int, d recurDivision) []plan.View {
	turns, batch, parts := b.step.Out[0].Shape[0], b.step.Out[0].Shape[1], plan.CeilDiv(b.step.Out[0].Shape[2], d.width)
	pitch, views := parts*count*d.width, make([]plan.View, count)
	buffer := b.workspace(plan.RoundUp(batch, d.height) * pitch * wordBytes)
	for i := range views {
		views[i] = plan.View{
			Buffer: buffer, DType: tensor.Float32,
			Shape: tensor.Shape{turns, batch, parts, d.width}, Strides: []int{0, pitch, count * d.width, 1}, Offset: i * d.width,
		}
	}
	return views
}

const fewestTileRows = 4

// wholeTiles rounds a number of rows up to one that needs no tile of a single row.
func wholeTiles(rows int) int { return max(fewestTileRows, plan.RoundUp(rows, 2)) }

func (b *builder) gateProduct(all []plan.View, gates span, d recurDivision) *gateProduct {
	units, lanes := b.step.Out[0].Shape[2], b.set.Lanes
	g := &gateProduct{skewed: d.height < fewestTileRows, units: units, pitch: units + lanes, sums: b.place(all[0]), sumsPitch: all[0].Strides[1]}
	g.state = b.reserve(d.height * g.pitch * wordBytes)
	g.rows, g.words[0] = axes{{d.height, g.pitch * wordBytes}}.offsets(), axes{{units, wordBytes}}.offsets()
	if g.skewed {
		g.rows = axes{{simd.MaxTileHeight, lanes * wordBytes}}.offsets()
		for vectors := range g.words {
			g.words[vectors] = axes{{units, vectors * lanes * wordBytes}}.offsets()
		}
	}
	for part := range plan.CeilDiv(units, d.width) {
		filters := span{(part*len(all) + gates.first) * d.width, gates.count * d.width}
		panels := b.panels(simd.Floats, filters, lanes)
		if g.skewed {
			panels = nil
			for own := range filters.pieces(simd.MaxTileHeight * lanes) {
				panels = append(panels, panel{own, own.count / lanes, own.count * wordBytes, b.set.Multiplier(simd.Lanewise, 1), 0})
			}
		}
		g.parts = append(g.parts, group{panels: panels})
	}

	constants := b.step.In[:ops.InStates]
	weights, biases := b.matrix(constants[ops.InRecurWeights], grid{[]int{0}, []int{1}}), b.matrix(constants[ops.InRecurBias], grid{rows: []int{0}})
	element := func(t *thread, m *matrix, row, column int) float32 {
		at, _, _ := m.corner(t, row, column)
		return *(*float32)(at.Start)
	}
	size := func(p *panel) int { return (1 + units) * p.rowBytes }
	once := builder{compiler: b.compiler, set: b.set}
	g.weights = once.packOnce(fmt.Sprint("gates", gates, d.width, g.skewed), constants, g.parts, size, func(t *thread, memory unsafe.Pointer, p *panel) {
		packed := sliceAt[float32](memory, size(p)/wordBytes)
		for i := range p.channels.count {
			block, place := (p.channels.first+i)/d.width, (p.channels.first+i)%d.width
			unit, skew := block/len(all)*d.width+place, 0
			if unit >= units {
				continue
			}
			if g.skewed {
				skew = i % lanes
			}
			filter := block%len(all)*units + unit
			packed[i] = element(t, biases, filter, 0)
			for k := range units {
				packed[(1+k)*p.channels.count+i] = element(t, weights, filter, (k+skew)%units)
			}
		}
	})
	return g
}

// run multiplies some rows of a state, for the gates from a row on. Going backward at every other turn,
// a skewed product starts with the weights that are still in the cache. The other kind prefetches forward.
func (g *gateProduct) run(t *thread, state *matrix, rows span, firstRow, part int, backward bool) {
	copied, panels := dense(t.local(g.state), g.pitch, wordBytes), g.parts[part].panels
	state.transfer(t, rows, span{0, g.units}, copied, false)
	if g.skewed {
		for row := range rows.count {
			wrapped := sliceAt[float32](copied.From(row, 0).Start, g.pitch)
			for i := g.units; i < g.pitch; i++ {
				wrapped[i] = wrapped[i-g.units]
			}
		}
	} else { // whatever is in the padding might be slow to multiply
		clear(sliceAt[float32](copied.Start, wholeTiles(rows.count)*g.pitch)[rows.count*g.pitch:])
	}
	sums, product := dense(t.at(g.sums, 0), g.sumsPitch, wordBytes).From(firstRow, 0), &t.product
	product.Scale, product.Ending, product.Columns, product.LastLanes = nil, simd.Ending{}, math.MaxUint64, math.MaxUint64
	for i := range panels {
		if backward && g.skewed {
			i = len(panels) - 1 - i
		}
		p := &panels[i]
		biases := unsafe.Add(g.weights, p.offset)
		weights := unsafe.Add(biases, p.rowBytes)
		if !g.skewed {
			product.Data, product.Weights, product.WeightStep = copied.Start, weights, p.rowBytes
			product.Initial, product.InitialStride, product.Dst, product.DstStride = biases, 0, sums.From(0, p.channels.first).Start, sums.Row
			p.multiplier.Run(product, g.rows[:wholeTiles(rows.count)], g.words[0])
			continue
		}
		for row := range rows.count {
			product.Data, product.Weights, product.WeightStep = weights, copied.From(row, 0).Start, wordBytes
			product.Initial, product.InitialStride, product.Dst, product.DstStride = biases, g.rows[1], sums.From(row, p.channels.first).Start, g.rows[1]
			p.multiplier.Run(product, g.rows[:p.vectors], g.words[p.vectors])
		}
	}
}

// gateCycles estimates a turn's products for some rows of a task.
func (b *builder) gateCycles(height, rows, weights int) float64 {
	const nearBytesPerCycle = 28
	bytes := float64(weights * wordBytes)
	far := max(0, bytes-2*secondLevelBytes)
	fetching := max(0, bytes-far-firstLevelBytes)/nearBytesPerCycle + far/farBytesPerCycle
	if height >= fewestTileRows {
		rows = wholeTiles(rows)
	}
	return overlapped(float64(rows*weights)/float64(2*b.set.Lanes), fetching)
}
