package conv

import (
	"slices"

	"github.com/octane/octane/internal/cuda/kernel"
	"github.com/octane/octane/internal/expr"
	"github.com/octane/octane/internal/ops"
	"github.com/octane/octane/internal/plan"
	"github.com/octane/octane/internal/tensor"
)

const maxOperands = 8

// Fuses reports whether the kernels can apply an epilogue that has that many operands besides the result.
func Fuses(epilogue *expr.Expr, operands int) bool {
	return epilogue == nil || operands <= maxOperands && kernel.Computes(epilogue)
}

// finish is the part of a kernel's configuration that says how sums become stored results.
type finish struct {
	Formula  string       // the epilogue; its factors are arguments after the operands
	Result   tensor.DType // the operator's, before the epilogue
	Scaled   bool
	Run      int  // the adjacent channels that a thread stores at once
	Partial  bool // the last tile has columns beyond the filters
	Ragged   bool // so has the last run: elements are loaded and stored one by one
	Rank     int  // the number of spatial axes, if an operand is Scattered
	Operands [maxOperands]operandKind
}

type operandKind struct {
	Type      tensor.DType // invalid past the last operand
	Scattered bool         // its pixels are not evenly spaced
	Vector    bool         // a run of its channels is adjacent and aligned
}

// finish suits tiles of the given width, in which a thread owns longestRun adjacent channels at most.
func (p *problem) finish(columns, longestRun int) finish {
	if p.formulaText == "" {
		p.formulaText = p.formula.String()
	}
	size := p.formula.Type.Size()
	f := finish{
		Formula: p.formulaText, Result: p.In[ops.InBias].DType, Scaled: len(p.In) > ops.InScale,
		Run: max(2, min(vectorBytes/size, longestRun&-longestRun)), Partial: p.stored%columns != 0,
	}
	for p.stored%f.Run != 0 && f.Run > 2 {
		f.Run /= 2
	}
	f.Ragged = p.stored%f.Run != 0 || f.Run*size < 4
	for i, v := range p.Operands {
		align := min(vectorBytes, f.Run*v.DType.Size())
		misaligned := func(elements int) bool { return elements*v.DType.Size()%align != 0 }
		pixels := pixelsOf(v)
		f.Operands[i] = operandKind{
			Type: v.DType, Scattered: len(pixels.Shape) > 1,
			Vector: !f.Ragged && align >= 4 && v.Strides[1] == 1 && !misaligned(v.Offset) && !slices.ContainsFunc(pixels.Strides, misaligned),
		}
		if f.Operands[i].Scattered {
			f.Rank = len(p.sweeps)
		}
	}
	return f
}

// pixelsOf is the layout of a view's pixels, with as few axes as will do.
func pixelsOf(v plan.View) tensor.Layout { return tensor.Coalesce(v.Slice(1, 0, 1, 1))[0] }

// liftFactors replaces each constant that e multiplies by with an argument, numbered from first on.
// Most are the scales of tensors, and would otherwise give each layer a kernel of its own.
func liftFactors(e *expr.Expr, first int) (*expr.Expr, []tensor.Bits) {
	var factors []tensor.Bits
	return e.Rewrite(func(node *expr.Expr) *expr.Expr {
		if (node.Op == expr.OpMul || node.Op == expr.OpFMA) && node.Type == tensor.Float32 && node.Args[1].Op == expr.OpConst {
			factors = append(factors, node.Args[1].Bits)
			node.Args[1] = expr.Arg(first+len(factors)-1, node.Type)
		}
		return node
	}), factors
}

// operands lists the kinds of the operands that there are.
func (f finish) operands() []operandKind {
	return slices.DeleteFunc(f.Operands[:], func(kind operandKind) bool { return !kind.Type.Valid() })
}

// operandRegisters is the number of registers that a run's operands take.
func (f finish) operandRegisters() int {
	registers := 0
	for _, kind := range f.operands() {
		if kind.Vector {
			registers += f.Run * kind.Type.Size() / 4
		} else {
			registers += f.Run * plan.CeilDiv(kind.Type.Size(), 4)
		}
	}
	return registers
}
