package cuda

import (
	"errors"
	"slices"
	"time"

	"github.com/octane/octane/internal/cuda/driver"
	"github.com/octane/octane/internal/cuda/general"
	"github.com/octane/octane/internal/cuda/kernel"
	"github.com/octane/octane/internal/plan"
	"github.com/octane/octane/internal/tensor"
)

// stopwatch times steps where they run: with the caches as the steps before leave them, and with launches
// overlapping, which events would prevent. Between steps, a tiny kernel writes down the time.
type stopwatch struct {
	stamps []*action
	clocks *plan.Buffer
}

// newStopwatch serves a number of steps. Its memory follows their workspace.
func newStopwatch(target kernel.Target, steps, workspaceBytes int) *stopwatch {
	const clockBytes = 4
	s := &stopwatch{clocks: &plan.Buffer{Bytes: clockBytes * (steps + 1)}}
	for i := range steps + 1 {
		a := &action{step: &plan.Step{Name: "clock"}, workspace: map[*plan.Buffer]int{}, workspaceBytes: workspaceBytes}
		a.launches = []kernel.Launch{general.Stamp(kernel.Memory{Buffer: s.clocks, Offset: clockBytes * i}, target)}
		a.reserve(s.clocks)
		s.stamps = append(s.stamps, a)
	}
	return s
}

// around puts the stamps between copies of the actions.
func (s *stopwatch) around(actions []*action) []*action {
	all := []*action{s.stamps[0]}
	for i, a := range actions {
		own := *a
		all = append(all, &own, s.stamps[i+1])
	}
	return all
}

// read waits for the worker's stream, and returns how long each step of the last run took, with a stamp.
func (s *stopwatch) read(w *worker) ([]time.Duration, error) {
	clocks, place := make([]uint32, len(s.stamps)), w.frame.workspace+driver.Pointer(s.stamps[0].workspace[s.clocks])
	err := errors.Join(w.gpu.Download(tensor.Reinterpret[byte](clocks), place, w.stream), w.gpu.Synchronize(w.stream))
	times := make([]time.Duration, len(clocks)-1)
	for i := range times {
		times[i] = time.Duration(clocks[i+1] - clocks[i])
	}
	return times, err
}

// typical is the mean of the middle half. Unlike a median, it resolves finer than the clock ticks.
func typical(times []time.Duration) (mean time.Duration) {
	slices.Sort(times)
	middle := times[(len(times)+1)/4 : len(times)-(len(times)+1)/4]
	for _, t := range middle {
		mean += t
	}
	return mean / time.Duration(len(middle))
}
