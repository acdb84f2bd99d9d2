package general

import (
	"slices"

	"github.com/octane/octane/internal/cuda/kernel"
	"github.com/octane/octane/internal/cuda/ptx"
	"github.com/octane/octane/internal/ops"
	"github.com/octane/octane/internal/tensor"
)

// depthwiseKernel is a depthwiseConfig being generated.
type depthwiseKernel struct {
	generator
	depthwiseConfig
	constants func(row int) []ptx.Value
	in        port
	// For each input row of the thread: where it would have its column zero, and whether it exists.
	starts map[int]ptx.Address
	inside map[int]ptx.Value
}

// strip is what a thread holds of an input column: for each band, a vector for each row or, once prepared for dot products, one of words.
type strip [][]vector

func (c depthwiseConfig) generate() generator {
	k := &depthwiseKernel{generator: newGenerator("depthwise", c.arch, depthwiseThreads), depthwiseConfig: c, starts: map[int]ptx.Address{}, inside: map[int]ptx.Value{}}
	k.in = k.input(c.data, 0)
	y, x, walk, point := k.sweep(0), k.sweep(1), k.number(0), k.eachPoint(c.rank(), tilesOf)
	image, top, left, channels := point[0], point[1].Mul(c.rows.tile), point[2].Mul(walk), point[3]
	right := left.Add(walk).Min(k.Int(func(j *job) int { return j.shape()[2] }))
	for _, row := range c.rows.reads() {
		input := top.Mul(c.rows.stride).Sub(y.before).Add(row)
		k.starts[row], k.inside[row] = k.in.at(image, input, ptx.Value{}, channels), input.Lt(y.in)
	}
	k.loadConstants(channels)
	end, height := k.epilogue(c.ending).begin([]ptx.Value{image, top, left, channels}, 1, 2), k.Int(func(j *job) int { return j.shape()[1] })
	k.AwaitPrevious()

	kept, fresh := c.overlap()
	first := left.Mul(c.columns.stride).Sub(x.before)
	strips, ahead := map[int]strip{}, k.fetch(first, fresh, x.in)
	for i, s := range k.fetch(first, kept, x.in) {
		strips[kept[i]] = k.prepare(s)
	}
	tile := func(left ptx.Value) {
		for i, s := range ahead {
			strips[fresh[i]] = k.prepare(s)
		}
		if c.walks {
			next := left.Add(c.columns.tile)
			for i, s := range k.fetch(next.Mul(c.columns.stride).Sub(x.before), fresh, next.Lt(right).Select(x.in, 0)) {
				ahead[i].set(s)
			}
		}
		sums := k.sum(strips)
		for _, column := range kept {
			strips[column].set(strips[column+c.advance()])
		}
		for output, vector := range sums {
			y, x := top.Add(output/c.columns.tile), left.Add(output%c.columns.tile)
			k.If(y.Lt(height).And(x.Lt(right)), func() { end.at(image, y, x, channels).finish(k.scale(vector)) })
		}
	}
	if c.walks {
		k.Repeat(left, right, c.columns.tile, tile)
	} else {
		tile(left)
	}
	return k.generator
}

// loadConstants loads what is worth the registers while the previous kernel still runs, and the rest on first use.
func (k *depthwiseKernel) loadConstants(channels ptx.Value) {
	const maxEarly = 48
	width := k.width()
	base := ptx.Constant(k.Pointer(func(j *job) kernel.Memory { return kernel.Memory{Packed: j.packed} })).Index(channels, wordBytes*width)
	rowBytes := k.Int(func(j *job) int { return wordBytes * width * j.tiles[3] })
	words, loaded := k.words(tensor.Uint32, width), map[int][]ptx.Value{}
	k.constants = func(row int) []ptx.Value {
		if loaded[row] == nil {
			loaded[row] = words.load(base.Index(rowBytes, row))
		}
		return loaded[row]
	}
	patterns, _ := k.patterns()
	for row := range firstPatternRow + len(patterns) {
		if k.walks || row < firstPatternRow || row*width < maxEarly {
			k.constants(row)
		}
	}
}

// fetch loads the columns at some distances from the first, with zeros for those that are not below the limit.
func (k *depthwiseKernel) fetch(first ptx.Value, columns []int, limit ptx.Value) []strip {
	return each(columns, func(column int) strip {
		exists := first.Add(column).Lt(limit)
		return each(k.bands(), func(band []int) []vector {
			return each(band, func(row int) vector {
				return k.in.fetch(k.starts[row].Index(first.As(ptx.S32), k.pitch).At(column*k.pitch), k.inside[row].And(exists))
			})
		})
	})
}

// prepare moves a strip to new registers. For dot products it transposes each band, to a word for each channel.
func (k *depthwiseKernel) prepare(s strip) strip {
	return each(s, func(rows []vector) []vector {
		prepared := rows[0]
		if !k.dots() {
			prepared.registers = each(prepared.registers, func(v ptx.Value) ptx.Value { return k.Var(v.Type, v) })
			return []vector{prepared}
		}
		prepared.registers = nil
		for word := range rows[0].registers {
			row := func(i int) ptx.Value { return rows[min(i, len(rows)-1)].registers[word] } // missing rows meet zero weights
			for _, interleave := range []int{0x5140, 0x7362} {
				upper, lower := row(0).Permute(row(1), interleave), row(2).Permute(row(3), interleave)
				prepared.registers = append(prepared.registers, upper.Permute(lower, 0x5410), upper.Permute(lower, 0x7632))
			}
		}
		return []vector{prepared}
	})
}

func (s strip) set(other strip) {
	for band, rows := range s {
		for row, v := range rows {
			for i, register := range v.registers {
				register.Set(other[band][row].registers[i])
			}
		}
	}
}

// sum returns a vector for each pixel of the tile.
func (k *depthwiseKernel) sum(strips map[int]strip) [][]ptx.Value {
	r := newReducer(ops.Sum, tensor.Float32)
	if k.dots() {
		r = newReducer(ops.Sum, tensor.Int32)
	}
	patterns, _ := k.patterns()
	sums := each(make([]int, k.rows.tile*k.columns.tile), func(int) []ptx.Value { return r.start(k.Builder, k.width()) })
	for i, band := range k.bands() {
		for _, column := range k.columns.reads() {
			factors := strips[column][i][0].registers
			if !k.dots() {
				factors = convert(strips[column][i][0].elements(), k.data.dtype, tensor.Float32)
			}
			k.eachProduct(band, column, func(output int, p pattern) {
				for channel, weight := range k.constants(firstPatternRow + slices.Index(patterns, p)) {
					if sum := sums[output][channel]; k.dots() {
						ptx.Dot4(sum, factors[channel], kernel.TypeOf(k.data.dtype), weight, ptx.S8)
					} else {
						sum.Set(factors[channel].MulAdd(weight.As(ptx.F32), sum))
					}
				}
			})
		}
	}
	return sums
}

func (k *depthwiseKernel) scale(sums []ptx.Value) []ptx.Value {
	bias, scale := k.constants(biasRow), k.constants(scaleRow)
	return each(sequence(0, len(sums)), func(i int) ptx.Value {
		if k.scaled {
			return sums[i].Convert(ptx.F32).MulAdd(scale[i].As(ptx.F32), bias[i].As(ptx.F32))
		}
		return sums[i].Add(bias[i].As(ptx.F32))
	})
}
