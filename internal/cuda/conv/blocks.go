package conv

import (
	"slices"

	"github.com/octane/octane/internal/cuda/driver"
	"github.com/octane/octane/internal/cuda/kernel"
	"github.com/octane/octane/internal/cuda/ptx"
	"github.com/octane/octane/internal/plan"
)

const (
	blockRows   = 64 // of one warpgroup product
	patchSide   = 8  // a block of rows, as a square of pixels
	maxHaloTaps = 25
)

// blocks is the number of blocks of rows: runs of pixels or, if patched, squares.
func (p *problem) blocks(patched bool) int {
	if patched {
		return p.images * p.patches(0) * p.patches(1)
	}
	return plan.CeilDiv(p.pixels, blockRows)
}

// patches is the number of squares along an axis of an image.
func (p *problem) patches(axis int) int { return plan.CeilDiv(p.sweeps[axis].Out, patchSide) }

// blocks finds the output pixels of a block of rows.
type blocks struct {
	patched               bool
	patches               [2]ptx.Divisor
	pixels, height, width ptx.Value
}

func declareBlocks[P posed](t *kernel.Template[P], patched bool) blocks {
	b := blocks{patched: patched, pixels: t.Int(func(p P) int { return p.conv().pixels })}
	if patched {
		for axis := range b.patches {
			b.patches[axis] = t.Divisor(func(p P) int { return p.conv().patches(axis) })
		}
		b.height, b.width = t.Int(func(p P) int { return p.conv().sweeps[0].Out }), t.Int(func(p P) int { return p.conv().sweeps[1].Out })
	}
	return b
}

// declareOrder returns the emitter of the i-th of count numbers, which may run backwards.
func declareOrder[P any](t *kernel.Template[P], of func(P) (count int, backwards bool)) func(i ptx.Value) ptx.Value {
	nth := func(p P, i int) int {
		if count, backwards := of(p); backwards {
			return count - 1 - i
		}
		return i
	}
	first, step := t.Int(func(p P) int { return nth(p, 0) }), t.Int(func(p P) int { return nth(p, 1) - nth(p, 0) })
	return func(i ptx.Value) ptx.Value { return i.MulAdd(step, first) }
}

// patch returns the image and the first pixel of a square.
func (b blocks) patch(block ptx.Value) (image, y, x ptx.Value) {
	band, x := b.patches[1].DivMod(block)
	image, y = b.patches[0].DivMod(band)
	return image, y.Mul(patchSide), x.Mul(patchSide)
}

// ownRows lists the two rows of a block whose sums a thread holds.
func (b blocks) ownRows(block, warp, channel ptx.Value) (rows []row) {
	for half := range 2 {
		line := warp.And(3).MulAdd(16, warp.Builder().Lane().Shr(2)).Add(8 * half)
		if !b.patched {
			pixel := block.MulAdd(blockRows, line)
			rows = append(rows, row{pixel, pixel.Lt(b.pixels), channel})
			continue
		}
		image, y, x := b.patch(block)
		down, across := line.DivMod(patchSide)
		y, x = y.Add(down), x.Add(across)
		pixel := image.MulAdd(b.height, y).MulAdd(b.width, x)
		rows = append(rows, row{pixel, ptx.All(y.Lt(b.height), x.Lt(b.width), pixel.Lt(b.pixels)), channel})
	}
	return rows
}

// warm fetches count blocks of an operandMap into the cache.
func (b blocks) warm(operand ptx.TensorMap, block ptx.Value, count int, column any) {
	if !b.patched {
		operand.Warm(column, block.Mul(blockRows))
		return
	}
	for i := range count {
		image, y, x := b.patch(block.Add(i))
		operand.Warm(column, x, y, image)
	}
}

// streams reports whether the copy engine can address the view as it does the input.
func streams(v plan.View) bool {
	_, pitched := v.Pitch()
	return pitched && v.DType.Size() <= 4 && pitchBytes(v)%vectorBytes == 0 && v.Offset*v.DType.Size()%vectorBytes == 0
}

// pixelMap describes a view as rows of pixels or, if spatial, by its own axes.
func pixelMap(v plan.View, spatial bool) kernel.TensorMap {
	spec := driver.TensorMapSpec{ElementSize: v.DType.Size(), Dims: []int{v.Shape[1]}}
	extents := []int{v.Shape.Size() / v.Shape[1]}
	if spatial {
		extents = slices.Concat(v.Shape[:1], v.Shape[2:])
	}
	stride := pitchBytes(v)
	for _, extent := range slices.Backward(extents) {
		spec.Dims, spec.Strides, stride = append(spec.Dims, extent), append(spec.Strides, stride), stride*extent
	}
	return kernel.TensorMap{Memory: kernel.MemoryOf(v), Spec: spec}
}

// operandMap has a box of that many rows or, if patched, of one square.
func operandMap(v plan.View, patched bool, rows, columns int) kernel.TensorMap {
	m := pixelMap(v, patched)
	if m.Spec.Box = []int{columns, rows}; patched {
		m.Spec.Box = []int{columns, patchSide, patchSide, 1}
	}
	return m
}

// halo is a filter of stride one, by rows and by columns. A square of
// pixels is loaded once, with its border, and each tap is a shifted view of it.
type halo struct{ Kernel, Dilation [2]int }

func (p *problem) halo() (halo, bool) {
	y, x := p.sweeps[0], p.sweeps[1]
	return halo{[2]int{y.Kernel, x.Kernel}, [2]int{y.Dilation, x.Dilation}},
		len(p.sweeps) == 2 && y.Stride*x.Stride == 1 && p.taps > 1 && p.taps <= maxHaloTaps
}

// side is the extent of a square with its border.
func (h halo) side(axis int) int { return patchSide + (h.Kernel[axis]-1)*h.Dilation[axis] }
func (h halo) pixels() int       { return h.side(0) * h.side(1) }
func (h halo) taps() int         { return max(1, h.Kernel[0]*h.Kernel[1]) }

// inputMap loads depth bytes of each pixel.
func (h halo) inputMap(in plan.View, depth int) kernel.TensorMap {
	m := pixelMap(in, true)
	m.Spec.Swizzle, m.Spec.Box = depth, []int{depth / in.DType.Size(), h.side(1), h.side(0), 1}
	return m
}

// view returns the rows of the first tap in a loaded square, and how far on each tap's are.
func (h halo) view(loaded ptx.Matrix, depth int) (rows ptx.Matrix, shifts []int) {
	for tap := range h.taps() {
		shifts = append(shifts, (tap/h.Kernel[1]*h.Dilation[0]*h.side(1)+tap%h.Kernel[1]*h.Dilation[1])*depth)
	}
	return loaded.Spaced(h.side(1) * depth), shifts
}
