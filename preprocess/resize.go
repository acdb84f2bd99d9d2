package preprocess

import (
	"image"
	"math"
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
const (
	weightBits = 22
	weightHalf = 1 << (weightBits - 1)
)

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

	// Rows that have been resized in width wait in a ring until the last output row has read them.
	stride, depth := 4*len(columns), 0
	for _, t := range rows {
		depth = max(depth, len(t.weights))
	}
	ring := make([]uint8, depth*stride)
	narrowed := func(y int) []uint8 { return ring[y%depth*stride:][:stride] }

	out := image.NewNRGBA(window)
	sums := make([]int32, stride)
	next := 0
	for i, t := range rows {
		for next = max(next, t.first); next < t.first+len(t.weights); next++ {
			resizeRow(narrowed(next), src.Pix[next*src.Stride:], columns)
		}
		clear(sums)
		for j, w := range t.weights {
			for x, v := range narrowed(t.first + j)[:len(sums)] {
				sums[x] += w * int32(v)
			}
		}
		row := out.Pix[out.PixOffset(inside.Min.X, inside.Min.Y+i):][:len(sums)]
		for x, sum := range sums {
			row[x] = weighted(sum)
		}
	}
	return out
}

func resizeRow(dst, src []uint8, columns []taps) {
	for x, t := range columns {
		var r, g, b int32
		for j, w := range t.weights {
			p := src[4*(t.first+j):][:3]
			r, g, b = r+w*int32(p[0]), g+w*int32(p[1]), b+w*int32(p[2])
		}
		p := dst[4*x:][:3]
		p[0], p[1], p[2] = weighted(r), weighted(g), weighted(b)
	}
}

func weighted(sum int32) uint8 { return clamp((sum + weightHalf) >> weightBits) }

func clamp(v int32) uint8 { return uint8(min(max(v, 0), 255)) }
