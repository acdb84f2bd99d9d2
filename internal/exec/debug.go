package exec

import (
	"context"
	"fmt"
	"math"

	"github.com/octane/octane/internal/graph"
	"github.com/octane/octane/internal/panics"
	"github.com/octane/octane/internal/tensor"
)

// Debug is Run one node at a time, unfused. It stops at the first node that fails or yields NaN.
func (s *Session) Debug(ctx context.Context, inputs, outputs []*tensor.Tensor) (err error) {
	defer panics.Catch(&err)
	if err := checkCall(s.executor.graph, inputs, outputs); err != nil {
		return err
	}
	g, known := s.executor.graph, values{}
	known.set(g.Inputs, inputs)
	if err := known.findNaN(g.Inputs); err != nil {
		return fmt.Errorf("input %w", err)
	}
	for _, part := range s.executor.singleNodes() {
		node := part.Nodes[0]
		if err := s.runPart(ctx, part, nil, known); err != nil {
			return fmt.Errorf("layer %q (%s) is the first to fail: %w", node.Name, graph.OpName(node.Op), err)
		}
		if err := known.findNaN(part.Outputs); err != nil {
			return fmt.Errorf("layer %q (%s) is the first to yield NaN: its output %w", node.Name, graph.OpName(node.Op), err)
		}
	}
	return known.deliver(g.Outputs, outputs)
}

func singleNodes(g *graph.Graph) []*graph.Graph {
	parts, uses := make([]*graph.Graph, len(g.Nodes)), g.Uses()
	for i := range parts {
		parts[i] = extract(g.Nodes[i:i+1], uses)
	}
	return parts
}

func (known values) findNaN(ports []graph.Port) error {
	for _, port := range ports {
		t := known[port.Value]
		for i := 0; t.DType().IsFloat() && i < t.Len(); i++ {
			if math.IsNaN(t.Float(i)) {
				return fmt.Errorf("%q (%v) has NaN at element %d", port.Name, t, i)
			}
		}
	}
	return nil
}
