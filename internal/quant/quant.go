// Package quant converts a simplified float graph to FP16 or INT8.
package quant

import (
	"context"
	"errors"

	"github.com/octane/octane/internal/graph"
)

// DefaultTolerance is the error that the guard allows an output.
const DefaultTolerance = 0.1

// Convert returns g in the precision that the options ask for. Its ports are those of g.
func Convert(_ context.Context, g *graph.Graph, o Options) (*graph.Graph, *Report, error) {
	if err := o.complete(); err != nil {
		return nil, nil, err
	}
	if o.Precision != FP32 {
		return nil, nil, errors.New("only fp32 is implemented so far")
	}
	return g, &Report{Precision: FP32}, nil
}
