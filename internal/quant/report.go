package quant

import (
	"fmt"
	"slices"
	"strings"

	"github.com/octane/octane/internal/graph"
)

// Report says what Convert did and measured. It is plain data, to be kept with the engine.
type Report struct {
	Precision Precision `json:"precision"`
	Method    Method    `json:"method,omitempty"`  // empty where nothing was calibrated
	Samples   int       `json:"samples,omitempty"` // read from Data
	// Adopted is set where the model was already quantised, and nothing else was narrowed.
	Adopted bool `json:"adopted,omitempty"`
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
	// Codings say what the engine's codes stand for, by the names of its tensors. Compare needs them.
	Codings map[string]*Coding `json:"-"`
}

// Layer is a convolution or a product with weights.
type Layer struct {
	Name         string    `json:"name"`
	Precision    Precision `json:"precision"`
	MultiplyAdds int       `json:"multiply_adds"`    // for one sample
	Reason       string    `json:"reason,omitempty"` // why it is wider than the engine
}

func (r *Report) warn(format string, args ...any) {
	r.Warnings = append(r.Warnings, fmt.Sprintf(format, args...))
}

// describe completes the report. The verdict is nil without data.
func (c *conversion) describe(s *storage, v verdict) {
	r, samples := &c.report, 1
	if len(c.trials) > 0 {
		samples = c.trials[0].samples
	}
	var coded, all int
	for _, node := range c.Nodes {
		work, works := c.sizes.multiplyAdds(node), s.works[node]
		if isCodedLayer(node) {
			works.form = codes
		}
		if all += work; works.form == codes {
			coded += work
		}
		if isWeighted(node) && works.form != 0 {
			r.Layers = append(r.Layers, Layer{node.Name, works.form.precision(), work / samples, works.reason})
		}
	}
	r.Int8Share = float64(coded) / float64(max(all, 1))
	if c.base == full && slices.ContainsFunc(c.Nodes, isCodedLayer) {
		r.Precision, r.Adopted = INT8, true
	}
	for i := range v {
		r.Agreement = append(r.Agreement, v[i].agreement(c.nameOf(c.harness.watched[i])))
	}
	if v != nil && c.Tolerance >= 0 {
		r.Tolerance = c.Tolerance
		if _, worst := v.worst(); worst > c.Tolerance {
			r.warn("the error is %.3g with every layer in FP32 that is not pinned, which is above the tolerance", worst)
		}
	}
}

func (n *network) nameOf(v *graph.Value) string {
	if i := slices.IndexFunc(n.Outputs, func(out graph.Port) bool { return out.Value == v }); i >= 0 {
		return n.Outputs[i].Name
	}
	return n.names[v][0]
}

// String is the summary that ends a build. It is empty for an engine that is all FP32.
func (r *Report) String() string {
	var text strings.Builder
	line := func(format string, args ...any) { fmt.Fprintf(&text, format+"\n", args...) }
	if r.Precision == INT8 || r.Int8Share > 0 {
		line("INT8 does %.1f%% of the multiply-adds.", 100*r.Int8Share)
	}
	var groups []Layer
	names := map[Layer][]string{}
	for _, layer := range r.Layers {
		if group := (Layer{Precision: layer.Precision, Reason: layer.Reason}); layer.Reason != "" {
			if names[group] = append(names[group], layer.Name); len(names[group]) == 1 {
				groups = append(groups, group)
			}
		}
	}
	for _, group := range groups {
		line("In %s (%s): %s.", strings.ToUpper(string(group.Precision)), group.Reason, someOf(names[group]))
	}
	if len(r.Unmatched) > 0 {
		line("Table entries that name no tensor: %s.", someOf(r.Unmatched))
	}
	if len(r.Missing) > 0 {
		line("Left in float, for want of a table entry: %s.", someOf(r.Missing))
	}
	if len(r.Agreement) > 0 {
		line("Agreement with FP32 on %d calibration samples%s:", r.Agreement[0].Samples, r.limit())
	} else if r.Precision != FP32 && !r.Adopted {
		line("Accuracy is unverified: give calibration data to have it measured.")
	}
	for _, a := range r.Agreement {
		line("  %q: %v", a.Output, a)
	}
	for _, warning := range r.Warnings {
		line("Warning: %s.", warning)
	}
	return text.String()
}

func (r *Report) limit() string {
	if r.Tolerance == 0 {
		return ""
	}
	return fmt.Sprintf(" (tolerance %g)", r.Tolerance)
}

func someOf(names []string) string {
	const shown = 4
	text := strings.Trim(fmt.Sprintf("%q", names[:min(len(names), shown)]), "[]")
	if len(names) > shown {
		text += fmt.Sprintf(" and %d more", len(names)-shown)
	}
	return text
}
