package plan

import (
	"slices"

	"github.com/octane/octane/internal/ops"
)

// OverwriteOperands lets each convolution store its result over an operand of its epilogue that nothing reads
// afterwards, which halves what a run of residual blocks keeps in the cache. Allocate must follow. The kernels
// must read an element of the operand before they store the result's, and a step can then run only once.
func (p *Program) OverwriteOperands() {
	lives := map[*Buffer]*lifetime{}
	for _, life := range p.lifetimes() {
		lives[life.Buffer] = life
	}
	for i, step := range p.Steps {
		parts := []*Step{step}
		if merged, ok := step.Op.(Merged); ok {
			parts = merged.Parts
		}
		for _, part := range parts {
			if _, ok := part.Op.(ops.Conv); !ok || len(part.Operands) == 0 {
				continue
			}
			operand, result := part.Operands[0], part.Out[0]
			ending, starting := lives[operand.Buffer], lives[result.Buffer]
			readers := slices.DeleteFunc(step.Views(), func(v View) bool { return v.Buffer != operand.Buffer })
			if ending != nil && starting != nil && ending.last == i && starting.first == i && len(readers) == 1 &&
				operand.Buffer.Bytes == result.Buffer.Bytes && operand.DType.Size() == result.DType.Size() && operand.Same(operand.With(result.Layout)) {
				result.Buffer.over = operand.Buffer
			}
		}
	}
}

// owner is the first buffer to hold b's memory.
func (b *Buffer) owner() *Buffer {
	for b.over != nil {
		b = b.over
	}
	return b
}
