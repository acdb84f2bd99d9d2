package quant

import (
	"cmp"
	"errors"
	"fmt"
	"iter"
	"math"
	"slices"

	"github.com/octane/octane/internal/backend"
	"github.com/octane/octane/internal/tensor"
)

// Precision is the type in which a layer's data and weights are stored.
type Precision string

// The precisions. Arithmetic between layers is float32 in all of them.
const (
	FP32 Precision = "fp32"
	FP16 Precision = "fp16"
	INT8 Precision = "int8"
)

func (p Precision) check() error {
	if p != FP32 && p != FP16 && p != INT8 {
		return fmt.Errorf("unknown precision %q; use fp32, fp16 or int8", p)
	}
	return nil
}

// Method is a way to choose the range of a tensor from its histogram.
type Method string

// The calibration methods.
const (
	LeastError Method = "error"      // the range that loses least to rounding and clipping; the default
	Entropy    Method = "entropy"    // the range that changes the distribution least, as TensorRT's calibrator does
	MinMax     Method = "minmax"     // the greatest magnitude
	Percentile Method = "percentile" // the magnitude below which Options.Percentile of the values lie
)

// ToleranceOff is the Options.Tolerance that turns the accuracy guard off.
const ToleranceOff = -1

const defaultPercentile = 99.99

// Options say what Convert makes.
type Options struct {
	// Precision is that of the engine. Empty means FP32.
	Precision Precision
	// Data yields batches of the graph's inputs, in order and of any shapes that it takes.
	// It is read once. Convert keeps no tensor that it yields, so their memory may be reused.
	Data iter.Seq2[[]*tensor.Tensor, error]
	// Table gives the ranges in place of calibration. Data, if there is any, then only verifies.
	Table      *Table
	Method     Method
	Percentile float64 // zero means 99.99
	// Tolerance is the greatest error of any output, as Agreement.Error measures it.
	// Zero means DefaultTolerance, and a negative one that there is no limit.
	Tolerance float64
	// Precisions pins layers, by the name of the node or of its output.
	Precisions map[string]Precision
	// Ranges pins the greatest magnitude that the codes of a tensor stand for.
	Ranges map[string]float64
	// Signed keeps every code signed and symmetric, which is all that TensorRT runs. It costs accuracy.
	Signed bool
	// Device runs the calibration, with these options. It is needed only with Data.
	Device  backend.Device
	Backend backend.Options
	// Progress, unless nil, is told how far a phase has come. The total is zero where it is unknown.
	Progress func(phase string, done, total int)
}

// complete checks the options and fills in the defaults.
func (o *Options) complete() error {
	o.Precision, o.Method = cmp.Or(o.Precision, FP32), cmp.Or(o.Method, LeastError)
	o.Percentile, o.Tolerance = cmp.Or(o.Percentile, defaultPercentile), cmp.Or(o.Tolerance, DefaultTolerance)
	if o.Progress == nil {
		o.Progress = func(string, int, int) {}
	}
	for name, p := range o.Precisions {
		if err := p.check(); err != nil {
			return fmt.Errorf("layer %q: %w", name, err)
		}
	}
	for name, r := range o.Ranges {
		if !(r > 0 && r <= math.MaxFloat32) {
			return fmt.Errorf("the range of tensor %q is %v, but must be positive and finite", name, r)
		}
	}
	switch {
	case !slices.Contains([]Method{LeastError, Entropy, MinMax, Percentile}, o.Method):
		return fmt.Errorf("unknown calibration method %q; use error, entropy, minmax or percentile", o.Method)
	case !(o.Percentile > 0 && o.Percentile <= 100):
		return fmt.Errorf("the percentile is %v, but must be above 0 and at most 100", o.Percentile)
	case math.IsNaN(o.Tolerance):
		return errors.New("the tolerance is not a number")
	}
	return o.Precision.check()
}
