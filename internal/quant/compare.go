package quant

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/octane/octane/internal/exec"
	"github.com/octane/octane/internal/graph"
	"github.com/octane/octane/internal/parallel"
	"github.com/octane/octane/internal/tensor"
)

// Comparison holds the differences between an engine and its float model.
type Comparison struct {
	Samples int         `json:"samples"`
	Outputs []Agreement `json:"outputs"`
	// Tensors are the results of the engine's kernels that the model has too, in the order of the network.
	Tensors []ComparedTensor `json:"tensors"`
}

// ComparedTensor is what one kernel stores.
type ComparedTensor struct {
	Name     string       `json:"name"`
	Layer    string       `json:"layer"`
	Operator string       `json:"operator"`
	Type     tensor.DType `json:"type"`
	// Error and Cosine are as in an Agreement. They include all that earlier layers lost.
	Error  float64 `json:"error"`
	Cosine float64 `json:"cosine"`
	// OwnError is the error that storing the model's exact values in this type gives.
	OwnError float64 `json:"own_error"`
	// Clipped is the part of the model's values that lie beyond the codes.
	Clipped float64 `json:"clipped"`
	// Range holds the least and the greatest of the channels' clipping points. It is zero for floats.
	Range [2]float64 `json:"range"`
	// Histogram counts the model's magnitudes that are not zero, in even bins up to Peak.
	Histogram []float64 `json:"histogram"`
	Peak      float64   `json:"peak"`
}

const shownBins = 48

// twin is a tensor of the engine, and the model's tensor that it stands for.
type twin struct {
	stored
	exact      *graph.Value
	all, own   tally
	clipped    float64
	magnitudes histogram
	peak       float32
}

// Compare runs an engine's graph, which has the given codings, beside the simplified graph that it
// was converted from. Of the options it uses Data, Device, Backend and Progress.
func Compare(ctx context.Context, model, engine *graph.Graph, codings map[string]*Coding, o Options) (*Comparison, error) {
	if err := errors.Join(o.complete(), samePorts("input", model.Inputs, engine.Inputs), samePorts("output", model.Outputs, engine.Outputs)); err != nil {
		return nil, err
	}
	twins := findTwins(model, engine, codings)
	exact, stored := portValues(model.Outputs), portValues(engine.Outputs)
	for _, t := range twins {
		exact, stored = append(exact, t.exact), append(stored, t.Value)
	}
	model, modelErr := exposing(model, exact, func(_ *graph.Builder, _ int, v *graph.Value) *graph.Value { return v })
	count := len(engine.Outputs)
	opened, engineErr := exposing(engine, stored, func(b *graph.Builder, i int, v *graph.Value) *graph.Value {
		if i < count {
			return v
		}
		f := formula{b: b}
		return f.add(f.decoded(f.operand(v), twins[i-count].coding, len(v.Shape)), v.Shape)
	})
	if err := errors.Join(modelErr, engineErr); err != nil {
		return nil, err
	}
	c := comparer{twins: twins, outputs: make([]tally, count)}
	err := o.withSession(ctx, model, func(float *exec.Session) error {
		return o.withSession(ctx, opened, func(narrow *exec.Session) error { return c.run(ctx, &o, float, narrow) })
	})
	if err != nil {
		return nil, err
	}
	result := &Comparison{Samples: c.samples}
	for i, out := range engine.Outputs {
		result.Outputs = append(result.Outputs, c.outputs[i].agreement(out.Name))
	}
	for _, t := range twins {
		result.Tensors = append(result.Tensors, t.result())
	}
	return result, nil
}

func samePorts(kind string, model, engine []graph.Port) error {
	if !slices.EqualFunc(model, engine, func(a, b graph.Port) bool {
		return a.Name == b.Name && a.DType == b.DType && a.Shape.Compatible(b.Shape)
	}) {
		return fmt.Errorf("the engine was not built from this model: the %ss are %q in the model and %q in the engine, or differ in type or shape",
			kind, exec.Names(model), exec.Names(engine))
	}
	return nil
}

func findTwins(model, engine *graph.Graph, codings map[string]*Coding) []*twin {
	var twins []*twin
	named := analyze(model).byName()
	for _, node := range engine.Nodes {
		v := node.Outputs[0]
		for _, name := range v.Names {
			plain, coded := strings.CutSuffix(name, codesSuffix)
			exact, coding := named[plain], codings[name]
			if exact == nil || exact.DType != tensor.Float32 || !exact.Shape.Compatible(v.Shape) || len(operands(exact.Node, moves)) > 0 && !isMap(node) {
				continue
			}
			if coded && coding.describes(v) || !coded && v.DType.IsFloat() {
				twins = append(twins, &twin{stored: stored{v, coding}, exact: exact})
				break
			}
		}
	}
	// The result of a kernel is never stored where it has an epilogue.
	uses := engine.Uses()
	return slices.DeleteFunc(twins, func(t *twin) bool {
		return !isMap(t.Node) && len(uses[t.Value]) == 1 && isMap(uses[t.Value][0])
	})
}

