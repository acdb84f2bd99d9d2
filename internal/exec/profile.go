package exec

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/octane/octane/internal/backend"
	"github.com/octane/octane/internal/graph"
	"github.com/octane/octane/internal/plan"
	"github.com/octane/octane/internal/tensor"
)

// Layer is one kernel of a run, or one node that the host evaluates.
type Layer struct {
	Name         string        `json:"name"`
	Operator     string        `json:"operator"`
	Precision    tensor.DType  `json:"precision"` // the type of the data that it reads
	Shape        tensor.Shape  `json:"shape"`     // of its first result
	Tactic       string        `json:"tactic"`
	Host         bool          `json:"host"` // it has no kernel, and the host evaluates it
	MultiplyAdds int           `json:"multiply_adds"`
	Bytes        int           `json:"bytes"` // the least that it reads and writes
	Time         time.Duration `json:"time_ns,omitempty"`
}

// profile lists the layers of a run. One that runs several times, in a loop, is listed once with its totals.
type profile struct {
	runs   int // to time each program over; zero to time nothing
	layers []Layer
	index  map[any]int
}

func (p *profile) add(identity any, layer Layer) {
	i, ok := p.index[identity]
	if !ok {
		p.index[identity], p.layers = len(p.layers), append(p.layers, layer)
		return
	}
	p.layers[i].MultiplyAdds += layer.MultiplyAdds
	p.layers[i].Bytes += layer.Bytes
	p.layers[i].Time += layer.Time
}

func (p *profile) addProgram(ctx context.Context, worker backend.Worker, program backend.Program, inputs []*tensor.Tensor) (err error) {
	steps, kernels := program.Plan().Steps, program.Kernels()
	times := make([]time.Duration, len(steps))
	if p.runs > 0 {
		if times, err = worker.Profile(ctx, program, inputs, p.runs); err != nil {
			return err
		}
	}
	for i, step := range steps {
		operator, precision := summarize(step)
		p.add(step, Layer{
			Name: step.Name, Operator: operator, Precision: precision, Shape: slices.Clone(step.Out[0].Shape),
			Tactic: kernels[i].Tactic, Host: kernels[i].Reference, MultiplyAdds: step.MultiplyAdds(), Bytes: step.Traffic(), Time: times[i],
		})
	}
	return nil
}

// summarize names a merged step after all its parts, and gives it the type of the one with the most arithmetic.
func summarize(step *plan.Step) (operator string, precision tensor.DType) {
	parts := []*plan.Step{step}
	if merged, ok := step.Op.(plan.Merged); ok {
		parts = merged.Parts
	}
	var operators []string
	for _, part := range parts {
		operators = append(operators, graph.OpName(part.Op))
	}
	return strings.Join(operators, "+"), step.DataType()
}

func (p *profile) addNode(node *graph.Node, inputs, outputs []*tensor.Tensor, elapsed time.Duration) {
	tensors := slices.Concat(inputs, outputs)
	layer := Layer{
		Name: node.Name, Operator: graph.OpName(node.Op), Precision: tensors[0].DType(), Shape: slices.Clone(outputs[0].Shape()),
		Tactic: "between stages", Host: true,
	}
	for _, t := range tensors {
		layer.Bytes += len(t.Bytes())
	}
	if p.runs > 0 {
		layer.Time = elapsed
	}
	p.add(node, layer)
}

// Layers lists the layers that run for these inputs, each with its typical time over the given number of runs.
// With no runs it computes nothing, unless the layers depend on the data.
func (s *Session) Layers(ctx context.Context, inputs []*tensor.Tensor, runs int) ([]Layer, error) {
	stage, err := s.checkedStage(ctx, inputs)
	if err != nil {
		return nil, err
	}
	defer stage.Release()
	p := &profile{runs: runs, index: map[any]int{}}
	if stage.Program != nil {
		err = p.addProgram(ctx, s.Worker, stage.Program, inputs)
	} else {
		s.profile = p
		err = s.Run(ctx, inputs, make([]*tensor.Tensor, len(stage.Graph.Outputs)))
		s.profile = nil
	}
	return p.layers, err
}

// Time returns the duration of each of a number of runs. Unless the host
// takes part in a run, the inputs and outputs stay on the device.
func (s *Session) Time(ctx context.Context, inputs []*tensor.Tensor, runs int) ([]time.Duration, error) {
	stage, err := s.checkedStage(ctx, inputs)
	if err != nil {
		return nil, err
	}
	defer stage.Release()
	if stage.Program != nil {
		return s.Worker.Time(ctx, stage.Program, inputs, runs)
	}
	times := make([]time.Duration, runs)
	for i := range times {
		start := time.Now()
		if err := s.Run(ctx, inputs, make([]*tensor.Tensor, len(stage.Graph.Outputs))); err != nil {
			return nil, err
		}
		times[i] = time.Since(start)
	}
	return times, nil
}

func (s *Session) checkedStage(ctx context.Context, inputs []*tensor.Tensor) (*Stage, error) {
	if err := CheckInputs(s.executor.graph, inputs); err != nil {
		return nil, err
	}
	return s.stage(ctx, call{graph: s.executor.graph}, inputs)
}
