package conv

import (
	"fmt"

	"github.com/octane/octane/internal/cuda/kernel"
	"github.com/octane/octane/internal/cuda/ptx"
	"github.com/octane/octane/internal/plan"
	"github.com/octane/octane/internal/tensor"
)

const (
	maxVectorRows = 4
	vectorFilters = 4 // of a block
)

// vectorConfig is a product with so few rows that only reading the weights takes time.
// A block's threads divide the depth of a few filters between them.
type vectorConfig struct {
	Arch        ptx.Arch
	Data        tensor.DType
	Rows, Warps int
	Ahead       int // vectors of each filter that a thread loads at once
	Finish      finish
}

func vectorTactics(p *problem, target kernel.Target) (tactics []kernel.Tactic) {
	bytes := p.channels * p.in.DType.Size()
	if p.pixels > maxVectorRows || !p.pointwise() || p.groups > 1 || p.computed() || bytes%vectorBytes != 0 ||
		p.in.DType != tensor.Float32 && p.in.DType != tensor.Float16 && !p.in.DType.IsQuantized() {
		return nil
	}
	for warps := 1; warps <= 8 && (warps == 1 || warps*ptx.WarpSize*vectorBytes <= bytes); warps *= 2 {
		turns := plan.CeilDiv(bytes, warps*ptx.WarpSize*vectorBytes)
		c := vectorConfig{target.Arch, p.in.DType, p.pixels, warps, min(turns, 2), p.finish(vectorFilters, vectorFilters)}
		tactics = append(tactics, kernel.Tactic{
			Name: fmt.Sprint("vector rows=", c.Rows, " warps=", warps, " ahead=", c.Ahead),
			Cost: 1 + 0.05*float64(turns) + float64(p.traffic)/float64(memoryBytesPerClock*clocksPerMicrosecond*target.Multiprocessors),
			Launches: func() []kernel.Launch {
				shared := warps * c.Rows * vectorFilters * 4
				return []kernel.Launch{kernel.Generate(c, generateVector).Launch(p, plan.CeilDiv(p.filters, vectorFilters), shared)}
			},
		})
	}
	return tactics
}

func generateVector(c vectorConfig) *kernel.Template[*problem] {
	t := kernel.NewTemplate[*problem]("conv_vector", c.Arch, c.Warps*ptx.WarpSize)
	t.ReleaseDependents()
	e, first := declareEpilogue(t, c.Finish), t.BlockID().Mul(vectorFilters)
	depth, pitch := t.Int(func(p *problem) int { return p.channels * c.Data.Size() }), t.Int(func(p *problem) int { return pitchBytes(p.in) })
	data := ptx.Global(t.Pointer(func(p *problem) kernel.Memory { return kernel.MemoryOf(p.in) }))
	weights := ptx.Constant(t.Pointer(func(p *problem) kernel.Memory { return p.weights(packing{2, vectorFilters, p.channels}) }))
	table := ptx.Constant(t.Pointer(func(p *problem) kernel.Memory { return p.table(2) })).Index(first, factorBytes)
	factors := append(e.loadFactors(table, 2*factorBytes), e.loadFactors(table.At(e.Run*factorBytes), 2*factorBytes)...)

	sums := make([]ptx.Value, c.Rows*vectorFilters)
	for i := range sums {
		sums[i] = t.Var(accumulator(c.Data), 0)
	}
	stride := t.Threads() * vectorBytes
	turn := func(start ptx.Value, beforeData func()) {
		places, loaded := make([]ptx.Value, c.Ahead), make([][vectorFilters][]ptx.Value, c.Ahead)
		for i := range loaded {
			places[i] = start.Add(i * stride).Min(depth.Sub(vectorBytes))
			for filter := range vectorFilters {
				loaded[i][filter] = weights.Index(first.Add(filter), depth).Index(places[i], 1).LoadVector(ptx.U32, 4)
			}
		}
		beforeData()
		for i, filters := range loaded {
			for row := range c.Rows {
				words := data.Index(t.Var(ptx.U32, row), pitch).Index(places[i], 1).LoadVector(ptx.U32, 4)
				t.Guard(start.Add(i*stride).Lt(depth), func() {
					for filter, w := range filters {
						dot(sums[row*vectorFilters+filter], words, w, c.Data)
					}
				})
			}
		}
	}
	start := t.ThreadID().Mul(vectorBytes)
	turn(start, t.AwaitPrevious)
	t.For(c.Ahead*stride, depth, c.Ahead*stride, func(done ptx.Value) { turn(done.Add(start), func() {}) })

	own := sumOverBlock(t.Builder, sums)
	r := row{t.ThreadID(), t.ThreadID().Lt(c.Rows), first}
	for offset := 0; offset < vectorFilters; offset += e.Run {
		e.store(r, offset, e.compute(own[offset:][:e.Run], factors[2*offset:], e.load(r, offset)))
	}
	return t
}

// dot adds to sum the product of two vectors that lie in words.
func dot(sum ptx.Value, data, weights []ptx.Value, t tensor.DType) {
	if t.IsQuantized() {
		for i := range data {
			ptx.Dot4(sum, data[i], kernel.TypeOf(t), weights[i], ptx.S8)
		}
		return
	}
	factors := kernel.Unpack(weights, t)
	for i, x := range kernel.Unpack(data, t) {
		sum.Set(x.Convert(ptx.F32).MulAdd(factors[i].Convert(ptx.F32), sum))
	}
}

// sumOverBlock adds up the threads' sums, and gives thread i those of row i. The other threads exit.
func sumOverBlock(b *ptx.Builder, sums []ptx.Value) []ptx.Value {
	for i := range sums {
		for distance := 1; distance < ptx.WarpSize; distance *= 2 {
			sums[i] = sums[i].Add(sums[i].ShuffleXor(distance))
		}
	}
	warpBytes, to := 4*len(sums), b.Shared().Index(b.ThreadID().Shr(5), 4*len(sums))
	b.Guard(b.Lane().Eq(0), func() {
		for i := 0; i < len(sums); i += vectorFilters {
			to.At(4*i).Store(sums[0].Type, sums[i:][:vectorFilters]...)
		}
	})
	b.SyncBlock()
	b.ExitIf(b.ThreadID().Ge(len(sums) / vectorFilters))
	from := b.Shared().Index(b.ThreadID(), 4*vectorFilters)
	own := from.LoadVector(sums[0].Type, vectorFilters)
	for warp := 1; warp < b.Threads()/ptx.WarpSize; warp++ {
		for i, sum := range from.At(warp*warpBytes).LoadVector(sums[0].Type, vectorFilters) {
			own[i] = own[i].Add(sum)
		}
	}
	return own
}
