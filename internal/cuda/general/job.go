package general

import (
	"cmp"
	"fmt"
	"math/bits"
	"slices"
	"strings"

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

func tactic(name string, cost float64, c config, j *job, grid, sharedBytes int) kernel.Tactic {
	return kernel.Tactic{Name: name, Cost: cost, Launches: func() []kernel.Launch { return []kernel.Launch{launch(c, j, grid, sharedBytes)} }}
}

// elementwiseTactic is a kernel with a thread for each of the output's vectors.
func elementwiseTactic(name string, step *plan.Step, target kernel.Target, instructions int, c config, j *job) kernel.Tactic {
	cost := estimate(target, step.Traffic(), j.vectors(), instructions)
	return tactic(fmt.Sprint(name, " x", j.shape()[len(j.shape())-1]), cost, c, j, plan.CeilDiv(j.vectors(), blockThreads), 0)
}

// A chain is named after its parts.
const partSeparator = " | "

// withParts adds the parts of the wanted chains to what the target wants.
func withParts(target kernel.Target) kernel.Target {
	for _, name := range target.Wanted {
		target.Wanted = append(slices.Clip(target.Wanted), strings.Split(name, partSeparator)[1:]...)
	}
	return target
}

// chain runs the cheapest tactic of each list in turn, or else the wanted combinations. It is nil if any list is empty.
func chain(name string, target kernel.Target, lists ...[]kernel.Tactic) (tactics []kernel.Tactic) {
	if slices.ContainsFunc(lists, func(list []kernel.Tactic) bool { return len(list) == 0 }) {
		return nil
	}
	if target.Wanted == nil {
		return []kernel.Tactic{join(name, each(lists, func(list []kernel.Tactic) kernel.Tactic {
			return slices.MinFunc(list, func(a, b kernel.Tactic) int { return cmp.Compare(a.Cost, b.Cost) })
		}))}
	}
	for _, wanted := range target.Wanted {
		names, parts := strings.Split(wanted, partSeparator), []kernel.Tactic(nil)
		for i, list := range lists[:min(len(lists), len(names)-1)] {
			if at := slices.IndexFunc(list, func(t kernel.Tactic) bool { return t.Name == names[1+i] }); at >= 0 {
				parts = append(parts, list[at])
			}
		}
		if len(parts) == len(lists) {
			tactics = append(tactics, join(name, parts))
		}
	}
	return tactics
}

func join(name string, parts []kernel.Tactic) kernel.Tactic {
	whole := kernel.Tactic{Name: name, Launches: func() []kernel.Launch {
		return slices.Concat(each(parts, func(part kernel.Tactic) []kernel.Launch { return part.Launches() })...)
	}}
	for _, part := range parts {
		whole.Name, whole.Cost = whole.Name+partSeparator+part.Name, whole.Cost+part.Cost
	}
	return whole
}

// estimate is the microseconds that threads take to move some bytes, each with the given number of instructions.
func estimate(target kernel.Target, bytes, threads, instructions int) float64 {
	const (
		launch          = 1.0
		bytesPerClock   = 19 // of each multiprocessor
		threadsPerClock = 110
		clocksAlone     = 2 // for an instruction of a warp that nothing overlaps
	)
	rate := clocksPerMicrosecond * float64(target.Multiprocessors)
	memory, issue := float64(bytes)/bytesPerClock/rate, float64(threads)*float64(instructions)/threadsPerClock/rate
	return launch + max(memory, issue) + min(memory, issue)/4 + float64(instructions)*clocksAlone/clocksPerMicrosecond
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

// relayout returns the views with other layouts.
func relayout(views []plan.View, change func(tensor.Layout) tensor.Layout) []plan.View {
	changed := make([]plan.View, len(views))
	for i, v := range views {
		changed[i] = v.With(change(v.Layout))
	}
	return changed
}

// arrange keeps the given axes in the given order, and merges those that it can within each group.
// It returns the number of axes that are left of each group, which is at least one.
func arrange(views []plan.View, groups ...[]int) ([]plan.View, []int) {
	arranged := relayout(views, func(l tensor.Layout) tensor.Layout { return tensor.Layout{Offset: l.Offset} })
	ranks := make([]int, len(groups))
	for g, axes := range groups {
		parts := make([]tensor.Layout, len(views))
		for i, v := range views {
			parts[i] = v.Permute(axes)
		}
		for i, part := range tensor.Coalesce(parts...) {
			if len(part.Shape) == 0 {
				part.Shape, part.Strides = tensor.Shape{1}, []int{0}
			}
			v := &arranged[i]
			v.Shape, v.Strides, ranks[g] = append(v.Shape, part.Shape...), append(v.Strides, part.Strides...), len(part.Shape)
		}
	}
	return arranged, ranks
}

// vectorize cuts an axis into vectors, whose elements become a new last axis.
func vectorize(views []plan.View, axis, width int) []plan.View {
	return relayout(views, func(l tensor.Layout) tensor.Layout {
		cut := l.Slice(axis, 0, l.Shape[axis]/width, width)
		cut.Shape, cut.Strides = append(cut.Shape, width), append(cut.Strides, l.Strides[axis])
		return cut
	})
}

// widestVector is the longest that divides an axis, up to a limit. A very short axis is one vector.
func widestVector(size, limit int) int {
	if size < narrowVector {
		return size
	}
	return min(size&-size, limit)
}

// narrowVector is the shortest that is faster than a longer one, if the work is small.
const narrowVector = 4

// widths lists the lengths of vector to try for an axis. Shorter ones are of use only where they are compiled already.
func widths(size, limit int, target kernel.Target) []int {
	all := []int{widestVector(size, limit)}
	for width := all[0]; width > narrowVector || width > 1 && target.Wanted != nil; {
		width /= 2
		all = append(all, width)
	}
	return all
}

// innerAxis is the axis along which a view's elements are closest. It is -1 if the view has one element.
func innerAxis(v plan.View) int {
	for _, axis := range slices.Backward(v.MemoryOrder()) {
		if v.Shape[axis] > 1 && v.Strides[axis] != 0 {
			return axis
		}
	}
	return -1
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
