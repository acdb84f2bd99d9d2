package conv

import (
	"slices"

	"github.com/octane/octane/internal/cuda/kernel"
	"github.com/octane/octane/internal/cuda/ptx"
)

// hopperProducer is the thread that drives the copy engine.
type hopperProducer struct {
	*hopperKernel
	input, weightMap, operand ptx.TensorMap
	axes                      []producerAxis
	window                    ptx.Value // the bytes of weights for one tap
	loadedBytes               ptx.Value
	firstChannel              func(column ptx.Value) ptx.Value
	cursor
}

type producerAxis struct {
	out                            ptx.Divisor
	stride, lower, dilation, reach ptx.Value
}

// producer declares the producer's parameters, and returns its body.
func (k *hopperKernel) producer() func() {
	type tiling = *hopperTiling
	p := &hopperProducer{
		hopperKernel: k, input: k.TensorMap(tiling.inputMap), weightMap: k.TensorMap(tiling.weightMap),
		window: k.Int(func(t tiling) int { return t.chunks * t.Depth }), loadedBytes: k.Int(tiling.loadedBytes),
		firstChannel: declareFirstChannel(k.Template, k.Data),
	}
	if k.Warm {
		p.operand = k.TensorMap(tiling.operandMap)
	}
	for i := range [...]int{feedIm2col: k.Rank, feedHalo: 2}[k.Feed] {
		p.axes = append(p.axes, producerAxis{
			out:      k.Divisor(func(t tiling) int { return t.sweeps[i].Out }),
			stride:   k.Int(func(t tiling) int { return t.sweeps[i].Stride }),
			lower:    k.Int(func(t tiling) int { return -t.sweeps[i].Before }),
			dilation: k.Int(func(t tiling) int { return t.sweeps[i].Dilation }),
			reach:    k.Int(func(t tiling) int { return t.sweeps[i].Extent() }),
		})
	}
	table := k.Pointer(func(t tiling) kernel.Memory { return t.table(t.Finish.Run) })
	tableBytes, residentBytes := k.Int(tiling.tableBytes), k.Int(tiling.residentBytes)
	return func() {
		p.input.Prefetch()
		p.weightMap.Prefetch()
		k.constants.ArriveExpecting(tableBytes.Add(residentBytes))
		ptx.BulkLoad(k.table, ptx.Global(table).Index(k.tableStart, factorBytes), tableBytes, k.constants)
		if k.Resident {
			p.loadResident(residentBytes)
		}
		p.cursor = cursor{k.Var(ptx.U32, 0), k.Var(ptx.U32, 1), k.stages.D} // parity 1: every stage starts empty
		k.AwaitPrevious()
		k.Repeat(k.BlockID(), k.tiles, k.GridSize(), p.loadTile)
	}
}

// loadResident lays the block's weights out in the order of the steps.
func (p *hopperProducer) loadResident(bytes ptx.Value) {
	taps := p.Halo.taps()
	depth := p.Var(ptx.U32, 0)
	p.Repeat(0, bytes, taps*p.weightStride(), func(at ptx.Value) {
		for tap := range taps {
			p.weightMap.Load(p.weights.Index(at, 1).At(tap*p.weightStride()), p.constants, p.window.MulAdd(tap, depth), p.tableStart)
		}
		depth.Set(depth.Add(p.Depth))
	})
}

func (p *hopperProducer) loadTile(tile ptx.Value) {
	block, column := p.locate(tile)
	first, depth := p.firstChannel(column), p.Var(ptx.U32, 0)
	eachChunk := func(loadRows func(to ptx.Address, done ptx.Barrier, channel ptx.Value)) {
		p.Repeat(0, p.window, p.Depth, func(at ptx.Value) {
			to, done := p.ring.Index(p.stage, p.stageBytes()), p.full.Slot(p.stage)
			p.empty.Slot(p.stage).Wait(p.parity)
			done.ArriveExpecting(p.loadedBytes)
			loadRows(to, done, at.Shr(p.Data.Size()-1).Add(first))
			if !p.Resident {
				p.weightMap.Load(to.At(p.rowBytes()), done, depth, column)
				depth.Set(depth.Add(p.Depth))
			}
			p.advance()
		})
	}
	pixel := block.Mul(blockRows)
	switch p.Feed {
	case feedRows:
		eachChunk(func(to ptx.Address, done ptx.Barrier, channel ptx.Value) { p.input.Load(to, done, channel, pixel) })
	case feedIm2col:
		corner := p.corner(pixel)
		p.eachTap(p.axes, nil, func(offsets []ptx.Value) {
			eachChunk(func(to ptx.Address, done ptx.Barrier, channel ptx.Value) {
				p.input.LoadIm2col(to, done, offsets, append([]any{channel}, corner...)...)
			})
		})
	case feedHalo:
		eachChunk(func(to ptx.Address, done ptx.Barrier, channel ptx.Value) {
			for i := range p.Groups * p.Blocks {
				image, y, x := p.patch(block.Add(i))
				p.input.Load(to.At(i*p.blockStride()), done, channel, x.Add(p.axes[1].lower), y.Add(p.axes[0].lower), image)
			}
		})
	}
	if p.Warm {
		p.warm(p.operand, block, p.Groups*p.Blocks, column)
	}
}

// corner returns the coordinates of an output pixel's first tap, innermost first.
func (p *hopperProducer) corner(pixel ptx.Value) (coordinates []any) {
	for _, axis := range slices.Backward(p.axes) {
		var position ptx.Value
		pixel, position = axis.out.DivMod(pixel)
		coordinates = append(coordinates, position.MulAdd(axis.stride, axis.lower))
	}
	return append(coordinates, pixel)
}

// eachTap loops over the filter. The offsets are innermost first.
func (p *hopperProducer) eachTap(axes []producerAxis, outer []ptx.Value, body func(offsets []ptx.Value)) {
	if len(axes) == 0 {
		body(outer)
		return
	}
	p.Repeat(0, axes[0].reach, axes[0].dilation, func(offset ptx.Value) {
		p.eachTap(axes[1:], append([]ptx.Value{offset}, outer...), body)
	})
}
