package cuda

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/octane/octane/internal/cuda/driver"
)

const (
	// polishBudget bounds one run of the network for each timed layer. Beyond it the search would take
	// seconds, and a layer's differences would be lost in the noise of the whole.
	polishBudget = 8 * time.Millisecond
	polishRuns   = 4 // for each round of timing
)

// polish chooses among the finalists of a short network by its whole time, one layer after another. Where kernels
// last microseconds, one that is fast itself can slow the next, by keeping its blocks from starting early.
func (t *tuner) polish(ctx context.Context, rounds int) (done bool, err error) {
	open := slices.DeleteFunc(slices.Clone(t.choices), func(ch *choice) bool { return !ch.timed() })
	times, err := t.race([][]*action{t.variant(0)}, rounds)
	if err != nil || times[0]*time.Duration(len(open)) > polishBudget {
		return false, err
	}
	var alternatives []*action
	twins := slices.DeleteFunc(slices.Clone(t.choices), func(ch *choice) bool { return ch.twin == nil })
	err = inParallel(ctx, twins, func(ch *choice) error {
		ch.actions = ch.following(ch.twin.actions)
		return nil
	})
	if err != nil {
		return false, err
	}
	for _, ch := range t.choices {
		alternatives = append(alternatives, ch.actions...)
	}
	loaded, err := t.load(ctx, append(alternatives, t.watch.stamps[0]))
	if err != nil {
		return false, err
	}
	t.close()
	t.residents = loaded
	for _, ch := range open {
		if err := errors.Join(ctx.Err(), t.decide(ch, rounds*polishRuns)); err != nil {
			return false, err
		}
	}
	return true, nil
}

// decide leaves to a choice and its twins the candidate with which the network is fastest.
func (t *tuner) decide(leader *choice, runs int) error {
	follows := func(ch *choice) bool { return ch == leader || ch.twin == leader }
	networks := make([][]*action, len(leader.actions))
	for i := range networks {
		for _, ch := range t.choices {
			a := ch.actions[0]
			if follows(ch) {
				a = ch.actions[i]
			}
			networks[i] = append(networks[i], a)
		}
	}
	times, err := t.race(networks, runs)
	if err != nil {
		return err
	}
	best := slices.Index(times, slices.Min(times))
	for _, ch := range t.choices {
		if follows(ch) {
			ch.actions = ch.actions[best:][:1]
		}
	}
	return nil
}

// race returns the typical time of each network. They take turns.
func (t *tuner) race(networks [][]*action, runs int) (_ []time.Duration, err error) {
	w := t.worker
	var graphs []driver.Graph
	defer func() { err = errors.Join(err, t.destroy(graphs)) }()
	for _, actions := range networks {
		g, err := t.record(actions, &w.frame, w.stream)
		if err != nil {
			return nil, err
		}
		graphs = append(graphs, g)
	}
	spans, err := w.measure(runs*len(graphs), func(i int) error { return t.gpu.Replay(graphs[i%len(graphs)], w.stream) })
	if err != nil {
		return nil, err
	}
	samples := make([][]time.Duration, len(graphs))
	for i, span := range spans {
		samples[i%len(graphs)] = append(samples[i%len(graphs)], span)
	}
	times := make([]time.Duration, len(graphs))
	for i := range times {
		times[i] = typical(samples[i])
	}
	return times, nil
}
