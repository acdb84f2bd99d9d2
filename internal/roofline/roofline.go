// Package roofline estimates the least time that hardware needs for a layer.
package roofline

import (
	"cmp"
	"math/bits"
	"runtime"
	"time"

	"golang.org/x/sys/cpu"

	"github.com/octane/octane/internal/cuda/driver"
	"github.com/octane/octane/internal/exec"
)

// Roofline holds a device's limits: multiply-adds a second by type, and bytes a second.
type Roofline struct {
	Float32, Float16, Int8 float64
	Bytes                  float64
}

// Floor is the longer of the times that a layer's arithmetic and its memory traffic must take.
// A layer whose data stays in a cache can beat it.
func (r Roofline) Floor(l exec.Layer) time.Duration {
	rate := r.Float32
	switch {
	case l.Precision.IsQuantized():
		rate = r.Int8
	case l.Precision.IsHalf():
		rate = r.Float16
	}
	if rate == 0 || r.Bytes == 0 {
		return 0
	}
	return time.Duration(1e9 * max(float64(l.MultiplyAdds)/rate, float64(l.Bytes)/r.Bytes))
}

// perClock is the dense multiply-adds that one core, or multiprocessor, does in a cycle.
type perClock struct{ float32, float16, int8 float64 }

func (p perClock) times(cycles, bytes float64) Roofline {
	return Roofline{p.float32 * cycles, p.float16 * cycles, p.int8 * cycles, bytes}
}

// multiprocessors goes by compute capability. Others are taken for the recent consumer cards.
var multiprocessors = map[int]perClock{
	61: {128, 128, 512}, 70: {64, 512, 256}, 72: {64, 512, 1024}, 75: {64, 512, 1024},
	80: {64, 1024, 2048}, 90: {128, 2048, 4096}, 100: {128, 4096, 8192},
}

// OfGPU goes by the card's highest clocks.
func OfGPU(p driver.Properties) Roofline {
	rates := cmp.Or(multiprocessors[p.Capability], perClock{128, 512, 1024})
	return rates.times(float64(p.Multiprocessors*p.ClockHz), float64(p.Bandwidth))
}

// OfCPU measures the clock and the speed of copying within a core's cache, and assumes two vector multipliers a core.
func OfCPU(threads int) Roofline {
	lanes, int8PerLane := 4.0, 2.0
	switch {
	case cpu.X86.HasAVX512F:
		lanes = 16
	case cpu.X86.HasAVX2:
		lanes = 8
	}
	if cpu.X86.HasAVX512VNNI || cpu.X86.HasAVXVNNI || cpu.ARM64.HasASIMDDP {
		int8PerLane = 4
	}
	rates := perClock{2 * lanes, 2 * lanes, 2 * lanes * int8PerLane}
	if cpu.X86.HasAMXInt8 {
		rates.int8 = 1024
	}
	cores := float64(min(cmp.Or(threads, runtime.GOMAXPROCS(0)), runtime.NumCPU()))
	return rates.times(cores*clock(), cores*copyRate())
}

// clock times a chain of instructions that each take one cycle.
func clock() float64 {
	const links = 1 << 18
	var x uint64
	defer func() { runtime.KeepAlive(x) }()
	return bestRate(2*links, func() { x = chain(x, links) })
}

func chain(x, links uint64) uint64 {
	for i := range links {
		x = bits.RotateLeft64(x, 7) + i
	}
	return x
}

func copyRate() float64 {
	from, to := make([]byte, 128<<10), make([]byte, 128<<10)
	copy(from, to) // untouched pages would all be the same one
	return bestRate(2*len(from), func() { copy(to, from) })
}

func bestRate(amount int, work func()) float64 {
	best := time.Hour
	for range 20 {
		start := time.Now()
		work()
		best = min(best, max(time.Since(start), 1))
	}
	return float64(amount) / best.Seconds()
}
