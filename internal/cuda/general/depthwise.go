package general

import (
	"fmt"
	"math"
	"slices"

	"github.com/octane/octane/internal/cuda/kernel"
	"github.com/octane/octane/internal/cuda/ptx"
	"github.com/octane/octane/internal/ops"
	"github.com/octane/octane/internal/plan"
	"github.com/octane/octane/internal/tensor"
)

const (
	depthwiseThreads = 128
	// maxDepthwiseTaps bounds the unrolled code. It also keeps sums of codes exact in float32.
	maxDepthwiseTaps = 128
	maxDepthwiseSums = 64 // that a thread holds
)

// stencil is a depthwise window along one axis, and the outputs that a thread makes along it.
type stencil struct{ taps, stride, dilation, tile int }

// reads lists the inputs that the tile needs, counted from its first.
func (s stencil) reads() []int {
	var inputs []int
	for i := range s.tile * s.taps {
		inputs = append(inputs, i/s.taps*s.stride+i%s.taps*s.dilation)
	}
	slices.Sort(inputs)
	return slices.Compact(inputs)
}

// tap is the one by which an output reads an input, or -1.
func (s stencil) tap(output, input int) int {
	if distance := input - output*s.stride; distance >= 0 && distance%s.dilation == 0 && distance/s.dilation < s.taps {
		return distance / s.dilation
	}
	return -1
}

// depthwiseConfig gives each thread a tile of pixels, for a vector of channels. It reads each pixel that the tile needs once.
//
// Codes are multiplied four at a time: the thread transposes a band of four rows, so that a word holds
// one channel of a column of them, and takes its dot product with a word of the taps that meet those rows.
type depthwiseConfig struct {
	arch          ptx.Arch
	data          access
	pitch         int // of the data's pixels, in bytes; known here, it makes the addresses along a row constants
	rows, columns stencil
	scaled        bool
	// A thread that walks makes tile after tile along a row. It keeps its weights and the columns that tiles share, and loads a tile ahead.
	walks bool
	ending
}

// pattern names, for each row of a band, the tap that an output has there, or -1.
type pattern [wordBytes]int

func (c depthwiseConfig) dots() bool { return c.data.dtype.IsQuantized() && c.data.wordsPerRun() > 0 }

func (c depthwiseConfig) bands() [][]int {
	if c.dots() {
		return slices.Collect(slices.Chunk(c.rows.reads(), wordBytes))
	}
	return slices.Collect(slices.Chunk(c.rows.reads(), 1))
}

// eachProduct visits the outputs of a tile that read from a column of a band.
func (c depthwiseConfig) eachProduct(band []int, column int, visit func(output int, p pattern)) {
	none := pattern{-1, -1, -1, -1}
	for output := range c.rows.tile * c.columns.tile {
		p, x := none, c.columns.tap(output%c.columns.tile, column)
		for i, row := range band {
			if y := c.rows.tap(output/c.columns.tile, row); x >= 0 && y >= 0 {
				p[i] = y*c.columns.taps + x
			}
		}
		if p != none {
			visit(output, p)
		}
	}
}

// patterns lists the distinct patterns, and counts the products.
func (c depthwiseConfig) patterns() (distinct []pattern, products int) {
	for _, band := range c.bands() {
		for _, column := range c.columns.reads() {
			c.eachProduct(band, column, func(_ int, p pattern) {
				if products++; !slices.Contains(distinct, p) {
					distinct = append(distinct, p)
				}
			})
		}
	}
	return distinct, products
}

// The packed constants have a word for each channel in each of these rows.
const (
	biasRow = iota
	scaleRow
	firstPatternRow
)

func (c depthwiseConfig) pack(in []plan.View, patterns []pattern) *kernel.Packed {
	type key struct {
		sources     [ops.InScale + 1]*tensor.Tensor
		arrangement string
	}
	k, dots := key{arrangement: fmt.Sprint(patterns, c.dots())}, c.dots()
	for i, v := range in[ops.InWeights:] {
		k.sources[i], k.arrangement = v.Buffer.Const, fmt.Sprint(k.arrangement, v.Layout)
	}
	return &kernel.Packed{Key: k, Make: func() []byte {
		sources := each(in[ops.InWeights:], func(v plan.View) *tensor.Tensor { return v.Buffer.Const.Select(v.Layout) })
		weights, channels := sources[0], sources[0].Shape()[0]
		words, taps := make([]uint32, (firstPatternRow+len(patterns))*channels), weights.Len()/channels
		for row, source := range sources[1:] {
			copy(words[row*channels:], tensor.Reinterpret[uint32](source.Bytes()))
		}
		for i := range len(patterns) * channels {
			word := &words[firstPatternRow*channels+i]
			for place, tap := range patterns[i/channels] {
				switch at := i%channels*taps + tap; {
				case tap < 0:
				case dots:
					*word |= uint32(weights.Bits(at)) << (8 * place)
				default:
					*word = math.Float32bits(float32(weights.Float(at)))
				}
			}
		}
		return tensor.Reinterpret[byte](words)
	}}
}

