package plan

import (
	"slices"
	"strings"

	"github.com/octane/octane/internal/graph"
)

// Merged is the operator of a step that does the work of several, in one kernel.
// The back end that merged them runs it: it has no reference definition of its own.
type Merged struct {
	graph.Op // the first part's
	Parts    []*Step
}

// Merge returns a step for the parts. What they write to the inner buffers never reaches memory.
func Merge(parts []*Step, inner ...*Buffer) *Step {
	merged := &Step{Op: Merged{parts[0].Op, parts}}
	var names []string
	for _, part := range parts {
		names = append(names, part.Name)
		for _, v := range slices.Concat(part.In, part.Operands) {
			if !slices.Contains(inner, v.Buffer) && !slices.ContainsFunc(merged.Out, v.Same) {
				merged.In = append(merged.In, v)
			}
		}
		for _, v := range part.Out {
			if !slices.Contains(inner, v.Buffer) {
				merged.Out = append(merged.Out, v)
			}
		}
	}
	merged.Name = strings.Join(slices.DeleteFunc(names, func(name string) bool { return name == "" }), " + ")
	return merged
}
