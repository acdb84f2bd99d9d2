package general

import (
	"math"

	"github.com/octane/octane/internal/cuda/kernel"
	"github.com/octane/octane/internal/cuda/ptx"
	"github.com/octane/octane/internal/plan"
	"github.com/octane/octane/internal/tensor"
)

type stampConfig struct{ arch ptx.Arch }

// Stamp writes the low 32 bits of the time, in nanoseconds, at which the previous kernel finished.
func Stamp(to kernel.Memory, target kernel.Target) kernel.Launch {
	return kernel.Generate(stampConfig{target.Arch}, func(c stampConfig) *kernel.Template[kernel.Memory] {
		t := kernel.NewTemplate[kernel.Memory]("stamp", c.arch, 1)
		t.ReleaseDependents()
		place := ptx.Global(t.Pointer(func(m kernel.Memory) kernel.Memory { return m }))
		t.AwaitPrevious()
		place.Store(ptx.U32, t.Nanoseconds())
		return t
	}).Launch(to, 1, 0)
}

type compareConfig struct {
	arch     ptx.Arch
	elements access
}

// Compare measures the distance between two whole buffers, given as views of one axis.
// It leaves float32 figures in a new buffer, for Compared.
func Compare(got, want plan.View, target kernel.Target) (kernel.Launch, *plan.Buffer) {
	size := got.Shape[0]
	j := &job{inputs: vectorize([]plan.View{got, want}, 0, min(size&-size, vectorBytes/got.DType.Size()))}
	grid := min(4*target.Multiprocessors, plan.CeilDiv(j.inputs[0].Shape[0], blockThreads))
	j.results = []plan.View{plan.NewScratch(tensor.Float32, tensor.Shape{grid * blockThreads / ptx.WarpSize, 2})}
	return launch(compareConfig{target.Arch, accessOf(j.inputs[0])}, j, grid, 0), j.results[0].Buffer
}

// Compared returns the largest difference, and the largest magnitude among the elements that were wanted.
// Elements that are not finite count only if the other is.
func Compared(figures []float32) (difference, magnitude float32) {
	for i := 0; i < len(figures); i += 2 {
		difference, magnitude = max(difference, figures[i]), max(magnitude, figures[i+1])
	}
	return difference, magnitude
}

func (c compareConfig) generate() generator {
	g := newGenerator("compare", c.arch, blockThreads)
	got, want := g.input(c.elements, 0), g.input(c.elements, 1)
	figures := ptx.Global(g.Pointer(func(j *job) kernel.Memory { return kernel.MemoryOf(j.results[0]) }))
	count := g.Int(func(j *job) int { return j.inputs[0].Shape[0] })
	difference, magnitude := g.Var(ptx.F32, 0), g.Var(ptx.F32, 0)
	g.AwaitPrevious()
	g.For(g.GlobalID(), count, g.GridSize().Mul(blockThreads), func(i ptx.Value) {
		gotten := convert(got.load(got.at(i)), got.dtype, tensor.Float32)
		for e, wanted := range convert(want.load(want.at(i)), want.dtype, tensor.Float32) {
			finite := wanted.Abs().Le(math.MaxFloat32)
			distance := finite.Select(gotten[e].Sub(wanted).Abs(), 0)
			difference.Set(finite.Xor(gotten[e].Abs().Le(math.MaxFloat32)).Not().Select(difference.Max(distance), math.Inf(1)))
			magnitude.Set(finite.Select(magnitude.Max(wanted.Abs()), magnitude))
		}
	})
	for mask := 1; mask < ptx.WarpSize; mask *= 2 {
		difference, magnitude = difference.Max(difference.ShuffleXor(mask)), magnitude.Max(magnitude.ShuffleXor(mask))
	}
	place := figures.Index(g.GlobalID().Shr(5), 8)
	g.Guard(g.Lane().Eq(0), func() { place.Store(ptx.F32, difference, magnitude) })
	return g
}
