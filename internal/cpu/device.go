// Package cpu runs programs on the host's processors. It turns each step into
// a kernel: a number of independent tasks, which call package simd on blocks
// that fit a cache and which package team spreads over threads.
package cpu

import (
	"fmt"
	"runtime"

	"github.com/octane/octane/internal/backend"
	"github.com/octane/octane/internal/cpu/simd"
	"github.com/octane/octane/internal/cpu/team"
	"github.com/octane/octane/internal/tensor"
)

// Device is the host's CPU.
func Device() backend.Device { return device{} }

type device struct{}

func (device) Name() string { return "cpu" }

func (device) Description() string {
	return fmt.Sprintf("%s, %d threads, %s kernels", runtime.GOARCH, runtime.GOMAXPROCS(0), simd.Available()[0].Name)
}

func (device) NewCompiler(options backend.Options) (backend.Compiler, error) {
	set, err := simd.Choose(options.Kernels)
	if err != nil {
		return nil, err
	}
	threads := options.Threads
	if threads <= 0 {
		threads = runtime.GOMAXPROCS(0)
	}
	return &compiler{
		set: set, threads: min(threads, team.MaxSize), cacheBytes: max(12<<20, threads<<21), winogradSizes: []int{2, 4},
		largestSums: map[string]boundedSum{}, paddings: map[tensor.Bits][]byte{}, packed: map[string]*packedWeights{},
	}, nil
}
