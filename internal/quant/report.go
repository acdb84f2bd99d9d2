package quant

import (
	"fmt"
	"strings"
)

// Report says what Convert did and measured. It is plain data, to be kept with the engine.
type Report struct {
	Precision Precision `json:"precision"`
	Method    Method    `json:"method,omitempty"`  // empty where nothing was calibrated
	Samples   int       `json:"samples,omitempty"` // read from Data
	// Tolerance is what the guard enforced, or zero.
	Tolerance float64 `json:"tolerance,omitempty"`
	// Agreement has an entry for each output, and none if the engine is unverified.
	Agreement []Agreement `json:"agreement,omitempty"`
	// Int8Share is the part, from 0 to 1, of the multiply-adds that are INT8.
	Int8Share float64 `json:"int8_share"`
	Layers    []Layer `json:"layers,omitempty"`
	// Unmatched are the table's entries that name no tensor, and Missing the tensors left in float for want of one.
	Unmatched []string `json:"unmatched,omitempty"`
	Missing   []string `json:"missing,omitempty"`
	Warnings  []string `json:"warnings,omitempty"`
	// Table holds the ranges that calibration chose.
	Table *Table `json:"-"`
}

// Layer is a convolution or a product with weights.
type Layer struct {
	Name         string    `json:"name"`
	Precision    Precision `json:"precision"`
	MultiplyAdds int       `json:"multiply_adds"`    // for one sample
	Reason       string    `json:"reason,omitempty"` // why it is wider than the engine
}

// Agreement compares an output of the engine with that of the float model.
type Agreement struct {
	Output  string `json:"output"`
	Samples int    `json:"samples"`
	// Error is the root mean square of the difference, over the standard deviation of the float output.
	Error  float64 `json:"error"`
	Cosine float64 `json:"cosine"` // the mean over the samples
	// Top1 is the part of the samples whose greatest element is the same one. It is nil unless each sample is a vector.
	Top1 *float64 `json:"top1,omitempty"`
}

// String is the summary that ends a build.
func (r *Report) String() string {
	var text strings.Builder
	line := func(format string, args ...any) { fmt.Fprintf(&text, format+"\n", args...) }
	if r.Precision == INT8 {
		line("INT8 does %.1f%% of the multiply-adds", 100*r.Int8Share)
	}
	for _, a := range r.Agreement {
		line("output %q: error %.4f", a.Output, a.Error)
	}
	return text.String()
}
