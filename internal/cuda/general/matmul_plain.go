package general

import (
	"slices"

	"github.com/octane/octane/internal/cuda/kernel"
	"github.com/octane/octane/internal/cuda/ptx"
	"github.com/octane/octane/internal/ops"
)

const (
	plainSpan  = 4                          // a thread's rows, and its columns
	plainStep  = 16                         // along the depth
	plainPitch = productColumns + plainSpan // of shared memory, which has a row for each depth
)

// plainProductConfig multiplies matrices of any type and layout, in square tiles, without the tensor cores.
type plainProductConfig struct {
	arch    ptx.Arch
	factors [2]factor
	ending
}

func (c plainProductConfig) reducer() reducer { return newReducer(ops.Sum, c.factors[0].dtype) }

// held is the type of the elements in shared memory.
func (c plainProductConfig) held() ptx.Type { return kernel.RegisterOf(c.reducer().carried) }

func (c plainProductConfig) operandBytes() int { return plainStep * plainPitch * c.held().Bytes() }

func (c plainProductConfig) generate() generator {
	g := newGenerator("plain_product", c.arch, blockThreads)
	end, axis, r := g.epilogue(c.ending), c.rank()-2, c.reducer()
	block, depth := g.space(0, c.rank(), tilesOf)(g.BlockID()), g.number(productDepth)
	batch, sizes := slices.Clip(block[:axis]), [2]ptx.Value{g.number(productRows), g.number(productWidth)}
	ports := [2]port{g.input(c.factors[0].access, 0), g.input(c.factors[1].access, 1)}
	var own [2]ptx.Value
	own[0], own[1] = g.ThreadID().DivMod(productColumns / plainSpan)
	total, size := r.start(g.Builder, plainSpan*plainSpan), c.held().Bytes()
	g.AwaitPrevious()
	g.Repeat(0, depth, plainStep, func(first ptx.Value) {
		for side, p := range ports {
			c.stage(g, side, p, batch, [2]ptx.Value{block[axis+side].Mul(productColumns), first}, [2]ptx.Value{sizes[side], depth})
		}
		g.SyncBlock()
		for k := range plainStep {
			var spans [2][]ptx.Value
			for side := range spans {
				at := g.Shared().Index(own[side], plainSpan*size).At(side*c.operandBytes() + k*plainPitch*size)
				for i := 0; i < plainSpan*size; i += vectorBytes {
					spans[side] = append(spans[side], at.At(i).LoadVector(c.held(), vectorBytes/size)...)
				}
			}
			for i, sum := range total {
				sum.Set(spans[0][i/plainSpan].MulAdd(spans[1][i%plainSpan], sum))
			}
		}
		g.SyncBlock()
	})
	results := r.results(total)
	for i := 0; i < len(results); i += c.width() {
		row := block[axis].MulAdd(productColumns, own[0].MulAdd(plainSpan, i/plainSpan))
		column := block[axis+1].MulAdd(productColumns, own[1].MulAdd(plainSpan, i%plainSpan))
		g.If(row.Lt(sizes[0]).And(column.Lt(sizes[1])), func() {
			vector, _ := column.DivMod(c.width())
			end.begin(append(batch, row, vector)).finish(results[i:][:c.width()])
		})
	}
	return g
}

// stage copies a factor's elements from the given index and depth on to shared memory. Neighbouring threads read along its inner axis.
func (c plainProductConfig) stage(g generator, side int, p port, batch []ptx.Value, first, sizes [2]ptx.Value) {
	size := c.held().Bytes()
	for pass := range productColumns * plainStep / blockThreads {
		id := g.ThreadID().Add(pass * blockThreads)
		index, depth := id.DivMod(plainStep)
		if c.factors[side].across {
			depth, index = id.DivMod(productColumns)
		}
		coordinates := []ptx.Value{first[0].Add(index), first[1].Add(depth)}
		exists := coordinates[0].Lt(sizes[0]).And(coordinates[1].Lt(sizes[1]))
		if c.factors[side].across {
			slices.Reverse(coordinates)
		}
		element := convert(p.fetch(p.at(append(batch, coordinates...)...), exists).elements(), p.dtype, c.reducer().carried)
		g.Shared().Index(depth.MulAdd(plainPitch, index), size).At(side*c.operandBytes()).Store(c.held(), element[0])
	}
}
