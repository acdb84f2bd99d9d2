package quant

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/octane/octane/internal/backend"
	"github.com/octane/octane/internal/exec"
	"github.com/octane/octane/internal/graph"
	"github.com/octane/octane/internal/ops"
	"github.com/octane/octane/internal/parallel"
	"github.com/octane/octane/internal/tensor"
)

// The guard judges an engine on the first samples, up to these limits.
const (
	maxTrialSamples = 64
	maxTrialBytes   = 256 << 20
)

// trial is a batch, and what the float model makes of it.
type trial struct {
	inputs, want []*tensor.Tensor
	samples      int
}

// withSession lends a session that runs g. It runs too seldom for tactics to be worth timing.
func (o *Options) withSession(ctx context.Context, g *graph.Graph, work func(*exec.Session) error) error {
	if o.Device == nil {
		return errors.New("there is no device to run the calibration data on")
	}
	options := o.Backend
	options.Effort = backend.EffortNone
	executor, err := exec.New(g, o.Device, options)
	if err != nil {
		return err
	}
	return errors.Join(executor.Lend(ctx, work), executor.Close())
}

// calibration runs the float model, and gathers statistics and trials.
type calibration struct {
	*conversion
	observed   []*graph.Value
	outputs    []*tensor.Tensor // the harness's watched values, its fed ones, and then the observed
	shapes     []tensor.Shape   // of the last batch
	sizesVary  bool             // with the values of such a batch, so that the outputs cannot be reused
	counted    []*tensor.Tensor // the outputs of the batch before, while the statistics take them in
	await      func()           // returns when they have
	trialBytes int
}

func (c *conversion) calibrate(ctx context.Context, observed []*graph.Value) error {
	g, err := c.observing(observed)
	if err != nil {
		return err
	}
	for _, v := range observed {
		seen := newStatistics(max(c.channels[v].count, 1))
		seen.bound, c.recipe.seen[v] = c.bound(v), seen
		if slices.ContainsFunc(c.uses[v], func(user *graph.Node) bool {
			return isLayer(user) && c.own[user].form == codes && filtersOf(user).groups == 1
		}) {
			seen.keepForCovariance()
		}
	}
	run := calibration{conversion: c, observed: observed, await: func() {}}
	run.outputs, run.counted = make([]*tensor.Tensor, len(g.Outputs)), make([]*tensor.Tensor, len(g.Outputs))
	defer func() { run.await() }()
	err = c.withSession(ctx, g, func(session *exec.Session) error {
		batches := 0
		for inputs, err := range c.Data {
			if err != nil {
				return err
			}
			batches++
			if err := run.add(ctx, session, inputs); err != nil {
				return fmt.Errorf("calibration batch %d: %w", batches, err)
			}
			c.Progress("calibrating", c.report.Samples, 0)
		}
		return nil
	})
	if err == nil && c.report.Samples == 0 {
		return errors.New("the calibration data has no samples")
	}
	return err
}

// observing returns the float graph with the outputs that calibration needs.
func (c *conversion) observing(observed []*graph.Value) (*graph.Graph, error) {
	extra := slices.Concat(c.harness.watched, c.harness.fed)
	g, err := c.unchanged().emit(c.recipe, &harness{watched: slices.Concat(extra, observed)})
	if err != nil {
		return nil, err
	}
	return exposing(g, portValues(g.Outputs), func(b *graph.Builder, i int, v *graph.Value) *graph.Value {
		if i < len(extra) {
			return v
		}
		return channelsLast(b, v, c.channels[observed[i-len(extra)]])
	})
}

func portValues(ports []graph.Port) []*graph.Value {
	values := make([]*graph.Value, len(ports))
	for i, port := range ports {
		values[i] = port.Value
	}
	return values
}

// exposing returns g with other outputs: what present makes of each of the given values.
func exposing(g *graph.Graph, values []*graph.Value, present func(b *graph.Builder, i int, v *graph.Value) *graph.Value) (*graph.Graph, error) {
	opened := graph.Graph{Inputs: g.Inputs, Nodes: g.Nodes}
	for _, v := range values {
		opened.Outputs = append(opened.Outputs, graph.Port{Value: v})
	}
	return graph.Build(func(b *graph.Builder) {
		inputs := make([]*graph.Value, len(g.Inputs))
		for i, in := range g.Inputs {
			inputs[i] = b.Input(in.Name, in.DType, in.Shape)
		}
		for i, v := range b.Inline(&opened, inputs, nil) {
			b.Output(values[i].Name(), present(b, i, v))
		}
	})
}

