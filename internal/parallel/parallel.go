// Package parallel spreads the work of a build over the cores.
package parallel

import (
	"runtime"
	"sync"
	"sync/atomic"
)

// ForEach calls work for each number below count, on every core. A panic reaches the caller.
func ForEach(count int, work func(i int)) { Start(count, work)() }

// Start begins a ForEach, and returns the function that waits for it.
func Start(count int, work func(i int)) (wait func()) {
	var next atomic.Int64
	var failure atomic.Pointer[any]
	var workers sync.WaitGroup
	for range min(count, runtime.GOMAXPROCS(0)) {
		workers.Go(func() {
			defer func() {
				if r := recover(); r != nil {
					failure.Store(&r)
				}
			}()
			for i := int(next.Add(1)) - 1; i < count; i = int(next.Add(1)) - 1 {
				work(i)
			}
		})
	}
	return func() {
		workers.Wait()
		if r := failure.Swap(nil); r != nil {
			panic(*r)
		}
	}
}
