package general

import (
	"fmt"
	"math/bits"

	"github.com/octane/octane/internal/cuda/kernel"
	"github.com/octane/octane/internal/cuda/ptx"
	"github.com/octane/octane/internal/ops"
	"github.com/octane/octane/internal/plan"
	"github.com/octane/octane/internal/tensor"
)

const (
	wordBytes    = 4
	vectorBytes  = 16  // the widest memory access
	blockThreads = 256 // unless a kernel has a reason for another number

	clocksPerMicrosecond = 1700.0
)

// job is what a kernel's parameters are taken from.
type job struct {
	// results are the outputs and then the epilogue's operands. They have one shape.
	results   []plan.View
	constants []float32 // of the epilogue
	inputs    []plan.View
	sweeps    []ops.Sweep
	packed    *kernel.Packed
	relaid    map[*plan.Buffer]*kernel.Packed // the contents of constants that the tactic made up
	tiles     tensor.Shape                    // along each axis, where a thread or a block makes more than a vector
	numbers   []int                           // whatever else the operator needs
}

// shape is that of the results. Its last axis is the vector.
func (j *job) shape() tensor.Shape { return j.results[0].Shape }

// vectors is the number of vectors in the output.
func (j *job) vectors() int { return j.shape()[:len(j.shape())-1].Size() }

func (j *job) memoryOf(v plan.View) kernel.Memory {
	if packed := j.relaid[v.Buffer]; packed != nil {
		return kernel.Memory{Packed: packed}
	}
	return kernel.MemoryOf(v)
}

func tilesOf(j *job) tensor.Shape { return j.tiles }

// generator is a kernel being built.
type generator struct{ *kernel.Template[*job] }

// config holds all that a kernel's code depends on. It prints as its contents, so it holds no pointers.
type config interface{ generate() generator }

func newGenerator(name string, arch ptx.Arch, threads int) generator {
	g := generator{kernel.NewTemplate[*job](name, arch, threads)}
	g.ReleaseDependents()
	return g
}

type signature string

func launch(c config, j *job, grid, sharedBytes int) kernel.Launch {
	template := kernel.Generate(signature(fmt.Sprintf("%#v", c)), func(signature) *kernel.Template[*job] { return c.generate().Template })
	return template.Launch(j, grid, sharedBytes)
}

// number declares one of the job's numbers.
func (g generator) number(i int) ptx.Value { return g.Int(func(j *job) int { return j.numbers[i] }) }

// space declares the sizes of some axes, and returns a function that finds the coordinates of an element from its row-major number.
func (g generator) space(from, to int, of func(*job) tensor.Shape) func(id ptx.Value) []ptx.Value {
	divisors := make([]ptx.Divisor, to-from)
	for i := 1; i < len(divisors); i++ {
		divisors[i] = g.Divisor(func(j *job) int { return of(j)[from+i] })
	}
	return func(id ptx.Value) []ptx.Value {
		coordinates := make([]ptx.Value, len(divisors))
		for i := len(divisors) - 1; i > 0; i-- {
			id, coordinates[i] = divisors[i].DivMod(id)
		}
		if len(coordinates) > 0 {
			coordinates[0] = id
		}
		return coordinates
	}
}

// eachPoint gives each thread a point of the leading axes of a shape, and ends the threads that are left over.
// The first is never among those, so the kernel still awaits the previous one.
func (g generator) eachPoint(rank int, of func(*job) tensor.Shape) []ptx.Value {
	id := g.GlobalID()
	g.ExitIf(id.Ge(g.Int(func(j *job) int { return of(j)[:rank].Size() })))
	return g.space(0, rank, of)(id)
}

// eachVector gives each thread one of the output's vectors.
func (g generator) eachVector(rank int) []ptx.Value { return g.eachPoint(rank, (*job).shape) }

// unroll repeats body the given number of times or, if that is zero, loops count times.
func (g generator) unroll(times int, count ptx.Value, body func(i ptx.Value)) {
	if times == 0 {
		g.Repeat(0, count, 1, body)
	}
	for i := range times {
		body(g.Var(ptx.U32, i))
	}
}

func ceilPowerOfTwo(n int) int { return 1 << bits.Len(uint(n-1)) }

// sequence lists the numbers from one up to another.
func sequence(from, to int) []int {
	numbers := make([]int, to-from)
	for i := range numbers {
		numbers[i] = from + i
	}
	return numbers
}

func each[From, To any](values []From, change func(From) To) []To {
	changed := make([]To, len(values))
	for i, v := range values {
		changed[i] = change(v)
	}
	return changed
}