// channelsLast is how the kernels leave their results anyway.
func channelsLast(b *graph.Builder, v *graph.Value, ch channels) *graph.Value {
	if ch.count == 0 || ch.end() == len(v.Shape) {
		return v
	}
	axes := ops.Count(len(v.Shape))
	return b.Add(ops.Transpose{Perm: slices.Concat(axes[:ch.axis], axes[ch.end():], axes[ch.axis:ch.end()])}, v)
}

func (c *calibration) add(ctx context.Context, session *exec.Session, inputs []*tensor.Tensor) error {
	if err := exec.CheckInputs(c.Graph, inputs); err != nil {
		return err
	}
	shapes := make([]tensor.Shape, len(inputs))
	for i, t := range inputs {
		if shapes[i] = t.Shape(); t.DType().IsFloat() && math.IsNaN(float64(peak(floatsOf(t)))) {
			return fmt.Errorf("input %q holds NaN", c.Inputs[i].Name)
		}
	}
	if !slices.EqualFunc(shapes, c.shapes, tensor.Shape.Equal) || c.report.Samples == 0 {
		c.shapes, c.sizesVary = shapes, false
		for _, shape := range c.shapesAt(shapes) {
			c.sizesVary = c.sizesVary || !shape.Static()
		}
		c.await()
		clear(c.outputs)
		clear(c.counted)
	} else if c.sizesVary {
		clear(c.outputs)
	}
	if err := session.Run(ctx, inputs, c.outputs); err != nil {
		return err
	}
	watched, fed := len(c.harness.watched), len(c.harness.fed)
	samples := countSamples(inputs, c.outputs[:watched])
	if c.report.Samples < maxTrialSamples && c.trialBytes < maxTrialBytes {
		c.trials = append(c.trials, trial{c.keep(slices.Concat(inputs, c.outputs[watched:][:fed])), c.keep(c.outputs[:watched]), samples})
	}
	c.report.Samples += samples
	c.count(c.outputs[watched+fed:], samples)
	return nil
}

// maxOverlappedBytes limits the second set of outputs that a GPU fills while the first is counted.
const maxOverlappedBytes = 256 << 20

// count adds a batch of the observed values to their statistics.
func (c *calibration) count(observed []*tensor.Tensor, samples int) {
	c.await()
	c.await = parallel.Start(len(observed), func(i int) {
		t, parts := observed[i], samples
		if len(t.Shape()) < 2 || t.Shape()[0] != samples {
			parts = 1
		}
		for sample := range slices.Chunk(tensor.Data[float32](t), max(t.Len()/parts, 1)) {
			c.recipe.seen[c.observed[i]].add(sample)
		}
	})
	bytes := 0
	for _, t := range observed {
		bytes += len(t.Bytes())
	}
	if _, onGPU := c.Device.(backend.GPU); onGPU && bytes <= maxOverlappedBytes {
		c.outputs, c.counted = c.counted, c.outputs
	} else {
		c.await()
	}
}

func (c *calibration) keep(tensors []*tensor.Tensor) []*tensor.Tensor {
	copies := make([]*tensor.Tensor, len(tensors))
	for i, t := range tensors {
		copies[i], c.trialBytes = t.Clone(), c.trialBytes+len(t.Bytes())
	}
	return copies
}

// countSamples is the size of the first axis, if all inputs and some output share it. Otherwise that counts something else, such as points.
func countSamples(inputs, outputs []*tensor.Tensor) int {
	count := 0
	for _, t := range inputs {
		if len(t.Shape()) == 0 {
			continue
		}
		if count > 0 && t.Shape()[0] != count {
			return 1
		}
		count = t.Shape()[0]
	}
	if count == 0 || !slices.ContainsFunc(outputs, func(t *tensor.Tensor) bool { return len(t.Shape()) > 0 && t.Shape()[0] == count }) {
		return 1
	}
	return count
}

func floatsOf(t *tensor.Tensor) []float32 { return tensor.Data[float32](t.Convert(tensor.Float32)) }
