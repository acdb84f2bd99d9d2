package conv

import (
	"github.com/octane/octane/internal/cuda/kernel"
	"github.com/octane/octane/internal/cuda/ptx"
	"github.com/octane/octane/internal/ops"
	"github.com/octane/octane/internal/plan"
	"github.com/octane/octane/internal/tensor"
)

const (
	vectorBytes = 16 // the widest load or store
	quad        = 4  // the lanes that share a row of a tensor core's results
	maxColumns  = 256

	// factorBytes is a column's share of the table. Two columns lie together, as scale, scale, bias, bias.
	factorBytes = 8
)

// filterAt is the filter whose weights go in a column. A tensor core gives lane q of a quad the
// columns 8j+2q and 8j+2q+1. In this order those are run adjacent filters, which it can store at once.
// A run of two leaves the filters in their own order.
func filterAt(column, run int) int {
	within := column % (quad * run)
	return column - within + within/2%quad*run + within/8*2 + within%2
}

// firstChannel is the first input channel that a tile of columns reads: that of its first filter's group, aligned.
func (p *problem) firstChannel(column int) int {
	return column / (p.filters / p.groups) * (p.channels / p.groups) &^ (vectorBytes/p.in.DType.Size() - 1)
}

// declareFirstChannel returns the emitter of firstChannel.
func declareFirstChannel[P posed](t *kernel.Template[P], data tensor.DType) func(column ptx.Value) ptx.Value {
	filters := t.Divisor(func(p P) int { return p.conv().filters / p.conv().groups })
	channels := t.Int(func(p P) int { return p.conv().channels / p.conv().groups })
	return func(column ptx.Value) ptx.Value {
		group, _ := filters.DivMod(column)
		return group.Mul(channels).And(-vectorBytes / data.Size())
	}
}

// window is the most channels that any tile of the given width reads, from its firstChannel on.
func (p *problem) window(columns int) int {
	most := 0
	for first := 0; first < p.filters; first += columns {
		lastGroup := (min(first+columns, p.filters) - 1) / (p.filters / p.groups)
		most = max(most, (lastGroup+1)*(p.channels/p.groups)-p.firstChannel(first))
	}
	return most
}

// packing is an arrangement of weights: for each column, for each tap, Window channels. In a grouped
// convolution those start at the firstChannel of the column's tile, and other groups' channels get zeros.
type packing struct {
	Run     int // as for filterAt
	Columns int // of a tile; there are weights for whole tiles
	Window  int // at least problem.window
}

// constantKey identifies a constant operand in every program of an engine.
type constantKey struct {
	*tensor.Tensor
	offset, size int
}

func keyOf(v plan.View) constantKey { return constantKey{v.Buffer.Const, v.Offset, v.Shape.Size()} }

func bytesOf(v plan.View) []byte { return v.Buffer.Const.Bytes()[v.Offset*v.DType.Size():] }

// weights packs the weights. Their number of columns is rounded up to whole tiles.
func (p *problem) weights(k packing) kernel.Memory {
	w := p.In[ops.InWeights]
	if p.groups == 1 && p.filters%k.Columns == 0 {
		k.Columns = p.filters // every such tactic shares one copy
	}
	type key struct {
		constantKey
		packing
		filters, groups, taps int
	}
	return kernel.Memory{Packed: &kernel.Packed{Key: key{keyOf(w), k, p.filters, p.groups, p.taps}, Make: func() []byte {
		switch w.DType.Size() {
		case 1:
			return packWeights[uint8](p, k)
		case 2:
			return packWeights[uint16](p, k)
		}
		return packWeights[uint32](p, k)
	}}}
}

func packWeights[T any](p *problem, k packing) []byte {
	source, depth, taps := tensor.Reinterpret[T](bytesOf(p.In[ops.InWeights])), p.channels/p.groups, p.taps
	columns := plan.RoundUp(p.filters, k.Columns)
	packed := make([]T, columns*taps*k.Window)
	for column := range columns {
		filter := filterAt(column, k.Run)
		if filter >= p.filters {
			continue
		}
		first := filter/(p.filters/p.groups)*depth - p.firstChannel(column-column%k.Columns)
		from, to := source[filter*depth*taps:][:depth*taps], packed[column*taps*k.Window+first:]
		if taps == 1 {
			copy(to, from)
			continue
		}
		for tap := range taps {
			row := to[tap*k.Window:][:depth]
			for c := range row {
				row[c] = from[c*taps+tap]
			}
		}
	}
	return tensor.Reinterpret[byte](packed)
}

// table packs each column's scale and bias, with room for a last tile of any width.
func (p *problem) table(run int) kernel.Memory {
	type key struct {
		bias, scale constantKey
		run         int
	}
	k := key{bias: keyOf(p.In[ops.InBias]), run: run}
	if len(p.In) > ops.InScale {
		k.scale = keyOf(p.In[ops.InScale])
	}
	return kernel.Memory{Packed: &kernel.Packed{Key: k, Make: func() []byte {
		table := make([]uint32, 2*(p.filters+maxColumns))
		for i, factor := range p.In[ops.InBias:] {
			values := tensor.Reinterpret[uint32](bytesOf(factor))
			for column := range plan.RoundUp(p.filters, quad*run) {
				if filter := filterAt(column, run); filter < p.filters {
					table[column/2*4+2*(1-i)+column%2] = values[filter]
				}
			}
		}
		return tensor.Reinterpret[byte](table)
	}}}
}
