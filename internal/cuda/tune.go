package cuda

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/octane/octane/internal/cuda/driver"
	"github.com/octane/octane/internal/plan"
	"github.com/octane/octane/internal/tensor"
)

const (
	defaultTimingRounds = 3
	// A candidate is repeated within a graph until the graph's own launch no longer counts.
	timedMicroseconds         = 150
	leastRepeats, mostRepeats = 3, 24
)

// tuner times tactics. It runs the network a step at a time on random inputs,
// so that each layer sees values like real ones: zeros would draw less power and run faster.
type tuner struct {
	*residents
	worker *worker
	judge  *judge
}

// tune puts the fastest correct action first in each choice that has a key.
func (c *compiler) tune(ctx context.Context, p *plan.Program, choices []*choice) (_ *tuner, err error) {
	t := &tuner{judge: newJudge(c.target, choices)}
	for len(choices) > 0 && (choices[len(choices)-1].key == "" || choices[len(choices)-1].twin != nil) {
		choices = choices[:len(choices)-1]
	}
	all := t.judge.actions()
	for _, ch := range choices {
		all = append(all, ch.actions...)
	}
	if t.residents, err = c.load(ctx, all); err != nil {
		return nil, err
	}
	if t.worker, err = c.newWorker(); err == nil {
		err = errors.Join(t.walk(ctx, newFootprint(p, all), choices), t.worker.Close())
	}
	if err != nil {
		t.close()
		return nil, err
	}
	return t, nil
}

func (t *tuner) close() { _ = t.release() } // a device that fails here also fails the next call, which reports it

func (t *tuner) walk(ctx context.Context, memory footprint, choices []*choice) error {
	w := t.worker
	memory.faults = true
	if err := w.place(&memory, nil, nil, w.stream); err != nil {
		return err
	}
	if err := errors.Join(t.gpu.Fill(w.arena, 0, w.arenaBytes, w.stream), t.randomInputs(memory.plan)); err != nil {
		return err
	}
	for _, ch := range choices {
		if err := ctx.Err(); err != nil {
			return err
		}
		if ch.key != "" && ch.twin == nil {
			if err := t.decide(ch); err != nil {
				return fmt.Errorf("timing the tactics of node %q: %w", ch.step.Name, err)
			}
			t.cache.put(cachedTimings, ch.key, []byte(ch.actions[0].tactic.Name))
		}
		if ch.actions[0].onHost() {
			_ = t.evaluate(ch.step, &w.frame, w.stream) // random inputs may well be invalid ones
		} else if err := t.launch(ch.actions[:1], &w.frame, w.stream); err != nil {
			return err
		}
	}
	return t.gpu.Synchronize(w.stream)
}

// randomInputs fills the float and 8-bit inputs. The others are likely to be indices, and stay zero.
func (t *tuner) randomInputs(p *plan.Program) error {
	const period = 65521 // elements; a prime, so that no two rows are alike
	w, random := t.worker, rand.New(rand.NewPCG(1, 1))
	for i, in := range p.Inputs {
		spread := 1.0
		if in.DType.IsQuantized() {
			spread = 64
		} else if !in.DType.IsFloat() {
			continue
		}
		sample := tensor.New(in.DType, tensor.Shape{min(period, in.Shape.Size())})
		for j := range sample.Len() {
			sample.SetFloat(j, spread*random.NormFloat64())
		}
		start := w.frame.inputs[i]
		err := t.gpu.Upload(start, sample.Bytes(), w.stream)
		for done := len(sample.Bytes()); err == nil && done < in.Buffer.Bytes; done *= 2 {
			err = t.gpu.Copy(start+driver.Pointer(done), start, min(done, in.Buffer.Bytes-done), w.stream)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (t *tuner) decide(ch *choice) error {
	if len(ch.actions) == 1 {
		return nil
	}
	right, err := t.judge.vote(t, ch)
	if err != nil {
		return err
	}
	times, err := t.time(right)
	if err != nil {
		return err
	}
	logTactics(ch, times)
	ch.actions = []*action{slices.MinFunc(right, func(a, b *action) int { return cmp.Compare(times[a], times[b]) })}
	return nil
}

// time measures each candidate as it will run: in a graph of launches that depend on each other.
// The candidates take turns, since the clock rate sinks as the GPU works.
func (t *tuner) time(candidates []*action) (_ map[*action]time.Duration, err error) {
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
		times[a] = median(samples) / time.Duration(repeats)
	}
	return times, nil
}
