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
	if err != nil || len(sweeps) != 2 || op.Groups != data.Shape[1] || op.Groups != out.Shape[1] ||
		tensor.Shape(op.Kernel).Size() > maxDepthwiseTaps || step.In[ops.InBias].DType != tensor.Float32 ||
		slices.ContainsFunc(step.In[ops.InWeights:], func(v plan.View) bool { return v.Buffer.Kind != plan.Constant }) {
		return nil
	}
	f, constants := epilogueOf(step)
	y, x, widest := sweeps[0], sweeps[1], widths(op.Groups, vectorBytes/data.DType.Size())[0]
	for width := widest; width >= min(widest, 4); width /= 2 {
		for _, tile := range [][2]int{{1, 1}, {1, 2}, {2, 2}, {1, 4}, {2, 4}, {1, 7}, {2, 7}, {4, 4}} {
			if tile[0]*tile[1]*width > maxDepthwiseSums || tile[0] > y.Out || tile[1] > x.Out {
				continue
			}
			j := &job{results: pixelsFirst(resultsOf(step), width), constants: constants, inputs: pixelsFirst(step.In[:1], width), sweeps: sweeps}
			j.tiles = tensor.Shape{out.Shape[0], plan.CeilDiv(y.Out, tile[0]), plan.CeilDiv(x.Out, tile[1]), op.Groups / width}
			c := depthwiseConfig{
				target.Arch, accessOf(j.inputs[0]), data.Strides[3] * data.DType.Size(), stencil{y.Kernel, y.Stride, y.Dilation, tile[0]},
				stencil{x.Kernel, x.Stride, x.Dilation, tile[1]}, len(step.In) > ops.InScale, newEnding(f, j),
			}
			tactics = append(tactics, c.tactic(step, j, target))
		}
	}
	return tactics
}

func (c depthwiseConfig) tactic(step *plan.Step, j *job, target kernel.Target) kernel.Tactic {
	patterns, products := c.patterns()
	width, pixels := c.width(), len(c.rows.reads())*len(c.columns.reads())
	unpacking := width
	if c.dots() {
		unpacking = width / 2
	}
	instructions := 50 + len(patterns)*width + pixels*(5+unpacking) + products*width + c.rows.tile*c.columns.tile*(2*width+c.instructions())
	return kernel.Tactic{
		Name: fmt.Sprintf("depthwise %dx%d x%d", c.rows.tile, c.columns.tile, width),
		Cost: estimate(target, step.Traffic(), j.tiles.Size(), instructions),
		Launches: func() []kernel.Launch {
			j.packed = c.pack(step.In, patterns)
			return []kernel.Launch{launch(c, j, plan.CeilDiv(j.tiles.Size(), depthwiseThreads), 0)}
		},
	}
}

func (c depthwiseConfig) generate() generator {
	g := newGenerator("depthwise", c.arch, depthwiseThreads)
	data, end := g.input(c.data, 0), g.epilogue(c.ending)
	tile := g.eachPoint(c.rank(), tilesOf)
	image, top, left, channels := tile[0], tile[1].Mul(c.rows.tile), tile[2].Mul(c.columns.tile), tile[3]
	constants := c.constants(g, channels)
	patterns, _ := c.patterns()
	const maxEarly = 48 // registers for weights that are loaded while the previous kernel runs
	for row := range min(firstPatternRow+len(patterns), maxEarly/c.width()) {
		constants(row)
	}
	common := end.begin([]ptx.Value{image, top, left, channels}, 1, 2)
	g.AwaitPrevious()

	sums := c.sum(g, data, []ptx.Value{image, top, left, channels}, func(p pattern) []ptx.Value {
		return constants(firstPatternRow + slices.Index(patterns, p))
	})
	bias, scale := constants(biasRow), constants(scaleRow)
	height, width := g.Int(func(j *job) int { return j.shape()[1] }), g.Int(func(j *job) int { return j.shape()[2] })
	for output, vector := range sums {
		y, x := top.Add(output/c.columns.tile), left.Add(output%c.columns.tile)
		g.If(y.Lt(height).And(x.Lt(width)), func() {
			common.at(image, y, x, channels).finish(each(sequence(0, c.width()), func(i int) ptx.Value {
				if c.scaled {
					return vector[i].Convert(ptx.F32).MulAdd(scale[i].As(ptx.F32), bias[i].As(ptx.F32))
				}
				return vector[i].Add(bias[i].As(ptx.F32))
			}))
		})
	}
	return g
}

// constants returns a function that gives the thread's words of a packed row, loading them on first use.
func (c depthwiseConfig) constants(g generator, channels ptx.Value) func(row int) []ptx.Value {
	width := c.width()
	base := ptx.Constant(g.Pointer(func(j *job) kernel.Memory { return kernel.Memory{Packed: j.packed} })).Index(channels, wordBytes*width)
	rowBytes := g.Int(func(j *job) int { return wordBytes * width * j.tiles[3] })
	words := g.words(tensor.Uint32, width)
	loaded := map[int][]ptx.Value{}
	return func(row int) []ptx.Value {
		if loaded[row] == nil {
			loaded[row] = words.load(base.Index(rowBytes, row))
		}
		return loaded[row]
	}
}

// sum returns a vector for each pixel of the tile with the given first output.
func (c depthwiseConfig) sum(g generator, data port, first []ptx.Value, weights func(pattern) []ptx.Value) [][]ptx.Value {
	y, x := g.sweep(0), g.sweep(1)
	top, left := first[1].Mul(c.rows.stride).Sub(y.before), first[2].Mul(c.columns.stride).Sub(x.before)
	r := newReducer(ops.Sum, tensor.Float32)
	if c.dots() {
		r = newReducer(ops.Sum, tensor.Int32)
	}
	sums := each(make([]int, c.rows.tile*c.columns.tile), func(int) []ptx.Value { return r.start(g.Builder, c.width()) })
	for _, band := range c.bands() {
		starts := each(band, func(row int) ptx.Address { return data.at(first[0], top.Add(row), left, first[3]) })
		for _, column := range c.columns.reads() {
			pixels := each(sequence(0, len(band)), func(i int) vector {
				return data.fetch(starts[i].At(column*c.pitch), top.Add(band[i]).Lt(y.in).And(left.Add(column).Lt(x.in)))
			})
			factors := c.factors(pixels)
			c.eachProduct(band, column, func(output int, p pattern) {
				for i, weight := range weights(p) {
					if sum := sums[output][i]; c.dots() {
						ptx.Dot4(sum, factors[i], kernel.TypeOf(c.data.dtype), weight, ptx.S8)
					} else {
						sum.Set(factors[i].MulAdd(weight.As(ptx.F32), sum))
					}
				}
			})
		}
	}
	return sums
}

// factors returns, for each channel, what the weights multiply of a band's column.
func (c depthwiseConfig) factors(pixels []vector) (factors []ptx.Value) {
	if !c.dots() {
		return convert(pixels[0].elements(), c.data.dtype, tensor.Float32)
	}
	for word := range pixels[0].registers {
		row := func(i int) ptx.Value { return pixels[min(i, len(pixels)-1)].registers[word] } // missing rows meet zero weights
		for _, interleave := range []int{0x5140, 0x7362} {
			upper, lower := row(0).Permute(row(1), interleave), row(2).Permute(row(3), interleave)
			factors = append(factors, upper.Permute(lower, 0x5410), upper.Permute(lower, 0x7632))
		}
	}
	return factors
}
