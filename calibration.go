package octane

import (
	"io"

	"github.com/octane/octane/internal/quant"
)

// Precision is the type in which an engine's layers store their data and weights.
type Precision = quant.Precision

// The precisions.
const (
	FP32 = quant.FP32
	FP16 = quant.FP16
	INT8 = quant.INT8
)

// Method is a way to choose the INT8 range of a tensor.
type Method = quant.Method

// The calibration methods.
const (
	LeastError = quant.LeastError // loses least to rounding and clipping; the default
	Entropy    = quant.Entropy    // changes the distribution least, as TensorRT's calibrator does
	MinMax     = quant.MinMax     // the greatest magnitude
	Percentile = quant.Percentile // the magnitude below which BuildOptions.Percentile of the values lie
)

// Values of BuildOptions.Tolerance.
const (
	DefaultTolerance = quant.DefaultTolerance
	ToleranceOff     = quant.ToleranceOff
)

type (
	// Report says what a build did and measured. Its String method gives a summary. In an
	// engine that was just calibrated, its Table holds the ranges, and Table.Bytes is the cache to save.
	Report = quant.Report
	// Table is a calibration cache in TensorRT's format.
	Table = quant.Table
)

// ReadTable reads a calibration cache.
func ReadTable(path string) (*Table, error) { return quant.ReadTable(path) }

// ParseTable is ReadTable for a cache that is not in a file.
func ParseTable(r io.Reader) (*Table, error) { return quant.ParseTable("the calibration table", r) }
