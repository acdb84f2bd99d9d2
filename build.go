package octane

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"maps"

	"github.com/octane/octane/internal/graph"
	"github.com/octane/octane/internal/panics"
	"github.com/octane/octane/internal/pass"
	"github.com/octane/octane/internal/quant"
	"github.com/octane/octane/preprocess"
)

// BuildOptions say what engine to make. The zero value keeps the model's precision and shapes.
type BuildOptions struct {
	Options
	// Precision defaults to INT8 if there is Calibration or a Table, and otherwise to the model's own.
	Precision Precision
	// Shapes fixes, or gives a range to, the open dimensions of inputs, by name.
	Shapes map[string]Profile
	// MaxBatch gives the other inputs whose first dimension is open a batch from 1 up to it, which is also tuned for.
	MaxBatch int
	// Preprocess is stored in the engine, for whoever feeds it images.
	Preprocess *preprocess.Spec
	// Labels are the caller's own notes, such as a version. They are stored in the engine.
	Labels map[string]string

	// Calibration yields batches of typical inputs. It is read once, and may reuse a batch's memory for the next.
	Calibration iter.Seq2[Tensors, error]
	// Table gives the INT8 ranges. Calibration, if there is any, then only verifies.
	Table      *Table
	Method     Method
	Percentile float64 // zero means 99.99
	// Tolerance is the error of an output above which layers go back to a wider type.
	// Zero means DefaultTolerance, and ToleranceOff that there is no limit.
	Tolerance float64
	// Precisions pins layers, by the name of the node or of its output.
	Precisions map[string]Precision
	// Ranges pins, by name, the greatest magnitude that a tensor's INT8 codes stand for.
	Ranges map[string]float64
	// Signed keeps every INT8 code signed and symmetric, for an export to TensorRT. It costs accuracy.
	Signed bool

	// Progress, unless nil, is told how far a phase has come. The total is zero where it is unknown.
	Progress func(phase string, done, total int)
}

// Build optimises a model, converts it to the chosen precision and prepares it to run.
func Build(ctx context.Context, model *Model, options BuildOptions) (_ *Engine, err error) {
	defer panics.Catch(&err)
	if model == nil || model.graph == nil {
		return nil, errors.New("there is no model to build; read one with Open")
	}
	device, err := options.open()
	if err != nil {
		return nil, err
	}
	about := metadata{
		Producer: Version(), Origin: model.origin(), Precision: options.precision(model),
		Profiles: map[string]Profile{}, Labels: maps.Clone(options.Labels),
	}
	for name, p := range options.Shapes {
		about.Profiles[name] = p.clone()
	}
	if options.Preprocess != nil {
		about.Preprocess = new(*options.Preprocess)
	}
	g, err := model.shaped(about.Profiles)
	if err != nil {
		return nil, err
	}
	if err := about.limitBatch(g, options.MaxBatch); err != nil {
		return nil, err
	}
	if err := about.check(g); err != nil {
		return nil, err
	}
	if g, err = about.narrow(g); err != nil {
		return nil, err
	}
	if g, err = pass.Simplify(g); err != nil {
		return nil, err
	}
	g, about.Report, err = quant.Convert(ctx, g, quant.Options{
		Precision: about.Precision, Data: orderedBatches(g, options.Calibration), Table: options.Table,
		Method: options.Method, Percentile: options.Percentile, Tolerance: options.Tolerance,
		Precisions: options.Precisions, Ranges: options.Ranges, Signed: options.Signed,
		Device: device.backend, Backend: options.backend(), Progress: options.Progress,
	})
	if err != nil {
		return nil, err
	}
	about.Precision, about.Codings = about.Report.Precision, about.Report.Codings
	if g, err = pass.FlattenChannelsLast(g); err != nil {
		return nil, err
	}
	return newEngine(ctx, g, about, device, options.Options)
}

func (o BuildOptions) precision(model *Model) Precision {
	if o.Calibration != nil || o.Table != nil {
		return cmp.Or(o.Precision, INT8)
	}
	return cmp.Or(o.Precision, model.precision())
}

func (m metadata) check(g *graph.Graph) error {
	if m.Preprocess != nil {
		if err := m.Preprocess.Validate(); err != nil {
			return fmt.Errorf("preprocessing: %w", err)
		}
	}
	return checkProfiles(g, m.Profiles)
}

func (m metadata) limitBatch(g *graph.Graph, most int) error {
	if most < 0 {
		return fmt.Errorf("the greatest batch cannot be %d", most)
	}
	for _, in := range g.Inputs {
		if _, given := m.Profiles[in.Name]; given || most == 0 {
			continue
		}
		if len(in.Shape) == 0 || in.Shape[0] != Unknown || !in.Shape[1:].Static() {
			return fmt.Errorf("a greatest batch suits inputs that are open in their first dimension alone, but %q has shape %v; give its shapes in full", in.Name, in.Shape)
		}
		m.Profiles[in.Name] = Profile{in.Shape.With(0, 1), in.Shape.With(0, most), in.Shape.With(0, most)}
	}
	return nil
}

// narrow fixes the dimensions that the profiles leave no room in, and drops the profiles that then say nothing.
func (m metadata) narrow(g *graph.Graph) (*graph.Graph, error) {
	if len(m.Profiles) == 0 {
		return g, nil
	}
	shapes := make([]Shape, len(g.Inputs))
	for i, in := range g.Inputs {
		shapes[i] = in.Shape
		if p, ok := m.Profiles[in.Name]; ok {
			if shapes[i] = p.shape(); shapes[i].Static() {
				delete(m.Profiles, in.Name)
			}
		}
	}
	return graph.Specialize(g, shapes)
}

func orderedBatches(g *graph.Graph, batches iter.Seq2[Tensors, error]) iter.Seq2[[]*Tensor, error] {
	if batches == nil {
		return nil
	}
	return func(yield func([]*Tensor, error) bool) {
		count := 0
		for batch, err := range batches {
			var inputs []*Tensor
			if count++; err == nil {
				if inputs, err = inOrder(g, batch); err != nil {
					err = fmt.Errorf("calibration batch %d: %w", count, err)
				}
			}
			if !yield(inputs, err) || err != nil {
				return
			}
		}
	}
}
