package cpu

import (
	"iter"
	"slices"

	"github.com/octane/octane/internal/ops"
	"github.com/octane/octane/internal/plan"
	"github.com/octane/octane/internal/tensor"
)

// pixelAxis is a window's path along the batch or a spatial axis.
type pixelAxis struct {
	ops.Sweep
	stride int // in the input, in bytes
}

// isPadded reports whether a tap falls outside the input.
func (a pixelAxis) isPadded() bool { return a.Before > 0 || (a.Out-1)*a.Stride+a.Extent() > a.In }

// pixelAxes lists the axes of a window over x. A window of one tap on every pixel has only one.
func pixelAxes(w ops.Window, x plan.View) []pixelAxis {
	plain := func(count, stride int) pixelAxis {
		return pixelAxis{ops.Sweep{In: count, Out: count, Kernel: 1, Stride: 1, Dilation: 1}, stride * x.DType.Size()}
	}
	sweeps, _ := w.Sweeps(x.Shape) // the graph's builder has checked them
	all, pointwise := []pixelAxis{plain(x.Shape[0], x.Strides[0])}, true
	for i, s := range sweeps {
		a := pixelAxis{s, x.Strides[2+i] * x.DType.Size()}
		all, pointwise = append(all, a), pointwise && s.Kernel == 1 && s.Stride == 1 && !a.isPadded()
	}
	if pitch, ok := x.Pitch(); ok && pointwise {
		return []pixelAxis{plain(x.Shape.Size()/x.Shape[1], pitch)}
	}
	return all
}

// isVast reports a window whose taps or padding are too many to list or to stage.
func isVast(w ops.Window, x plan.View) bool {
	const mostTaps = 1 << 24
	sweeps, _ := w.Sweeps(x.Shape)
	padded := slices.Clone(x.Shape)
	for i, s := range sweeps {
		padded[2+i] = (s.Out-1)*s.Stride + s.Extent()
	}
	return padded.Check() != nil || tensor.Shape(w.Kernel).Size() > mostTaps
}

// pixelGrid has a row for each pixel of N x C x ... data.
func pixelGrid(v plan.View) grid {
	g := grid{rows: []int{0}, columns: []int{1}}
	for axis := 2; axis < len(v.Shape); axis++ {
		g.rows = append(g.rows, axis)
	}
	return g
}

// boxing cuts the output's pixels into boxes: whole along the axes after split,
// step long on that one, and one long before it. So a box's pixels are consecutive.
type boxing struct {
	axes        []pixelAxis
	split, step int
}

func (b boxing) extent(axis int) int {
	switch {
	case axis < b.split:
		return 1
	case axis == b.split:
		return b.step
	}
	return b.axes[axis].Out
}

// pixels is the size of a box that is not cut short.
func (b boxing) pixels() int {
	pixels := 1
	for axis := range b.axes {
		pixels *= b.extent(axis)
	}
	return pixels
}

func (b boxing) count() int {
	count := plan.CeilDiv(b.axes[b.split].Out, b.step)
	for _, a := range b.axes[:b.split] {
		count *= a.Out
	}
	return count
}

// box is a range of outputs along each axis.
type box [tensor.MaxRank]span

// box fills in the i-th box and returns its pixels.
func (b boxing) box(i int, box *box) span {
	pixels, below := span{count: 1}, 1
	for axis := len(b.axes) - 1; axis >= 0; axis-- {
		out := b.axes[axis].Out
		if box[axis] = (span{0, out}); axis <= b.split {
			pieces := plan.CeilDiv(out, b.extent(axis))
			box[axis], i = piece(i%pieces, b.extent(axis), out), i/pieces
		}
		pixels = span{pixels.first + box[axis].first*below, pixels.count * box[axis].count}
		below *= out
	}
	return pixels
}

// boxings yields boxes of at most limit pixels that divide an axis evenly, roughly from the largest down.
func boxings(axes []pixelAxis, limit, tileHeight int) iter.Seq[boxing] {
	return func(yield func(boxing) bool) {
		for split, a := range axes {
			inner := boxing{axes, split, 1}.pixels()
			if inner > limit {
				continue
			}
			for step := range shares(a.Out, limit/inner) {
				whole := min(a.Out, plan.RoundUp(step, tileHeight))
				if inner == 1 && whole != step && !yield(boxing{axes, split, whole}) || !yield(boxing{axes, split, step}) {
					return
				}
			}
		}
	}
}
