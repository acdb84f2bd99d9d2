package preprocess

import (
	"image"
	"math"
	"unsafe"

	"github.com/octane/octane/internal/cpu/simd"
)

// kernel is a resampling filter, which is zero from its radius outwards.
type kernel struct {
	radius float64
	at     func(distance float64) float64
}

var kernels = map[Filter]kernel{
	"":       {1, triangle},
	Bilinear: {1, triangle},
	Bicubic:  {2, catmullRom},
	Lanczos:  {3, func(x float64) float64 { return sinc(x) * sinc(x/3) }},
}

func triangle(x float64) float64 { return 1 - x }

func catmullRom(x float64) float64 {
	if x < 1 {
		return (1.5*x-2.5)*x*x + 1
	}
	return ((2.5-0.5*x)*x-4)*x + 2
}

func sinc(x float64) float64 {
	if x == 0 {
		return 1
	}
	return math.Sin(math.Pi*x) / (math.Pi * x)
}

// Weights have as many fraction bits as Pillow's, and each pass rounds to 8 bits as Pillow's
// does, so that the pixels are the same.
const weightBits = simd.WeightBits

// taps are the weights that one output pixel gives to the source pixels from first on.
type taps struct {
	first   int
	weights []int32
}

// taps serves the outputs in [begin, end) of an axis that is resized from source to target pixels.
func (k kernel) taps(source, target, begin, end int) []taps {
	step := float64(source) / float64(target)
	stretch := max(step, 1)
	all := make([]taps, end-begin)
	var weights []float64
	for i := range all {
		if source == target {
			all[i] = taps{begin + i, []int32{1 << weightBits}}
			continue
		}
		centre := (float64(begin+i) + 0.5) * step
		first := max(int(centre-k.radius*stretch+0.5), 0)
		last := min(int(centre+k.radius*stretch+0.5), source)
		sum := 0.0
		weights = weights[:0]
		for x := first; x < last; x++ {
			w := k.at(min(math.Abs(float64(x)+0.5-centre)/stretch, k.radius))
			weights, sum = append(weights, w), sum+w
		}
		all[i] = taps{first, make([]int32, len(weights))}
		for j, w := range weights {
			all[i].weights[j] = int32(math.Round(w / sum * (1 << weightBits)))
		}
	}
	return all
}

// resize returns a window of src resized to height by width. It computes nothing outside the
// window, and what lies outside the image is black.
func resize(src *image.NRGBA, height, width int, window image.Rectangle, k kernel) *image.NRGBA {
	inside := window.Intersect(image.Rect(0, 0, width, height))
	columns := k.taps(src.Rect.Dx(), width, inside.Min.X, inside.Max.X)
	rows := k.taps(src.Rect.Dy(), height, inside.Min.Y, inside.Max.Y)

	// Rows that have been resized in width wait in a buffer until the last output row has read them.
	stride, depth := 4*len(columns), 0
	for _, t := range rows {
		depth = max(depth, len(t.weights))
	}
	r, out := newResizer(src, columns), image.NewNRGBA(window)
	narrowed := make([]uint8, (depth+r.strip)*stride)
	first, next := 0, 0 // the rows that it holds
	for i, t := range rows {
		for next < t.first+len(t.weights) {
			next = max(next, t.first)
			kept := copy(narrowed, narrowed[min((t.first-first)*stride, len(narrowed)):][:(next-t.first)*stride])
			first, next = t.first, next+r.narrow(narrowed[kept:], next)
		}
		r.weigh(out.Pix[out.PixOffset(inside.Min.X, inside.Min.Y+i):][:stride], narrowed[(t.first-first)*stride:], t.weights)
	}
	return out
}

// resizer works on whole rows with vectors. To resize in width, it turns a strip of rows into columns.
type resizer struct {
	src             *image.NRGBA
	columns         []taps
	strip           int
	turned, resized []uint8
	kernel          simd.Kernel
	mover           *simd.Mover
	block           simd.Block
}

func newResizer(src *image.NRGBA, columns []taps) *resizer {
	set, strip := simd.Available()[0], min(32, src.Rect.Dy())
	return &resizer{
		src: src, columns: columns, strip: strip, turned: make([]uint8, 4*strip*src.Rect.Dx()), resized: make([]uint8, 4*strip*len(columns)),
		kernel: set.Named(simd.Weigh), mover: set.Mover(4),
	}
}

func address[T any](memory []T) unsafe.Pointer { return unsafe.Pointer(&memory[0]) }

// weigh sums rows of src, which are as long as dst.
func (r *resizer) weigh(dst, src []uint8, weights []int32) {
	r.block = simd.Block{Rows: len(weights), Columns: len(dst), Dst: address(dst), A: address(src[:len(weights)*len(dst)]), AStride: len(dst), Table: address(weights)}
	r.kernel(&r.block)
}

// transpose mirrors rows of src, of width pixels, into dst.
func (r *resizer) transpose(dst, src []uint8, stride, rows, width int) {
	_, _ = dst[4*rows*width-1], src[(rows-1)*stride+4*width-1]
	r.mover.Move(&r.block, simd.Strided{Start: address(dst), Row: 4 * rows, Column: 4}, simd.Strided{Start: address(src), Row: 4, Column: stride}, width, rows)
}

// narrow resizes a strip of rows in width, from row y on, and returns how many.
func (r *resizer) narrow(dst []uint8, y int) int {
	rows := min(r.strip, r.src.Rect.Dy()-y)
	r.transpose(r.turned, r.src.Pix[y*r.src.Stride:], r.src.Stride, rows, r.src.Rect.Dx())
	for x, t := range r.columns {
		r.weigh(r.resized[4*rows*x:][:4*rows], r.turned[4*rows*t.first:], t.weights)
	}
	r.transpose(dst, r.resized, 4*rows, len(r.columns), rows)
	return rows
}
