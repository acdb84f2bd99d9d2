package cuda

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"github.com/octane/octane/internal/cuda/driver"
)

const (
	timedMicroseconds         = 150
	leastRepeats, mostRepeats = 3, 24
)

// time measures each candidate as it will run: in a graph of launches that depend on each other.
// The candidates take turns, since the clock rate sinks as the GPU works.
func (t *tuner) timeAlone(candidates []*action) (_ map[*action]time.Duration, err error) {
	w := t.worker
	repeats := min(max(int(timedMicroseconds/max(candidates[0].tactic.Cost, 1)), leastRepeats), mostRepeats)
	var graphs []driver.Graph
	defer func() {
		for _, g := range graphs {
			err = errors.Join(err, t.gpu.DestroyGraph(g))
		}
	}()
	for _, a := range candidates {
		g, err := t.record(slices.Repeat([]*action{a}, repeats), &w.frame, w.stream)
		if err != nil {
			return nil, err
		}
		graphs = append(graphs, g)
	}
	rounds := 1 + cmp.Or(max(t.options.TimingRounds, 0), defaultTimingRounds) // the first only warms up
	spans, err := w.measure(rounds*len(graphs), func(i int) error { return t.gpu.Replay(graphs[i%len(graphs)], w.stream) })
	if err != nil {
		return nil, err
	}
	times := map[*action]time.Duration{}
	for i, a := range candidates {
		var samples []time.Duration
		for round := 1; round < rounds; round++ {
			samples = append(samples, spans[round*len(graphs)+i])
		}
		times[a] = typical(samples) / time.Duration(repeats)
	}
	return times, nil
}
