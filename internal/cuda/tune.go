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
	// The best few of each layer are timed again, more often and between better neighbours.
	finalists = 3
)

// tuner times tactics within the network, on random inputs. Timed alone, a kernel would find its
// data and its code in the caches; and zeros would draw less power, and run faster.
type tuner struct {
	*residents
	choices []*choice
	worker  *worker
	judge   *judge
	watch   *stopwatch
}

// timed reports whether the choice is among several candidates of its own.
func (ch *choice) timed() bool { return len(ch.actions) > 1 }

// tune leaves the fastest correct action in each choice.
func (c *compiler) tune(ctx context.Context, p *plan.Program, choices []*choice) (_ *tuner, err error) {
	t := &tuner{choices: choices, judge: newJudge(c.target, choices)}
	all := t.judge.actions()
	for _, ch := range choices {
		all = append(all, ch.actions...)
	}
	t.watch = newStopwatch(c.target, idleSteps+len(choices), newFootprint(p, all).workspaceBytes)
	all = append(all, t.watch.stamps[0])
	if t.residents, err = c.load(ctx, all); err != nil {
		return nil, err
	}
	if t.worker, err = c.newWorker(); err == nil {
		err = errors.Join(t.search(ctx, newFootprint(p, all)), t.worker.Close())
	}
	if err != nil {
		t.close()
		return nil, err
	}
	return t, nil
}

func (t *tuner) close() { _ = t.release() } // a device that fails here also fails the next call, which reports it

func (t *tuner) search(ctx context.Context, memory footprint) error {
	w := t.worker
	memory.faults = true
	if err := w.place(&memory, nil, nil, w.stream); err != nil {
		return err
	}
	if err := errors.Join(t.gpu.Fill(w.arena, 0, w.arenaBytes, w.stream), t.randomInputs(memory.plan)); err != nil {
		return err
	}
	if err := t.dropWrong(ctx); err != nil {
		return err
	}
	rounds := cmp.Or(max(t.options.TimingRounds, 0), defaultTimingRounds)
	if err := t.keepFastest(ctx, finalists, rounds); err != nil {
		return err
	}
	if polished, err := t.polish(ctx, rounds); polished || err != nil {
		return err
	}
	return t.keepFastest(ctx, 1, 2*rounds)
}

// dropWrong runs the network a step at a time, and compares each step's candidates.
func (t *tuner) dropWrong(ctx context.Context) error {
	w := t.worker
	for i, ch := range t.choices {
		if !slices.ContainsFunc(t.choices[i:], (*choice).timed) {
			break
		}
		err := ctx.Err()
		if err == nil && ch.timed() {
			ch.times = map[*action]time.Duration{}
			ch.tried = ch.actions
			ch.actions, err = t.judge.vote(t, ch)
		}
		switch {
		case err != nil:
			return fmt.Errorf("trying the tactics of node %q: %w", ch.step.Name, err)
		case ch.actions[0].onHost():
			_ = t.evaluate(ch.step, &w.frame, w.stream) // random inputs may well be invalid ones
		case ch.tried == nil:
			if err := t.launch(ch.actions, &w.frame, w.stream); err != nil {
				return err
			}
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

// idleSteps come before the network's. The last of them shows what a stamp takes.
const idleSteps = 2

// variant is the network with each step's candidate number i, or its best if it has fewer.
func (t *tuner) variant(i int) []*action {
	actions := slices.Repeat([]*action{{}}, idleSteps)
	for _, ch := range t.choices {
		if i < len(ch.actions) {
			actions = append(actions, ch.actions[i])
		} else {
			actions = append(actions, ch.actions[0])
		}
	}
	return actions
}

// keepFastest times the candidates of all steps at once. The variants take turns, since the clock rate sinks as the GPU works.
func (t *tuner) keepFastest(ctx context.Context, keep, rounds int) (err error) {
	w := t.worker
	var graphs []driver.Graph
	defer func() { err = errors.Join(err, t.destroy(graphs)) }()
	for slices.ContainsFunc(t.choices, func(ch *choice) bool { return len(ch.actions) > max(keep, len(graphs)) }) {
		g, err := t.record(t.watch.around(t.variant(len(graphs))), &w.frame, w.stream)
		if err != nil {
			return err
		}
		graphs = append(graphs, g)
	}
	samples := map[*action][]time.Duration{}
	for run := range rounds * len(graphs) {
		i := run % len(graphs)
		// The first replay brings the variant's weights and code to where an engine's previous run would have left them.
		if err := errors.Join(ctx.Err(), t.gpu.Replay(graphs[i], w.stream), t.gpu.Replay(graphs[i], w.stream)); err != nil {
			return err
		}
		times, err := t.watch.read(w)
		if err != nil {
			return err
		}
		for step, a := range t.variant(i) {
			samples[a] = append(samples[a], times[step]-times[idleSteps-1])
		}
	}
	for _, ch := range t.choices {
		if len(ch.actions) > keep {
			for _, a := range ch.actions {
				ch.times[a] = typical(samples[a])
			}
			slices.SortStableFunc(ch.actions, func(a, b *action) int { return cmp.Compare(ch.times[a], ch.times[b]) })
			ch.actions = ch.actions[:keep]
		}
	}
	return nil
}

func (t *tuner) destroy(graphs []driver.Graph) (err error) {
	for _, g := range graphs {
		err = errors.Join(err, t.gpu.DestroyGraph(g))
	}
	return err
}