// describes checks a coding that came from a file.
func (c *Coding) describes(v *graph.Value) bool {
	return c != nil && c.Type == v.DType && len(c.Scale) > 0 &&
		(c.count() == 1 || c.Axis >= 0 && c.Axis < len(v.Shape) && v.Shape[c.Axis:][:1].Compatible(tensor.Shape{c.count()}))
}

type comparer struct {
	twins   []*twin
	outputs []tally
	samples int
}

func (c *comparer) run(ctx context.Context, o *Options, float, narrow *exec.Session) error {
	count := len(c.outputs)
	for inputs, err := range o.Data {
		if err != nil {
			return err
		}
		want, got := make([]*tensor.Tensor, count+len(c.twins)), make([]*tensor.Tensor, count+len(c.twins))
		if err := float.Run(ctx, inputs, want); err != nil {
			return err
		}
		if err := narrow.Run(ctx, inputs, got); err != nil {
			return err
		}
		samples := countSamples(inputs, want[:count])
		for i := range c.outputs {
			c.outputs[i].add(got[i], want[i], samples)
		}
		parallel.ForEach(len(c.twins), func(i int) { c.twins[i].add(got[count+i], want[count+i], samples) })
		c.samples += samples
		o.Progress("comparing", c.samples, 0)
	}
	if c.samples == 0 {
		return errors.New("the data has no samples")
	}
	return nil
}

func (t *twin) add(got, want *tensor.Tensor, samples int) {
	t.all.add(got, want, samples)
	t.own.add(t.roundTrip(want), want, samples)
	for _, x := range tensor.Data[float32](want) {
		t.magnitudes[binOf(math.Float32bits(x))]++
		if magnitude := max(x, -x); magnitude > t.peak && magnitude <= math.MaxFloat32 {
			t.peak = magnitude
		}
	}
}

// roundTrip stores exact values as the engine would, takes them back, and counts those that were clipped.
func (t *twin) roundTrip(exact *tensor.Tensor) *tensor.Tensor {
	switch {
	case t.DType == tensor.Float16:
		return halves(exact)
	case t.coding == nil || exact.Len() == 0:
		return exact
	}
	out, channel, run := exact.Clone(), 0, exact.Len()
	if t.coding.count() > 1 {
		run = exact.Shape()[t.coding.Axis+1:].Size()
	}
	least, greatest := t.coding.bounds()
	for values := range slices.Chunk(tensor.Data[float32](out), run) {
		scale, zero := t.coding.scale(channel), t.coding.zero(channel)
		for i, x := range values {
			code := math.RoundToEven(float64(x)/scale + zero)
			if code < least || code > greatest {
				code, t.clipped = min(max(code, least), greatest), t.clipped+1
			}
			values[i] = float32((code - zero) * scale)
		}
		channel++
	}
	return out
}

func (t *twin) result() ComparedTensor {
	kernel := t.Node
	for _, in := range t.Node.Inputs {
		if isMap(t.Node) && in.Node != nil && in.DType == tensor.Float32 && !isMap(in.Node) && len(operands(in.Node, moves)) == 0 && !stretched(in, t.Value) {
			kernel = in.Node
		}
	}
	all := t.all.agreement("")
	bins, _ := t.magnitudes.bins(float64(t.peak))
	r := ComparedTensor{
		Name: strings.TrimSuffix(t.Name(), codesSuffix), Layer: kernel.Name, Operator: graph.OpName(kernel.Op), Type: t.DType,
		Error: all.Error, Cosine: all.Cosine, OwnError: t.own.agreement("").Error, Clipped: t.clipped / max(t.own.count, 1),
		Histogram: evenBins(bins, float64(t.peak), shownBins), Peak: float64(t.peak),
	}
	if t.exact.Node == nil {
		r.Layer = r.Name
	}
	if t.DType.IsQuantized() {
		least, greatest := t.coding.bounds()
		ranges := t.coding.each(func(c int) float64 { return max(greatest-t.coding.zero(c), t.coding.zero(c)-least) * t.coding.scale(c) })
		r.Range = [2]float64{float64(slices.Min(ranges)), float64(slices.Max(ranges))}
	}
	return r
}