func depthwiseTactics(step *plan.Step, op ops.Conv, target kernel.Target) (tactics []kernel.Tactic) {
	data, out := step.In[ops.InData], step.Out[0]
	sweeps, err := op.Sweeps(data.Shape)
	if err != nil || len(sweeps) != 2 || op.Fill != nil || op.Groups != data.Shape[1] || op.Groups != out.Shape[1] ||
		tensor.Shape(op.Kernel).Size() > maxDepthwiseTaps || step.In[ops.InBias].DType != tensor.Float32 ||
		slices.ContainsFunc(step.In[ops.InWeights:], func(v plan.View) bool { return v.Buffer.Kind != plan.Constant }) {
		return nil
	}
	f, constants := epilogueOf(step)
	y, x := sweeps[0], sweeps[1]
	for _, width := range widths(op.Groups, vectorBytes/data.DType.Size(), target) {
		j := job{results: pixelsFirst(resultsOf(step), width), constants: constants, inputs: pixelsFirst(step.In[:1], width), sweeps: sweeps}
		c := depthwiseConfig{
			arch: target.Arch, data: accessOf(j.inputs[0]), pitch: data.Strides[3] * data.DType.Size(),
			scaled: len(step.In) > ops.InScale, ending: newEnding(f, &j),
		}
		for _, shape := range depthwiseShapes {
			c.rows, c.columns = stencil{y.Kernel, y.Stride, y.Dilation, shape.rows}, stencil{x.Kernel, x.Stride, x.Dilation, shape.columns}
			c.walks = shape.walk > shape.columns
			name := fmt.Sprintf("depthwise %dx%d x%d, %d along", shape.rows, shape.columns, width, shape.walk)
			if shape.rows*shape.columns*width > maxDepthwiseSums || shape.rows > y.Out || shape.walk >= 2*x.Out || !target.Wants(name) {
				continue
			}
			j.numbers = []int{shape.walk}
			j.tiles = tensor.Shape{out.Shape[0], plan.CeilDiv(y.Out, shape.rows), plan.CeilDiv(x.Out, shape.walk), op.Groups / width}
			tactics = append(tactics, c.tactics(name, step, j, target)...)
		}
	}
	return tactics
}

// depthwiseShapes lists tiles, and how many outputs along a row a thread makes in all.
var depthwiseShapes = []struct{ rows, columns, walk int }{
	{1, 1, 1}, {1, 2, 2}, {2, 2, 2}, {1, 4, 4}, {2, 4, 4}, {1, 7, 7}, {2, 7, 7},
	{1, 2, 14}, {2, 2, 14}, {1, 4, 28}, {2, 2, 28}, {2, 4, 28}, {2, 4, 56},
}

// tactics is empty if the thread would run out of registers.
func (c depthwiseConfig) tactics(name string, step *plan.Step, j job, target kernel.Target) []kernel.Tactic {
	patterns, products := c.patterns()
	width, rows, outputs := c.width(), len(c.rows.reads()), c.rows.tile*c.columns.tile
	kept, fresh := c.overlap()
	words, unpacking := plan.CeilDiv(width*c.data.dtype.Size(), wordBytes), width
	if c.dots() {
		unpacking = width / 2
	}
	const maxRegisters = 190
	weights := (firstPatternRow + len(patterns)) * width
	if c.walks && weights+outputs*width+words*rows*(len(kept)+2*len(fresh)) > maxRegisters {
		return nil
	}
	perColumn, tiles := rows*(4+unpacking), plan.CeilDiv(min(j.numbers[0], j.shape()[2]), c.columns.tile)
	instructions := 80 + weights/2 + len(kept)*perColumn + tiles*(len(fresh)*perColumn+products*width+outputs*(c.instructions()-width))
	cost := estimate(target, step.Traffic(), j.tiles.Size(), instructions)
	cost *= 1 + 0.1*float64(width/4-1) // wide vectors take the registers of further warps
	return []kernel.Tactic{{Name: name, Cost: cost, Launches: func() []kernel.Launch {
		j.packed = c.pack(step.In, patterns)
		return []kernel.Launch{launch(c, &j, plan.CeilDiv(j.tiles.Size(), depthwiseThreads), 0)}
	}}}
}

// advance is the distance from one tile's input columns to the next's.
func (c depthwiseConfig) advance() int { return c.columns.tile * c.columns.stride }

// overlap divides a tile's input columns into those that the tile before it has read, and the rest.
func (c depthwiseConfig) overlap() (kept, fresh []int) {
	reads := c.columns.reads()
	for _, column := range reads {
		if c.walks && slices.Contains(reads, column+c.advance()) {
			kept = append(kept, column)
		} else {
			fresh = append(fresh, column)
		}
	}
	return kept, fresh
}
